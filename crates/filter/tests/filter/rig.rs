//! A router in memory, with a clock that the test moves, and optionally the kernel's program as its twin.

use std::net::{IpAddr, SocketAddr};

use glacis_filter::{
    Config, Desired, Engine, Explanation, HostRun, KernelRun, MapSizes, Neighbourhood, Now, Outcome, Tables,
    inherit_flows,
};
use glacis_lab::{Packet, Segment};
use glacis_packet::{Captured, Role, Verdict, reason::Reason};
use glacis_wire::filter_state::FilterEntry;
use nix::{sched, unistd::Pid};

use crate::site::{frame, machine, site, stranger};

pub(crate) struct Router {
    pub engine: Engine,
    pub desired: Desired,
    pub now: Now,
    pub config: Config,
    /// Where the first buffer of a frame ends for the kernel. `None` puts the whole frame into it.
    pub split: Option<u32>,
    /// The host judges every frame in the general path.
    pub without_fast_path: bool,
    /// The detector runs as time passes.
    pub has_daemon: bool,
    twin: Option<(KernelRun, Engine)>,
    next_tick: u64,
}

pub(crate) fn config() -> Config {
    let mut config = Config::offline("ams");
    // A shared table of 16,384 words, which a test can outgrow.
    (config.max_machines, config.shared_flows) = (100, Some(1 << 14));
    config
}

impl Router {
    pub(crate) fn new(machines: u32) -> Self {
        Self::with(config(), site(machines))
    }

    pub(crate) fn with(config: Config, desired: Desired) -> Self {
        let now = Now { ms: 1_000_000, wall: "2026-01-01T00:00:00Z".parse().unwrap() };
        let engine = Engine::new(Tables::in_memory(MapSizes::new(&config, 1)).unwrap(), &config, now);
        let mut router = Self {
            engine,
            desired,
            now,
            config,
            split: None,
            without_fast_path: false,
            has_daemon: true,
            twin: None,
            next_tick: now.ms,
        };
        router.apply();
        router.wait(0);
        router
    }

    /// From here on the kernel judges every frame too, and must agree.
    pub(crate) fn twinned(mut self) -> Self {
        // Credit and samples are by CPU.
        let mut cpus = sched::CpuSet::new();
        cpus.set(sched::sched_getcpu().unwrap()).unwrap();
        sched::sched_setaffinity(Pid::from_raw(0), &cpus).unwrap();
        let (kernel, tables) = KernelRun::load(&self.config).unwrap();
        self.twin = Some((kernel, Engine::new(tables, &self.config, self.now)));
        self.apply();
        self.wait(0);
        self
    }

    fn engines(&mut self) -> impl Iterator<Item = &mut Engine> {
        [&mut self.engine].into_iter().chain(self.twin.as_mut().map(|(_, engine)| engine))
    }

    pub(crate) fn apply(&mut self) {
        let (desired, now) = (std::mem::take(&mut self.desired), self.now);
        self.engines().for_each(|engine| engine.apply(&desired, now).unwrap());
        self.desired = desired;
    }

    pub(crate) fn put(&mut self, entry: FilterEntry) {
        self.desired.put(entry);
        self.apply();
    }

    /// Has the daemon read these routes and neighbours, and returns those that it would have the kernel ask for.
    pub(crate) fn learn(&mut self, neighbourhood: &Neighbourhood) -> Vec<(u32, IpAddr)> {
        if let Some((_, twin)) = &mut self.twin {
            twin.learn(&self.desired, neighbourhood, self.now).unwrap();
        }
        self.engine.learn(&self.desired, neighbourhood, self.now).unwrap()
    }

    /// Replaces the maps with those of `config`, in the steps that the daemon takes when they are full.
    pub(crate) fn grow(&mut self, config: &Config) {
        let (tables, now) = (Tables::in_memory(MapSizes::new(config, 1)).unwrap(), self.now);
        tables.hold_clock(now.ms);
        let mut grown = self.engine.successor(tables, &self.desired, now);
        grown.apply(&self.desired, now).unwrap();
        inherit_flows(grown.tables(), self.engine.tables(), now);
        grown.copy_mitigation(&self.engine, now).unwrap();
        grown.copy_flow_quotas(&self.engine);
        grown.take_over(&mut self.engine, now);
        let former = std::mem::replace(&mut self.engine, grown);
        inherit_flows(self.engine.tables(), former.tables(), now);
    }

    /// Starts the daemon again over the same maps. It has yet to apply the site's state.
    pub(crate) fn restart(&mut self) {
        let (config, now) = (self.config.clone(), self.now);
        for engine in self.engines() {
            let stand_in = Engine::new(Tables::in_memory(MapSizes::new(&config, 1)).unwrap(), &config, now);
            let tables = std::mem::replace(engine, stand_in).into_tables();
            *engine = Engine::new(tables, &config, now);
        }
    }

    /// Moves the clock on with the daemon dead.
    pub(crate) fn skip(&mut self, ms: u64) {
        let now = self.now.plus(ms);
        self.now = now;
        self.engines().for_each(|engine| engine.tables().hold_clock(now.ms));
    }

    /// Moves the clock on, and runs the detector if a tick is due.
    pub(crate) fn wait(&mut self, ms: u64) {
        self.skip(ms);
        let now = self.now;
        if self.has_daemon && now.ms.is_multiple_of(20) {
            self.engines().for_each(|engine| engine.hasten(now).unwrap());
        }
        if self.has_daemon && now.ms >= self.next_tick {
            self.next_tick = now.ms + 100;
            self.engines().for_each(|engine| engine.tick(now).unwrap());
        }
    }

