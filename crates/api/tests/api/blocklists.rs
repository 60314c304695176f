//! DNS blocklists, against a real rbldnsd.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{
    database::Backend,
    rbldnsd::{Rbldnsd, ZONE},
    rig::{Leased, Rig, text},
};

both!(
    a_listed_address_is_never_delivered_and_returns_when_delisted,
    a_broken_list_changes_no_hold,
    a_lease_checks_its_own_candidates,
    a_released_address_is_checked_again,
    a_leased_address_that_is_listed_stays_and_shows_it,
);

pub(crate) async fn until_state(rig: &Rig, ip: &str, state: &str) -> Value {
    rig.operator.until(format!("/v1/addresses/{ip}"), |address| address["state"] == state).await
}

/// Waits until the list `bl` is broken for a reason with these words.
pub(crate) async fn until_broken(rig: &Rig, words: &str) {
    let says = |list: &Value| list["problem"].as_str().is_some_and(|problem| problem.contains(words));
    assert_eq!(rig.operator.until("/v1/blocklists/bl", says).await["state"], "broken");
}

/// The addresses that are held, also after each of them and a free one were asked about once more.
pub(crate) async fn held(rig: &Rig) -> Vec<String> {
    for ip in ["203.0.113.1", "203.0.113.2"] {
        rig.operator.ok(format!("POST /v1/addresses/{ip}/check"), Value::Null).await;
    }
    let held = rig.operator.items("/v1/addresses?state=held").await;
    held.iter().map(|address| text(&address["address"]).to_owned()).collect()
}

async fn a_listed_address_is_never_delivered_and_returns_when_delisted(backend: Backend) {
    let mut list = Rbldnsd::new();
    list.list(&["203.0.113.1 :2:Spam from $", "203.0.113.2 :10", "203.0.113.3 :4", "2001:db8::/63"]);
    let rig = Rig::with_pool(backend, "203.0.113.0/30", &list.config("interval = '200ms'")).await;
    let first = rig.lease("n1", "acme").await;
    assert_eq!([&first.ipv4, &first.ipv6], ["203.0.113.2", "2001:db8:0:2::"]);
    let policy = rig.operator.address(&first.ipv4).await["reputation"].clone();
    assert_eq!([&policy["status"], &policy["listings"][0]["outcome"]], ["clean", "policy"]);

    rig.machine("n2").await;
    assert!(rig.try_lease("n2", "acme").await.refused(409, "pool_exhausted").contains("2 held"));
    let listing = until_state(&rig, "203.0.113.1", "held").await["reputation"]["listings"][0].clone();
    assert_eq!([&listing["source"], &listing["reason"]], ["bl", "127.0.0.2: Spam from 203.0.113.1"]);

    list.list(&["203.0.113.3"]);
    until_state(&rig, "2001:db8::", "free").await;
    assert_eq!(until_state(&rig, "203.0.113.1", "free").await["reputation"]["status"], "clean");
    assert_eq!(Leased::from(rig.try_lease("n2", "acme").await.success()).ipv4, "203.0.113.1");
    let events = rig.operator.items("/v1/events?subject=203.0.113.1").await;
    assert_eq!(
        events.iter().map(|event| &event["action"]).collect::<Vec<_>>(),
        ["address.listed", "address.delisted"]
    );
}

