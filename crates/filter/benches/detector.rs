//! What the daemon costs on a router with 10,000 machines and 64 CPUs.
//!
//! The traffic is synthetic: the filter's own code runs it on the host, into tables in ordinary memory.

#[path = "../tests/filter/site.rs"]
mod site;

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use glacis_filter::{Config, Engine, HostRun, MapSizes, Now, Tables};
use glacis_lab::Packet;
use glacis_packet::{Captured, Role, maps::Sample};
use site::{frame, machine, stranger};

const MACHINES: u32 = 10_000;
const CPUS: u32 = 64;
const ATTACKED: u32 = 100;
/// In each tick of 100 ms: at every machine, and at one under attack.
const BACKGROUND: u32 = 2;
const FLOOD: u32 = 10_000;
/// The daemon reads all counters this often, at this size.
const REPORT_SECONDS: f64 = 9.0;

struct Router {
    engine: Engine,
    now: Now,
    sent: u32,
    samples: Vec<Sample>,
}

impl Router {
    /// Sends a frame from a new source.
    fn send(&mut self, frame: &mut [u8]) {
        self.sent += 1;
        frame[27..30]
            .copy_from_slice(&(self.sent.wrapping_mul(0x9e37_79b1) >> 10 | 64 << 16).to_be_bytes()[1..]);
        let outcome = HostRun::judge_on(
            self.engine.tables(),
            self.sent % 67 % CPUS,
            Role::Uplink,
            &mut Captured::whole(frame),
        );
        self.samples.extend(outcome.sample);
    }

    /// Moves on 100 ms, and returns how long the daemon's part took.
    fn tick(&mut self) -> Duration {
        self.now = self.now.plus(100);
        self.engine.tables().hold_clock(self.now.ms);
        let started = Instant::now();
        self.samples.drain(..).for_each(|sample| self.engine.observe(&sample));
        self.engine.tick(self.now).unwrap();
        started.elapsed()
    }
}

fn main() -> ExitCode {
    let mut config = Config::offline("bench");
    config.max_machines = MACHINES;
    let (sizes, now) = (MapSizes::new(&config, CPUS), Now::read());
    let mut engine = Engine::new(Tables::in_memory(sizes).unwrap(), &config, now);
    let desired = site::site(MACHINES);
    engine.apply(&desired, now).unwrap();
    let started = Instant::now();
    engine.apply(&desired, now).unwrap();
    let reconciling = started.elapsed();
    let mut router = Router { engine, now, sent: 0, samples: Vec::new() };

    let udp = |number, port, payload: &[u8]| {
        frame(&Packet::udp((stranger(0, false), port).into(), (machine(number, false), 9).into(), payload))
    };
    let mut background: Vec<_> =
        (0..MACHINES).map(|number| udp(number, 40_000, &number.to_be_bytes())).collect();
    let mut floods: Vec<_> = (0..ATTACKED).map(|number| udp(number * 100, 123, &[0xd7; 440])).collect();
    let mut step = |router: &mut Router, floods: &mut [Vec<u8>]| {
        background.iter_mut().for_each(|frame| (0..BACKGROUND).for_each(|_| router.send(frame)));
        floods.iter_mut().for_each(|frame| (0..FLOOD).for_each(|_| router.send(frame)));
        router.tick()
    };

    let idle: Duration = (0..200).map(|_| step(&mut router, &mut [])).skip(100).sum();
    assert!(router.engine.attack_reports(router.now).is_empty(), "the background raised an alarm");
    let started = Instant::now();
    let counted =
        (0..MACHINES).filter_map(|number| router.engine.counts(Some(&format!("l{number}")))).count();
    assert_eq!(counted, MACHINES as usize);
    let idle_share = idle.as_secs_f64() / 10.0 + started.elapsed().as_secs_f64() / REPORT_SECONDS;

    let (mut elapsed, mut slowest, mut mitigated) = (Duration::ZERO, Duration::ZERO, None);
    for _ in 0..15 {
        let took = step(&mut router, &mut floods);
        (elapsed, slowest) = (elapsed + Duration::from_millis(100).max(took), slowest.max(took));
        let with_rules =
            router.engine.attack_reports(router.now).iter().filter(|report| !report.rules.is_empty()).count();
        mitigated = mitigated.or((with_rules >= ATTACKED as usize).then_some(elapsed + took));
    }

    let megabytes = sizes.bytes() as f64 / 1e6;
    println!(
        "{MACHINES} machines, {CPUS} CPUs, {} unsolicited packets a second at each machine.\n",
        BACKGROUND * 10
    );
    println!("| Measure | Found | Target |\n|---|--:|--:|");
    println!(
        "| Until {ATTACKED} floods at once all have a rule | {mitigated:.0?} | 1 s |",
        mitigated = mitigated.unwrap_or(Duration::MAX)
    );
    println!("| Slowest tick during them | {slowest:.1?} | |");
    println!("| Share of a core when idle | {:.1}% | 10% |", idle_share * 100.0);
    println!("| One change of state | {reconciling:.1?} | |");
    println!("| Maps, with {} flows a machine | {megabytes:.0} MB | 512 MB |", sizes.flows_per_machine());
    if mitigated.is_some_and(|time| time <= Duration::from_secs(1)) && idle_share < 0.1 && megabytes < 512.0 {
        ExitCode::SUCCESS
    } else {
        println!("MISSED a target");
        ExitCode::FAILURE
    }
}
