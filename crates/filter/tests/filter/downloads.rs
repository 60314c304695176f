//! A download's segments are looked up only now and then. That must hide no flood, signature or rule.

use glacis_lab::{Packet, Segment};
use glacis_model::filter_state::FilterEntry;
use glacis_packet::{Role, reason::Reason};
use serde_json::json;

use crate::{
    flows::connect,
    rig::{ACK, Ends, FAMILIES, Router},
    rules::rule,
    site::machine,
};

/// The most packets from one spot check to the next.
const LONGEST_GAP: u32 = 21;

fn passes_as_known(router: &mut Router, ends: Ends) -> bool {
    router.knows(&ends.received(ACK, 9, 9, b"data"))
}

fn download(router: &mut Router, v6: bool) {
    let ends = Ends::new(0, v6);
    connect(router, ends);
    assert!((0..1_000).all(|_| passes_as_known(router, ends)));
}

/// How many of 1,000 strangers' segments pass as if they were known.
fn overlooked(router: &mut Router, v6: bool) -> u32 {
    (1..=1_000).map(|number| u32::from(passes_as_known(router, Ends::new(number, v6)))).sum()
}

#[test]
fn a_flood_that_begins_during_a_download_is_noticed_by_the_next_spot_check() {
    for v6 in FAMILIES {
        let mut router = Router::new(1);
        let counts: Vec<_> = (0..20)
            .map(|_| {
                download(&mut router, v6);
                overlooked(&mut router, v6)
            })
            .collect();
        assert!(counts.iter().all(|count| *count < LONGEST_GAP), "{counts:?}");
        assert!(counts.iter().any(|count| *count > 0), "no look-up was left out");
    }
}

#[test]
fn under_an_alarm_every_segment_is_looked_up() {
    for v6 in FAMILIES {
        let mut router = Router::new(1);
        download(&mut router, v6);
        router.flood(Role::Uplink, 60_000, 500, |number| {
            Ends::new(1 + number % 5_000, v6).received(ACK, number, number, b"")
        });
        assert!(router.explain(machine(0, v6)).alarms.iter().any(|alarm| alarm.class == "tcp"));
        for _ in 0..5 {
            download(&mut router, v6);
            assert_eq!(overlooked(&mut router, v6), 0);
        }
    }
}

#[test]
fn signatures_port_25_and_rules_apply_to_every_segment_of_a_download() {
    for v6 in FAMILIES {
        let (mut router, Ends { near, far }) = (Router::new(2), Ends::new(0, v6));
        let from = |source| Packet::tcp(source, near, Segment { payload: b"data", ..Segment::new(ACK) });
        let loopback = if v6 { "[::1]:80" } else { "127.0.0.1:80" }.parse().unwrap();
        download(&mut router, v6);
        for (source, reason) in [
            (loopback, Reason::MartianSource),
            (near, Reason::SameAddress),
            ((machine(1, v6), 80).into(), Reason::OwnSource),
            ((far.ip(), 25).into(), Reason::Smtp),
        ] {
            for _ in 0..LONGEST_GAP {
                assert_eq!(router.inbound(&from(source)), Some(reason));
                assert_eq!(router.inbound(&from(far)), None);
            }
        }
        let spec = json!({"action": "drop", "prefixes": [ipnet::IpNet::from(far.ip())]});
        router.put(FilterEntry::Rule(rule("block", None, spec)));
        assert!((0..LONGEST_GAP).all(|_| router.inbound(&from(far)) == Some(Reason::OperatorRule)));
    }
}

#[test]
#[ignore = "needs root"]
fn the_kernel_leaves_out_look_ups_and_counts_as_the_host_does() {
    let mut router = Router::new(1).twinned();
    for v6 in FAMILIES {
        download(&mut router, v6);
    }
    router.assert_twins_counted_alike(1);
}
