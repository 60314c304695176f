//! The rows of each table: what is sent, in which state of the site, and with which target.

use std::ops::Range;

use glacis_packet::reason::Reason;
use ipnet::IpNet;

use crate::{
    measure::{Fate, Stopwatch},
    packets,
    router::Router,
    site::machine,
    table::Table,
    traffic::{ENDLESS, End, Traffic, remote},
};

pub(crate) const FLOWS_EACH: u32 = 64;
/// The machine under attack has this many connections, so that they are as cold as a whole site's.
const VICTIM_FLOWS: Range<u32> = 1 << 24..(1 << 24) + (1 << 18);
const LISTED: Range<u32> = 1 << 25..(1 << 25) + 100_000;

/// One site, and one family's rows of a table.
pub(crate) struct Paths<'a> {
    stopwatch: &'a Stopwatch,
    table: &'a mut Table,
    /// Only rows whose names hold this text are timed.
    only: &'a str,
    router: Router,
    machines: u32,
    v6: bool,
}

impl<'a> Paths<'a> {
    pub(crate) fn new(
        stopwatch: &'a Stopwatch,
        table: &'a mut Table,
        only: &'a str,
        machines: u32,
        v6: bool,
    ) -> Self {
        Self { stopwatch, table, only, router: Router::new(machines), machines, v6 }
    }

    fn wants(&self, name: &str) -> bool {
        name.to_lowercase().contains(self.only)
    }

    fn row(&mut self, name: &str, traffic: &Traffic, fate: Fate, target: Option<f64>) {
        self.row_on(1, name, traffic, fate, target);
    }

    fn row_on(&mut self, cores: u32, name: &str, traffic: &Traffic, fate: Fate, target: Option<f64>) {
        if self.wants(name) {
            self.table.row(
                name,
                self.v6,
                self.stopwatch.time(&mut self.router, traffic, fate, cores),
                target,
            );
        }
    }

    /// One packet over and over must cost no more than it does in xdp-filter.
    fn hot_row(&mut self, name: &str, traffic: &Traffic, fate: Fate) {
        self.row(&format!("{name}, hot packet"), &traffic.hot(), fate, Some(1.0));
    }

    /// Datagrams for every machine, each from a new source.
    fn strangers(&self) -> Traffic {
        Traffic {
            v6: self.v6,
            packet: packets::datagram,
            source: End::Remote,
            client: End::Remote,
            machines: 0..self.machines,
            flows: ENDLESS,
            scattered: true,
            advances: false,
            only_remote: None,
            restores: false,
        }
    }

    /// NTP reflection at one machine.
    fn reflection(&self, victim: u32) -> Traffic {
        Traffic {
            packet: packets::reflection,
            client: End::Machine,
            machines: victim..victim + 1,
            ..self.strangers()
        }
    }

    /// Opens the connections, and returns their inbound data.
    fn connect(&mut self, machines: Range<u32>, flows: Range<u32>) -> Traffic {
        let data = Traffic {
            packet: packets::data,
            client: End::Machine,
            advances: true,
            machines,
            flows,
            ..self.strangers()
        };
        self.router.connect(&data);
        data
    }

    /// Sends ACKs of no connection until the machine is under an alarm, so that each of its segments is in doubt.
    fn flood_with_acks(&mut self, victim: u32) {
        let flood = Traffic { packet: packets::data, advances: true, ..self.reflection(victim) };
        self.router.suffer(&flood, &[Reason::TcpCeiling, Reason::Fingerprint]);
    }

    /// The paths that carry a site's traffic. Each attack and rule stays, so the peaceful paths come first.
    pub(crate) fn headline(mut self, has_targets: bool) {
        let target = |ratio| has_targets.then_some(ratio);
        let known = self.connect(0..self.machines, 0..self.machines * FLOWS_EACH);
        self.row("Inbound, known flow", &known, Fate::Known, target(0.75));
        self.row("Inbound, unsolicited", &self.strangers(), Fate::Unsolicited, target(0.75));
        self.row("Outbound", &Traffic { source: End::Machine, ..known }, Fate::Sent, target(1.0));

        let (flood, dropped) = (self.reflection(0), Fate::Dropped(Reason::Fingerprint));
        self.router.suffer(&flood, &[Reason::Fingerprint]);
        self.row("Drop of a flood, every source new", &flood, dropped, target(0.6));
        if self.stopwatch.cpus.len() > 1 {
            self.row_on(2, "Drop of a flood, two cores at one victim", &flood, dropped, None);
        }

        let name = "Known flow of a machine under attack";
        if self.wants(name) {
            let known = self.connect(1..2, VICTIM_FLOWS);
            self.flood_with_acks(1);
            self.row(name, &known, Fate::Known, target(1.25));
        }

        let names = ["List of 100,000, listed sources", "List of 100,000, unlisted sources"];
        if names.iter().any(|name| self.wants(name)) {
            self.router.block(block_list(self.v6));
            let listed = Traffic { flows: LISTED, ..self.strangers() };
            self.row(names[0], &listed, Fate::Dropped(Reason::OperatorRule), target(1.25));
            self.row(names[1], &self.strangers(), Fate::Unlisted, target(1.25));
        }
    }

