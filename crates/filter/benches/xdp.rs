//! Nanoseconds a packet under `BPF_PROG_TEST_RUN`, beside an empty program and Debian's xdp-filter.

#[path = "../tests/filter/site.rs"]
mod site;

use std::{fs, net::SocketAddr, process::ExitCode};

use aya::{
    Ebpf, EbpfLoader,
    programs::{TestRun, TestRunOptions, Xdp},
};
use glacis_filter::{Config, Engine, HostRun, KernelRun, Now};
use glacis_lab::{Packet, Segment};
use glacis_model::{
    filter_state::FilterEntry,
    rule::{LeasePolicy, Limit, RuleState, TrafficClass},
};
use glacis_packet::{Captured, Role, Verdict, reason::Reason};
use nix::{
    mount::{MsFlags, mount},
    sched::{self, CloneFlags},
    unistd::Pid,
};
use site::{frame, machine, stranger};

const MACHINES: u32 = 10_000;
/// SlotConfig 0 is under attack, and this one has an operator's rule.
const RULED: u32 = 1;
const REPEAT: u32 = 100_000;
const ROUNDS: usize = 15;

struct Path {
    name: &'static str,
    role: Role,
    /// The machine of the hot packet. With `None` any will do, and the path is also measured over all of them.
    machine: Option<u32>,
    packet: fn(SocketAddr, SocketAddr) -> Packet,
    reason: Option<Reason>,
}

fn segment(from: SocketAddr, to: SocketAddr, flags: u8) -> Packet {
    Packet::tcp(from, to, Segment { payload: &[0; 64], ..Segment::new(flags) })
}

fn reflection(near: SocketAddr, far: SocketAddr) -> Packet {
    Packet::udp((far.ip(), 123).into(), near, b"\xd7\0\x03\x2a\0\x06\0\x48")
}

fn syn(near: SocketAddr, far: SocketAddr) -> Packet {
    let sequence = far.port().into();
    Packet::tcp(
        far,
        near,
        Segment { sequence, window: 64_240, options: &[2, 4, 5, 180], ..Segment::new(Segment::SYN) },
    )
}

fn paths() -> Vec<Path> {
    let inbound = |name, machine, packet, reason| Path { name, role: Role::Uplink, machine, packet, reason };
    let outbound = |name, packet, reason| Path { name, role: Role::Customer, machine: None, packet, reason };
    vec![
        inbound("pass, known flow", None, |near, far| segment(far, near, Segment::ACK), None),
        inbound("pass, unsolicited", None, |near, far| Packet::udp(far, near, &[0; 64]), None),
        inbound("pass, known flow under attack", Some(0), |near, far| segment(far, near, Segment::ACK), None),
        inbound("drop, static signature", None, |near, far| segment(far, near, 0), Some(Reason::TcpFlags)),
        inbound(
            "drop, own source",
            None,
            |near, _| Packet::udp((machine(MACHINES + 1, near.is_ipv6()), 9).into(), near, b""),
            Some(Reason::OwnSource),
        ),
        inbound("drop, ceiling", Some(5), reflection, Some(Reason::AmplifierCeiling)),
        inbound("drop, fingerprint", Some(0), reflection, Some(Reason::Fingerprint)),
        inbound("drop, first SYN", Some(0), syn, Some(Reason::SynRetry)),
        inbound(
            "drop, list of 100,000",
            Some(RULED),
            |near, _| Packet::udp((stranger(1_000_000, near.is_ipv6()), 9).into(), near, b""),
            Some(Reason::OperatorRule),
        ),
        outbound("outbound, pass", |near, far| segment(near, far, Segment::ACK), None),
        outbound(
            "outbound, forged source",
            |_, far| Packet::udp((far.ip(), 9).into(), far, b""),
            Some(Reason::SpoofedSource),
        ),
        outbound(
            "outbound, port 25",
            |near, far| segment(near, (far.ip(), 25).into(), Segment::RST),
            Some(Reason::Smtp),
        ),
    ]
}

fn ends(number: u32, v6: bool) -> (SocketAddr, SocketAddr) {
    ((machine(number, v6), 443).into(), (stranger(number, v6), 40_000).into())
}

