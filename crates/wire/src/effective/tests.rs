use jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::effect::EffectState::*,
    filter_state::Mode,
    router_status::{RouterStatus, UnplacedLeases},
};

const NOW: Timestamp = Timestamp::constant(1_000_000, 0);
const FACTS: LeaseFacts =
    LeaseFacts { modes: Modes { ddos: None, smtp: None, source: None }, number: 7, policy_number: 0 };

/// A router that is up to date and does all its jobs, but for these changes to its status.
fn router(changes: &[(&str, Value)]) -> Router {
    let mut status = json!({
        "router": "r", "mode": "enforce", "has_state": true,
        "jobs": {"ddos": "enforce", "smtp": "enforce", "source": "enforce"},
        "attachments": [
            {"interface": "up0", "uplink": true, "customer_port": false, "xdp": "native", "problem": null},
            {"interface": "cust0", "uplink": false, "customer_port": true, "xdp": "native", "problem": null},
        ],
        "routes": {
            "number": 7, "installed": 1, "failed": 0, "failures": [],
            "forwards_ipv4": true, "forwards_ipv6": true, "missing_gateways": [],
        },
    });
    for (pointer, value) in changes {
        *status.pointer_mut(pointer).unwrap() = value.clone();
    }
    let status: RouterStatus = serde_json::from_value(status).unwrap();
    Router { name: "r".to_owned(), number: 7, seen_at: NOW, report: Some((NOW, status)) }
}

fn aged(seconds: i64) -> Router {
    let report = router(&[]).report.map(|(at, status)| (at - SignedDuration::from_secs(seconds), status));
    Router { report, ..router(&[]) }
}

fn site(routers: &[Router]) -> SiteFacts {
    let gateways = vec!["203.0.113.1".parse().unwrap()];
    SiteFacts { modes: Modes::default(), gateways, number: 1, routers: routers.to_vec() }
}

/// Those of a suspended lease that has only an IPv4 address.
fn effects(site: &SiteFacts, facts: LeaseFacts) -> LeaseEffects {
    let lease = json!({
        "id": "l", "state": "active", "customer": "c", "site": "s", "machine": "m", "sku": "", "port_gbps": 1,
        "ipv4": ["203.0.113.2"], "modes": {}, "ceilings": {}, "started_at": NOW,
        "suspension": {"since": NOW, "reason": "scans"},
    });
    SiteView { site, now: NOW, audience: Audience::Operator }
        .lease(&serde_json::from_value(lease).unwrap(), facts)
}

#[test]
fn a_job_enforces_only_if_every_router_is_seen_to() {
    let (good, monitor) = (router(&[]), router(&[("/mode", json!("monitor"))]));
    let behind = Router { number: 6, ..good.clone() };
    for (routers, expected) in [
        (vec![], Unknown),
        (vec![good.clone(), aged(20)], Enforce),
        (vec![good.clone(), aged(21)], Unknown),
        (vec![good.clone(), Router { report: None, ..good.clone() }], Unknown),
        (vec![monitor.clone()], Monitor),
        (vec![good.clone(), monitor.clone()], Partial),
        (vec![good.clone(), aged(21), monitor], Partial),
        (vec![good.clone(), behind.clone()], Pending),
        (vec![behind, aged(21)], Unknown),
        (vec![router(&[("/has_state", json!(false))])], Pending),
        (vec![router(&[("/attachments", json!([]))])], Unfiltered),
        (vec![good, router(&[("/attachments/1/xdp", Value::Null)])], Partial),
    ] {
        let LeaseEffects { smtp, suspension, .. } = effects(&site(&routers), FACTS);
        assert_eq!((smtp.state, smtp.reasons.is_empty()), (expected, expected == Enforce), "{routers:?}");
        assert_eq!(suspension, Some(smtp));
    }
}

