//! Routers' statuses, and what sites, leases and addresses make of them.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    nodes::catch_up,
    rig::{Leased, Rig, text},
};

both!(
    nothing_is_in_effect_until_a_router_says_so,
    a_change_is_pending_until_it_is_acknowledged,
    a_customer_learns_the_state_and_nothing_of_the_routers,
    a_status_is_bounded_and_is_no_change,
    a_patch_changes_only_the_jobs_that_it_names,
);

/// That of a router which does all its jobs, and whose routes are never behind.
pub(crate) fn status(router: &str) -> Value {
    json!({
        "router": router, "mode": "enforce", "has_state": true,
        "jobs": {"ddos": "enforce", "smtp": "enforce", "source": "enforce"},
        "attachments": [{"interface": "bond0", "uplink": true, "customer_port": true, "xdp": "native", "problem": null}],
        "routes": {
            "number": u32::MAX, "installed": 2, "failed": 0, "failures": [],
            "forwards_ipv4": true, "forwards_ipv6": true, "missing_gateways": [], "vlans_without_gateway6": [],
        },
        "unplaced_leases": {"count": 0, "ids": []},
    })
}

async fn report(rig: &Rig, status: Value) {
    assert_eq!(rig.local_node.ask("POST /v1/sites/ams/status", status).await.status, 204);
}

async fn leased(backend: Backend) -> (Rig, Leased) {
    let rig = Rig::new(backend).await;
    rig.operator.ok("PATCH /v1/sites/ams", json!({"gateway4": "203.0.113.1", "gateway6": "fe80::1"})).await;
    let lease = rig.lease("n1", "acme").await;
    (rig, lease)
}

/// A site with a lease, and with the router `r1` up to date.
async fn served(backend: Backend) -> (Rig, Leased) {
    let (rig, lease) = leased(backend).await;
    catch_up(&rig.local_node, "sites/ams").await;
    report(&rig, status("r1")).await;
    (rig, lease)
}

/// Port 25 on the site, the lease and its address, and then the lease's routing. The lists must agree.
async fn states(rig: &Rig, lease: &Leased) -> Vec<String> {
    let api = &rig.operator;
    let (site, shown, address) =
        (api.get("/v1/sites/ams").await, api.get(&lease.path).await, api.address(&lease.ipv4).await);
    for (list, item) in [("sites", &site), ("leases", &shown), ("addresses", &address)] {
        assert!(api.items(format!("/v1/{list}")).await.contains(item), "{list}");
    }
    let effects = [
        &site["effective"]["smtp"],
        &shown["effective"]["smtp"],
        &address["smtp"]["effective"],
        &shown["effective"]["routing"],
    ];
    effects.iter().map(|effect| text(&effect["state"]).to_owned()).collect()
}

async fn nothing_is_in_effect_until_a_router_says_so(backend: Backend) {
    let (rig, lease) = leased(backend).await;
    let node = async || rig.operator.get("/v1/nodes/filter:ams:r1").await;
    assert_eq!(states(&rig, &lease).await, ["unknown"; 4]);
    catch_up(&rig.local_node, "sites/ams").await;
    assert_eq!(states(&rig, &lease).await, ["unknown"; 4]);
    assert_eq!(node().await["health"], "unknown");

    report(&rig, status("r1")).await;
    assert_eq!(states(&rig, &lease).await, ["enforce", "enforce", "closed", "routed"]);
    let shown = node().await;
    assert_eq!(
        [&shown["health"], &shown["status"], &shown["problems"]],
        [&json!("reporting"), &status("r1"), &json!([])]
    );
    assert_eq!(rig.operator.items("/v1/nodes").await, [shown]);
    // A router's config can open port 25 for the operator's own addresses, such as the gateway.
    assert_eq!(rig.operator.address("203.0.113.1").await["smtp"]["effective"]["state"], "unknown");

    let mut monitoring = status("r1");
    monitoring["mode"] = json!("monitor");
    report(&rig, monitoring).await;
    assert_eq!(states(&rig, &lease).await, ["monitor", "monitor", "monitor", "routed"]);
    assert_eq!(node().await["effective"]["ddos"]["state"], "monitor");
    assert_eq!(rig.operator.address(&lease.ipv4).await["smtp"]["state"], "closed");

    rig.operator.delete("/v1/nodes/filter:ams:r1").await.success();
    assert_eq!(states(&rig, &lease).await, ["unknown"; 4]);
}

async fn a_change_is_pending_until_it_is_acknowledged(backend: Backend) {
    let (rig, lease) = served(backend).await;
    let (api, acknowledge) = (&rig.operator, || catch_up(&rig.local_node, "sites/ams"));
    let opened = api.ok(format!("PUT /v1/addresses/{}/smtp", lease.ipv4), json!({"open": true})).await;
    assert_eq!(opened["smtp"]["effective"]["state"], "pending");
    assert_eq!(states(&rig, &lease).await, ["enforce", "pending", "pending", "pending"]);
    acknowledge().await;
    assert_eq!(states(&rig, &lease).await, ["enforce", "enforce", "open", "routed"]);

    let suspended = api.ok(format!("PUT {}/suspension", lease.path), json!({"reason": "scans"})).await;
    assert_eq!(suspended["effective"]["suspension"]["state"], "pending");
    acknowledge().await;
    assert_eq!(api.get(&lease.path).await["effective"]["suspension"]["state"], "enforce");

    let site = api.ok("PATCH /v1/sites/ams/modes", json!({"ddos": "enforce"})).await;
    assert_eq!(site["effective"]["ddos"]["state"], "pending");
    acknowledge().await;
    api.delete(&lease.path).await.success();
    assert_eq!(api.get(&lease.path).await.get("effective"), None);
    assert_eq!(api.address(&lease.ipv4).await["smtp"]["effective"]["state"], "pending");
    acknowledge().await;
    assert_eq!(api.address(&lease.ipv4).await["smtp"]["effective"]["state"], "closed");
    assert!(!api.get("/v1/events").await.to_string().contains("effective"));
}