/// A site in the kernel's maps, with a connection for each machine and family, and one machine under attack.
fn prepare() -> (KernelRun, Engine) {
    let mut config = Config::offline("bench");
    (config.max_machines, config.stand_down_seconds) = (MACHINES, 3600);
    let (mut kernel, tables) = KernelRun::load(&config).expect("the benchmark needs root");
    let mut desired = site::site(MACHINES);
    // So that the hot unsolicited packet is measured on its way through the ceiling, and not at its drop.
    let unbounded = Limit { packets_per_second: Some(100_000_000), bits_per_second: None };
    let ceilings = [(TrafficClass::Udp, unbounded)].into();
    desired.put(FilterEntry::Policy(LeasePolicy {
        lease: format!("l{}", MACHINES - 1),
        suspended: false,
        ceilings,
    }));
    let prefixes: Vec<_> = (0..100_000)
        .map(|number| format!("{}", ipnet::IpNet::from(stranger(1_000_000 + number / 2, number % 2 == 1))))
        .collect();
    let spec = serde_json::from_value(serde_json::json!({"action": "drop", "prefixes": prefixes})).unwrap();
    let lease = Some(format!("l{RULED}"));
    desired.put(FilterEntry::Rule(RuleState {
        id: "list".into(),
        lease,
        by_customer: false,
        spec,
        expires_at: None,
    }));
    let mut now = Now::read();
    let mut engine = Engine::new(tables, &config, now);
    engine.apply(&desired, now).unwrap();

    for step in 0..100_000u32 {
        if step % 10_000 == 0 {
            now = now.plus(100);
            engine.tables().hold_clock(now.ms);
            engine.tick(now).unwrap();
        }
        let v6 = step % 2 == 1;
        let (near, far) = (ends(0, v6).0, (stranger(step, v6), step as u16).into());
        let packet = if step % 4 < 2 { reflection(near, far) } else { syn(near, far) };
        let outcome =
            HostRun::judge(engine.tables(), Role::Uplink, &mut Captured::whole(&mut frame(&packet)));
        outcome.sample.iter().for_each(|sample| engine.observe(sample));
    }
    kernel.set_clock(engine.tables()).unwrap();
    for (near, far) in (0..MACHINES).flat_map(|number| [ends(number, false), ends(number, true)]) {
        kernel.judge(Role::Customer, &mut frame(&segment(near, far, Segment::ACK))).unwrap();
    }
    (kernel, engine)
}

/// With its default features, and its maps pinned where only this process can see them.
fn xdp_filter() -> Ebpf {
    sched::unshare(CloneFlags::CLONE_NEWNS).expect("the benchmark needs root");
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>).unwrap();
    mount(Some("bpf"), "/sys/fs/bpf", Some("bpf"), MsFlags::empty(), None::<&str>).unwrap();
    let folders =
        fs::read_dir("/usr/lib").unwrap().flatten().map(|entry| entry.path()).chain(["/usr/lib".into()]);
    let object = folders.map(|folder| folder.join("bpf/xdpfilt_alw_all.o")).find(|path| path.exists());
    let mut peer = EbpfLoader::new().load_file(object.expect("xdp-tools is not installed")).unwrap();
    peer_program(&mut peer).load().unwrap();
    peer
}

fn peer_program(peer: &mut Ebpf) -> &mut Xdp {
    peer.program_mut("xdpfilt_alw_all").unwrap().try_into().unwrap()
}

/// The mean over the frames, each run `repeat` times.
fn time(program: &Xdp, frames: &[Vec<u8>], repeat: u32) -> f64 {
    let run = |frame: &Vec<u8>| {
        program.test_run(TestRunOptions { data_in: Some(frame), repeat, ..Default::default() })
    };
    let mut times: Vec<f64> =
        frames.iter().map(|frame| run(frame).unwrap().duration.as_nanos() as f64).collect();
    // A run that an interrupt fell into says nothing of the program.
    times.sort_by(f64::total_cmp);
    times.truncate((times.len() * 99).div_ceil(100));
    times.iter().sum::<f64>() / times.len() as f64
}

