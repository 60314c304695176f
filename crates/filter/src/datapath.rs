//! The maps and programs that are in use, and their replacement by others: at a start, and when the maps are full.
//!
//! Either way the new maps get the site's state and the known flows before the interfaces' programs are swapped,
//! so there is no gap in filtering. The old maps' last counts then go to the outbox.
//!
//! Locks are taken in this order: the site's state, the attachments, the engine, the maps.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use aya::maps::{MapData, RingBuf};
use glacis_wire::feed::Cursor;
use tokio::sync::mpsc;
use tracing::{error, info, warn};

use crate::{
    clock::Now,
    config::Config,
    engine::{Engine, Unplaced},
    error::{Error, chain},
    handover,
    kernel::{
        attachments::Attachments,
        map_set::{MapSet, growth_steps},
        pins,
        sizes::MapSizes,
        tables::Tables,
    },
    report::outbox::Outbox,
    shared::{Shared, lock},
    sync::{changes::ChangedKeys, desired::Desired},
};

/// An attempt to grow holds up the feed, so one that has failed is not repeated for each batch.
const AFTER_A_FAILURE: Duration = Duration::from_secs(10);

pub(crate) struct Datapath {
    pub shared: Shared,
    pub attachments: Mutex<Attachments>,
    /// The maps behind the engine's tables. The two are replaced together, under the engine's lock.
    pub maps: Mutex<MapSet>,
    pub outbox: Outbox,
    pub router: String,
    /// Hands each set of maps' ring of flow updates to the link with the peers, if there is one.
    update_rings: mpsc::UnboundedSender<RingBuf<MapData>>,
    growth_failed_at: Mutex<Option<Instant>>,
}

impl Datapath {
    /// Opens the pinned maps if they are of the config's size or have grown from it, or makes new ones.
    pub(crate) fn open(
        config: &Config,
        outbox: Outbox,
        router: &str,
        update_rings: mpsc::UnboundedSender<RingBuf<MapData>>,
    ) -> Result<Self, Error> {
        let steps = growth_steps(config)?;
        let pinned = steps.iter().rfind(|(_, sizes)| config.pin_dir.join(sizes.folder()).exists());
        let (maps, tables, updates) = MapSet::open(config, pinned.unwrap_or(&steps[0]).1)?;
        let _ = update_rings.send(updates);
        Ok(Self {
            shared: Shared::new(Engine::new(tables, config, Now::read()), router),
            attachments: Attachments::new(config, maps.programs()).into(),
            maps: maps.into(),
            outbox,
            router: router.to_owned(),
            update_rings,
            growth_failed_at: Mutex::default(),
        })
    }

    /// Puts the filter on its interfaces for the first time, in place of any that an earlier daemon left.
    pub(crate) fn attach(&self, config: &Config) -> Result<(), Error> {
        let sizes = lock(&self.maps).sizes;
        for folder in pins::map_folders(&config.pin_dir, Some(sizes))? {
            let (old, engine) = (folder.open().ok(), self.shared.engine());
            let has_site = engine.tables.has_site();
            // Maps that cannot be read may hold a site.
            let knows_more =
                |old: &Tables| old.has_site() && (!has_site || old.is_ahead_of(engine.tables.cursor()));
            if old.as_ref().map_or(!has_site, knows_more) {
                return Err(Error::RebuildWithoutState);
            }
            if let Some(old) = old {
                handover::inherit_flows(&engine.tables, &old, Now::read());
            }
        }
        lock(&self.attachments).configure(config)?;
        info!(mode = ?config.mode, maps_mb = sizes.bytes() / 1_000_000, "the filter is on");
        // The detector has yet to start, so nothing waits for the engine's lock.
        self.retire_other_maps(config, &self.shared.engine().tables)
    }

    /// To be called once the programs use the maps behind `tables`.
    fn retire_other_maps(&self, config: &Config, tables: &Tables) -> Result<(), Error> {
        lock(&self.maps).keep();
        // The old maps went on learning between the first copy of their flows and the swap.
        inherit_from_other_maps(config, tables)?;
        handover::retire(&config.pin_dir, Some(tables.sizes), &self.outbox, &self.router)
    }

