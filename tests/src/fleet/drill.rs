//! The failure drill: faults of every kind, under writes, queries, mail and a flood.

use std::{
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::{
    Fleet,
    fault::{DAY, Fault},
    ledger::{Ledger, WRITERS},
    watch::Watch,
};
use crate::{Connection, Greeter, Tenant, wait_until};

/// The node whose disk fills.
const SMALL_DISK: usize = 1;
/// Beyond the usual time, so that TCP has backed off and the nodes have given up their connections.
const PARTITION_LASTS: Duration = Duration::from_secs(3);

/// A daemon reads its faked clock's offset once a second.
const CLOCK_NOTICED: Duration = Duration::from_millis(1500);
const CLOCK_LEAP: i64 = 3;
/// The traffic of a drill ends after this much for each step.
const LONGEST_STEP: Duration = Duration::from_secs(30);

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
    pub faults: usize,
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

/// The course of a drill.
#[derive(Clone, Debug)]
pub struct Drill {
    /// It decides the faults' order, how long each lasts, and the writes.
    pub seed: u64,
    /// How often each of the 15 faults comes.
    pub rounds: usize,
    pub lasts: Range<Duration>,
    /// Whether faults that strike different parts can come at the same time.
    pub together: bool,
}

impl Drill {
    /// The faults of each step, and how long they last.
    fn plan(&self, nodes: usize) -> Vec<(Vec<Fault>, Duration)> {
        let (mut random, mut plan) = (StdRng::seed_from_u64(self.seed), Vec::new());
        for _ in 0..self.rounds {
            let mut faults = vec![
                Fault::KillBothReplicas,
                Fault::KillPostgres,
                Fault::FillDisk(SMALL_DISK),
                Fault::Restore,
            ];
            faults.extend(
                [0, 1].into_iter().flat_map(|index| [Fault::KillReplica(index), Fault::Partition(index)]),
            );
            faults.extend((0..nodes).map(Fault::KillNode));
            for days in [-CLOCK_LEAP, CLOCK_LEAP] {
                faults.push(Fault::ReplicaClock(random.random_range(0..2), days));
                faults.push(Fault::NodeClock(random.random_range(0..nodes), days));
            }
            faults.shuffle(&mut random);
            let mut steps = Vec::<Vec<Fault>>::new();
            for fault in faults {
                match steps
                    .iter_mut()
                    .find(|step| self.together && step.iter().all(|other| other.part() != fault.part()))
                {
                    Some(step) => step.push(fault),
                    None => steps.push(vec![fault]),
                }
            }
            steps.iter_mut().for_each(|step| step.sort_by_key(|fault| fault.part()));
            plan.extend(steps.into_iter().map(|step| (step, random.random_range(self.lasts.clone()))));
        }
        plan
    }
}

impl Fleet {
    pub fn drill(&mut self, drill: &Drill) -> Result<Summary> {
        let (seed, plan) = (drill.seed, drill.plan(self.nodes.len()));
        self.fake_clocks()?;
        self.nodes[SMALL_DISK].move_to_small_disk()?;
        let (quiet, ledger) = (self.lease_everywhere("quiet")?, Ledger::new(self)?);
        let longest = LONGEST_STEP * plan.len() as u32;
        let watches = self.nodes.iter().map(|node| Watch::new(self, node, &quiet[node.site], longest));
        let watches = watches.collect::<Result<Vec<_>>>()?;
        let _web = Greeter::new(&self.internet.host, 80)?;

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
            watches.iter().try_for_each(Watch::await_rule)?;
            let steps =
                plan.iter().enumerate().take_while(|_| !others.iter().any(|other| other.is_finished()));
            let recoveries = steps.map(|(step, (faults, lasts))| {
                let name = Vec::from_iter(faults.iter().map(|fault| self.describe(*fault))).join(", ");
                let closed_in = self.suffer(faults, *lasts, step % 2, &watches, ledger);
                let closed_in = closed_in.with_context(|| format!("step {step}: {name}"))?;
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
                faults: plan.iter().map(|(faults, _)| faults.len()).sum(),
                writes: ledger.audit(self)?,
                queries: watches.iter().map(|watch| watch.answered.load(Relaxed)).sum(),
                flood_packets: watches.iter().map(|watch| watch.flooded.load(Relaxed)).sum(),
            })
        });
        checked.with_context(|| {
            format!("the drill with seed {seed} failed; the daemons wrote:\n{}", self.logs())
        })
    }

    /// Port 25 is open for one `family` when the faults begin, and is closed as soon as the API can do that.
    /// The other family's was closed in the step before, and must stay so.
    fn suffer(
        &mut self,
        faults: &[Fault],
        lasts: Duration,
        family: usize,
        watches: &[Watch],
        ledger: &Ledger,
    ) -> Result<Duration> {
        let revoked_mail =
            || watches.iter().map(|watch| watch.mail[1 - family].read()).collect::<Result<Vec<_>>>();
        let mail_before = revoked_mail()?;
        let gauges = watches.iter().map(Watch::gauge_flood).collect::<Result<Vec<_>>>()?;
        self.set_smtp(family, true)?;
        self.wait_for_smtp(&self.nodes, family, true)?;

        let dying = faults
            .iter()
            .filter_map(|fault| if let Fault::KillNode(index) = fault { watches.get(*index) } else { None });
        dying.clone().for_each(|watch| _ = watch.life.fetch_add(1, Relaxed));
        let started = Instant::now();
        faults.iter().try_for_each(|fault| self.inject(*fault, ledger))?;
        let (mut closed_in, stops_the_api) =
            (Duration::ZERO, faults.iter().any(|fault| fault.stops_the_api()));
        let mut in_touch = Vec::new();
        if !stops_the_api {
            self.set_smtp(family, false)?;
            in_touch.extend(
                (0..self.nodes.len())
                    .filter(|&index| !faults.iter().any(|fault| fault.cuts_off(index, &self.nodes[index]))),
            );
            closed_in =
                self.wait_for_smtp(in_touch.iter().map(|&index| &self.nodes[index]), family, false)?;
        }
        let at_least = faults.iter().map(|fault| match fault {
            Fault::Partition(_) => PARTITION_LASTS,
            Fault::NodeClock(..) => CLOCK_NOTICED,
            _ => Duration::ZERO,
        });
        thread::sleep(at_least.max().unwrap_or_default().saturating_sub(started.elapsed()) + lasts);
        for Tenant { machine, lease, .. } in &self.tenants {
            ensure!(
                machine.dial(lease.address4(), 80)? == Connection::Greeted,
                "a machine lost the internet"
            );
        }

        let closed_mail =
            || in_touch.iter().map(|&index| watches[index].mail[family].read()).collect::<Result<Vec<_>>>();
        let mail_at_closing = closed_mail()?;
        faults.iter().rev().try_for_each(|fault| self.mend(*fault, ledger))?;
        if stops_the_api {
            self.set_smtp(family, false)?;
        }
        closed_in = closed_in.max(self.wait_for_smtp(&self.nodes, family, false)?);
        for watch in dying {
            let before = watch.answered.load(Relaxed);
            wait_until("the name server to be back", || Ok(watch.answered.load(Relaxed) > before))?;
            watch.life.fetch_add(1, Relaxed);
        }
        if faults.contains(&Fault::Restore) {
            self.settle()?;
        }
        ensure!(closed_mail()? == mail_at_closing, "port 25 opened again while the faults were mended");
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
        // A replica with a wrong clock files what it is told under the wrong day.
        let [from, to] =
            [-1, 1].map(|sign| Timestamp::now() + SignedDuration::from_secs(sign * (CLOCK_LEAP + 1) * DAY));
        quiet.iter().zip(passed).try_for_each(|(Tenant { lease, api, .. }, passed)| {
            ensure!(passed > 0, "no traffic was passed");
            let mut reported = None;
            wait_until(&format!("the API to report {passed} packets"), || {
                reported = api.get(&format!("/v1/leases/{}/traffic?from={from}&to={to}", lease.id))?["totals"]["out_packets"].as_u64();
                Ok(reported == Some(passed))
            })
            .with_context(|| format!("it reports {reported:?}"))
        })
    }
}