/// The medians for the empty program, xdp-filter and Glacis, which take turns.
fn compare(kernel: &mut KernelRun, peer: &mut Ebpf, role: Role, frames: &[Vec<u8>], repeat: u32) -> [f64; 3] {
    let v6 = frames[0][12] == 0x86;
    // xdp-filter is always timed on its way to passing an ordinary packet.
    let ordinary = |number| frame(&segment(ends(number, v6).1, ends(number, v6).0, Segment::ACK));
    let ordinary: Vec<_> = (0..frames.len() as u32).map(ordinary).collect();
    let mut round = || {
        let empty = time(kernel.empty().unwrap(), frames, repeat);
        [
            empty,
            time(peer_program(peer), &ordinary, repeat),
            time(kernel.filter(role).unwrap(), frames, repeat),
        ]
    };
    let mut rounds: Vec<[f64; 3]> = (0..if repeat == 1 { 3 } else { ROUNDS }).map(|_| round()).collect();
    [0, 1, 2].map(|column| {
        rounds.sort_by(|a, b| a[column].total_cmp(&b[column]));
        rounds[rounds.len() / 2][column]
    })
}

fn main() -> ExitCode {
    let mut peer = xdp_filter();
    let mut cpus = sched::CpuSet::new();
    cpus.set(sched::sched_getcpu().unwrap()).unwrap();
    sched::sched_setaffinity(Pid::from_raw(0), &cpus).unwrap();
    let (mut kernel, engine) = prepare();
    let mut misses = Vec::new();
    println!("Nanoseconds a packet, with {MACHINES} machines loaded. The ratio is to xdp-filter's pass.\n");
    println!(
        "| Path | Family | Empty | xdp-filter | Glacis | Ratio | Spread: empty | xdp-filter | Glacis | Ratio |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for Path { name, role, machine, packet, reason } in paths() {
        for (v6, family) in [(false, "IPv4"), (true, "IPv6")] {
            let to = |number| frame(&packet(ends(number, v6).0, ends(number, v6).1));
            let cells = |[empty, peer, ours]: [f64; 3]| {
                format!("{empty:.0} | {peer:.0} | {ours:.0} | {:.2}", ours / peer)
            };
            let hot = to(machine.unwrap_or(MACHINES - 1));
            let lease = format!("l{}", machine.unwrap_or(MACHINES - 1));
            let counted = || {
                let counts =
                    engine.counts((reason != Some(Reason::SpoofedSource)).then_some(&lease)).unwrap();
                reason.map_or(counts.filtered.packets, |reason| counts.dropped[reason as usize])
            };
            let before = counted();
            let times = compare(&mut kernel, &mut peer, role, std::slice::from_ref(&hot), REPEAT);
            let share = (counted() - before) as f64 / (f64::from(REPEAT) * ROUNDS as f64);
            assert!(
                if reason.is_some() { share > 0.99 } else { share == 0.0 },
                "{name} took another path: {share}"
            );
            assert!(reason.is_some() || kernel.judge(role, &mut hot.clone()).unwrap() == Verdict::Pass);
            if times[2] > times[1] {
                misses.push(format!("{name}, {family}"));
            }
            let spread = machine.is_none().then(|| {
                let frames: Vec<_> = (0..MACHINES).map(|number| to(number * 7919 % MACHINES)).collect();
                cells(compare(&mut kernel, &mut peer, role, &frames, 1))
            });
            println!("| {name} | {family} | {} | {} |", cells(times), spread.as_deref().unwrap_or(" | | | "));
        }
    }
    // A CPU remembers the hot packet's source, so the trie itself is timed with sources that are all different.
    let listed = |number: u32| {
        frame(&Packet::udp((stranger(1_000_000 + number, false), 9).into(), ends(RULED, false).0, b""))
    };
    let listed: Vec<_> = (0..50_000).map(listed).collect();
    let [empty, theirs, ours] = compare(&mut kernel, &mut peer, Role::Uplink, &listed, 1);
    println!(
        "\nThe list, from 50,000 sources in single runs: {ours:.0} ns; empty {empty:.0}, xdp-filter {theirs:.0}, ratio {:.2}.",
        ours / theirs
    );
    // A reset turns the frame round, so each run needs a new one.
    let (near, far) = ends(7, false);
    let mail = vec![frame(&Packet::syn(near, (far.ip(), 25).into())); 10_000];
    let [empty, theirs, ours] = compare(&mut kernel, &mut peer, Role::Customer, &mail, 1);
    println!(
        "\nA reset for port 25, in single runs: {ours:.0} ns; empty {empty:.0}, xdp-filter {theirs:.0}, ratio {:.2}.",
        ours / theirs
    );
    if misses.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!("MISSED the target of 1.0 for a hot packet: {}", misses.join("; "));
    ExitCode::FAILURE
}
