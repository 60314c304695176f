//! The uplinks in routers' status, and the site's use that is made from them.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    database::Backend,
    effective::status,
    rig::{Answer, Rig, text},
};

both!(each_byte_on_an_uplink_counts_once, a_full_uplink_is_a_problem_and_a_bad_one_is_refused);

/// An uplink of 1 Gbit/s on which `bytes` have arrived, and a tenth as many have left.
pub(crate) fn uplink(name: &str, level: &str, since: Timestamp, bytes: u64) -> Value {
    json!({
        "name": name, "capacity_bps": 1_000_000_000, "level": level, "in_bps": 0, "out_bps": 0, "counted_since": since,
        "counts": {"in_bytes": bytes, "out_bytes": bytes / 10, "in_packets": bytes / 1000, "out_packets": 0},
    })
}

pub(crate) async fn send(rig: &Rig, router: &str, uplinks: Value) -> Answer {
    let mut status = status(router);
    status["uplinks"] = uplinks;
    rig.local_node.ask("POST /v1/sites/ams/status", status).await
}

async fn each_byte_on_an_uplink_counts_once(backend: Backend) {
    const GB: u64 = 1_000_000_000;
    let (rig, began) = (Rig::new(backend).await, Timestamp::now());
    let path = format!("/v1/sites/ams/traffic?from={}&step=1d", began - SignedDuration::from_mins(5));
    rig.operator.ok("PATCH /v1/sites/ams", json!({"uplink_gbps": 10})).await;
    assert_eq!(rig.operator.get(&path).await["uplinks"], Value::Null);

    let (restarted, long_ago) =
        (began + SignedDuration::from_millis(1), began - SignedDuration::from_hours(48));
    for (router, since, bytes) in [
        ("r1", began, 10 * GB),
        // Repeated, late, and after a restart.
        ("r1", began, 10 * GB),
        ("r1", began, 4 * GB),
        ("r1", began, 12 * GB),
        ("r1", restarted, 3 * GB),
        // A late one from before the restart.
        ("r1", began, 12 * GB),
        // What was counted over days is not squeezed into one.
        ("r2", long_ago, 9000 * GB),
        ("r2", long_ago, 9005 * GB),
    ] {
        send(&rig, router, json!([uplink("bond0:10", "normal", since, bytes)])).await.success();
    }
    let uplinks = rig.operator.get(&path).await["uplinks"].take();
    let totals =
        json!({"in_bytes": 20 * GB, "out_bytes": 2 * GB, "in_packets": 20_000_000, "out_packets": 0});
    assert_eq!(uplinks["totals"], totals);
    let each =
        |at: usize| ["/router", "/name", "/totals/in_bytes"].map(|field| uplinks["each"][at].pointer(field));
    assert_eq!(json!([each(0), each(1)]), json!([["r1", "bond0:10", 15 * GB], ["r2", "bond0:10", 5 * GB]]));
    for (report, capacity) in [(&uplinks, 1e10), (&uplinks["each"][0], 1e9)] {
        let [bps, share] = ["in_bps", "in_share"].map(|field| report["peak"][field].as_f64().unwrap());
        assert!(bps >= 2e8 && (share - bps / capacity).abs() < 1e-6, "{report}");
    }

    let csv = rig.operator.get(format!("{path}&format=csv")).await;
    let [header, row] = text(&csv).lines().collect::<Vec<_>>()[..] else { panic!("{csv}") };
    assert!(
        header.split(',').zip(row.split(',')).any(|cell| cell == ("uplink_in_bytes", "20000000000")),
        "{csv}"
    );
}

async fn a_full_uplink_is_a_problem_and_a_bad_one_is_refused(backend: Backend) {
    let (rig, since) = (Rig::new(backend).await, Timestamp::now());
    send(&rig, "r1", json!([uplink("eth0", "saturated", since, 0)])).await.success();
    let node = rig.operator.get("/v1/nodes/filter:ams:r1").await;
    assert_eq!(node["problems"], json!(["its uplink eth0 is saturated"]));
    let events = rig.operator.get("/v1/events?action=uplink.saturated").await;
    assert_eq!(events["items"][0]["subject"], "filter:ams:r1:eth0");

    let named = |name| uplink(name, "normal", since, 0);
    for uplinks in [
        json!([named("eth0"), named("eth0")]),
        json!([named("eth\n0")]),
        json!([uplink("eth0", "normal", since, u64::MAX)]),
    ] {
        send(&rig, "r1", uplinks).await.refused(422, "invalid");
    }
}
