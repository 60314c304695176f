//! Changes that are written one batch at a time leave the same filter as the final state written afresh.

use std::net::IpAddr;

use glacis_filter::{ChangedKeys, Config, Desired, Engine, Explanation, HostRun, MapSizes, Now, Tables};
use glacis_lab::{Ethernet, Mac, Packet};
use glacis_model::rule::{LeasePolicy, RuleState};
use glacis_packet::{Captured, Role, reason::Reason};
use glacis_wire::{
    feed::Entry,
    filter_state::{FilterEntry, FilterKey, LeaseState, LeasedAddress, Mode, Modes, SiteState},
};
use ipnet::IpNet;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::{
    rig::{Router, reflection},
    site::{ethernet, lease, machine, site, stranger},
};

const LEASES: u32 = 6;
/// Few, so that leases, next hops, reserved addresses and the config's prefixes keep meeting.
const HOSTS: u32 = 8;
const POOLS: [&str; 3] = ["198.18.0.0/29", "198.18.0.8/29", "2001:db8:100::/48"];

fn config() -> Config {
    let config = json!({
        "site": "ams",
        "max_machines": 8,
        "infrastructure": ["198.18.0.4/30", "2001:db8:100:2::/63"],
        "infrastructure_smtp": ["198.18.0.6/31"],
        "bogons": ["198.18.0.0/24", "198.18.0.2/32"],
    });
    serde_json::from_value(config).unwrap()
}

fn engine(now: Now) -> Engine {
    Engine::new(Tables::in_memory(MapSizes::new(&config(), 1)).unwrap(), &config(), now)
}

fn leased_prefix(host: u32, v6: bool) -> IpNet {
    lease(host).addresses[usize::from(v6)].prefix
}

fn random_modes(random: &mut StdRng) -> Modes {
    let mut mode = || *[None, None, Some(Mode::Enforce), Some(Mode::Monitor)].choose(random).unwrap();
    Modes { ddos: mode(), smtp: mode(), source: mode() }
}

fn random_entry(random: &mut StdRng, now: Now) -> FilterEntry {
    let (number, host) = (random.random_range(0..LEASES), random.random_range(0..HOSTS));
    let id = format!("l{number}");
    match random.random_range(0..20) {
        0 => FilterEntry::Site(SiteState { modes: random_modes(random), ..SiteState::default() }),
        1 => FilterEntry::Pool { prefix: POOLS.choose(random).unwrap().parse().unwrap() },
        2..5 => FilterEntry::Reserved { prefix: leased_prefix(host, random.random()) },
        5..7 => {
            FilterEntry::Policy(LeasePolicy { lease: id, suspended: random.random(), ..Default::default() })
        }
        7..12 => {
            let spec = json!({
                "action": *["allow", "drop"].choose(random).unwrap(),
                "direction": *["inbound", "outbound"].choose(random).unwrap(),
                "protocol": *[6, 17].choose(random).unwrap(),
            });
            FilterEntry::Rule(RuleState {
                id: format!("r{host}"),
                lease: random.random_bool(0.8).then_some(id),
                by_customer: random.random(),
                spec: serde_json::from_value(spec).unwrap(),
                expires_at: random.random_bool(0.3).then(|| now.plus(3_500).wall),
            })
        }
        _ => {
            let mut held = |v6| LeasedAddress {
                prefix: leased_prefix(random.random_range(0..HOSTS), v6),
                smtp_open: random.random(),
            };
            let addresses = vec![held(false), held(true)];
            let mac = format!("02:00:00:00:00:0{}", random.random_range(1..5)).parse().unwrap();
            FilterEntry::Lease(LeaseState {
                addresses,
                vlan: random.random_bool(0.6).then(|| random.random_range(1..4)),
                macs: Vec::from_iter(random.random_bool(0.6).then_some(mac)),
                next_hop4: machine(host, false).to_string().parse().ok().filter(|_| random.random()),
                next_hop6: machine(host, true).to_string().parse().ok().filter(|_| random.random()),
                modes: random_modes(random),
                ..lease(number)
            })
        }
    }
}