    /// Puts a batch into effect, in larger maps if it does not fit. If there can be none, it takes effect as far as
    /// it fits. The caller holds the lock on the site's state.
    pub(crate) fn commit(
        &self,
        desired: &Desired,
        changed: &ChangedKeys,
        cursor: Cursor,
    ) -> Result<(), Error> {
        let fits = self.shared.engine().slots.have_room(desired, changed);
        let mut failed_at = lock(&self.growth_failed_at);
        if !fits
            && failed_at.is_none_or(|at| at.elapsed() > AFTER_A_FAILURE)
            && let Err(failure) = self.grow(desired, cursor)
        {
            error!("the maps are full and cannot grow: {}", chain(&failure));
            *failed_at = Some(Instant::now());
        }
        self.shared.update(desired, changed, cursor)
    }

    /// Tries again to place the leases, pools and rules that found no room, since no batch may come to do it.
    pub(crate) fn place_waiting(&self) -> Result<(), Error> {
        let (site, engine) = (lock(&self.shared.site), self.shared.engine());
        let (unplaced, cursor) = (engine.unplaced, engine.tables.cursor());
        drop(engine);
        match &*site {
            Some(desired) if unplaced != Unplaced::default() => {
                self.commit(desired, &ChangedKeys::default(), cursor)
            }
            _ => Ok(()),
        }
    }

    /// The next step up that has room for the site, or failing that the largest.
    fn larger_sizes(&self, config: &Config, desired: &Desired) -> Result<Option<(u32, MapSizes)>, Error> {
        let (mut steps, slots) = (growth_steps(config)?, lock(&self.maps).sizes.slots);
        steps.retain(|(_, sizes)| sizes.slots > slots);
        let wanted = desired.leases.len() + desired.pools.len();
        Ok(steps.iter().find(|(machines, _)| *machines as usize >= wanted).or(steps.last()).copied())
    }

    /// The detector goes on with the old maps until the programs are swapped. After an error they are still in use.
    fn grow(&self, desired: &Desired, cursor: Cursor) -> Result<(), Error> {
        let config = self.shared.engine().config.clone();
        let Some((machines, sizes)) = self.larger_sizes(&config, desired)? else { return Ok(()) };
        let (maps, tables, updates) = MapSet::open(&config, sizes)?;
        // Flows are copied through a second mapping of the new maps, which needs no lock on the engine.
        let flow_tables = Tables::pinned(&config.pin_dir.join(sizes.folder()), sizes)?;
        let mut engine = self.shared.engine().successor(tables, desired, Now::read());
        engine.apply(desired, Now::read())?;
        engine.tables.set_cursor(cursor);

        let mut attachments = lock(&self.attachments);
        let replacement = attachments.prepare_replacement(maps.programs())?;
        // The programs go through the verifier first, so that few flows are learnt between this copy and the swap.
        inherit_from_other_maps(&config, &flow_tables)?;
        let mut in_use = self.shared.engine();
        engine.copy_mitigation(&in_use, Now::read())?;
        engine.copy_flow_quotas(&in_use);
        attachments.replace(replacement)?;
        engine.take_over(&mut in_use, Now::read());
        let old_engine = std::mem::replace(&mut *in_use, engine);
        let old_maps = std::mem::replace(&mut *lock(&self.maps), maps);
        let (instance, is_attached) = (in_use.tables.instance(), attachments.is_configured());
        drop((in_use, attachments));

        let _ = self.update_rings.send(updates);
        self.shared.metrics.change_maps(&old_engine.tables, instance);
        drop((old_engine, old_maps));
        info!(maps_mb = sizes.bytes() / 1_000_000, "the maps have grown to hold {machines} machines");
        // During a start, an earlier daemon's programs may still be using other maps.
        if is_attached && let Err(failure) = self.retire_other_maps(&config, &flow_tables) {
            warn!("the former maps stay in memory: {}", chain(&failure));
        }
        Ok(())
    }
}

/// Copies into `tables` the flows of all other pinned maps that can be read.
fn inherit_from_other_maps(config: &Config, tables: &Tables) -> Result<(), Error> {
    for folder in pins::map_folders(&config.pin_dir, Some(tables.sizes))? {
        if let Ok(old) = folder.open() {
            handover::inherit_flows(tables, &old, Now::read());
        }
    }
    Ok(())
}
