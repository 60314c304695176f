//! Reads the uplinks once a second, and hands what follows from that to the session with BIRD and to the hook.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use glacis_wire::uplink::{UplinkLevel, UplinkStatus};
use ipnet::IpNet;
use tokio::{sync::watch, task::block_in_place, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    counters::Counters,
    divert::Diversions,
    flowspec::{
        exports::{Exports, Routes},
        lifts::LiftFiles,
        safety::Site,
        session,
    },
    hook::Hook,
    load::Loads,
};
use crate::{
    clock::Now,
    error::{Error, chain},
    shared::{Shared, lock},
};

const EVERY: Duration = Duration::from_secs(1);

/// Runs until `stop`. Nothing that goes wrong here is a reason to stop filtering, so failures are only reported.
pub(crate) async fn run(shared: Shared, router: String, state_folder: PathBuf, stop: CancellationToken) {
    let (config, status) = (shared.engine().config.clone(), shared.status.clone());
    let mut watcher = Watcher {
        shared,
        counters: Counters::default(),
        loads: Loads::default(),
        exports: config.flowspec.as_ref().map(Exports::new),
        diversions: config.divert.as_ref().map(Diversions::new),
        lift_files: LiftFiles::new(&state_folder),
        routes: watch::Sender::default(),
        pools: watch::Sender::default(),
    };
    let (routes, pools) = (watcher.routes.subscribe(), watcher.pools.subscribe());
    let session = async {
        if let Some(flowspec) = &config.flowspec {
            stop.run_until_cancelled(session::run(flowspec.bird, routes, status.clone())).await;
        }
    };
    let hook = async {
        if let Some(divert) = config.divert.clone() {
            Hook::new(divert, &config.site, &router, &state_folder, status.clone()).run(pools, &stop).await;
        }
    };
    tokio::join!(stop.run_until_cancelled(watcher.run()), session, hook);
}

struct Watcher {
    shared: Shared,
    counters: Counters,
    loads: Loads,
    exports: Option<Exports>,
    diversions: Option<Diversions>,
    lift_files: LiftFiles,
    routes: watch::Sender<Routes>,
    pools: watch::Sender<BTreeSet<IpNet>>,
}

impl Watcher {
    async fn run(&mut self) {
        let mut logged = None;
        loop {
            let problem = block_in_place(|| self.round()).err().map(|error| chain(&error));
            if let Some(problem) = problem.as_ref().filter(|_| problem != logged) {
                warn!("while watching the uplinks: {problem}");
            }
            logged = problem;
            sleep(EVERY).await;
        }
    }

    /// Routes and diversions must end in time whatever else has failed.
    fn round(&mut self) -> Result<(), Error> {
        let (saturated, lifts) = (self.measure(), self.lift_files.asked());
        if self.exports.is_some() || self.diversions.is_some() {
            let (desired, mut engine, now) = (lock(&self.shared.site), self.shared.engine(), Now::read());
            for (rule, until) in lifts.iter().flatten().filter(|(_, until)| *until > now.wall) {
                engine.lift_here(rule, now.ms_at(*until));
            }
            if let Some(desired) = &*desired {
                let site = Site { engine: &engine, desired, now: now.ms };
                let saturated = saturated.as_ref().ok().copied().flatten();
                if let Some(exports) = &mut self.exports {
                    publish(&self.routes, exports.update(&site, saturated));
                }
                if let Some(diversions) = &mut self.diversions {
                    publish(&self.pools, diversions.update(&site, saturated));
                }
            }
        }
        self.lift_files.list(&self.exports.as_ref().map(Exports::rules).unwrap_or_default())?;
        saturated.and(lifts).map(drop)
    }

    /// Puts the uplinks into the status, and returns the capacity of one that arrivals have saturated.
    fn measure(&mut self) -> Result<Option<u64>, Error> {
        let (config, sizes) = {
            let engine = self.shared.engine();
            (engine.config.clone(), engine.tables.sizes)
        };
        let now = Now::read();
        let readings =
            self.counters.read(&config.pin_dir.join(sizes.folder()), &config.interfaces()?, now.ms)?;
        let assessment = self.loads.update(&readings, &config, now);
        for UplinkStatus { name, level, in_bps, out_bps, .. } in
            self.shared.status.set_uplinks(assessment.uplinks)
        {
            match level {
                UplinkLevel::Normal => info!(in_bps, out_bps, "the uplink {name} has room again"),
                UplinkLevel::NearCapacity => warn!(in_bps, out_bps, "the uplink {name} is near its capacity"),
                UplinkLevel::Saturated => warn!(in_bps, out_bps, "the uplink {name} is saturated"),
            }
        }
        Ok(assessment.saturated_bps)
    }
}

fn publish<T: PartialEq>(sender: &watch::Sender<T>, value: T) {
    if *sender.borrow() != value {
        sender.send_replace(value);
    }
}
