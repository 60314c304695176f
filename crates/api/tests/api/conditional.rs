//! `ETag` and `If-Match`.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Answer, Caller, Rig},
};

both!(a_write_with_an_old_tag_changes_nothing, of_those_who_read_the_same_version_one_wins);

async fn tag(caller: &Caller, path: &str) -> String {
    tag_of(&caller.ask(format!("GET {path}"), Value::Null).await)
}

fn tag_of(answer: &Answer) -> String {
    answer.headers["etag"].to_str().unwrap().to_owned()
}

async fn write(caller: &Caller, line: &str, tag: &str, body: &Value) -> Answer {
    Answer::to(caller.request(line).header("if-match", tag).json(body)).await
}

async fn a_write_with_an_old_tag_changes_nothing(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (api, _) = (&rig.operator, rig.lease("n1", "acme").await);
    api.ok("PUT /v1/customers/acme/records/www", json!({"txt": ["a"]})).await;
    for (object, method, part, first, second) in [
        ("sites/AMS", "PATCH", "", json!({"city": "A"}), json!({"city": "B"})),
        ("sites/ams", "PUT", "/modes", json!({"ddos": "monitor"}), json!({})),
        ("pools/203.0.113.0_24", "PATCH", "", json!({"draining": true}), json!({"draining": false})),
        ("machines/n1", "PATCH", "", json!({"vlan": 7}), json!({"vlan": 8})),
        ("customers/acme", "PATCH", "", json!({"name": "A"}), json!({"name": "B"})),
        ("customers/acme/records/www", "PUT", "", json!({"txt": ["b"]}), json!({"txt": ["c"]})),
        ("leases/n1", "PUT", "/suspension", json!({"reason": "a"}), json!({"reason": "b"})),
        ("addresses/203.0.113.1", "PUT", "/smtp", json!({"open": true}), json!({"open": false})),
        ("addresses/203.0.113.1/ptr", "PUT", "", json!({"name": "a.example"}), json!({"name": "b.example"})),
        (
            "addresses/2001:db8::1",
            "PUT",
            "/delegation",
            json!({"nameservers": ["a.example"]}),
            json!({"nameservers": ["b.example"]}),
        ),
    ] {
        let (path, line) = (format!("/v1/{object}"), format!("{method} /v1/{object}{part}"));
        let old = tag(api, &path).await;
        let new = tag_of(&write(api, &line, &old, &first).await);
        write(api, &line, &old, &second).await.refused(412, "changed");
        assert_eq!(tag(api, &path).await, new, "{line}");
        write(api, &line, &format!("{old}, W/{new}"), &second).await.success();
    }
    let record = json!({"txt": ["a"]});
    write(api, "PUT /v1/customers/acme/records/www", "*", &record).await.success();
    write(api, "PUT /v1/customers/acme/records/new", "*", &record).await.refused(412, "changed");
    write(api, "DELETE /v1/leases/n1", "\"0\"", &json!({})).await.refused(412, "changed");
    write(api, "POST /v1/customers", "*", &json!({"id": "new"})).await.refused(400, "bad_parameter");

    // A tag tells nothing of what is another customer's.
    let rival = rig.customer("rival").await;
    assert!(!rival.ask("GET /v1/leases/n1", Value::Null).await.headers.contains_key("etag"));
    write(&rival, "DELETE /v1/addresses/203.0.113.1/ptr", "\"0\"", &json!({}))
        .await
        .refused(404, "not_found");
}

async fn of_those_who_read_the_same_version_one_wins(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (replica, version) = (rig.replica().await, tag(&rig.operator, "/v1/customers/acme").await);
    let writes = (0..12).map(async |number| {
        let api = [&rig.operator, &replica.operator][number % 2];
        write(api, "PATCH /v1/customers/acme", &version, &json!({"name": number.to_string()})).await.status
    });
    let mut statuses = join_all(writes).await;
    statuses.sort_unstable();
    assert_eq!(statuses, [&[200][..], &[412; 11]].concat());
}
