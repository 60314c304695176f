//! Sends counters and attack reports to the API, by way of the outbox when it is away.

use std::{collections::HashMap, fs, time::Duration};

use glacis_client::{Call, Client, Method};
use glacis_packet::maps::ROUTER_SLOT;
use glacis_wire::counters::{CounterReport, LeaseCounters, MAX_LEASES_PER_REPORT};
use tokio::{
    task::block_in_place,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::{
    clock::Now,
    engine::Engine,
    error::chain,
    kernel::tables::Tables,
    report::{
        counters::Counts,
        metrics::Totals,
        outbox::{Outbox, Report},
    },
    shared::Shared,
    sync::slots::{SlotHolder, shared_suspended_slot},
};

/// The pause between two rounds of reports.
const EVERY: Duration = Duration::from_secs(3);
/// With more leases than this the pause grows, up to [`AT_LEAST_EVERY`], to spare the API's database.
const BRISK_LEASES: u32 = 1000;
const AT_LEAST_EVERY: Duration = Duration::from_secs(9);
/// How long the API may take to answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// The engine's lock is released after reading this many slots, so that the detector is not held up.
const SLOTS_AT_ONCE: u32 = 256;
/// The engine's lock is released after clearing this many buckets of the shared flow table, which are 2 MB.
const BUCKETS_AT_ONCE: u32 = 1 << 14;
/// A thread that takes a lock again at once gets it ahead of those that are waiting.
const BETWEEN_PARTS: Duration = Duration::from_millis(1);
/// A packet that was on its way when a lease ended has been counted within this many milliseconds.
const STRAGGLERS: u64 = 500;

/// How many packets of each slot the API has been told of, in the maps of this instance.
#[derive(Default)]
struct Reported {
    instance: String,
    packets: HashMap<u32, u64>,
}

pub(crate) struct Reporter {
    pub shared: Shared,
    pub outbox: Outbox,
    pub client: Client,
    pub site: String,
    pub router: String,
}

/// The last counts of maps that are about to go.
pub(crate) fn final_report(tables: &Tables, router: &str) -> Option<CounterReport> {
    let leases =
        (0..tables.sizes.slots).filter_map(|slot| lease_counters(tables, slot, Counts::read(tables, slot)));
    let leases: Vec<_> = leases.collect();
    let (router, instance, at) = (router.to_owned(), tables.instance(), Now::read().wall);
    (!leases.is_empty()).then_some(CounterReport { router, instance, at, leases })
}

fn lease_counters(tables: &Tables, slot: u32, counts: Counts) -> Option<LeaseCounters> {
    match SlotHolder::of(tables, slot).filter(|_| counts != Counts::default())? {
        SlotHolder::Lease(id) => Some(counts.for_report(id)),
        SlotHolder::Pool(_) => None,
    }
}

/// Frees the slots that were vacated before `time`, and returns them.
///
/// `instance` names the maps whose counts have been reported. In any that have replaced those, no slot is freed.
async fn release_slots(shared: &Shared, instance: &str, time: u64) -> Vec<u32> {
    let same_maps = || Some(shared.engine()).filter(|engine| engine.tables.instance() == instance);
    let spilled = same_maps().and_then(|engine| {
        let slots = engine.tables.spilled_among(engine.slots.vacated_before(time))?;
        Some((slots, engine.tables.sizes.shared_buckets))
    });
    if let Some((slots, buckets)) = spilled {
        for first in (0..buckets).step_by(BUCKETS_AT_ONCE as usize) {
            if let Some(engine) = same_maps() {
                engine.tables.forget_spilled_flows(&slots, first..buckets.min(first + BUCKETS_AT_ONCE));
            }
            sleep(BETWEEN_PARTS).await;
        }
    }
    let Some(engine) = &mut same_maps() else { return Vec::new() };
    let Engine { slots, tables, .. } = &mut **engine;
    slots.release(tables, time)
}

impl Reporter {
    pub(crate) async fn run(self, shutdown: CancellationToken) {
        let mut reported = Reported::default();
        let mut reachable = true;
        loop {
            let stopping = shutdown.is_cancelled();
            let started = Instant::now();
            let round = self.round(&mut reported, stopping);
            let outcome =
                if stopping { Some(round.await) } else { shutdown.run_until_cancelled(round).await };
            match outcome {
                _ if stopping => return,
                Some(Err(ref error)) if reachable => {
                    warn!("cannot report to the API, and will keep the reports: {error}")
                }
                _ => {}
            }
            reachable = matches!(outcome, Some(Ok(())));
            let leases = self.shared.engine().slots.leases().len() as u32;
            let due = started + (EVERY * leases.max(BRISK_LEASES) / BRISK_LEASES).min(AT_LEAST_EVERY);
            while Instant::now() < due && !shutdown.is_cancelled() {
                shutdown.run_until_cancelled(sleep(Duration::from_millis(200))).await;
                if reachable && self.shared.engine().attacks.has_news {
                    break;
                }
            }
        }
    }

    /// A process that is stopping may be the API too, so its last round goes straight to disk.
    async fn round(&self, reported: &mut Reported, stopping: bool) -> Result<(), String> {
        let mut outcome = if stopping { Err("stopping".to_owned()) } else { self.empty_outbox().await };
        let now = Now::read();
        let (report, read) = block_in_place(|| self.read_counters(reported, now));
        let attacks = {
            let mut engine = self.shared.engine();
            engine.attacks.has_news = false;
            engine.attack_reports(now)
        };
        for mut attack in attacks {
            attack.router.clone_from(&self.router);
            if self.post(&Report::Attack(attack.clone().into()), &mut outcome).await {
                self.shared.engine().attacks.delivered(&attack);
            }
        }
        if !report.leases.is_empty() {
            self.post(&Report::Counters(report), &mut outcome).await;
        }
        if outcome.is_ok() {
            reported.packets.extend(read);
            let vacated_before = now.ms.saturating_sub(STRAGGLERS);
            for slot in release_slots(&self.shared, &reported.instance, vacated_before).await {
                reported.packets.remove(&slot);
                self.shared.metrics.forget(slot);
            }
        }
        self.shared.metrics.set_waiting(self.outbox.waiting().map_or(0, |paths| paths.len()));
        outcome
    }

    /// Returns the leases whose counters have moved, and each such slot's packets, for when the API has them.
    fn read_counters(&self, reported: &mut Reported, now: Now) -> (CounterReport, Vec<(u32, u64)>) {
        let (instance, slots) = {
            let tables = &self.shared.engine().tables;
            (tables.instance(), tables.sizes.slots)
        };
        if reported.instance != instance {
            *reported = Reported { instance: instance.clone(), ..Reported::default() };
        }
        let (mut leases, mut read, mut totals) = (Vec::new(), Vec::new(), Totals::new());
        for first in (0..slots).step_by(SLOTS_AT_ONCE as usize) {
            let tables = &self.shared.engine().tables;
            // The maps have grown meanwhile, and the former ones' final report has the rest.
            if tables.instance() != instance {
                break;
            }
            let in_use = |slot: &u32| {
                [ROUTER_SLOT, shared_suspended_slot(tables)].contains(slot)
                    || tables.record(*slot).state.get() != 0
            };
            for slot in (first..slots.min(first + SLOTS_AT_ONCE)).filter(in_use) {
                let counts = Counts::settle(tables, slot, now);
                let passed =
                    counts.traffic.iter().map(|traffic| traffic.inbound.packets + traffic.outbound.packets);
                let packets = passed.sum::<u64>() + counts.filtered.packets;
                if reported.packets.get(&slot) != Some(&packets) {
                    leases.extend(lease_counters(tables, slot, counts));
                    read.push((slot, packets));
                }
                totals.push((slot, counts));
            }
        }
        self.shared.metrics.count(&instance, totals);
        (CounterReport { router: self.router.clone(), instance, at: now.wall, leases }, read)
    }

    async fn empty_outbox(&self) -> Result<(), String> {
        // What cannot be listed must not hold up what is new.
        for path in self.outbox.waiting().unwrap_or_default() {
            if let Some(report) = block_in_place(|| Outbox::read(&path)) {
                self.send(&report).await?;
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    /// Sends a report unless this round has failed already, or else saves it. Says whether either worked.
    async fn post(&self, report: &Report, outcome: &mut Result<(), String>) -> bool {
        if outcome.is_ok() {
            *outcome = self.send(report).await;
        }
        outcome.is_ok() || block_in_place(|| self.outbox.keep(report)).is_ok()
    }

    async fn send(&self, report: &Report) -> Result<(), String> {
        match report {
            Report::Attack(report) => self.deliver("attacks", report).await,
            Report::Counters(CounterReport { router, instance, at, leases }) => {
                for leases in leases.chunks(MAX_LEASES_PER_REPORT) {
                    let part = CounterReport {
                        router: router.clone(),
                        instance: instance.clone(),
                        at: *at,
                        leases: leases.to_vec(),
                    };
                    self.deliver("counters", &part).await?;
                }
                Ok(())
            }
        }
    }

    async fn deliver(&self, route: &str, body: &impl serde::Serialize) -> Result<(), String> {
        let body = serde_json::to_value(body).map_err(|error| error.to_string())?;
        let call = Call::new(Method::POST, &["sites", &self.site, route]).body(&body);
        match timeout(PATIENCE, self.client.call::<serde_json::Value>(&call)).await {
            Ok(Ok(_)) => Ok(()),
            // Sending it again would only hold up the others for good.
            Ok(Err(glacis_client::Error::Refused(problem)))
                if matches!(problem.status, 400 | 413 | 422)
                    || (problem.status == 404 && route == "attacks") =>
            {
                warn!("the API refused a report of {route}: {problem}");
                Ok(())
            }
            Ok(Err(error)) => Err(chain(&error)),
            Err(_) => Err("it does not answer".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use glacis_packet::flow::{Flow, state};

    use super::*;
    use crate::{config::Config, kernel::sizes::MapSizes};

    #[tokio::test]
    async fn an_ended_leases_flows_leave_the_shared_table_in_parts_and_its_neighbours_stay() {
        let config = Config { shared_flows: Some(1 << 20), ..Config::offline("ams") };
        let mut engine =
            Engine::new(Tables::in_memory(MapSizes::new(&config, 1)).unwrap(), &config, Now::read());
        let [ended, kept] = ["ended", "kept"].map(|id| {
            let slot = engine.slots.admit(&engine.tables, SlotHolder::Lease(id.to_owned())).unwrap();
            for number in 1..=5_000_u64 {
                let flow = Flow::new(number.wrapping_mul(0x9e37_79b9_7f4a_7c15), state::CONNECTED, 100);
                engine.tables.store_flow(slot, flow, 0);
            }
            slot
        });
        engine.slots.evict(&engine.tables, SlotHolder::Lease("ended".to_owned()), 10);
        let (instance, shared) = (engine.tables.instance(), Shared::new(engine, "r1"));
        let flows_of = |slot| {
            let tables = &shared.engine().tables;
            let spilled = tables.spilled_flows(0..tables.sizes.shared_buckets, 0);
            spilled.filter(|(holder, _)| *holder == slot).count() + tables.own_flows(slot, 0).count()
        };

        assert!(release_slots(&shared, "other maps", 11).await.is_empty());
        assert!(release_slots(&shared, &instance, 10).await.is_empty());
        assert_eq!(flows_of(ended), 5_000);

        let (released, meanwhile) =
            tokio::join!(biased; release_slots(&shared, &instance, 11), async { flows_of(ended) });
        assert!((1_000..5_000).contains(&meanwhile), "{meanwhile}");
        assert_eq!((released, flows_of(ended), flows_of(kept)), (vec![ended], 0, 5_000));
    }
}