async fn a_broken_list_changes_no_hold(backend: Backend) {
    let mut list = Rbldnsd::new();
    list.list(&["203.0.113.1"]);
    let rig =
        Rig::with_pool(backend, "203.0.113.0/30", &list.config("interval = '200ms'\ntimeout = '500ms'"))
            .await;
    until_state(&rig, "203.0.113.1", "held").await;

    // Each of these has dropped .1, and most have taken up .2.
    for (zone, lines, words) in [
        (ZONE, &["127.0.0.0/8", "203.0.113.2/31"][..], "lists everything"),
        (ZONE, &["203.0.113.2"], "empty"),
        (ZONE, &["127.0.0.0/8 :127.255.255.254", "203.0.113.0/24 :127.255.255.254"], "refuses"),
        (ZONE, &["127.0.0.0/8 :192.0.2.80", "203.0.113.2 :192.0.2.80"], "no blocklist code"),
        ("other.test", &["127.0.0.2"], "Refused"),
    ] {
        list.serve(zone, lines);
        until_broken(&rig, words).await;
        assert_eq!(held(&rig).await, ["203.0.113.1"], "{words}");
    }
    list.stop();
    until_broken(&rig, "in time").await;
    assert_eq!(held(&rig).await, ["203.0.113.1"]);
    let metrics = rig.operator.get("/metrics").await;
    assert!(text(&metrics).contains(r#"glacis_api_blocklist_broken{blocklist="bl"} 1"#));

    // What was never checked waits for the list, or for the operator's word.
    rig.site("fra", &["198.51.100.0/30", "2001:db8:1::/48"]).await;
    rig.operator.ok("POST /v1/machines", json!({"id": "f1", "site": "fra", "sku": "1x-l40s"})).await;
    let detail = rig.try_lease("f1", "acme").await.refused(409, "blocklist_broken");
    assert!(detail.starts_with("blocklist bl is broken") && detail.contains("3 unchecked"), "{detail}");
    assert_eq!(
        rig.operator.ok("PATCH /v1/blocklists/bl", json!({"suspended": true})).await["state"],
        "suspended"
    );
    let lease = Leased::from(rig.try_lease("f1", "acme").await.success());
    assert_eq!(rig.operator.address(&lease.ipv4).await["reputation"]["status"], "never_checked");
    assert_eq!(held(&rig).await, ["203.0.113.1"]);
    assert!(!format!("{detail}{metrics}{}", rig.operator.get("/v1/events").await).contains("s3cret"));
}

async fn a_lease_checks_its_own_candidates(backend: Backend) {
    let mut list = Rbldnsd::new();
    list.list(&["203.0.113.0/25", "203.0.113.131", "2001:db8::/57"]);
    // At this pace the sweep would take six minutes.
    let config = list.config("").replace("rate = 1000", "rate = 1");
    let rig = Rig::with_pool(backend, "203.0.113.0/24", &config).await;
    let leases = join_all(["n1", "n2", "n3", "n4"].map(|machine| rig.lease(machine, "acme"))).await;
    let mut given: Vec<_> = leases.iter().map(|lease| [&*lease.ipv4, &lease.ipv6]).collect();
    given.sort_unstable();
    assert_eq!(
        (given[0], given[3]),
        (["203.0.113.128", "2001:db8:0:80::"], ["203.0.113.132", "2001:db8:0:83::"])
    );
    assert_eq!(rig.operator.address("203.0.113.254").await["state"], "unchecked");

    // A clean result from a moment ago does not save an address that has been listed since.
    assert_eq!(rig.operator.address("203.0.113.133").await["state"], "free");
    list.list(&["203.0.113.0/25", "203.0.113.133"]);
    let rig = rig.restart().await;
    let extra = rig.operator.ok(format!("POST {}/addresses", leases[0].path), json!({})).await;
    assert_eq!(extra["address"], "203.0.113.134");
}

async fn a_released_address_is_checked_again(backend: Backend) {
    let mut list = Rbldnsd::new();
    list.list(&[]);
    let rig = Rig::with_pool(backend, "203.0.113.1/32", &format!("rest = 0\n{}", list.config(""))).await;
    let lease = rig.lease("n1", "acme").await;
    list.stop();
    rig.operator.delete(&lease.path).await.success();
    assert_eq!(rig.operator.address(&lease.ipv4).await["state"], "unchecked");
    rig.try_lease("n1", "rival").await.refused(409, "blocklist_broken");

    list.list(&["203.0.113.1"]);
    let rig = rig.restart().await;
    rig.try_lease("n1", "rival").await.refused(409, "pool_exhausted");
    // With nothing else to give, a lease asks about the held ones without waiting for the next sweep.
    list.list(&[]);
    rig.restart().await.try_lease("n1", "rival").await.success();
}

async fn a_leased_address_that_is_listed_stays_and_shows_it(backend: Backend) {
    let mut list = Rbldnsd::new();
    list.list(&[]);
    let rig = Rig::with_pool(backend, "203.0.113.0/30", &list.config("interval = '200ms'")).await;
    let (lease, acme) = (rig.lease("n1", "acme").await, rig.customer("acme").await);
    acme.ok(format!("POST /v1/addresses/{}/smtp/request", lease.ipv4), json!({"reason": "news"})).await;
    list.list(&[&format!("{} :2:see {ZONE}", lease.ipv4)]);

    let shown =
        acme.until("/v1/addresses?listed=true", |page| page["items"][0].is_object()).await["items"].clone();
    assert_eq!([&shown[0]["address"], &shown[0]["state"]], [&lease.ipv4, "leased"]);
    assert!(!shown.to_string().contains("s3cret"), "{shown}");
    let queue = rig.operator.items("/v1/addresses?smtp=requested").await;
    assert_eq!(queue[0]["reputation"]["listings"][0]["source"], "bl");
    rig.operator.delete(&lease.path).await.success();
    assert_eq!(rig.operator.address(&lease.ipv4).await["state"], "held");
}
