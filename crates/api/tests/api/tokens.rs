//! Tokens.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{DEADLINE, Rig, text},
};

both!(a_token_ends_by_revocation_or_expiry, the_operator_is_never_locked_out);

async fn a_token_ends_by_revocation_or_expiry(backend: Backend) {
    let rig = Rig::new(backend).await;
    let tomorrow = Timestamp::now() + SignedDuration::from_hours(24);
    let acme = rig.caller(json!({"role": "customer", "customer": "acme", "expires_at": tomorrow})).await;
    let child = acme.ok("POST /v1/customers/acme/tokens", json!({})).await;
    assert_eq!(child["expires_at"], acme.get("/v1/whoami").await["expires_at"]);
    assert_eq!(acme.items("/v1/tokens").await.len(), 2);
    acme.delete(format!("/v1/tokens/{}", text(&child["id"]))).await.success();
    let revoked = acme.with_token(text(&child["token"])).ask("GET /v1/whoami", Value::Null).await;
    assert!(revoked.refused(401, "unauthorized").contains("revoked"));

    let brief = loop {
        let soon = Timestamp::now() + SignedDuration::from_millis(300);
        let issued = acme.ask("POST /v1/customers/acme/tokens", json!({"expires_at": soon})).await;
        // On a busy machine the time can pass before the request arrives.
        if issued.status != 422 {
            break acme.with_token(text(&issued.success()["token"]));
        }
    };
    let expiry = async {
        while brief.ask("GET /v1/whoami", Value::Null).await.status != 401 {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(DEADLINE, expiry).await.unwrap();
    for body in [json!({"role": "node"}), json!({"role": "operator", "site": "ams"})] {
        rig.operator.ask("POST /v1/tokens", body).await.refused(422, "invalid");
    }
}

async fn the_operator_is_never_locked_out(backend: Backend) {
    let mut rig = Rig::empty(backend, "").await;
    let (file, first) = (rig.path("operator.token"), rig.operator.token.clone());
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let me = rig.operator.get("/v1/whoami").await;
    rig.operator.delete(format!("/v1/tokens/{}", text(&me["id"]))).await.refused(409, "last_operator_token");
    rig = rig.restart().await;
    assert_eq!(rig.operator.token, first);

    fs::remove_file(&file).unwrap();
    rig = rig.restart().await;
    assert_ne!(rig.operator.token, first);
    assert_eq!(rig.operator.get("/v1/whoami").await["role"], "operator");
}

#[tokio::test]
async fn no_secret_is_stored_or_shown_again() {
    let rig = Rig::new(Backend::Sqlite).await;
    let secret = rig.customer("acme").await.token;
    let mut places = vec![
        rig.operator.get("/v1/tokens").await.to_string(),
        rig.operator.get("/v1/events").await.to_string(),
    ];
    for file in ["glacis.db", "glacis.db-wal"] {
        assert_eq!(fs::metadata(rig.path(file)).unwrap().permissions().mode() & 0o777, 0o600);
        places.push(String::from_utf8_lossy(&fs::read(rig.path(file)).unwrap()).into_owned());
    }
    assert!(!places.iter().any(|place| place.contains(&secret["glacis_".len()..])));
}
