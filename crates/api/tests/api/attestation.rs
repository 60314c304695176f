//! Enrolment, signed statements, certificates, and the pass that a lease can require.

use std::time::Duration;

use glacis_evidence::{
    SecretKey, Signed, Verdict,
    attestation::{Certificate, Statement},
};
use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Answer, Caller, Leased, Rig, text},
};

both!(
    a_changed_replayed_or_foreign_statement_is_refused,
    a_token_enrols_once,
    a_lease_needs_a_pass_since_the_last_one,
    a_customer_gets_the_certificate_of_its_own_lease,
    a_changed_gpu_is_flagged,
    a_machine_that_failed_is_leased_or_moved_to_only_on_an_operators_word,
    a_certificate_still_verifies_after_its_key_is_rotated
);

const REQUIRED: &str = "require_attestation = true";

/// An enrolled machine, sold as `1x-l40s`.
struct Enrolled {
    id: &'static str,
    caller: Caller,
    key: SecretKey,
}

async fn one_time(rig: &Rig, id: &str) -> Caller {
    rig.operator.with_token(text(
        &rig.operator.ok(format!("POST /v1/machines/{id}/tokens"), Value::Null).await["token"],
    ))
}

impl Enrolled {
    async fn new(rig: &Rig, id: &'static str) -> Self {
        rig.machine(id).await;
        Self::again(rig, id).await
    }

    async fn again(rig: &Rig, id: &'static str) -> Self {
        let key = SecretKey::from_seed([id.as_bytes()[1]; 32]);
        let enrol = format!("POST /v1/machines/{id}/enrol");
        let issued = one_time(rig, id).await.ok(enrol, json!({"public_key": key.public()})).await;
        Self { id, caller: rig.operator.with_token(text(&issued["token"])), key }
    }

    async fn statement(&self, uuid: &str, width: Option<u32>) -> Statement {
        let nonce = self.caller.ok(format!("POST /v1/machines/{}/nonce", self.id), Value::Null).await;
        let drive = json!({"name": "nvme", "bytes": 2_000_398_934_016_u64});
        let evidence = json!({
            "format": "glacis-evidence-1",
            "gpu_count": 1,
            "gpus": [{
                "index": 0, "name": "NVIDIA L40S", "uuid": uuid, "pci_device_id": "26B9", "memory_mib": 46068,
                "virtualization": "bare_metal", "mig": false, "pcie_max_generation": 4, "pcie_current_width": width,
                "remap_pending": false, "remap_failed": false,
            }],
            "host": {"ram_mib": 128_500, "nvme": [drive, drive], "nics": [{"name": "eth0", "speed_mbps": 1000}]},
        });
        let evidence = serde_json::from_value(evidence).unwrap();
        Statement { machine: self.id.to_owned(), nonce: text(&nonce["nonce"]).to_owned(), evidence }
    }

    async fn submit(&self, signed: &Signed) -> Answer {
        self.caller.ask(format!("POST /v1/machines/{}/attest", self.id), json!(signed)).await
    }

    async fn attest(&self, uuid: &str, width: Option<u32>) -> Value {
        self.submit(&self.statement(uuid, width).await.sign(&self.key)).await.success()
    }

    async fn pass(&self) -> Value {
        self.attest("GPU-a", Some(16)).await
    }
}

