//! Times the three programs in turns, and checks by the filter's counters which path the packets took.

use std::{sync::Barrier, thread};

use glacis_packet::{Role, reason::Reason};
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::Pid,
};

use crate::{
    router::{Router, Totals},
    traffic::{Feed, Traffic},
    xdp_filter::XdpFilter,
};

const ROUNDS: u32 = 9;
/// In each turn of each program.
const PACKETS: u32 = 1 << 18;
/// How many packets Glacis gets before the first turn.
const WARM_UP: u32 = 1 << 22;
/// The floods that raise the alarms use lower numbers.
const FIRST_PACKET: u32 = 1 << 24;

/// What is to become of the packets.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fate {
    Known,
    Unsolicited,
    /// As unsolicited, but for the few random sources that fall into one of a list's networks.
    Unlisted,
    Sent,
    Dropped(Reason),
}

impl Fate {
    fn role(self) -> Role {
        match self {
            Self::Sent | Self::Dropped(Reason::SpoofedSource | Reason::Smtp) => Role::Customer,
            _ => Role::Uplink,
        }
    }

    fn is_shown_by(self, counted: &Totals, sent: u64) -> bool {
        let listed = counted.dropped[Reason::OperatorRule as usize];
        // The count of unsolicited packets may be an estimate from samples.
        let all_unsolicited = counted.unsolicited.abs_diff(counted.passed_in) < sent / 10;
        match self {
            Self::Known => counted.passed_in == sent && counted.unsolicited == 0,
            Self::Unsolicited => counted.passed_in == sent && all_unsolicited,
            Self::Unlisted => counted.passed_in + listed == sent && listed < sent / 50 && all_unsolicited,
            Self::Sent => counted.passed_out == sent,
            // These two let a little through by design.
            Self::Dropped(reason @ (Reason::AmplifierCeiling | Reason::SynRetry)) => {
                counted.dropped[reason as usize] > sent * 99 / 100
            }
            // Of millions of random flows, one may have the hash of a known one.
            Self::Dropped(reason) => counted.dropped[reason as usize] >= sent - sent / 100_000,
        }
    }
}

/// Nanoseconds a packet, each the median of its rounds.
pub(crate) struct Timing {
    pub empty: u32,
    pub xdp_filter: u32,
    pub glacis: u32,
    /// What the counters showed, if the packets took another path than they were meant to.
    pub strayed: Option<String>,
}

pub(crate) struct Stopwatch {
    xdp_filter: XdpFilter,
    /// Those that this process may use. The calling thread is pinned to the first.
    pub cpus: Vec<usize>,
}

impl Stopwatch {
    pub(crate) fn new() -> Self {
        let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
        let cpus: Vec<_> = (0..CpuSet::count()).rev().filter(|cpu| allowed.is_set(*cpu).unwrap()).collect();
        pin(cpus[0]);
        Self { xdp_filter: XdpFilter::load(), cpus }
    }

    /// Runs the traffic on `cores` cores at once.
    pub(crate) fn time(&self, router: &mut Router, traffic: &Traffic, fate: Fate, cores: u32) -> Timing {
        let feeds = [
            traffic.feeding(router.kernel.empty().unwrap(), false),
            traffic.feeding(self.xdp_filter.program(), false),
            router.feed(fate.role(), traffic),
        ];
        // A router has been running for a while: its machines' downloads have passed their first spot checks.
        feeds[2].send(FIRST_PACKET - WARM_UP..FIRST_PACKET);
        let before = router.totals(&traffic.machines);
        let mut rounds: Vec<[u32; 3]> = (0..ROUNDS)
            .map(|round| {
                router.attend(false);
                feeds.each_ref().map(|feed| self.turn(feed, FIRST_PACKET + round * cores * PACKETS, cores))
            })
            .collect();
        let (counted, sent) = (router.totals(&traffic.machines).since(before), ROUNDS * cores * PACKETS);
        let [empty, xdp_filter, glacis] = [0, 1, 2].map(|program| {
            rounds.sort_by_key(|round| round[program]);
            rounds[rounds.len() / 2][program]
        });
        let strayed = (!fate.is_shown_by(&counted, sent.into())).then(|| describe(&counted, sent));
        Timing { empty, xdp_filter, glacis, strayed }
    }

    /// The mean over the cores, each of which has packets of its own.
    fn turn(&self, feed: &Feed, first: u32, cores: u32) -> u32 {
        let start = Barrier::new(cores as usize);
        let send = |core: u32| {
            pin(self.cpus[core as usize]);
            start.wait();
            feed.send(first + core * PACKETS..first + (core + 1) * PACKETS)
        };
        thread::scope(|scope| {
            let others: Vec<_> = (1..cores).map(|core| scope.spawn(move || send(core))).collect();
            (send(0) + others.into_iter().map(|other| other.join().unwrap()).sum::<u32>()) / cores
        })
    }
}

fn pin(cpu: usize) {
    let mut only = CpuSet::new();
    only.set(cpu).unwrap();
    sched_setaffinity(Pid::from_raw(0), &only).unwrap();
}

fn describe(counted: &Totals, sent: u32) -> String {
    let Totals { passed_in, passed_out, unsolicited, dropped } = counted;
    let drops = Reason::ALL.into_iter().zip(dropped).filter(|(_, packets)| **packets > 0);
    let drops: Vec<_> = drops.map(|(reason, packets)| format!("{} {packets}", reason.name())).collect();
    format!(
        "of {sent}, {passed_in} passed in and {passed_out} out; {unsolicited} unsolicited; dropped {drops:?}"
    )
}