#[test]
fn a_job_depends_on_its_own_interfaces_and_mode() {
    let states = |site: &SiteFacts, facts| {
        let LeaseEffects { ddos, smtp, source, suspension, .. } = effects(site, facts);
        [ddos.state, smtp.state, source.state, suspension.unwrap().state]
    };
    let no_uplink = site(&[router(&[("/attachments/0/problem", json!("LRO is on"))])]);
    assert_eq!(states(&no_uplink, FACTS), [Unfiltered, Enforce, Enforce, Enforce]);

    let modes = Modes { smtp: Some(Mode::Monitor), ..Modes::default() };
    let monitoring = SiteFacts { modes, ..site(&[router(&[("/jobs/smtp", json!("monitor"))])]) };
    assert_eq!(states(&monitoring, FACTS), [Enforce, Monitor, Enforce, Enforce]);
    let own = Modes { ddos: Some(Mode::Monitor), smtp: Some(Mode::Enforce), source: None };
    assert_eq!(states(&monitoring, LeaseFacts { modes: own, ..FACTS }), [Monitor, Enforce, Enforce, Enforce]);

    // The status and the site's wish disagree, one way and the other.
    assert_eq!(states(&SiteFacts { modes, ..site(&[router(&[])]) }, FACTS)[1], Pending);
    assert_eq!(states(&site(&monitoring.routers), FACTS)[1], Monitor);
}

#[test]
fn a_lease_is_routed_only_if_nothing_stands_in_the_way() {
    let failed = |lease| {
        let failures = json!([{"lease": lease, "prefix": "203.0.113.2/32", "reason": "no such VLAN"}]);
        router(&[("/routes/failed", json!(1)), ("/routes/failures", failures)])
    };
    let backup = router(&[("/routes/missing_gateways", json!(["203.0.113.1"]))]);
    for (routers, expected, words) in [
        (vec![failed("other"), router(&[("/routes/forwards_ipv6", json!(false))])], Routed, ""),
        (vec![router(&[]), backup.clone()], Routed, ""),
        (vec![backup.clone(), backup.clone()], Failed, "no router has the site's gateway 203.0.113.1"),
        (vec![backup, aged(21)], Unknown, "silent"),
        (vec![failed("l")], Failed, "203.0.113.2/32: no such VLAN"),
        (vec![router(&[]), failed("l")], Partial, "no such VLAN"),
        (vec![router(&[("/routes/failed", json!(1001))])], Unknown, "more failed routes"),
        (vec![router(&[("/routes/forwards_ipv4", json!(false))])], Failed, "net.ipv4.ip_forward"),
        (vec![router(&[("/routes/number", json!(6))])], Pending, "not yet"),
        (vec![router(&[("/routes", Value::Null)])], Unmanaged, "leaves routes to the operator"),
    ] {
        let Effect { state, reasons } = effects(&site(&routers), FACTS).routing;
        assert_eq!((state, reasons.is_empty()), (expected, words.is_empty()), "{routers:?}");
        assert!(reasons.concat().contains(words), "{reasons:?}");
    }
    let Effect { state, reasons } =
        effects(&SiteFacts { gateways: Vec::new(), ..site(&[router(&[])]) }, FACTS).routing;
    assert!(state == Failed && reasons[0].contains("no IPv4 gateway"), "{reasons:?}");
}

#[test]
fn a_lease_without_a_slot_has_only_its_port_25_and_its_suspension_enforced() {
    for (count, id, expected) in [(1, "l", Unfiltered), (1, "other", Enforce), (1001, "other", Unknown)] {
        let mut full = router(&[]);
        full.report.as_mut().unwrap().1.unplaced_leases = UnplacedLeases { count, ids: vec![id.to_owned()] };
        let LeaseEffects { ddos, smtp, source, suspension, .. } = effects(&site(&[full]), FACTS);
        let states = [ddos.state, source.state, smtp.state, suspension.unwrap().state];
        assert_eq!(states, [expected, expected, Enforce, Enforce]);
    }
}