async fn a_changed_replayed_or_foreign_statement_is_refused(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (n1, n2) = (Enrolled::new(&rig, "n1").await, Enrolled::new(&rig, "n2").await);
    let replaced = n1.statement("GPU-a", Some(8)).await;
    let statement = n1.statement("GPU-a", Some(8)).await;
    let signed = statement.clone().sign(&n1.key);

    let payload = signed.payload.replace("\"pcie_current_width\":8", "\"pcie_current_width\":16");
    n1.submit(&Signed { payload, ..signed.clone() }).await.refused(422, "bad_signature");
    n1.submit(&statement.clone().sign(&n2.key)).await.refused(422, "bad_signature");
    n1.submit(&Statement { machine: "n2".into(), ..statement.clone() }.sign(&n1.key))
        .await
        .refused(422, "bad_signature");
    n2.submit(&signed).await.refused(422, "bad_signature");
    n1.submit(&replaced.sign(&n1.key)).await.refused(409, "bad_nonce");
    let mut steering = statement;
    steering.evidence.gpus[0].name = Some("\x1b[2J".into());
    assert!(
        n1.submit(&steering.sign(&n1.key)).await.refused(422, "bad_signature").contains("control character")
    );
    assert_eq!(rig.operator.items("/v1/attestations").await, [Value::Null; 0]);

    // Sent twice at once, it counts once.
    let (first, second) = tokio::join!(n1.submit(&signed), n1.submit(&signed));
    let (taken, replayed) = if first.status == 200 { (first, second) } else { (second, first) };
    assert_eq!(taken.success()["verdict"], "fail");
    assert!(replayed.refused(409, "bad_nonce").contains("used already"));
}

#[tokio::test]
async fn nonces_and_passes_expire() {
    let rig = Rig::with_pool(Backend::Sqlite, "203.0.113.0/24", "attestation_nonce_lifetime = '1ms'").await;
    let n1 = Enrolled::new(&rig, "n1").await;
    let signed = n1.statement("GPU-a", Some(16)).await.sign(&n1.key);
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert!(n1.submit(&signed).await.refused(409, "bad_nonce").contains("expired"));

    let rig = Rig::with_pool(
        Backend::Sqlite,
        "203.0.113.0/24",
        &format!("{REQUIRED}\nattestation_max_age = '1ms'"),
    )
    .await;
    Enrolled::new(&rig, "n1").await.pass().await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert!(rig.try_lease("n1", "acme").await.refused(409, "not_attested").contains("more than 1ms old"));
}

async fn a_token_enrols_once(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.machine("n1").await;
    let (token, enrol) = (one_time(&rig, "n1").await, "POST /v1/machines/n1/enrol");
    token.ask("POST /v1/machines/n1/nonce", Value::Null).await.refused(409, "not_enrolled");
    let key = |seed| json!({"public_key": SecretKey::from_seed([seed; 32]).public()});
    let (first, second) = tokio::join!(token.ask(enrol, key(1)), token.ask(enrol, key(2)));
    let (taken, late) = if first.status == 200 { (first, second) } else { (second, first) };
    late.refused(401, "unauthorized");
    token.with_token(text(&taken.success()["token"])).ask(enrol, key(3)).await.refused(403, "forbidden");
    rig.operator.delete("/v1/machines/n1").await.success();
}

async fn a_lease_needs_a_pass_since_the_last_one(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.0/24", REQUIRED).await;
    let (n1, n2) = (Enrolled::new(&rig, "n1").await, Enrolled::new(&rig, "n2").await);
    let refusal = async || rig.try_lease("n1", "acme").await.refused(409, "not_attested");
    assert!(refusal().await.contains("has not attested"));
    n1.pass().await;
    n1.attest("GPU-a", Some(8)).await;
    assert!(refusal().await.ends_with("is fail, on pcie_width"));
    n1.attest("GPU-a", None).await;
    assert!(refusal().await.ends_with("is unknown, on pcie_width"));
    n1.pass().await;
    rig.operator.ok("PATCH /v1/machines/n1", json!({"sku": "2x-l40s"})).await;
    assert!(refusal().await.contains("is now sold as 2x-l40s"));
    rig.operator.ok("PATCH /v1/machines/n1", json!({"sku": "1x-l40s"})).await;
    let lease = Leased::from(rig.try_lease("n1", "acme").await.success());

    let move_to_n2 =
        async || rig.operator.ask(format!("POST {}/move", lease.path), json!({"machine": "n2"})).await;
    move_to_n2().await.refused(409, "not_attested");
    n2.pass().await;
    move_to_n2().await.success();
    rig.operator.delete(&lease.path).await.success();

    // The customer had root on both, so their keys and passes are worth nothing now, even if a key comes back.
    for machine in [n1, n2] {
        let nonce = format!("POST /v1/machines/{}/nonce", machine.id);
        machine.caller.ask(nonce, Value::Null).await.refused(401, "unauthorized");
        let again = Enrolled::again(&rig, machine.id).await;
        rig.try_lease(machine.id, "rival").await.refused(409, "not_attested");
        again.pass().await;
        rig.try_lease(machine.id, "rival").await.success();
    }
}

