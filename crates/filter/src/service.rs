//! The daemon: a thin shell of threads and tasks around the [`Engine`].
//!
//! A start opens the maps, applies the saved state, and only then attaches. So the program that was there filters
//! until the new one has all that it needs.

use std::{
    fs::{self, File},
    net::TcpListener,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use aya::maps::{Map, MapData, RingBuf};
use glacis_client::Client;
use glacis_node::Follower;
use glacis_packet::maps::Sample;
use prometheus_client::registry::Registry;
use tokio::{
    task::{JoinSet, block_in_place},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::{
    Config, Engine, Error, FilterReplica, MapSizes, Now, Status, Tables,
    error::Doing,
    kernel::{
        attachments::Attachments,
        legend,
        netlink::Changes,
        object::{Program, Variant, possible_cpus},
        pins,
        tables::pinned_map,
    },
    peers::Peering,
    report::{outbox::Outbox, reporter::Reporter},
    shared::{Shared, lock},
    sync::routes,
};

const TICK: Duration = Duration::from_millis(100);
const SET_CLOCK_EVERY: Duration = Duration::from_secs(600);
/// The ring holds fewer, so this only bounds a tick during which it keeps filling.
const MOST_SAMPLES_A_TICK: u64 = 30_000;
/// The kernel announces changes to interfaces, but not that a link was detached.
const CHECK_INTERFACES_EVERY: Duration = Duration::from_secs(1);
/// Leaves the kernel's lock on the interfaces to others while thousands of VLAN devices are being made.
const BETWEEN_CHECKS: Duration = Duration::from_millis(10);

/// A folder of maps that is removed again unless the filter gets attached.
struct Tentative(Option<PathBuf>);

impl Drop for Tentative {
    fn drop(&mut self) {
        if let Some(folder) = &self.0 {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

/// Lets a running [`Filter`] take a new config.
#[derive(Clone)]
pub struct Handle {
    shared: Shared,
    attachments: Arc<Mutex<Attachments>>,
}

impl Handle {
    /// `config` may differ from the running one only in [`Config::RELOADABLE`]. If one of its interfaces cannot
    /// take the filter, the running config stays. Blocks.
    pub fn reload(&self, config: &Config) -> Result<(), Error> {
        lock(&self.attachments).configure(config)?;
        self.shared.configure(config)?;
        self.check_interfaces();
        Ok(())
    }

    pub fn status(&self) -> Status {
        self.shared.status.clone()
    }

    fn check_interfaces(&self) {
        // The lock is held until the status is written, so that an older one cannot overwrite a newer.
        let mut attachments = lock(&self.attachments);
        let in_effect = attachments.reconcile();
        self.shared.status.update(|status| status.attachments = in_effect);
    }

    async fn follow_interfaces(self) -> Result<(), Error> {
        let changes =
            Changes::of(&[libc::RTNLGRP_LINK]).doing(|| "listen for changes to the interfaces".to_owned())?;
        loop {
            block_in_place(|| self.check_interfaces());
            sleep(BETWEEN_CHECKS).await;
            let _ = timeout(CHECK_INTERFACES_EVERY, changes.next()).await;
        }
    }
}

pub struct Filter {
    config: Config,
    router: String,
    sizes: MapSizes,
    /// The object is loaded once for the maps and the clock, apart from the interfaces' programs.
    clock: Program,
    shared: Shared,
    attachments: Arc<Mutex<Attachments>>,
    outbox: Outbox,
    samples: RingBuf<MapData>,
    peering: Option<Peering>,
    new_maps: Tentative,
    _claim: File,
}

impl Filter {
    /// Opens the pinned maps if they fit, or makes new ones. Nothing filters differently yet. Blocks.
    ///
    /// `peer_listener` is bound to [`Config::peer_address`].
    pub fn load(
        config: &Config,
        state_folder: &Path,
        router: &str,
        peer_listener: Option<TcpListener>,
    ) -> Result<Self, Error> {
        let claim = pins::claim(&config.pin_dir)?;
        let sizes = MapSizes::new(config, possible_cpus()?);
        let folder = config.pin_dir.join(sizes.folder());
        let new_maps = Tentative((!folder.exists()).then(|| folder.clone()));
        fs::create_dir_all(&folder).doing(|| format!("create {}", folder.display()))?;
        let mut clock = Program::load(sizes, &folder, &Variant::default())?;
        legend::pin(&folder)?;
        let tables = Tables::pinned(&folder, sizes)?.initialised();
        clock.set_clock(&tables)?;
        let ring = |name| {
            RingBuf::try_from(Map::RingBuf(pinned_map(&folder, name)?))
                .doing(|| format!("read the map {name}"))
        };
        let (samples, updates) = (ring("SAMPLES")?, ring("LESSONS")?);
        let engine = Engine::new(tables, config, Now::read());
        let shared = Shared::new(engine, router);
        let peering = peer_listener.map(|listener| Peering {
            shared: shared.clone(),
            router: router.to_owned(),
            peers: config.peers.clone(),
            listener,
            updates,
        });
        Ok(Self {
            config: config.clone(),
            router: router.to_owned(),
            sizes,
            clock,
            shared,
            attachments: Arc::new(Attachments::new(config, sizes, folder).into()),
            peering,
            outbox: Outbox::new(state_folder),
            samples,
            new_maps,
            _claim: claim,
        })
    }

    pub fn handle(&self) -> Handle {
        Handle { shared: self.shared.clone(), attachments: self.attachments.clone() }
    }

    pub fn register(&self, registry: &mut Registry) {
        self.shared.metrics.register(registry);
        registry.register_collector(Box::new(self.shared.status.clone()));
    }

    /// Loads the saved state from `state_folder`, and puts the program on its interfaces in place of any earlier
    /// one. Maps that are in use are written only once nothing more can fail, and new ones before they are. Blocks.
    pub fn start(&mut self, state_folder: &Path) -> Result<Follower<FilterReplica>, Error> {
        let in_use = self.shared.engine().tables.has_site();
        if in_use {
            self.attach()?;
        } else {
            self.shared.configure(&self.config)?;
        }
        let follower =
            Follower::open(state_folder, &self.config.feed_path(), FilterReplica::new(self.shared.clone()))?;
        if in_use {
            self.shared.configure(&self.config)?;
        } else {
            self.attach()?;
        }
        self.handle().check_interfaces();
        Ok(follower)
    }

    fn attach(&mut self) -> Result<(), Error> {
        let pin_dir = &self.config.pin_dir;
        for folder in pins::map_folders(pin_dir, Some(self.sizes))? {
            let (old, engine) = (folder.open().ok(), self.shared.engine());
            let has_site = engine.tables.has_site();
            // Maps that cannot be read may hold a site.
            let knows_more =
                |old: &Tables| old.has_site() && (!has_site || old.is_ahead_of(engine.tables.cursor()));
            if old.as_ref().map_or(!has_site, knows_more) {
                return Err(Error::RebuildWithoutState);
            }
            if let Some(old) = old {
                pins::inherit_flows(&engine, &old, Now::read());
            }
        }
        lock(&self.attachments).configure(&self.config)?;
        self.new_maps.0 = None;
        info!(mode = ?self.config.mode, maps_mb = self.sizes.bytes() / 1_000_000, "the filter is on");
        pins::retire(pin_dir, Some(self.sizes), &self.outbox, &self.router)
    }

    /// Detects floods and reports, until `shutdown`. The kernel goes on filtering after that.
    pub async fn run(mut self, client: Client, shutdown: CancellationToken) -> Result<(), Error> {
        let reporter = Reporter {
            shared: self.shared.clone(),
            outbox: self.outbox.clone(),
            client,
            site: self.config.site.clone(),
            router: self.router.clone(),
        };
        let (stop, mut tasks) = (shutdown.child_token(), JoinSet::new());
        let mut spawn = |task: std::pin::Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>| {
            let stop = stop.clone();
            tasks.spawn(async move {
                let _stop_the_rest = stop.drop_guard_ref();
                stop.run_until_cancelled(task).await.unwrap_or(Ok(()))
            });
        };
        let status = self.shared.status.clone();
        spawn(Box::pin(self.handle().follow_interfaces()));
        spawn(Box::pin(routes::keep(self.shared.routes.clone(), status.clone())));
        spawn(Box::pin(status.report(reporter.client.clone(), reporter.site.clone())));
        if let Some(peering) = self.peering.take() {
            spawn(Box::pin(async { peering.run().await.doing(|| "share flows with the peers".to_owned()) }));
        }
        tasks.spawn_blocking({
            let stop = stop.clone();
            move || self.detect(&stop)
        });
        let (outcomes, ()) = tokio::join!(tasks.join_all(), reporter.run(stop));
        outcomes.into_iter().collect()
    }

    fn detect(mut self, stop: &CancellationToken) -> Result<(), Error> {
        let _stop_the_rest = stop.drop_guard_ref();
        let mut clock_set = Instant::now();
        while !stop.is_cancelled() {
            let started = Instant::now();
            let mut engine = self.shared.engine();
            let mut samples = 0;
            while samples < MOST_SAMPLES_A_TICK
                && let Some(bytes) = self.samples.next()
            {
                if let Ok(sample) = bytemuck::try_pod_read_unaligned::<Sample>(&bytes) {
                    engine.observe(&sample);
                }
                samples += 1;
            }
            engine.tick(Now::read())?;
            self.shared.metrics.after_tick(&engine, samples, started.elapsed());
            if clock_set.elapsed() > SET_CLOCK_EVERY {
                self.clock.set_clock(&engine.tables)?;
                clock_set = Instant::now();
            }
            drop(engine);
            std::thread::sleep(TICK.saturating_sub(started.elapsed()).max(TICK / 4));
        }
        Ok(())
    }
}
