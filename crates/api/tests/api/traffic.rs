//! Counter reports, and the traffic reports made from them.

use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Answer, Rig, text},
};

both!(each_packet_counts_once, traffic_belongs_to_the_lease, a_report_comes_as_csv_and_for_the_site);

/// Cumulative counters that are all multiples of `n`.
pub(crate) fn report(router: &str, instance: &str, leases: &[(&str, u64)]) -> Value {
    let counters = |(lease, n): &(&str, u64)| {
        let volume = |bytes: u64| json!({"packets": n, "bytes": n * bytes});
        json!({
            "lease": lease,
            "ipv4": {"inbound": volume(1000), "outbound": volume(100)},
            "ipv6": {"inbound": volume(500), "outbound": volume(50)},
            "filtered": volume(60),
            "drops": {"reflection": n},
        })
    };
    json!({"router": router, "instance": instance, "at": Timestamp::now(), "leases": Vec::from_iter(leases.iter().map(counters))})
}

fn totals(n: u64) -> Value {
    json!({
        "in_bytes": n * 1500, "out_bytes": n * 150, "in_packets": n * 2, "out_packets": n * 2,
        "filtered_bytes": n * 60, "filtered_packets": n,
    })
}

pub(crate) async fn send(rig: &Rig, site: &str, report: &Value) -> Answer {
    rig.local_node.ask(format!("POST /v1/sites/{site}/counters"), report.clone()).await
}

/// A range that holds the whole test, even at the turn of a month.
fn since_now() -> String {
    format!("traffic?from={}", Timestamp::now())
}

async fn each_packet_counts_once(backend: Backend) {
    let (mut rig, range) = (Rig::new(backend).await, since_now());
    let lease = rig.lease("n1", "acme").await;
    let (early, later) =
        (report("r1", "boot1", &[(&lease.id, 10)]), report("r1", "boot1", &[(&lease.id, 30)]));
    let other_router = report("r2", "boot1", &[(&lease.id, 200)]);
    let replica = rig.replica().await;
    let twice = [(&rig, &later), (&replica, &later), (&rig, &other_router), (&replica, &other_router)];
    assert!(
        join_all(twice.map(|(api, report)| send(api, "ams", report)))
            .await
            .iter()
            .all(|answer| answer.status == 204)
    );

    rig.crash();
    rig = replica.replica().await;
    for report in [&early, &later, &report("r1", "boot2", &[(&lease.id, 4), ("lease_unknown", 7)])] {
        send(&rig, "ams", report).await.success();
    }
    send(&rig, "fra", &report("r9", "boot1", &[(&lease.id, 999)])).await.success();
    send(&rig, "ams", &report("r1", "boot2", &[(&lease.id, 1 << 53)])).await.refused(422, "invalid");

    let traffic = rig.customer("acme").await.get(format!("{}/{range}", lease.path)).await;
    assert_eq!((&traffic["totals"], &traffic["drops"]), (&totals(234), &json!({"reflection": 234})));
    assert_eq!([&traffic["ipv4"]["in_bytes"], &traffic["ipv6"]["out_bytes"]], [234_000, 11_700]);
    assert_eq!(traffic["unmetered"], true);
}

async fn traffic_belongs_to_the_lease(backend: Backend) {
    let (rig, range) = (Rig::new(backend).await, since_now());
    let (api, old) = (&rig.operator, rig.lease("n1", "acme").await);
    send(&rig, "ams", &report("r1", "i", &[(&old.id, 5)])).await.success();
    rig.machine("n2").await;
    api.ok(format!("POST {}/move", old.path), json!({"machine": "n2"})).await;
    api.delete(&old.path).await.success();
    let new = rig.try_lease("n2", "rival").await.success();
    send(&rig, "ams", &report("r1", "i", &[(&old.id, 8)])).await.success();

    assert_eq!(api.get(format!("{}/{range}", old.path)).await["totals"], totals(8));
    let path = format!("/v1/leases/{}/traffic", text(&new["id"]));
    assert_eq!(api.get(format!("{path}?from=&to=&step=")).await["totals"], totals(0));
    for query in [
        "from=yesterday",
        "step=often",
        "from=2020-01-01T00:00:00Z&step=5m",
        "from=2020-01-02T00:00Z&to=2020-01-01T00:00Z",
    ] {
        api.ask(format!("GET {path}?{query}"), Value::Null).await.refused(400, "bad_parameter");
    }
}

async fn a_report_comes_as_csv_and_for_the_site(backend: Backend) {
    let (rig, range) = (Rig::new(backend).await, since_now());
    let (quiet, busy) = (rig.lease("n1", "acme").await, rig.lease("n2", "rival").await);
    send(&rig, "ams", &report("r1", "i", &[(&quiet.id, 1), (&busy.id, 25_000_000)])).await.success();
    rig.operator.ok("PATCH /v1/sites/ams", json!({"uplink_gbps": 100})).await;

    let site = rig.operator.get(format!("/v1/sites/ams/{range}")).await;
    assert_eq!(site["totals"], totals(25_000_001));
    assert_eq!([&site["busiest"][0]["machine"], &site["busiest"][1]["machine"]], ["n2", "n1"]);
    // 1 Gbit/s for one sample, or less if the test ran across two.
    assert!((0.005..=0.01).contains(&site["peak"]["in_share"].as_f64().unwrap()), "{site}");

    let path = format!("{}/{range}&step=1d", quiet.path);
    let accepted =
        Answer::to(rig.operator.request(&format!("GET {path}")).header("accept", "text/csv")).await;
    for csv in [accepted.success(), rig.operator.get(format!("{path}&format=csv")).await] {
        let [header, row] = text(&csv).lines().collect::<Vec<_>>()[..] else { panic!("{csv}") };
        let cells: Vec<_> = header.split(',').zip(row.split(',')).collect();
        assert!(
            [("in_bytes", "1500"), ("ipv6_out_bytes", "50")].iter().all(|cell| cells.contains(cell)),
            "{csv}"
        );
    }
}
