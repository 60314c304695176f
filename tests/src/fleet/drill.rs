//! The failure drill: one fault after another, under writes, queries, mail and a flood.

use std::{
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::{
    Fleet,
    fault::Fault,
    ledger::{Ledger, WRITERS},
    watch::Watch,
};
use crate::{Connection, Greeter, Tenant, wait_until};

/// The node whose disk fills.
const SMALL_DISK: usize = 1;
/// Beyond the usual time, so that TCP has backed off and the nodes have given up their connections.
const PARTITION_LASTS: Duration = Duration::from_secs(3);

/// How port 25 fared, having been open when a fault began.
#[derive(Clone, Debug)]
pub struct Recovery {
    pub fault: String,
    /// The longest that a router kept it open after the API had closed it and the router could know.
    pub closed_in: Duration,
}

/// A drill that found nothing wrong.
#[derive(Clone, Debug)]
pub struct Summary {
    pub recoveries: Vec<Recovery>,
    pub writes: usize,
    pub queries: u64,
    pub flood_packets: u64,
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Fleet {
    /// Goes through every fault `rounds` times. `seed` decides their order, how long within `lasts` each does,
    /// and the writes.
    pub fn drill(&mut self, seed: u64, rounds: usize, lasts: Range<Duration>) -> Result<Summary> {
        self.nodes[SMALL_DISK].move_to_small_disk()?;
        let (quiet, ledger) = (self.lease_everywhere("quiet")?, Ledger::new(self)?);
        let watches = self.nodes.iter().map(|node| Watch::new(self, node, &quiet[node.site]));
        let watches = watches.collect::<Result<Vec<_>>>()?;
        let _web = Greeter::new(&self.internet.host, 80)?;

        let (mut random, mut plan) = (StdRng::seed_from_u64(seed), Vec::new());
        for _ in 0..rounds {
            let mut faults = vec![Fault::KillBothReplicas, Fault::KillPostgres, Fault::FillDisk(SMALL_DISK)];
            faults.extend(
                [0, 1].into_iter().flat_map(|index| [Fault::KillReplica(index), Fault::Partition(index)]),
            );
            faults.extend((0..self.nodes.len()).map(Fault::KillNode));
            faults.shuffle(&mut random);
            plan.extend(faults.into_iter().map(|fault| (fault, random.random_range(lasts.clone()))));
        }

        let stop = &AtomicBool::new(false);
        let recoveries = thread::scope(|scope| {
            let (stopper, ledger) = (StopOnDrop(stop), &ledger);
            let mut others =
                Vec::from_iter((0..WRITERS).map(|id| scope.spawn(move || ledger.write(id, seed, stop))));
            for watch in &watches {
                others.extend(
                    [Watch::flood, Watch::send_mail, Watch::query]
                        .map(|job| scope.spawn(move || job(watch, stop))),
                );
            }
            let steps =
                plan.iter().enumerate().take_while(|_| !others.iter().any(|other| other.is_finished()));
            let recoveries = steps.map(|(step, &(fault, lasts))| {
                let name = self.describe(fault);
                let closed_in = self.suffer(fault, lasts, step % 2, &watches).context(name.clone())?;
                Ok(Recovery { fault: name, closed_in })
            });
            let recoveries = recoveries.collect::<Result<Vec<_>>>();
            drop(stopper);
            others
                .into_iter()
                .try_for_each(|other| other.join().map_err(|_| anyhow!("a thread panicked"))?)?;
            recoveries
        });
        let checked = recoveries.and_then(|recoveries| {
            ensure!(recoveries.len() == plan.len(), "the drill outlasted its flood");
            self.settle()?;
            self.check_counts(&quiet, &watches)?;
            Ok(Summary {
                recoveries,
                writes: ledger.audit(self)?,
                queries: watches.iter().map(|watch| watch.answered.load(Relaxed)).sum(),
                flood_packets: watches.iter().map(|watch| watch.flooded.load(Relaxed)).sum(),
            })
        });
        checked.with_context(|| {
            format!("the drill with seed {seed} failed; the daemons wrote:\n{}", self.logs())
        })
    }

    /// Port 25 is open for one `family` when the fault begins, and is closed as soon as the API can do that.
    /// The other family's was closed in the step before, and must stay so.
    fn suffer(
        &mut self,
        fault: Fault,
        lasts: Duration,
        family: usize,
        watches: &[Watch],
    ) -> Result<Duration> {
        let revoked_mail =
            || watches.iter().map(|watch| watch.mail[1 - family].read()).collect::<Result<Vec<_>>>();
        let mail_before = revoked_mail()?;
        let gauges = watches.iter().map(Watch::gauge_flood).collect::<Result<Vec<_>>>()?;
        self.set_smtp(family, true)?;
        self.wait_for_smtp(&self.nodes, family, true)?;

        let dying = if let Fault::KillNode(index) = fault { Some(&watches[index]) } else { None };
        dying.inspect(|watch| _ = watch.life.fetch_add(1, Relaxed));
        self.inject(fault)?;
        let mut closed_in = Duration::ZERO;
        if !fault.stops_the_api() {
            self.set_smtp(family, false)?;
            let in_touch =
                self.nodes.iter().enumerate().filter(|(index, node)| !fault.cuts_off(*index, node));
            closed_in = self.wait_for_smtp(in_touch.map(|(_, node)| node), family, false)?;
        }
        thread::sleep(if matches!(fault, Fault::Partition(_)) { lasts + PARTITION_LASTS } else { lasts });
        for Tenant { machine, lease, .. } in &self.tenants {
            ensure!(
                machine.dial(lease.address4(), 80)? == Connection::Greeted,
                "a machine lost the internet"
            );
        }

        self.mend(fault)?;
        if fault.stops_the_api() {
            self.set_smtp(family, false)?;
        }
        closed_in = closed_in.max(self.wait_for_smtp(&self.nodes, family, false)?);
        if let Some(watch) = dying {
            let before = watch.answered.load(Relaxed);
            wait_until("the name server to be back", || Ok(watch.answered.load(Relaxed) > before))?;
            watch.life.fetch_add(1, Relaxed);
        }
        ensure!(revoked_mail()? == mail_before, "mail got out after its grant had ended");
        gauges.into_iter().try_for_each(|check| check()).map(|()| closed_in)
    }

    /// No mail left without a grant, and the API has each packet that a site's routers passed, once.
    fn check_counts(&self, quiet: &[Tenant], watches: &[Watch]) -> Result<()> {
        let mut passed = vec![0; quiet.len()];
        for (node, watch) in self.nodes.iter().zip(watches) {
            ensure!(watch.forbidden_mail.read()?.packets == 0, "mail got out with no grant");
            passed[node.site] += watch.metered.read()?.packets;
        }
        quiet.iter().zip(passed).try_for_each(|(Tenant { lease, api, .. }, passed)| {
            ensure!(passed > 0, "no traffic was passed");
            let mut reported = None;
            wait_until(&format!("the API to report {passed} packets"), || {
                reported = api.traffic(lease)?["totals"]["out_packets"].as_u64();
                Ok(reported == Some(passed))
            })
            .with_context(|| format!("it reports {reported:?}"))
        })
    }
}
