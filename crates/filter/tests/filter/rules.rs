//! The rules that people set.

use glacis_lab::Packet;
use glacis_model::rule::RuleState;
use glacis_packet::{Role, reason::Reason};
use glacis_wire::filter_state::{FilterEntry, FilterKey};
use ipnet::IpNet;
use serde_json::{Value, json};

use crate::{
    rig::{ACK, Ends, FAMILIES, Router, SYN, reflection},
    site::{machine, stranger},
};

const DROPPED: Option<Reason> = Some(Reason::OperatorRule);

pub(crate) fn rule(id: &str, lease: Option<&str>, spec: Value) -> RuleState {
    let spec = serde_json::from_value(spec).unwrap();
    RuleState { id: id.into(), lease: lease.map(Into::into), by_customer: false, spec, expires_at: None }
}

#[test]
fn a_list_of_100_000_prefixes_drops_those_and_no_others() {
    let mut router = Router::new(1);
    let mut listed = rule("list", None, json!({"action": "drop"}));
    listed.spec.prefixes =
        (0..100_000).map(|number| IpNet::from(stranger(number, number % 2 == 1))).collect();
    router.put(FilterEntry::Rule(listed));
    for number in (0..200_000).step_by(997) {
        let packet = Ends::new(number, number % 2 == 1).udp_in(b"");
        assert_eq!(router.inbound(&packet), DROPPED.filter(|_| number < 100_000), "{number}");
    }
    assert_eq!(
        router.explain(machine(0, false)).rules[0].text,
        "drop packets, far end in 100000 listed prefixes"
    );
    router.desired.delete(&FilterKey::Rule("list".into()));
    router.apply();
    assert_eq!(router.inbound(&Ends::new(0, false).udp_in(b"")), None);
}

#[test]
fn rules_that_together_name_everything_still_let_the_machines_flows_in() {
    let mut router = Router::new(1);
    for (id, spec) in [
        ("low", json!({"action": "drop", "prefixes": ["0.0.0.0/1", "::/1"]})),
        ("high", json!({"action": "drop", "prefixes": ["128.0.0.0/1", "8000::/1"]})),
        ("tcp", json!({"action": "drop", "protocol": 6})),
    ] {
        router.put(FilterEntry::Rule(rule(id, Some("l0"), spec)));
    }
    for v6 in FAMILIES {
        let ends = Ends::new(1, v6);
        assert_eq!(router.inbound(&ends.received(SYN, 0, 0, b"")), DROPPED);
        router.outbound(&ends.sent(SYN, 0, 0, b""));
        assert_eq!(router.inbound(&ends.received(SYN | ACK, 0, 1, b"")), None);
    }
}

#[test]
fn a_customers_allow_beats_the_ceiling_but_not_the_operator() {
    let mut router = Router::new(2);
    let ntp = json!({"action": "allow", "protocol": 17, "source_ports": {"first": 123, "last": 123}});
    router.put(FilterEntry::Rule(RuleState { by_customer: true, ..rule("a", Some("l0"), ntp) }));
    let target = machine(0, false);
    assert_eq!(router.flood(Role::Uplink, 50_000, 500, |number| reflection(number, target)), 1.0);
    assert!(router.engine.attack_reports(router.now).is_empty());
    assert!(router.flood(Role::Uplink, 50_000, 500, |number| reflection(number, machine(1, false))) < 0.2);

    let source = json!({"action": "drop", "prefixes": [format!("{}/32", stranger(1, false))]});
    router.put(FilterEntry::Rule(rule("z", None, source)));
    assert_eq!(router.inbound(&reflection(1, target)), DROPPED);
}

#[test]
fn an_outbound_limit_holds_until_the_kernel_expires_it() {
    let mut router = Router::new(1);
    let spec = json!({"action": "limit", "direction": "outbound", "protocol": 17, "limit": {"packets_per_second": 1000},
        "destination_ports": {"first": 20_000, "last": 20_005}});
    let expires_at = Some(router.now.plus(5_000).wall);
    router.put(FilterEntry::Rule(RuleState { expires_at, ..rule("slow", Some("l0"), spec) }));
    let (within, beyond) = (Ends::new(5, true).udp_out(b""), Ends::new(6, true).udp_out(b""));
    let share =
        |router: &mut Router, packet: &Packet| router.flood(Role::Customer, 10_000, 1000, |_| packet.clone());
    assert!((0.10..0.12).contains(&share(&mut router, &within)));
    assert_eq!(share(&mut router, &beyond), 1.0);
    router.skip(3_000);
    assert_eq!(share(&mut router, &within), 1.0);
}
