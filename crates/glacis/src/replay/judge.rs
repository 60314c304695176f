//! The filter and the detector, on a capture's clock.

use std::{net::IpAddr, time::Duration};

use anyhow::Result;
use glacis_filter::{Config, Engine, HostRun, MapSizes, Now, Tables};
use glacis_packet::{
    Role, Verdict,
    packet::{TCP, UDP, traits},
    reason::Reason,
};
use glacis_wire::attack::AttackReport;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    capture::Frame,
    machine::{SlotConfig, ends},
};

/// The filter's clock at the first packet: a router has been up for a while.
const UPTIME_MS: u64 = 86_400_000;
/// The daemon reads the samples this often between its ticks.
const READ_SAMPLES_MS: u64 = 20;
const TICK_MS: u64 = 100;
/// After this many ticks with no packet the detector has no samples left, and one tick stands for all the rest.
const IDLE_TICKS: u32 = 30;
/// Nothing in the filter is remembered for this long, and some captures span years.
const LONGEST_GAP_MS: u64 = 7 * 86_400_000;

/// What became of one packet.
#[derive(Serialize)]
pub(super) struct Judged {
    pub(super) number: u64,
    pub(super) time: Timestamp,
    /// `inbound`, `outbound`, or `other` for what is not the machine's.
    pub(super) direction: &'static str,
    /// `pass`, `drop`, `reset`, or `unknown` where the capture lacks the headers.
    pub(super) verdict: &'static str,
    pub(super) reason: &'static str,
    #[serde(skip)]
    pub(super) meaning: &'static str,
    pub(super) protocol: Option<u32>,
    pub(super) source: Option<IpAddr>,
    pub(super) source_port: Option<u16>,
    pub(super) destination: Option<IpAddr>,
    pub(super) destination_port: Option<u16>,
    /// Of the Ethernet frame.
    pub(super) length: u32,
}

pub(super) struct Judge<'a> {
    engine: Engine,
    machine: &'a SlotConfig,
    /// The latest packet's time, in the capture and on the filter's clock.
    latest: Option<Duration>,
    now: Now,
    next_tick: u64,
    count: u64,
}

fn timestamp(time: Duration) -> Timestamp {
    Timestamp::UNIX_EPOCH.checked_add(time).unwrap_or(Timestamp::MAX)
}

impl<'a> Judge<'a> {
    pub(super) fn new(machine: &'a SlotConfig) -> Result<Self> {
        let (config, now) = (Config::offline("replay"), Now { ms: UPTIME_MS, wall: Timestamp::UNIX_EPOCH });
        let mut engine = Engine::new(Tables::in_memory(MapSizes::new(&config, 1))?, &config, now);
        engine.apply(&machine.site(), now)?;
        Ok(Self { engine, machine, latest: None, now, next_tick: now.ms + TICK_MS, count: 0 })
    }

    /// Runs the detector up to `time`. The clock stands still for a packet that is out of order.
    fn advance(&mut self, time: Duration) -> Result<()> {
        let latest = self.latest.unwrap_or(time);
        let (before, time) = (self.now, time.max(latest));
        let ms = before.ms + (time.as_millis() - latest.as_millis()).min(LONGEST_GAP_MS.into()) as u64;
        let mut ticks = 0;
        while self.next_tick <= ms {
            let at = if ticks < IDLE_TICKS { self.next_tick } else { ms };
            self.engine.tick(before.plus(at - before.ms))?;
            (self.next_tick, ticks) = (at + TICK_MS, ticks + 1);
        }
        (self.latest, self.now) = (Some(time), Now { ms, wall: timestamp(time) });
        self.engine.tables().hold_clock(ms);
        if ms / READ_SAMPLES_MS != before.ms / READ_SAMPLES_MS {
            self.engine.hasten(self.now)?;
        }
        Ok(())
    }

    pub(super) fn judge(&mut self, mut frame: Frame) -> Result<Judged> {
        self.advance(frame.time)?;
        self.count += 1;
        let (packet, lacks_headers) = (frame.packet(), frame.lacks_headers());
        let ends = packet.filter(|packet| packet.length > 0).map(|packet| ends(&packet));
        let (direction, role) = match ends.map(|ends| ends.map(|address| self.machine.holds(address))) {
            // Only an attacker sends from a machine's address to that same address.
            Some([true, _]) if ends.is_some_and(|[from, to]| from != to) => ("outbound", Role::Customer),
            Some([_, true]) => ("inbound", Role::Uplink),
            _ => ("other", Role::Uplink),
        };
        let (verdict, (reason, meaning)) = if lacks_headers {
            ("unknown", ("snap_length", "the capture was cut before the end of the headers"))
        } else {
            let outcome = HostRun::judge(self.engine.tables(), role, &mut frame.captured());
            outcome.sample.iter().for_each(|sample| self.engine.observe(sample));
            let verdict = match outcome.verdict {
                Verdict::Pass => "pass",
                Verdict::Drop => "drop",
                Verdict::Reset => "reset",
            };
            let passing = match (packet, direction) {
                (None, _) => ("not_ip", "the filter leaves alone what is not IP"),
                (_, "other") => ("other_host", "not the machine's, so only the static signatures apply"),
                _ => ("no_objection", "no signature, rule or ceiling is against it"),
            };
            (
                verdict,
                outcome.reasons.first().map_or(passing, |reason: &Reason| (reason.name(), reason.meaning())),
            )
        };
        let ported = packet.filter(|packet| {
            matches!(packet.protocol, TCP | UDP)
                && !lacks_headers
                && !packet.has(traits::LATER_FRAGMENT | traits::HIDDEN_PORTS)
        });
        Ok(Judged {
            number: self.count,
            time: timestamp(frame.time),
            direction,
            verdict,
            reason,
            meaning,
            protocol: ends.and(packet).map(|packet| packet.protocol),
            source: ends.map(|ends| ends[0]),
            source_port: ported.map(|packet| packet.source_port as u16),
            destination: ends.map(|ends| ends[1]),
            destination_port: ported.map(|packet| packet.destination_port as u16),
            length: frame.length,
        })
    }

    /// The floods that the detector has found so far.
    pub(super) fn attacks(&self) -> Vec<AttackReport> {
        self.engine.attack_reports(self.now)
    }
}
