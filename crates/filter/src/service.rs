//! The daemon: a thin shell of threads and tasks around the [`Engine`].
//!
//! A start goes check, load, apply the saved state, attach. So the program that was there filters until the new
//! one has all that it needs.

use std::{
    fs::{self, File},
    net::TcpListener,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use aya::maps::{Map, MapData, RingBuf};
use glacis_client::Client;
use glacis_model::{
    feed::Cursor,
    filter_state::{FilterEntry, FilterKey},
};
use glacis_node::{Follower, Replica};
use glacis_packet::maps::Sample;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::{
    Config, Desired, Engine, Error, Geometry, Now, Tables,
    check::{Port, survey},
    error::Doing,
    kernel::{Program, possible_cpus},
    legend, links,
    metrics::Metrics,
    outbox::Outbox,
    peers::Peering,
    pins,
    reporter::Reporter,
    routes,
    tables::pinned_map,
};

const TICK: Duration = Duration::from_millis(100);
const SET_CLOCK_EVERY: Duration = Duration::from_secs(600);
/// The ring holds fewer, so this only bounds a tick during which it keeps filling.
const MOST_SAMPLES_A_TICK: u64 = 30_000;

#[derive(Clone)]
pub(crate) struct Shared {
    engine: Arc<Mutex<Engine>>,
    pub metrics: Arc<Metrics>,
}

impl Shared {
    pub(crate) fn engine(&self) -> MutexGuard<'_, Engine> {
        self.engine.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A folder of maps that is removed again unless the filter gets attached.
struct Tentative(Option<PathBuf>);

impl Drop for Tentative {
    fn drop(&mut self) {
        if let Some(folder) = &self.0 {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

pub struct Filter {
    config: Config,
    router: String,
    geometry: Geometry,
    ports: Vec<(Port, Program)>,
    shared: Shared,
    outbox: Outbox,
    samples: RingBuf<MapData>,
    peering: Option<Peering>,
    routes: watch::Sender<routes::Wanted>,
    new_maps: Tentative,
    _claim: File,
}

impl Filter {
    /// Loads the program, over the pinned maps if they fit. Nothing filters differently yet. Blocks.
    ///
    /// `peer_listener` is bound to [`Config::peer_address`].
    pub fn load(
        config: &Config,
        state_folder: &Path,
        router: &str,
        peer_listener: Option<TcpListener>,
    ) -> Result<Self, Error> {
        let surveyed = survey(config)?;
        let claim = pins::claim(&config.pin_dir)?;
        let geometry = Geometry::new(config, possible_cpus()?);
        let folder = config.pin_dir.join(geometry.folder());
        let new_maps = Tentative((!folder.exists()).then(|| folder.clone()));
        fs::create_dir_all(&folder).doing(|| format!("create {}", folder.display()))?;
        let mut ports = Vec::new();
        for port in surveyed {
            let program = Program::load(geometry, &folder, &port.roles, port.hides_tags)?;
            ports.push((port, program));
        }
        legend::pin(&folder)?;
        let tables = Tables::pinned(&folder, geometry)?.initialised();
        ports[0].1.set_clock(&tables)?;
        let ring = |name| {
            RingBuf::try_from(Map::RingBuf(pinned_map(&folder, name)?))
                .doing(|| format!("read the map {name}"))
        };
        let (samples, lessons) = (ring("SAMPLES")?, ring("LESSONS")?);
        let engine = Engine::new(tables, config, Now::read());
        let shared = Shared { engine: Arc::new(engine.into()), metrics: Arc::default() };
        let peering = peer_listener.map(|listener| Peering {
            shared: shared.clone(),
            router: router.to_owned(),
            peers: config.peers.clone(),
            listener,
            lessons,
        });
        Ok(Self {
            config: config.clone(),
            router: router.to_owned(),
            geometry,
            ports,
            shared,
            peering,
            routes: watch::Sender::default(),
            outbox: Outbox::new(state_folder),
            samples,
            new_maps,
            _claim: claim,
        })
    }

    fn replica(&self) -> FilterReplica {
        FilterReplica {
            shared: self.shared.clone(),
            routes: self.routes.clone(),
            desired: Desired::default(),
            from_disk: true,
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        self.shared.metrics.register(registry);
    }

    /// Loads the saved state from `state_folder`, and puts the program on its interfaces in place of any earlier
    /// one. Maps that are in use are written only once nothing more can fail, and new ones before they are. Blocks.
    pub fn start(&mut self, state_folder: &Path) -> Result<Follower<FilterReplica>, Error> {
        let in_use = self.shared.engine().tables.has_site();
        if in_use {
            self.attach()?;
        } else {
            self.shared.engine().take_charge(Now::read())?;
        }
        let follower = Follower::open(state_folder, &self.config.feed_path(), self.replica())?;
        if in_use {
            self.shared.engine().take_charge(Now::read())?;
        } else {
            self.attach()?;
        }
        Ok(follower)
    }

    fn attach(&mut self) -> Result<(), Error> {
        let pin_dir = &self.config.pin_dir;
        for folder in pins::map_folders(pin_dir, Some(self.geometry))? {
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
        links::attach(pin_dir, &mut self.ports)?;
        self.new_maps.0 = None;
        let names: Vec<_> = self.ports.iter().map(|(port, _)| port.device.name.as_str()).collect();
        info!(mode = ?self.config.mode, maps_mb = self.geometry.bytes() / 1_000_000, "the filter is on {}", names.join(", "));
        pins::retire(pin_dir, Some(self.geometry), &self.outbox, &self.router)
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
        let stop = shutdown.child_token();
        let (peering, routing) =
            (self.peering.take(), routes::keep(self.config.clone(), self.routes.subscribe()));
        let routing = tokio::spawn(stop.clone().run_until_cancelled_owned(routing));
        let sharing = tokio::spawn({
            let stop = stop.clone();
            async move {
                let Some(peering) = peering else { return Ok(()) };
                let _stop_the_rest = stop.drop_guard_ref();
                stop.run_until_cancelled(peering.run()).await.unwrap_or(Ok(()))
            }
        });
        let detecting = tokio::task::spawn_blocking({
            let stop = stop.clone();
            move || self.detect(&stop)
        });
        let (detected, shared, routed, ()) = tokio::join!(detecting, sharing, routing, reporter.run(stop));
        routed.doing(|| "install routes".to_owned())?;
        shared.unwrap_or_else(|panic| Err(panic.into())).doing(|| "share flows with the peers".to_owned())?;
        detected.doing(|| "run the detector".to_owned())?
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
                self.ports[0].1.set_clock(&engine.tables)?;
                clock_set = Instant::now();
            }
            drop(engine);
            std::thread::sleep(TICK.saturating_sub(started.elapsed()).max(TICK / 4));
        }
        Ok(())
    }
}

/// Puts the site's feed into the maps.
pub struct FilterReplica {
    shared: Shared,
    routes: watch::Sender<routes::Wanted>,
    desired: Desired,
    from_disk: bool,
}

impl Replica for FilterReplica {
    type Entry = FilterEntry;

    fn begin(&mut self, snapshot: bool) {
        if snapshot {
            self.desired = Desired::default();
        }
    }

    fn put(&mut self, entry: FilterEntry) {
        self.desired.put(entry);
    }

    fn delete(&mut self, key: FilterKey) {
        self.desired.delete(&key);
    }

    fn commit(&mut self, cursor: Cursor) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let mut engine = self.shared.engine();
        // The maps can be ahead of the disk, and going back could open port 25 again.
        if std::mem::take(&mut self.from_disk) && engine.tables.is_ahead_of(cursor) {
            return Err("the kernel holds later state".into());
        }
        engine.apply(&self.desired, Now::read())?;
        if engine.config.install_routes {
            self.routes.send_replace(routes::wanted(&self.desired));
        }
        engine.tables.set_cursor(cursor);
        Ok(())
    }
}