async fn a_customer_gets_the_certificate_of_its_own_lease(backend: Backend) {
    let rig = Rig::new(backend).await;
    let n1 = Enrolled::new(&rig, "n1").await;
    let (before, delivered) = (n1.attest("GPU-a", Some(8)).await, n1.pass().await);
    let lease = Leased::from(rig.try_lease("n1", "acme").await.success());
    let acme = rig.customer("acme").await;

    // Any replica signs with the same key.
    let key = rig.replica().await.operator.get("/v1/certificate-key").await;
    let signed = serde_json::from_value(acme.get(format!("{}/certificate", lease.path)).await).unwrap();
    let (certificate, evidence) =
        Certificate::open(&signed, &text(&key["public_key"]).parse().unwrap()).unwrap();
    assert_eq!((certificate.report.verdict, certificate.machine_key), (Verdict::Pass, n1.key.public()));
    assert_eq!((&*certificate.sku.name, evidence.gpus[0].uuid.as_deref()), ("1x-l40s", Some("GPU-a")));

    let during = n1.pass().await;
    let ids = |items: Vec<Value>| items.iter().map(|item| item["id"].clone()).collect::<Vec<_>>();
    assert_eq!(ids(acme.items("/v1/attestations").await), [during["id"].clone(), delivered["id"].clone()]);
    let page = rig.operator.get("/v1/attestations?machine=n1&limit=2").await;
    let rest = rig.operator.items(format!("/v1/attestations?cursor={}", text(&page["next_cursor"]))).await;
    assert_eq!(ids(rest), [before["id"].clone()]);

    rig.operator.delete(&lease.path).await.success();
    let next = Leased::from(rig.try_lease("n1", "rival").await.success());
    let rival = rig.customer("rival").await;
    assert_eq!(rival.items("/v1/attestations").await, [Value::Null; 0]);
    let last = format!("/v1/attestations/{}", text(&during["id"]));
    for path in [format!("{}/certificate", next.path), format!("{last}/certificate"), last] {
        rival.ask(format!("GET {path}"), Value::Null).await.refused(404, "not_found");
    }
}

async fn a_changed_gpu_is_flagged(backend: Backend) {
    let rig = Rig::new(backend).await;
    assert_eq!(Enrolled::new(&rig, "n1").await.pass().await["gpus_changed"], false);
    let n1 = Enrolled::again(&rig, "n1").await;
    let changed = n1.attest("GPU-b", Some(16)).await;
    assert_eq!([&changed["gpus_added"], &changed["gpus_removed"]], [&json!(["GPU-b"]), &json!(["GPU-a"])]);
    n1.attest("GPU-b", Some(16)).await;
    assert_eq!(rig.operator.items("/v1/attestations?gpus_changed=true&verdict=pass").await, [changed]);
    assert_eq!(rig.operator.items("/v1/events?action=machine.gpus_changed").await.len(), 1);
}

#[tokio::test]
async fn the_catalogue_is_shown_in_pages() {
    let rig = Rig::empty(Backend::Sqlite, "").await;
    let api = &rig.operator;
    let (all, first) = (api.get("/v1/skus?limit=1000").await, api.get("/v1/skus?limit=3").await);
    let second = api.get(format!("/v1/skus?cursor={}", text(&first["next_cursor"]))).await;
    assert_eq!((&second["items"][0], &all["next_cursor"]), (&all["items"][3], &Value::Null));
    assert_eq!(api.get("/v1/skus/8x-h100-sxm5").await["nvlink"]["links"], 18);
    assert!(api.ask("GET /v1/skus/8x-h100", Value::Null).await.refused(404, "not_found").contains("nearest"));
}

