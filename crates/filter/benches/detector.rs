//! What the daemon costs on a router with 10,000 machines and 64 CPUs.
//!
//! The traffic is synthetic: the filter's own code runs it on the host, into tables in ordinary memory. Changes of
//! state go into the kernel's maps, which needs root.

#[path = "../tests/filter/site.rs"]
mod site;

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use glacis_filter::{ChangedKeys, Config, Engine, HostRun, KernelRun, MapSizes, Now, Tables};
use glacis_lab::Packet;
use glacis_model::rule::{LeasePolicy, RuleState};
use glacis_packet::{Captured, Role, maps::Sample};
use glacis_wire::{
    feed::Entry,
    filter_state::{FilterEntry, FilterKey, LeaseState},
};
use site::{frame, machine, stranger};

const MACHINES: u32 = 10_000;
const CPUS: u32 = 64;
const ATTACKED: u32 = 100;
/// In each tick of 100 ms: at every machine, and at one under attack.
const BACKGROUND: u32 = 2;
const FLOOD: u32 = 10_000;
/// The daemon reads all counters this often, at this size.
const REPORT_SECONDS: f64 = 9.0;
/// How often each kind of change is timed. The new leases must fit into the spare slots.
const CHANGES: u32 = 200;
const CHANGE_TARGET: Duration = Duration::from_millis(1);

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

/// A machine with all that the maps can hold of one.
fn bound_lease(number: u32) -> LeaseState {
    let [.., high, low] = number.to_be_bytes();
    let macs = vec![format!("02:00:00:00:{high:02x}:{low:02x}").parse().unwrap()];
    LeaseState { macs, vlan: Some(100 + (number % 3000) as u16), ..site::lease(number) }
}

/// Each kind of change, at the machine with this number: an entry to put, or a key to delete.
fn changes(number: u32) -> [(&'static str, Result<FilterEntry, FilterKey>); 5] {
    let (mut open, id) = (bound_lease(number), format!("l{number}"));
    open.addresses[0].smtp_open = true;
    let suspension = LeasePolicy { lease: id.clone(), suspended: true, ..LeasePolicy::default() };
    let spec = serde_json::json!({"action": "drop", "protocol": 17, "prefixes": ["192.0.2.0/24"]});
    let spec = serde_json::from_value(spec).unwrap();
    let rule = RuleState {
        id: format!("r{number}"),
        lease: Some(id.clone()),
        by_customer: true,
        spec,
        expires_at: None,
    };
    [
        ("Open port 25", Ok(FilterEntry::Lease(open))),
        ("Suspend a lease", Ok(FilterEntry::Policy(suspension))),
        ("Add a lease's rule", Ok(FilterEntry::Rule(rule))),
        ("End a lease", Err(FilterKey::Lease(id))),
        ("Start a lease", Ok(FilterEntry::Lease(bound_lease(MACHINES + number / (MACHINES / CHANGES))))),
    ]
}

/// The times of each kind of change, in order, and the time of a snapshot.
///
/// Each is the lowest of three runs over fresh maps, so that the worst is the daemon's and not the scheduler's.
fn time_changes(config: &Config) -> (Vec<(&'static str, Vec<Duration>)>, Duration) {
    let mut times = changes(0).map(|(kind, _)| (kind, vec![Duration::MAX; CHANGES as usize]));
    let mut snapshot = Duration::MAX;
    for _ in 0..3 {
        let (_kernel, tables) = KernelRun::load(config).expect("the kernel's maps need root");
        let (now, mut desired) = (Now::read(), site::site(0));
        (0..MACHINES).for_each(|number| desired.put(FilterEntry::Lease(bound_lease(number))));
        let mut engine = Engine::new(tables, config, now);
        engine.apply(&desired, now).unwrap();
        let started = Instant::now();
        engine.apply(&desired, now).unwrap();
        snapshot = snapshot.min(started.elapsed());
        for round in 0..CHANGES {
            for ((_, change), (_, times)) in changes(round * (MACHINES / CHANGES)).into_iter().zip(&mut times)
            {
                let (started, mut changed) = (Instant::now(), ChangedKeys::default());
                changed.insert(change.as_ref().map_or_else(Clone::clone, Entry::key));
                match change {
                    Ok(entry) => desired.put(entry),
                    Err(key) => desired.delete(&key),
                }
                engine.update(&desired, &changed, now).unwrap();
                times[round as usize] = times[round as usize].min(started.elapsed());
            }
        }
        assert!(
            engine.counts(Some(&format!("l{}", MACHINES + CHANGES - 1))).is_some(),
            "a lease found no slot"
        );
    }
    times.iter_mut().for_each(|(_, times)| times.sort());
    (times.into(), snapshot)
}

fn main() -> ExitCode {
    let mut config = Config::offline("bench");
    config.max_machines = MACHINES;
    let (sizes, now) = (MapSizes::new(&config, CPUS), Now::read());
    let mut engine = Engine::new(Tables::in_memory(sizes).unwrap(), &config, now);
    engine.apply(&site::site(MACHINES), now).unwrap();
    let (change_times, snapshot) = time_changes(&config);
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
    for (kind, times) in &change_times {
        let (median, worst) = (times[times.len() / 2], times[times.len() - 1]);
        println!("| {kind}: median, worst | {median:.0?}, {worst:.0?} | {CHANGE_TARGET:?} |");
    }
    println!("| A snapshot that changes nothing | {snapshot:.1?} | |");
    let changes_are_quick =
        change_times.iter().flat_map(|(_, times)| times).all(|time| *time < CHANGE_TARGET);
    println!("| Maps at the default sizes | {megabytes:.0} MB | 1,000 MB |");
    if changes_are_quick
        && mitigated.is_some_and(|time| time <= Duration::from_secs(1))
        && idle_share < 0.1
        && megabytes < 1000.0
    {
        ExitCode::SUCCESS
    } else {
        println!("MISSED a target");
        ExitCode::FAILURE
    }
}