/// All that the tables say of an address, and what becomes of frames from it and to it.
fn answers(engine: &Engine, address: IpAddr, now: Now) -> Value {
    engine.tables().hold_clock(now.ms);
    let mut explanation = json!(Explanation::of(engine.tables(), address, now));
    // These depend on what was sent earlier, and on when a rule was written.
    for key in ["drops", "ipv4", "ipv6", "filtered"] {
        explanation[key].take();
    }
    for rule in explanation["rules"].as_array_mut().unwrap() {
        (rule["installed_at"], rule["packets"]) = (Value::Null, Value::Null);
    }

    let far = stranger(1, address.is_ipv6());
    let judge = |role, mut frame: Vec<u8>| {
        let filtered = || {
            (0..LEASES).map(|number| engine.counts(Some(&format!("l{number}"))).map(|counts| counts.filtered))
        };
        let before = Vec::from_iter(filtered());
        let outcome = HostRun::judge(engine.tables(), role, &mut Captured::whole(&mut frame));
        let blamed = filtered().zip(before).position(|(after, before)| after != before);
        format!("{:?} {:?} {blamed:?}", outcome.verdict, outcome.reasons)
    };
    let mut verdicts = Vec::new();
    for (mac, vlan) in [(1, 0), (2, 1), (3, 2), (4, 3), (9, 1), (9, 0)] {
        let link = Ethernet::new(Mac([2, 0, 0, 0, 0, mac]), Mac([2; 6]));
        let link = if vlan == 0 { link } else { link.tagged(vlan) };
        verdicts.push(judge(
            Role::Customer,
            link.frame(&Packet::syn((address, 40_000).into(), (far, 25).into())),
        ));
    }
    for (from, to) in [(far, address), (address, machine(200, address.is_ipv6()))] {
        verdicts
            .push(judge(Role::Uplink, ethernet().frame(&Packet::syn((from, 25).into(), (to, 80).into()))));
    }
    json!([explanation, verdicts])
}

#[test]
fn any_sequence_of_changes_gives_the_answers_of_the_final_state() {
    for seed in 0..6 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut now = Now { ms: 1_000_000, wall: "2026-01-01T00:00:00Z".parse().unwrap() };
        let (mut stepwise, mut desired) = (engine(now), Desired::default());
        desired.put(FilterEntry::Site(SiteState::default()));
        for batch in 0..60 {
            now = now.plus(1_000);
            let mut changed = ChangedKeys::default();
            for _ in 0..random.random_range(1..5) {
                let entry = random_entry(&mut random, now);
                changed.insert(entry.key());
                if random.random_bool(0.25) { desired.delete(&entry.key()) } else { desired.put(entry) }
            }
            if random.random_bool(0.1) {
                // A new daemon finds the maps as the last one left them.
                stepwise = Engine::new(stepwise.into_tables(), &config(), now);
            }
            stepwise.update(&desired, &changed, now).unwrap();

            let mut afresh = engine(now);
            afresh.apply(&desired, now).unwrap();
            for address in (0..=HOSTS).flat_map(|host| [machine(host, false), machine(host, true)]) {
                let [found, expected] = [&stepwise, &afresh].map(|engine| answers(engine, address, now));
                assert_eq!(found, expected, "seed {seed}, batch {batch}: {changed:?}");
            }
        }
    }
}

#[test]
fn an_address_goes_to_a_lease_then_the_operator_then_a_pool_then_the_bogons() {
    let mut desired = Desired::default();
    desired.put(FilterEntry::Site(SiteState::default()));
    desired.put(FilterEntry::Pool { prefix: POOLS[0].parse().unwrap() });
    desired.put(FilterEntry::Lease(lease(3)));
    [2, 6]
        .into_iter()
        .for_each(|host| desired.put(FilterEntry::Reserved { prefix: leased_prefix(host, false) }));
    let router = Router::with(config(), desired);
    let holders = [0, 1, 2, 3, 4, 5, 6, 7].map(|host| {
        let explanation = router.explain(machine(host, false));
        (explanation.holder, explanation.smtp_open)
    });
    let (pool, operator, relay) = (("pool", false), ("operator", false), ("operator", true));
    assert_eq!(holders, [pool, pool, operator, ("lease", false), operator, relay, relay, ("bogon", false)]);
}

