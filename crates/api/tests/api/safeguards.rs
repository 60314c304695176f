//! Safeguards that must hold whatever tokens, clocks, disks and replicas do.

use std::{fs, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sched::{CloneFlags, unshare},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::{
    blocklist_feeds::{feed_file, publish},
    blocklists::until_state,
    database::Backend,
    effective::status,
    nodes::catch_up,
    rig::{Answer, Rig, rest_of, text},
};

both!(
    a_token_revoked_while_its_request_arrives_does_nothing,
    a_node_token_speaks_only_for_a_few_nodes_of_its_own,
    a_start_with_the_clock_days_ahead_deletes_nothing,
    ids_match_in_any_case,
);

async fn a_token_revoked_while_its_request_arrives_does_nothing(backend: Backend) {
    let rig = Rig::new(backend).await;
    for (token, line, body) in [
        (json!({"role": "operator"}), "POST /v1/tokens", json!({"role": "operator"})),
        (json!({"role": "customer", "customer": "acme"}), "POST /v1/customers/acme/tokens", json!({})),
        (json!({"role": "node", "site": "ams"}), "POST /v1/sites/ams/status", status("r1")),
    ] {
        let (caller, body) = (rig.caller(token).await, body.to_string());
        let mut stream = caller.awaiting_body(line, body.len()).await;
        rig.operator
            .delete(format!("/v1/tokens/{}", text(&caller.get("/v1/whoami").await["id"])))
            .await
            .success();
        stream.write_all(body.as_bytes()).await.unwrap();
        let answer = rest_of(stream).await;
        assert!(answer.starts_with("HTTP/1.1 401") && answer.contains("revoked"), "{line}: {answer}");
    }
    assert_eq!(
        (rig.operator.items("/v1/tokens").await.len(), rig.operator.items("/v1/nodes").await.len()),
        (1, 0)
    );
}

async fn a_node_token_speaks_only_for_a_few_nodes_of_its_own(backend: Backend) {
    let rig = Rig::new(backend).await;
    let node = async |site, read_only| {
        rig.caller(json!({"role": "node", "site": site, "read_only": read_only})).await
    };
    let (ams, fra, reader) = (node("ams", false).await, node("fra", false).await, node("ams", true).await);
    catch_up(&ams, "dns").await;
    rig.site("lon", &["198.51.100.0/24"]).await;
    for other in [&fra, &reader] {
        catch_up(other, "dns").await;
        assert_eq!(rig.operator.get("/v1/changes/latest").await["waiting_for"], json!(["dns:r1"]));
    }
    catch_up(&reader, "sites/ams").await;
    assert_eq!(rig.operator.items("/v1/nodes").await.len(), 1);

    for number in 0..70 {
        fra.feed(format!("dns?node=n{number}")).await;
        fra.feed(format!("sites/fra?node=n{number}")).await;
    }
    fra.ask("POST /v1/sites/fra/status", status("one-more")).await.refused(409, "node_limit");
    ams.feed("dns?node=r2").await;
    assert_eq!(rig.operator.items("/v1/nodes?limit=1000").await.len(), 2 + 2 * 64);
}

async fn a_start_with_the_clock_days_ahead_deletes_nothing(backend: Backend) {
    let rig = Rig::new(backend).await;
    let expires_at = Timestamp::now() + SignedDuration::from_hours(1);
    for name in ["recent", "ancient"] {
        rig.local_node.feed(format!("sites/ams?node={name}")).await;
        let rule =
            json!({"action": "drop", "prefixes": ["192.0.2.1"], "note": name, "expires_at": expires_at});
        rig.operator.ok("POST /v1/sites/ams/rules", rule).await;
    }
    // Moving all stored times back is the same as moving the clock ahead. What was old even then shows that the
    // deleting has been done.
    let month = SignedDuration::from_hours(30 * 24).as_millis();
    let rig = rig.restart_after(format!(
        "UPDATE head SET trusted_at = {}; DELETE FROM duties;
         UPDATE nodes SET seen_at = seen_at - CASE WHEN name = 'recent' THEN 1 ELSE 2 END * {month};
         UPDATE rules SET expires_at = expires_at - CASE WHEN note = 'recent' THEN 1 ELSE 2 END * {month}",
        i128::from(Timestamp::now().as_millisecond()) - month
    ));
    let rig = rig.await;
    let nodes = rig.operator.until("/v1/nodes", |nodes| nodes["items"][1].is_null()).await;
    assert_eq!(nodes["items"][0]["name"], "recent");
    let expired =
        rig.operator.until("/v1/events?action=rule.expire", |events| events["items"][0].is_object()).await;
    assert_eq!(
        (&expired["items"][0]["detail"]["note"], &expired["items"][1]),
        (&json!("ancient"), &Value::Null)
    );
}

async fn ids_match_in_any_case(backend: Backend) {
    let rig = Rig::empty(backend, "").await;
    let (operator, early) = (&rig.operator, rig.caller(json!({"role": "node", "site": "AMS"})).await);
    rig.site("ams", &["203.0.113.0/24"]).await;
    operator.ok("POST /v1/customers", json!({"id": "acme"})).await;
    operator.ok("POST /v1/pools", json!({"site": "AMS", "prefix": "2001:db8::/48"})).await;
    let machine = |id| json!({"id": id, "site": "Ams", "sku": "1x-l40s"});
    for id in ["Gpu1", "gpu2"] {
        assert_eq!(operator.ok("POST /v1/machines", machine(id)).await["site"], "ams");
    }
    let taken = operator.ask("POST /v1/machines", machine("GPU1")).await.refused(409, "already_exists");
    assert_eq!(taken, "machine Gpu1 exists already");
    let site = json!({"id": "AMS", "country": "NL", "city": "Amsterdam"});
    operator.ask("POST /v1/sites", site).await.refused(409, "already_exists");

    let lease = rig.try_lease("gpu1", "ACME").await.success();
    assert_eq!([&lease["machine"], &lease["customer"]], ["Gpu1", "acme"]);
    assert_eq!(operator.items("/v1/leases?site=AMS&machine=GPU1&customer=Acme").await.len(), 1);
    let moved =
        operator.ok(format!("POST /v1/leases/{}/move", text(&lease["id"])), json!({"machine": "GPU2"})).await;
    assert_eq!(moved["machine"], "gpu2");
    assert_eq!(operator.ok("PATCH /v1/machines/GPU1", json!({"vlan": 7})).await["vlan"], 7);
    assert_eq!(operator.get("/v1/customers/ACME").await["id"], "acme");
    assert_eq!(early.feed("sites/Ams?node=r1").await, rig.local_node.feed("sites/ams").await);
    operator.get("/v1/nodes/filter:ams:r1").await;

    let rows = json!([{"site": "AMS", "machine": "GPU1", "vlan": 8}, {"site": "Ams", "machine": "new", "sku": "1x-l40s"},
        {"machine": "NEW", "vlan": 9}]);
    operator.ok("POST /v1/import", json!({"rows": rows, "overwrite": true})).await;
    let mut vlans = Vec::from_iter(
        operator
            .items("/v1/machines")
            .await
            .iter()
            .map(|machine| format!("{} {}", text(&machine["id"]), machine["vlan"])),
    );
    vlans.sort();
    assert_eq!(vlans, ["Gpu1 8", "gpu2 null", "new 9"]);
}

#[tokio::test]
#[ignore = "needs GLACIS_TEST_POSTGRES"]
async fn a_blocklist_goes_only_when_no_running_replica_has_it() {
    let (folder, without): (_, fn(&str) -> String) =
        (TempDir::new().unwrap(), |config| config[..config.find("[[blocklists]]").unwrap()].to_owned());
    let (path, config) = feed_file(&folder, "");
    publish(&path, "203.0.113.1\n", 0);
    let first = Rig::with_pool(Backend::Postgres, "203.0.113.0/30", &config).await;
    until_state(&first, "203.0.113.1", "held").await;

    for edit in [without, |config| format!("{config}action = 'advise'")] {
        let mut second = first.replica_with(edit).await;
        assert_eq!(second.operator.address("203.0.113.1").await["state"], "held");
        second.stop().await;
    }
    let last = first.restart_with(without).await;
    assert_eq!(last.operator.address("203.0.113.1").await["state"], "free");
}

#[tokio::test]
async fn through_a_proxy_the_metrics_need_an_operators_token() {
    let rig = Rig::new(Backend::Sqlite).await;
    for (caller, status) in [
        (rig.operator.with_token("none"), 401),
        (rig.customer("acme").await, 403),
        (rig.operator.clone(), 200),
    ] {
        assert_eq!(
            Answer::to(caller.request("GET /metrics").header("X-Forwarded-For", "192.0.2.1")).await.status,
            status
        );
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_disk_is_not_ready() {
    // Only this thread, and those that it starts, see the mount.
    let (folder, none) = (Arc::new(TempDir::new().unwrap()), None::<&str>);
    unshare(CloneFlags::CLONE_NEWNS).unwrap();
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
    mount(none, folder.path(), Some("tmpfs"), MsFlags::empty(), Some("size=8m")).unwrap();
    let rig = Rig::start("domain = 'gpu.test'\nnameservers = ['ns.test']".to_owned(), folder.clone()).await;
    rig.operator.get("/readyz").await;
    fs::write(rig.path("ballast"), vec![0; 8 << 20]).unwrap_err();
    assert!(rig.operator.ask("GET /readyz", Value::Null).await.refused(503, "unavailable").contains("disk"));
    fs::remove_file(rig.path("ballast")).unwrap();
    let ready = async {
        while rig.operator.ask("GET /readyz", Value::Null).await.status != 200 {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(crate::rig::DEADLINE, ready).await.unwrap();
    umount2(folder.path(), MntFlags::MNT_DETACH).unwrap();
}
