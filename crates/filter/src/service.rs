//! The daemon: a thin shell of threads and tasks around the [`Engine`](crate::Engine).
//!
//! A start opens the maps, applies the saved state, and only then attaches. So the program that was there filters
//! until the new one has all that it needs.

use std::{
    fs::File,
    mem::take,
    net::TcpListener,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use glacis_client::Client;
use glacis_node::Follower;
use glacis_packet::maps::Sample;
use prometheus_client::registry::Registry;
use tokio::{
    sync::mpsc,
    task::{JoinSet, block_in_place},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::{
    clock::Now,
    config::Config,
    datapath::Datapath,
    error::{Doing, Error, chain},
    kernel::{netlink::Changes, pins},
    latency::{self, LatencyMetrics},
    peers::Peering,
    replica::FilterReplica,
    report::{outbox::Outbox, reporter::Reporter, status::Status},
    shared::lock,
    sync::{own_addresses, routes, whereabouts},
    uplinks,
};

const TICK: Duration = Duration::from_millis(100);
/// Between ticks the samples are read this often, so that a flood that the kernel has noticed soon has its rule.
const READ_SAMPLES_EVERY: Duration = Duration::from_millis(20);
const SET_CLOCK_EVERY: Duration = Duration::from_secs(600);
/// The ring holds fewer samples than this, so it bounds only a tick during which the ring keeps filling.
const MOST_SAMPLES_A_TICK: u64 = 30_000;
/// The kernel announces changes to interfaces, but not that a link was detached.
const CHECK_INTERFACES_EVERY: Duration = Duration::from_secs(1);
/// Leaves the kernel's lock on the interfaces to others while thousands of VLAN devices are being made.
const BETWEEN_CHECKS: Duration = Duration::from_millis(10);
const PLACE_WAITING_EVERY: Duration = Duration::from_secs(1);

/// Lets a running [`Filter`] take a new config.
#[derive(Clone)]
pub struct Handle(Arc<Datapath>);

impl Handle {
    /// `config` may differ from the running one only in [`Config::RELOADABLE`]. If one of its interfaces cannot
    /// take the filter, the running config stays. Blocks.
    pub fn reload(&self, config: &Config) -> Result<(), Error> {
        lock(&self.0.attachments).configure(config)?;
        self.0.shared.configure(config)?;
        self.check_interfaces();
        Ok(())
    }

    pub fn status(&self) -> Status {
        self.0.shared.status.clone()
    }

    fn check_interfaces(&self) {
        // The lock is held until the status is written, so that an older one cannot overwrite a newer.
        let mut attachments = lock(&self.0.attachments);
        let in_effect = attachments.reconcile();
        self.0.shared.status.update(|status| status.attachments = in_effect);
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

    async fn protect_own_addresses(self) -> Result<(), Error> {
        loop {
            let protect =
                || own_addresses::read().and_then(|addresses| self.0.shared.engine().protect_own(&addresses));
            if let Err(error) = block_in_place(protect) {
                warn!("could not protect the router's own addresses: {}", chain(&error));
            }
            sleep(CHECK_INTERFACES_EVERY).await;
        }
    }

    async fn place_waiting(self) -> Result<(), Error> {
        loop {
            sleep(PLACE_WAITING_EVERY).await;
            if let Err(error) = block_in_place(|| self.0.place_waiting()) {
                warn!("could not place what had found no room in the maps: {}", chain(&error));
            }
        }
    }
}

pub struct Filter {
    config: Config,
    datapath: Arc<Datapath>,
    peering: Option<Peering>,
    state_folder: PathBuf,
    latency: LatencyMetrics,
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
        let (ring_sender, update_rings) = mpsc::unbounded_channel();
        let datapath = Datapath::open(config, Outbox::new(state_folder), router, ring_sender)?;
        let peering = peer_listener.map(|listener| Peering {
            shared: datapath.shared.clone(),
            router: router.to_owned(),
            peers: config.peers.clone(),
            listener,
            update_rings,
        });
        let (config, state_folder) = (config.clone(), state_folder.to_owned());
        Ok(Self {
            config,
            datapath: datapath.into(),
            peering,
            state_folder,
            latency: LatencyMetrics::default(),
            _claim: claim,
        })
    }

    pub fn handle(&self) -> Handle {
        Handle(self.datapath.clone())
    }

    pub fn register(&self, registry: &mut Registry) {
        self.datapath.shared.metrics.register(registry);
        self.latency.register(registry);
        registry.register_collector(Box::new(self.datapath.shared.status.clone()));
    }

    /// Loads the saved state from `state_folder`, and puts the program on its interfaces in place of any earlier
    /// one. Maps that are in use are written only once nothing more can fail, and new ones before they are. Blocks.
    pub fn start(&mut self, state_folder: &Path) -> Result<Follower<FilterReplica>, Error> {
        let in_use = self.datapath.shared.engine().tables.has_site();
        if in_use {
            self.datapath.attach(&self.config)?;
        } else {
            self.datapath.shared.configure(&self.config)?;
        }
        let follower = Follower::open(
            state_folder,
            &self.config.feed_path(),
            FilterReplica::new(self.datapath.clone()),
        )?;
        if in_use {
            self.datapath.shared.configure(&self.config)?;
        } else {
            self.datapath.attach(&self.config)?;
        }
        self.handle().check_interfaces();
        Ok(follower)
    }

    /// Detects floods and reports, until `shutdown`. The kernel goes on filtering after that.
    pub async fn run(mut self, client: Client, shutdown: CancellationToken) -> Result<(), Error> {
        let reporter = Reporter {
            shared: self.datapath.shared.clone(),
            outbox: self.datapath.outbox.clone(),
            client,
            site: self.config.site.clone(),
            router: self.datapath.router.clone(),
        };
        let (stop, mut tasks) = (shutdown.child_token(), JoinSet::new());
        let mut spawn = |task: std::pin::Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>| {
            let stop = stop.clone();
            tasks.spawn(async move {
                let _stop_the_rest = stop.drop_guard_ref();
                stop.run_until_cancelled(task).await.unwrap_or(Ok(()))
            });
        };
        let status = self.datapath.shared.status.clone();
        spawn(Box::pin(self.handle().follow_interfaces()));
        spawn(Box::pin(self.handle().place_waiting()));
        spawn(Box::pin(self.handle().protect_own_addresses()));
        spawn(Box::pin(whereabouts::follow(self.datapath.shared.clone())));
        spawn(Box::pin(routes::keep(self.datapath.shared.routes.clone(), {
            let status = status.clone();
            move |routes| status.update(|status| status.routes = routes)
        })));
        spawn(Box::pin(status.report(reporter.client.clone(), reporter.site.clone())));
        let Reporter { shared, client, site, router, .. } = &reporter;
        spawn(Box::pin(latency::run(
            shared.clone(),
            self.latency.clone(),
            client.clone(),
            site.clone(),
            router.clone(),
        )));
        if let Some(peering) = self.peering.take() {
            spawn(Box::pin(async { peering.run().await.doing(|| "share flows with the peers".to_owned()) }));
        }
        // It has diversions to end after `stop`, so it is not cancelled as the others are.
        let (shared, router) = (reporter.shared.clone(), reporter.router.clone());
        let watching = uplinks::run(shared, router, self.state_folder.clone(), stop.clone());
        tasks.spawn({
            let stop_the_rest = stop.clone().drop_guard();
            async move {
                watching.await;
                drop(stop_the_rest);
                Ok(())
            }
        });
        tasks.spawn_blocking({
            let stop = stop.clone();
            move || self.detect(&stop)
        });
        let (outcomes, ()) = tokio::join!(tasks.join_all(), reporter.run(stop));
        outcomes.into_iter().collect()
    }

    fn detect(self, stop: &CancellationToken) -> Result<(), Error> {
        let _stop_the_rest = stop.drop_guard_ref();
        let (mut clock_set, mut next_tick) = (Instant::now(), Instant::now());
        let (mut unreported_samples, mut unreported_time) = (0, Duration::ZERO);
        while !stop.is_cancelled() {
            let started = Instant::now();
            let mut engine = self.datapath.shared.engine();
            let mut maps = lock(&self.datapath.maps);
            let mut samples = 0;
            while samples < MOST_SAMPLES_A_TICK
                && let Some(bytes) = maps.samples.next()
            {
                if let Ok(sample) = bytemuck::try_pod_read_unaligned::<Sample>(&bytes) {
                    engine.observe(&sample);
                }
                samples += 1;
            }
            engine.hasten(Now::read())?;
            unreported_samples += samples;
            if started < next_tick {
                unreported_time += started.elapsed();
            } else {
                engine.tick(Now::read())?;
                next_tick = started + TICK;
                let time = take(&mut unreported_time) + started.elapsed();
                self.datapath.shared.metrics.after_tick(&engine, take(&mut unreported_samples), time);
            }
            if clock_set.elapsed() > SET_CLOCK_EVERY {
                maps.clock.set_clock(&engine.tables)?;
                clock_set = Instant::now();
            }
            drop((maps, engine));
            let until_tick = next_tick.saturating_duration_since(Instant::now());
            // A slow tick must still leave the engine's lock to the others for a while.
            std::thread::sleep(until_tick.min(READ_SAMPLES_EVERY).max(started.elapsed() / 4));
        }
        Ok(())
    }
}