async fn a_certificate_still_verifies_after_its_key_is_rotated(backend: Backend) {
    let rig = Rig::new(backend).await;
    let n1 = Enrolled::new(&rig, "n1").await;
    let (before, old) = (n1.pass().await, rig.operator.get("/v1/certificate-key").await);
    let new = rig.operator.ok("POST /v1/certificate-key/rotate", Value::Null).await;
    assert_eq!(new["retired"][0]["public_key"], old["public_key"]);
    let [old, new] = [old, new].map(|key| text(&key["public_key"]).parse().unwrap());
    for (attestation, is_new) in [(before, false), (n1.pass().await, true)] {
        let path = format!("/v1/attestations/{}", text(&attestation["id"]));
        let signed = serde_json::from_value(rig.operator.get(format!("{path}/certificate")).await).unwrap();
        assert_eq!([new, old].map(|key| Certificate::open(&signed, &key).is_ok()), [is_new, !is_new]);
        assert!(Certificate::open_with_any(&signed, &new, &[old]).is_ok());
        rig.operator.get(format!("{path}/hardware")).await;
    }
}

async fn a_machine_that_failed_is_leased_or_moved_to_only_on_an_operators_word(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (n1, billing) = (Enrolled::new(&rig, "n1").await, rig.caller(json!({"role": "provisioner"})).await);
    let failure = n1.attest("GPU-a", Some(8)).await;
    let shown = billing.items("/v1/machines").await[0]["attestation"].clone();
    assert_eq!([&shown["id"], &shown["verdict"]], [&failure["id"], &json!("fail")]);
    let cause = text(&shown["failed_checks"][0]);
    assert!(rig.try_lease("n1", "acme").await.refused(409, "attestation_failed").contains(cause));

    let (line, despite) = (
        format!("POST {}/move", rig.lease("n2", "acme").await.path),
        json!({"machine": "n1", "despite_attestation": true}),
    );
    assert!(
        billing.ask(&line, json!({"machine": "n1"})).await.refused(409, "attestation_failed").contains(cause)
    );
    billing.ask(&line, despite.clone()).await.refused(403, "forbidden");
    rig.operator.ok(&line, despite).await;
    assert_eq!(rig.operator.items("/v1/events?action=machine.override").await.len(), 1);

    // Neither the end of a lease, a new enrolment nor an unknown verdict wipes a failure out. A pass does.
    rig.operator.delete("/v1/leases/n1").await.success();
    let n1 = Enrolled::again(&rig, "n1").await;
    assert_eq!(n1.attest("GPU-a", None).await["verdict"], "unknown");
    rig.try_lease("n1", "acme").await.refused(409, "attestation_failed");
    n1.pass().await;
    rig.try_lease("n1", "acme").await.success();
}

#[tokio::test]
async fn a_move_to_another_sku_or_a_slower_port_is_asked_for_by_name() {
    let rig = Rig::new(Backend::Sqlite).await;
    let api = &rig.operator;
    api.ok("POST /v1/machines", json!({"id": "big", "site": "ams", "sku": "8x-h100-sxm5"})).await;
    rig.machine("small").await;
    rig.try_lease("big", "acme").await.success();
    let line = "POST /v1/leases/big/move";
    let detail = api.ask(line, json!({"machine": "small"})).await.refused(409, "other_hardware");
    assert!(detail.contains("give sku 1x-l40s") && detail.contains("give port_gbps 1"), "{detail}");
    api.ask(line, json!({"machine": "small", "sku": "1x-l40s"})).await.refused(409, "other_hardware");
    assert_eq!(
        api.ok(line, json!({"machine": "small", "sku": "1x-l40s", "port_gbps": 1})).await["sku"],
        "1x-l40s"
    );
}