#[test]
fn a_vlan_names_a_machine_only_while_no_other_shares_it() {
    let mut router = Router::new(2);
    let forged = ethernet()
        .tagged(7)
        .frame(&Packet::syn((stranger(1, false), 9).into(), (stranger(2, false), 9).into()));
    let mut drops_after = |number, vlan| {
        let mut changed = ChangedKeys::default();
        changed.insert(FilterKey::Lease(format!("l{number}")));
        router.desired.put(FilterEntry::Lease(LeaseState { vlan, ..lease(number) }));
        router.engine.update(&router.desired, &changed, router.now).unwrap();
        assert_eq!(router.reason(Role::Customer, &forged), Some(Reason::SpoofedSource));
        [Some("l0"), Some("l1"), None].map(|lease| router.engine.counts(lease).unwrap().filtered.packets)
    };
    assert_eq!(drops_after(0, Some(7)), [1, 0, 0]);
    assert_eq!(drops_after(1, Some(7)), [1, 0, 1]);
    assert_eq!(drops_after(0, None), [1, 1, 1]);
}

#[test]
fn a_lease_without_a_slot_is_still_suspended() {
    let mut router = Router::with(config(), site(300));
    let number = (0..300).find(|number| router.engine.counts(Some(&format!("l{number}"))).is_none()).unwrap();
    let syn = Packet::syn((machine(number, false), 40_000).into(), (stranger(1, false), 80).into());
    for (suspended, reason) in [(true, Some(Reason::Suspended)), (false, None)] {
        router.put(FilterEntry::Policy(LeasePolicy {
            lease: format!("l{number}"),
            suspended,
            ..Default::default()
        }));
        assert_eq!(router.outbound(&syn), reason);
    }
}

#[test]
fn a_pools_automatic_rule_reaches_a_lease_that_starts_during_the_flood() {
    let mut router = Router::new(1);
    router.flood(Role::Uplink, 50_000, 800, |number| reflection(number, machine(10 + number % 200, false)));
    let packet = |number| reflection(1, machine(number, false));
    assert_eq!(router.inbound(&packet(0)), Some(Reason::Fingerprint));
    router.put(FilterEntry::Lease(lease(1)));
    router.wait(100);
    assert_eq!(router.inbound(&packet(1)), Some(Reason::Fingerprint));
    (0..320).for_each(|_| router.wait(100));
    assert!([0, 1].iter().all(|number| router.explain(machine(*number, false)).rules.is_empty()));
}

#[test]
fn a_flood_keeps_its_rule_and_its_report_when_the_maps_grow() {
    let mut router = Router::new(2);
    let reflect = |router: &mut Router, ms| {
        router.flood(Role::Uplink, 50_000, ms, |number| reflection(number, machine(1, false)))
    };
    reflect(&mut router, 600);
    let before = router.engine.attack_reports(router.now).remove(0);

    let mut larger = router.config.clone();
    larger.max_machines *= 2;
    router.desired.delete(&FilterKey::Lease("l0".into()));
    router.grow(&larger);

    assert_eq!(reflect(&mut router, 500), 0.0);
    let [after] = &router.engine.attack_reports(router.now)[..] else { panic!("not one report") };
    assert_eq!((&after.id, after.started_at, after.rules.len()), (&before.id, before.started_at, 1));
    assert_eq!(after.dropped_packets, before.dropped_packets + 25_000);
    assert_eq!(after.rules[0].dropped_packets, before.rules[0].dropped_packets + 25_000);
    assert!(after.peak_packets_per_second < 52_000, "{after:?}");
}
