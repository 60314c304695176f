//! Every flood is mitigated within the promised time and harms no real traffic, and real traffic alone raises no
//! alarm. `make bench ONLY=floods` runs the same drills, and holds them to their target times.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use glacis_lab::{CALM, CASES, Calm, FLOODS, Family, Outcome, PROMISE, Setting};

/// A drill takes all that a small computer has, so they take turns.
pub(crate) fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The drills in which the victim holds 200,000 connections: those whose packets could be taken for theirs. The
/// benchmark has them in every drill.
const HEAVY: [(&str, Family); 4] =
    [("ACK", Family::Ipv4), ("ACK", Family::Ipv6), ("RST", Family::Ipv4), ("SYN-ACK", Family::Ipv6)];

fn drill(name: &str, family: Family, setting: Setting) -> Result<()> {
    let flood = FLOODS.iter().find(|flood| flood.name == name).context("no flood has that name")?;
    if flood.families().contains(&family) {
        let _turn = turn();
        let outcome = flood.drill(family, setting)?;
        println!("{}\n{outcome}", Outcome::HEADER);
        let misses = outcome.misses(PROMISE, PROMISE);
        assert!(misses.is_empty(), "{}\n{}", misses.join("\n"), outcome.explanation);
    }
    Ok(())
}

fn withstands(name: &str) -> Result<()> {
    Family::BOTH.iter().try_for_each(|&family| {
        drill(name, family, if HEAVY.contains(&(name, family)) { Setting::Heavy } else { Setting::Light })
    })
}

#[test]
#[ignore = "needs root"]
fn with_the_daemon_dead_the_kernel_holds_a_flood_by_itself() -> Result<()> {
    drill("Random UDP", Family::Ipv4, Setting::NoDaemon)?;
    drill("SYN, lifelike", Family::Ipv6, Setting::NoDaemon)
}

/// The benchmark runs each case for both families, on one router and on two.
#[test]
#[ignore = "needs root"]
fn each_case_holds_on_one_router_or_on_two() -> Result<()> {
    let settings = [(Family::Ipv4, 2), (Family::Ipv6, 1), (Family::Ipv6, 2), (Family::Ipv4, 1)];
    for (case, (family, routers)) in CASES.iter().zip(settings.into_iter().cycle()) {
        let _turn = turn();
        let routers = if case.needs_a_peer { 2 } else { routers };
        let what = format!("{}, {family}, {routers} routers", case.name);
        println!("{what}: {}", case.drill(family, routers).context(what.clone())?);
    }
    Ok(())
}

macro_rules! floods {
    ($($test:ident: $name:literal,)*) => {
        $(
            #[test]
            #[ignore = "needs root"]
            fn $test() -> Result<()> {
                withstands($name)
            }
        )*

        #[test]
        fn each_has_a_test() {
            assert_eq!(FLOODS.iter().map(|flood| flood.name).collect::<Vec<_>>(), [$($name),*]);
            assert!(HEAVY.iter().all(|(name, _)| [$($name),*].contains(name)));
        }
    };
}

floods! {
    syn: "SYN",
    lifelike_syn: "SYN, lifelike",
    retransmitted_syn: "SYN, lifelike and retransmitted",
    syn_ack: "SYN-ACK",
    ack: "ACK",
    rst: "RST",
    dns_reflection: "DNS reflection",
    ntp_reflection: "NTP reflection",
    memcached_reflection: "memcached reflection",
    ssdp_reflection: "SSDP reflection",
    cldap_reflection: "CLDAP reflection",
    random_udp: "Random UDP",
    udp_to_port_443: "UDP to port 443",
    icmp_echo: "ICMP echo",
    gre: "GRE",
    fragments_alone: "Fragments alone",
    three_at_once: "Three at once",
    changing: "Changing every 2 s",
    pulses: "Pulses",
    every_source_unique: "Every source unique",
    thin_over_a_pool: "Thin, over a pool",
    a_million_addresses: "A million addresses of a /64",
    small_syn_under_a_download: "Small SYN under a download",
}

fn stays_quiet(chosen: impl Fn(&str) -> bool) -> Result<()> {
    let _turn = turn();
    for calm in CALM.iter().filter(|calm| chosen(calm.name)) {
        for &family in Family::BOTH {
            let quiet = calm.drill(family).context(calm.name)?;
            println!("{quiet}");
            assert_eq!((quiet.alarms, quiet.dropped), (0, 0), "{quiet:?}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn real_traffic_raises_no_alarm() -> Result<()> {
    stays_quiet(|name| ![Calm::DATASET, Calm::CAPTURES].contains(&name))
}

#[test]
#[ignore = "needs root"]
fn a_dataset_download_raises_no_alarm() -> Result<()> {
    stays_quiet(|name| name == Calm::DATASET)
}

#[test]
#[ignore = "needs root and GLACIS_CORPUS"]
fn the_corpus_raises_no_alarm() -> Result<()> {
    stays_quiet(|name| name == Calm::CAPTURES)
}
