//! What the console needs of the API: sign-in links, filters by parts of names, and the history of addresses.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Caller, Rig, text},
};

both!(
    a_link_signs_in_once,
    the_log_finds_every_spelling_of_a_subject_and_says_who_acted,
    lists_take_parts_of_names,
    requests_for_port_25_come_oldest_first_and_holdings_outlast_their_lease,
);

async fn column(caller: &Caller, path: &str, field: &str) -> Vec<String> {
    caller.items(path).await.iter().map(|item| text(&item[field]).to_owned()).collect()
}

async fn a_link_signs_in_once(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.0/24", "public_url = 'https://net.example/glacis/'").await;
    rig.lease("n1", "acme").await;
    let (billing, browser) = (rig.caller(json!({"role": "provisioner"})).await, rig.operator.with_token(""));
    let new_code = async || {
        let link = billing.ok("POST /v1/customers/acme/sign-in-links", json!({"name": "jo"})).await;
        json!({"code": text(&link["url"]).strip_prefix("https://net.example/glacis/console/#/sign-in/").unwrap()})
    };
    let code = new_code().await;
    browser
        .with_token(text(&code["code"]))
        .ask("GET /v1/whoami", Value::Null)
        .await
        .refused(401, "unauthorized");
    let (first, second) = tokio::join!(
        browser.ask("POST /v1/sign-in", code.clone()),
        browser.ask("POST /v1/sign-in", code.clone())
    );
    let (won, lost) = if first.status == 201 { (first, second) } else { (second, first) };
    lost.refused(401, "unauthorized");
    let session = browser.with_token(text(&won.success()["token"]));
    let me = session.get("/v1/whoami").await;
    assert_eq!([&me["customer"], &me["name"], &me["session"]], [&json!("acme"), &json!("jo"), &json!(true)]);
    assert_eq!(session.ok("POST /v1/customers/acme/tokens", json!({})).await["expires_at"], Value::Null);
    assert!(!rig.operator.get("/v1/events").await.to_string().contains(text(&code["code"])));

    let late = new_code().await;
    let rig = rig.restart_after("UPDATE sign_in_links SET expires_at = expires_at - 300000".to_owned()).await;
    rig.operator.with_token("").ask("POST /v1/sign-in", late).await.refused(401, "unauthorized");
}

async fn the_log_finds_every_spelling_of_a_subject_and_says_who_acted(backend: Backend) {
    let rig = Rig::new(backend).await;
    let prefix =
        rig.operator.get(format!("/v1/leases/{}", rig.lease("n1", "acme").await.id)).await["ipv6"].take();
    let other =
        rig.operator.get(format!("/v1/leases/{}", rig.lease("n2", "rival").await.id)).await["ipv6"].take();
    let host = |prefix: &Value, bits: u128| {
        let first: std::net::Ipv6Addr = text(prefix).trim_end_matches("/64").parse().unwrap();
        std::net::Ipv6Addr::from_bits(first.to_bits() | bits)
    };
    let acme = rig.caller(json!({"role": "customer", "customer": "acme", "name": "deploys"})).await;
    for bits in [0xab, 1 << 48, 0x000a_000b_000c_000d] {
        acme.ok(format!("PUT /v1/addresses/{}/ptr", host(&prefix, bits)), json!({"name": "a.example"})).await;
        rig.operator
            .ok(format!("PUT /v1/addresses/{}/ptr", host(&other, bits)), json!({"name": "b.example"}))
            .await;
    }
    acme.ok(format!("POST /v1/addresses/{}/smtp/request", host(&prefix, 1)), json!({"reason": "Receipts"}))
        .await;
    let actions = async |query: String| column(&rig.operator, &format!("/v1/events?{query}"), "action").await;
    let shouted = host(&prefix, 0xab).to_string().to_uppercase();
    assert_eq!(actions(format!("subject={shouted}")).await, ["ptr.set", "smtp.request"]);
    assert_eq!(
        actions(format!("q={}", text(&prefix))).await,
        ["lease.start", "ptr.set", "ptr.set", "ptr.set", "smtp.request"]
    );
    assert_eq!(actions("subject=203.0.113.0/24".to_owned()).await, ["pool.create"]);
    assert_eq!(
        column(&rig.operator, "/v1/events?q=DEPLOY+receipt", "actor_name").await,
        ["customer acme: deploys"]
    );
    acme.ask("GET /v1/events?q=router", Value::Null).await.refused(403, "forbidden");
}

async fn lists_take_parts_of_names(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("GPU-10", "acme").await;
    rig.lease("gpu_11", "rival").await;
    rig.operator.ok("PATCH /v1/customers/rival", json!({"name": "Müller 100% AG"})).await;
    rig.operator.ok(format!("PUT /v1/leases/{}/suspension", lease.id), json!({"reason": "Abuse"})).await;
    for (path, field, found) in [
        ("leases?q=gpu+ACM", "machine", "GPU-10"),
        ("leases?suspended=true", "machine", "GPU-10"),
        ("machines?q=u_1", "id", "gpu_11"),
        ("customers?q=%25+müll", "id", "rival"),
    ] {
        assert_eq!(column(&rig.operator, &format!("/v1/{path}"), field).await, [found], "{path}");
    }
}

async fn requests_for_port_25_come_oldest_first_and_holdings_outlast_their_lease(backend: Backend) {
    let rig = Rig::new(backend).await;
    let leases =
        [rig.lease("n1", "acme").await, rig.lease("n2", "acme").await, rig.lease("n3", "acme").await];
    let order = [2, 0, 1].map(|index| leases[index].ipv4.clone());
    for ip in &order {
        rig.operator.ok(format!("POST /v1/addresses/{ip}/smtp/request"), json!({"reason": "mail"})).await;
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
    let mut cursor = String::new();
    for ip in &order {
        let page = rig.operator.get(format!("/v1/addresses?smtp=requested&limit=1{cursor}")).await;
        assert_eq!(page["items"][0]["address"], *ip);
        cursor = format!("&cursor={}", page["next_cursor"].as_str().unwrap_or_default());
    }
    rig.operator.delete(format!("/v1/leases/{}", leases[0].id)).await.success();
    let had = rig.operator.items(format!("/v1/leases/{}/addresses", leases[0].id)).await;
    assert_eq!((had.len(), &had[0]["prefix"]), (2, &json!(format!("{}/32", leases[0].ipv4))));
    assert!(had.iter().all(|holding| holding["until"].is_string()));
}