async fn a_customer_learns_the_state_and_nothing_of_the_routers(backend: Backend) {
    let (rig, lease) = served(backend).await;
    let mut broken = status("r1");
    broken["attachments"][0]["problem"] = json!("turn LRO off");
    broken["routes"]["failed"] = json!(2);
    broken["routes"]["failures"] = json!([
        {"lease": "lease_other", "prefix": "203.0.113.99/32", "reason": "elsewhere"},
        {"lease": lease.id, "prefix": "203.0.113.2/32", "reason": "bond0 has no VLAN 7"},
    ]);
    report(&rig, broken).await;
    assert_eq!(states(&rig, &lease).await, ["unfiltered", "unfiltered", "unfiltered", "failed"]);
    assert_eq!(
        rig.operator.get(&lease.path).await["effective"]["routing"]["reasons"],
        json!(["router r1 could not install the route to 203.0.113.2/32: bond0 has no VLAN 7"])
    );
    assert_eq!(
        rig.operator.get("/v1/nodes/filter:ams:r1").await["problems"],
        json!(["bond0: turn LRO off", "no route to 203.0.113.99/32 (and 1 more): elsewhere"])
    );
    let unfiltered = json!({"state": "unfiltered", "reasons": ["a router lets traffic pass unfiltered"]});
    for caller in [rig.customer("acme").await, rig.caller(json!({"role": "provisioner"})).await] {
        assert_eq!(
            caller.get(&lease.path).await["effective"],
            json!({
                "ddos": unfiltered, "smtp": unfiltered, "source": unfiltered, "suspension": null,
                "routing": {"state": "failed", "reasons": ["a router could not install the route to 203.0.113.2/32"]},
            })
        );
        assert_eq!(caller.address(&lease.ipv4).await["smtp"]["effective"], unfiltered);
    }
}

async fn a_status_is_bounded_and_is_no_change(backend: Backend) {
    // The site does not exist yet.
    let rig = Rig::empty(backend, "").await;
    let history = async || {
        (rig.operator.items("/v1/events").await, rig.operator.get("/v1/changes/latest").await["state"].take())
    };
    let (before, mut large) = (history().await, status("r1"));
    let failure =
        json!({"lease": "l", "prefix": "203.0.113.2/32", "reason": format!("\0{}", "é".repeat(700))});
    large["routes"]["failures"] = json!(vec![failure; 1001]);
    report(&rig, large).await;
    let routes = rig.operator.get("/v1/nodes/filter:ams:r1").await["status"]["routes"].take();
    assert_eq!((&routes["failed"], routes["failures"].as_array().unwrap().len()), (&json!(1001), 1000));
    assert_eq!(text(&routes["failures"][0]["reason"]).len(), 599);
    assert_eq!(history().await, before);

    let mut crowded = status("r2");
    crowded["attachments"] = json!(vec![&crowded["attachments"][0]; 257]);
    for bad in [crowded, status("r\"2")] {
        rig.local_node.ask("POST /v1/sites/ams/status", bad).await.refused(422, "invalid");
    }
    rig.operator.ask("GET /v1/nodes/filter:ams:r2", Value::Null).await.refused(404, "not_found");
}

async fn a_patch_changes_only_the_jobs_that_it_names(backend: Backend) {
    let (rig, lease) = leased(backend).await;
    for path in ["/v1/sites/ams", &lease.path] {
        let send = async |method, body| {
            rig.operator.ok(format!("{method} {path}/modes"), body).await["modes"].take()
        };
        tokio::join!(send("PATCH", json!({"ddos": "monitor"})), send("PATCH", json!({"smtp": "monitor"})));
        assert_eq!(
            send("PATCH", json!({})).await,
            json!({"ddos": "monitor", "smtp": "monitor", "source": null})
        );
        let cleared = send("PATCH", json!({"smtp": null, "source": "enforce"})).await;
        assert_eq!(cleared, json!({"ddos": "monitor", "smtp": null, "source": "enforce"}));
        assert_eq!(
            send("PUT", json!({"smtp": "monitor"})).await,
            json!({"ddos": null, "smtp": "monitor", "source": null})
        );
        rig.operator.ask(format!("PATCH {path}/modes"), json!({"mail": null})).await.refused(422, "invalid");
    }
}

#[tokio::test]
async fn a_router_that_stops_reporting_is_silent_in_the_metrics_too() {
    let (rig, lease) = served(Backend::Sqlite).await;
    // The gauges are measured at a start, and every 15 s after it.
    let rig = rig.restart().await;
    for value in [0, 1] {
        let line = format!("glacis_api_router_silent{{node=\"filter:ams:r1\"}} {value}");
        rig.operator.until("/metrics", |metrics| text(metrics).contains(&line)).await;
    }
    assert_eq!(states(&rig, &lease).await, ["unknown"; 4]);
    let node = rig.operator.get("/v1/nodes/filter:ams:r1").await;
    assert_eq!([&node["health"], &node["status"]], [&json!("silent"), &Value::Null]);
}
