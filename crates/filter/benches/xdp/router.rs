//! A site in the kernel's maps, with the daemon's engine beside it and the real clock.

use std::{
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use glacis_filter::{Config, Desired, Engine, KernelRun, Now};
use glacis_model::rule::{LeasePolicy, Limit, RuleState, TrafficClass};
use glacis_packet::{
    Role,
    class::INBOUND_CLASSES,
    reason::{REASONS, Reason},
};
use glacis_wire::filter_state::FilterEntry;
use ipnet::IpNet;

use crate::{
    packets, site,
    traffic::{End, Feed, Traffic},
};

const TICK_MS: u64 = 100;
/// The most connections that one machine opens in a second.
const OPENING_RATE: u32 = 100_000;

/// What the filter has counted, over some machines and the router itself.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub passed_in: u64,
    pub passed_out: u64,
    /// Inbound packets of no known flow, whether they passed or not.
    pub unsolicited: u64,
    pub dropped: [u64; REASONS],
}

impl Totals {
    pub(crate) fn since(self, before: Self) -> Self {
        Self {
            passed_in: self.passed_in - before.passed_in,
            passed_out: self.passed_out - before.passed_out,
            unsolicited: self.unsolicited - before.unsolicited,
            dropped: std::array::from_fn(|reason| self.dropped[reason] - before.dropped[reason]),
        }
    }
}

pub(crate) struct Router {
    pub kernel: KernelRun,
    engine: Engine,
    desired: Desired,
    last_tick: u64,
}

impl Router {
    pub(crate) fn new(machines: u32) -> Self {
        let mut config = Config::offline("bench");
        config.max_machines = config.max_machines.max(machines);
        // An alarm has to last while other packets than its flood's are timed.
        config.stand_down_seconds = 3600;
        let (mut kernel, tables) = KernelRun::load(&config).expect("the benchmark needs root");
        kernel.set_clock(&tables).unwrap();
        let engine = Engine::new(tables, &config, Now::read());
        let mut router = Self { kernel, engine, desired: site::site(machines), last_tick: 0 };
        router.apply();
        router
    }

    fn apply(&mut self) {
        self.engine.apply(&self.desired, Now::read()).unwrap();
    }

    /// Adds an operator's rule that drops these sources for the whole site.
    pub(crate) fn block(&mut self, prefixes: Vec<IpNet>) {
        let spec = serde_json::from_value(serde_json::json!({"action": "drop"})).unwrap();
        let mut rule =
            RuleState { id: "list".into(), lease: None, by_customer: false, spec, expires_at: None };
        rule.spec.prefixes = prefixes;
        self.desired.put(FilterEntry::Rule(rule));
        self.apply();
    }

    /// Gives the machines a ceiling for UDP that is too low for spot checks, so that each datagram is looked up.
    pub(crate) fn lower_udp_ceilings(&mut self, machines: Range<u32>) {
        let limit = Limit { packets_per_second: Some(15_000), bits_per_second: None };
        for number in machines {
            let (lease, ceilings) = (format!("l{number}"), [(TrafficClass::Udp, limit)].into());
            self.desired.put(FilterEntry::Policy(LeasePolicy { lease, ceilings, ..LeasePolicy::default() }));
        }
        self.apply();
    }

    /// Stops the filter's clock, so many milliseconds after the last tick and a pause in which the budgets refill.
    pub(crate) fn hold_clock(&self, ms: u64) {
        self.engine.tables().hold_clock(self.last_tick + 10_000 + ms);
    }

    pub(crate) fn feed(&mut self, role: Role, traffic: &Traffic) -> Feed {
        traffic.feeding(self.kernel.filter(role).unwrap(), true)
    }

    /// Does the daemon's work. The samples are always read, so that the program pays for writing them, but the
    /// detector sees them only if it `detects`: a path that is timed at full speed is a flood by any measure.
    pub(crate) fn attend(&mut self, detects: bool) {
        self.kernel.read_samples(|sample| {
            if detects {
                self.engine.observe(sample);
            }
        });
        let now = Now::read();
        if now.ms >= self.last_tick + TICK_MS {
            self.engine.tick(now).unwrap();
            self.last_tick = now.ms;
        }
    }

    /// Has the machines open a TCP connection for each of the flows, with a full handshake.
    pub(crate) fn connect(&mut self, connections: &Traffic) {
        let handshake = [
            (Role::Customer, End::Machine, packets::syn as fn(_, _) -> _),
            (Role::Uplink, End::Remote, packets::syn_ack),
            (Role::Customer, End::Machine, packets::ack),
        ]
        .map(|(role, source, packet)| {
            self.feed(
                role,
                &Traffic { source, packet, scattered: false, advances: false, ..connections.clone() },
            )
        });
        // Each test run waits for an RCU grace period, so small batches would take minutes.
        let batch = connections.period().min(8192);
        let pause = Duration::from_secs(1) * batch / OPENING_RATE / connections.machines.len() as u32;
        for first in (0..connections.period()).step_by(batch as usize) {
            let began = Instant::now();
            handshake.iter().for_each(|feed| _ = feed.send(first..first + batch));
            self.attend(false);
            thread::sleep(pause.saturating_sub(began.elapsed()));
        }
    }

    /// Floods until the detector has raised its alarm, and nearly all of the flood is dropped for one of `reasons`.
    pub(crate) fn suffer(&mut self, flood: &Traffic, reasons: &[Reason]) {
        const BURST: u32 = 20_000;
        let feed = self.feed(Role::Uplink, flood);
        let lease = format!("l{}", flood.machines.start);
        for burst in 0..500 {
            let before = self.totals(&flood.machines);
            feed.send(burst * BURST..(burst + 1) * BURST);
            let dropped = self.totals(&flood.machines).since(before).dropped;
            let dropped: u64 = reasons.iter().map(|reason| dropped[*reason as usize]).sum();
            let attacks = self.engine.attack_reports(Now::read());
            if dropped > u64::from(BURST) * 9 / 10
                && attacks.iter().any(|attack| attack.lease.as_ref() == Some(&lease))
            {
                return;
            }
            self.attend(true);
            thread::sleep(Duration::from_millis(20));
        }
        panic!("the flood at {lease} was never dropped for {reasons:?}");
    }

    pub(crate) fn totals(&self, machines: &Range<u32>) -> Totals {
        let mut totals = Totals::default();
        for lease in machines.clone().map(|number| Some(format!("l{number}"))).chain([None]) {
            let counts = self.engine.counts(lease.as_deref()).unwrap();
            for traffic in counts.traffic {
                totals.passed_in += traffic.inbound.packets;
                totals.passed_out += traffic.outbound.packets;
            }
            totals.dropped.iter_mut().zip(counts.dropped).for_each(|(total, packets)| *total += packets);
            if let Some(offered) = lease.and_then(|lease| self.engine.offered(&lease)) {
                totals.unsolicited +=
                    offered.packets[..INBOUND_CLASSES].iter().copied().map(u64::from).sum::<u64>();
            }
        }
        totals
    }
}