    pub(crate) fn million(mut self) {
        let known = self.connect(0..1, 0..1 << 20);
        self.row("Inbound, known flow", &known, Fate::Known, None);
        self.row("Outbound", &Traffic { source: End::Machine, ..known.clone() }, Fate::Sent, None);
        self.flood_with_acks(0);
        self.row("Known flow of a machine under attack", &known, Fate::Known, None);
    }

    /// The packets that pass and get no spot checks. Then the other ways to be dropped, each with changing packets
    /// and with one hot packet, and the hot packets of the two paths whose target for changing packets is above 1.
    pub(crate) fn others(mut self) {
        let strangers = self.strangers();
        let known = self.connect(0..self.machines, 0..self.machines * FLOWS_EACH);
        let acks = Traffic { packet: packets::ack, ..known };
        self.row("Known flow, bare ACKs", &acks, Fate::Known, None);
        self.router.lower_udp_ceilings(0..self.machines);
        self.row("Unsolicited, each looked up", &strangers, Fate::Unsolicited, None);

        let from_machines = Traffic { source: End::Machine, client: End::Machine, ..strangers.clone() };
        let unleased = Some(machine(self.machines + 1, self.v6));
        let syns = Traffic { packet: packets::syn, advances: true, machines: 0..1, ..strangers.clone() };
        for (name, traffic, reason) in [
            (
                "Static signature",
                Traffic { packet: packets::no_flags, ..strangers.clone() },
                Reason::TcpFlags,
            ),
            ("Own source", Traffic { only_remote: unleased, ..strangers.clone() }, Reason::OwnSource),
            ("Ceiling", self.reflection(1), Reason::AmplifierCeiling),
            ("Forged source", strangers, Reason::SpoofedSource),
            ("Port 25", Traffic { packet: packets::mail_reset, ..from_machines.clone() }, Reason::Smtp),
            (
                "Reset for port 25",
                Traffic { packet: packets::mail_syn, restores: true, ..from_machines },
                Reason::Smtp,
            ),
            ("First SYN", syns, Reason::SynRetry),
        ] {
            if reason == Reason::SynRetry {
                self.router.suffer(&traffic, &[reason]);
            }
            self.row(name, &traffic, Fate::Dropped(reason), None);
            // A reset is a new frame each time, so it has no hot packet.
            if !traffic.restores {
                self.hot_row(name, &traffic, Fate::Dropped(reason));
            }
        }
        let known = self.connect(2..3, 0..FLOWS_EACH);
        self.flood_with_acks(2);
        self.hot_row("Known flow of a machine under attack", &known, Fate::Known);
        self.router.block(block_list(self.v6));
        let listed = Traffic { flows: LISTED, ..self.strangers() };
        self.hot_row("List of 100,000", &listed, Fate::Dropped(Reason::OperatorRule));
    }
}

/// Of each 100 entries, 85 are single addresses, 12 the usual networks and 3 of other sizes.
fn block_list(v6: bool) -> Vec<IpNet> {
    let entry = |flow: u32| {
        let (in_v4, in_v6) = match flow % 100 {
            0..85 => (32, 128),
            85..93 => (24, 64),
            93..97 => (24, 48),
            _ => [(20, 40), (22, 44), (23, 52), (27, 56), (28, 60), (29, 112), (31, 124)][flow as usize % 7],
        };
        IpNet::new(remote(flow, v6), if v6 { in_v6 } else { in_v4 }).unwrap().trunc()
    };
    LISTED.map(entry).collect()
}