    pub(crate) fn judge(&mut self, role: Role, frame: &mut [u8]) -> Outcome {
        let original = self.twin.is_some().then(|| frame.to_vec());
        let judge = if self.without_fast_path { HostRun::judge_in_general } else { HostRun::judge };
        let outcome = judge(self.engine.tables(), role, &mut Captured::whole(frame));
        if let Some(((kernel, _), original)) = self.twin.as_mut().zip(original) {
            let mut copy = original.clone();
            let verdict = match self.split {
                Some(split) => kernel.judge_split(role, &mut copy, split),
                None => kernel.judge(role, &mut copy),
            };
            assert_eq!(
                verdict.unwrap(),
                outcome.verdict,
                "{role:?}, split at {:?}: {original:02x?}",
                self.split
            );
            assert_eq!(copy, frame, "{role:?}, split at {:?}: {original:02x?}", self.split);
        }
        if let Some(sample) = &outcome.sample {
            self.engines().for_each(|engine| engine.observe(sample));
        }
        outcome
    }

    /// Why the frame is dropped, if it is.
    pub(crate) fn reason(&mut self, role: Role, frame: &[u8]) -> Option<Reason> {
        let outcome = self.judge(role, &mut frame.to_vec());
        (outcome.verdict != Verdict::Pass).then(|| *outcome.reasons.last().unwrap())
    }

    pub(crate) fn inbound(&mut self, packet: &Packet) -> Option<Reason> {
        self.reason(Role::Uplink, &frame(packet))
    }

    pub(crate) fn outbound(&mut self, packet: &Packet) -> Option<Reason> {
        self.reason(Role::Customer, &frame(packet))
    }

    /// Sends `rate` packets a second for `ms` milliseconds, and returns the share that passed.
    pub(crate) fn flood(
        &mut self,
        role: Role,
        rate: u32,
        ms: u32,
        mut packet: impl FnMut(u32) -> Packet,
    ) -> f64 {
        let (mut sent, mut passed) = (0, 0);
        for elapsed in 1..=ms {
            while u64::from(sent) < u64::from(rate) * u64::from(elapsed) / 1000 {
                let number = (self.now.ms as u32).wrapping_mul(1000).wrapping_add(sent);
                passed += u32::from(self.reason(role, &frame(&packet(number))).is_none());
                sent += 1;
            }
            self.wait(1);
        }
        f64::from(passed) / f64::from(sent)
    }

    /// Whether the packet passes ahead of the ceilings, as one that the machine asked for.
    pub(crate) fn knows(&mut self, packet: &Packet) -> bool {
        self.judge(Role::Uplink, &mut frame(packet)).known
    }

    pub(crate) fn explain(&self, address: IpAddr) -> Explanation {
        Explanation::of(self.engine.tables(), address, self.now)
    }

    pub(crate) fn assert_twins_have_the_same_flows(&self, address: IpAddr) {
        let (_, twin) = self.twin.as_ref().unwrap();
        let [ours, theirs] =
            [&self.engine, twin].map(|engine| Explanation::of(engine.tables(), address, self.now).flows);
        assert!(ours.unplaced > 0, "{ours:?}");
        assert_eq!(format!("{ours:?}"), format!("{theirs:?}"));
    }

    pub(crate) fn assert_twins_counted_alike(&self, machines: u32) {
        let (_, twin) = self.twin.as_ref().unwrap();
        for lease in (0..machines).map(|number| Some(format!("l{number}"))).chain([None]) {
            assert_eq!(self.engine.counts(lease.as_deref()), twin.counts(lease.as_deref()), "{lease:?}");
        }
    }
}

/// The two ends of a flow between machine 0 and the internet.
#[derive(Clone, Copy)]
pub(crate) struct Ends {
    pub near: SocketAddr,
    pub far: SocketAddr,
}

impl Ends {
    pub(crate) fn new(number: u32, v6: bool) -> Self {
        Self {
            near: (machine(0, v6), 443).into(),
            far: (stranger(number, v6), 20_000 + number as u16 % 10_000).into(),
        }
    }

    pub(crate) fn sent(self, flags: u8, sequence: u32, acknowledgement: u32, payload: &[u8]) -> Packet {
        Packet::tcp(
            self.near,
            self.far,
            Segment { sequence, acknowledgement, payload, ..Segment::new(flags) },
        )
    }

    pub(crate) fn received(self, flags: u8, sequence: u32, acknowledgement: u32, payload: &[u8]) -> Packet {
        Self { near: self.far, far: self.near }.sent(flags, sequence, acknowledgement, payload)
    }

    pub(crate) fn udp_out(self, payload: &[u8]) -> Packet {
        Packet::udp(self.near, self.far, payload)
    }

    pub(crate) fn udp_in(self, payload: &[u8]) -> Packet {
        Packet::udp(self.far, self.near, payload)
    }
}

pub(crate) const SYN: u8 = Segment::SYN;
pub(crate) const ACK: u8 = Segment::ACK;
pub(crate) const FAMILIES: [bool; 2] = [false, true];

/// An NTP server's answer to `monlist`.
pub(crate) fn reflection(number: u32, target: IpAddr) -> Packet {
    let source = stranger(number, target.is_ipv6());
    Packet::udp((source, 123).into(), (target, number as u16).into(), b"\xd7\0\x03\x2a\0\x06\0\x48")
}

/// Random-looking bits for a number.
pub(crate) fn noise(number: u32) -> u64 {
    let bits = (u64::from(number) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits ^ bits >> 32
}
