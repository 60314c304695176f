//! What time does to attacks.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{
    database::Backend,
    rig::{Rig, parse},
};

both!(a_silent_attack_ends_and_another_report_opens_it);

async fn a_silent_attack_ends_and_another_report_opens_it(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1").await;
    let report = async |second: u32| {
        let report = json!({
            "id": "a1", "router": "r1", "lease": lease.id, "direction": "inbound", "started_at": "2026-01-01T00:00:00Z",
            "reported_at": format!("2026-01-01T00:00:0{second}Z"), "vectors": [], "peak_packets_per_second": 1,
            "peak_bits_per_second": 1, "dropped_packets": 0, "rules": [], "sample": "41",
        });
        rig.store.record_attack("ams", &parse(report)).await.unwrap()
    };
    let the_attack = async || {
        let page = rig.store.read().await.unwrap().attacks(&Default::default(), &Default::default()).await;
        let [attack] = page.unwrap().items.try_into().unwrap();
        attack
    };
    let after = |minutes| Timestamp::now() + SignedDuration::from_mins(minutes);

    assert!(report(5).await);
    rig.store.end_silent_attacks(after(1)).await.unwrap();
    assert_eq!(the_attack().await.ended_at, None);
    rig.store.end_silent_attacks(after(3)).await.unwrap();
    assert!(!report(5).await);
    assert_eq!(the_attack().await.ended_at, "2026-01-01T00:00:05Z".parse().ok());
    assert!(!report(6).await);
    assert_eq!(the_attack().await.ended_at, None);

    let filter = parse(json!({"subject": the_attack().await.id}));
    let log = rig.store.read().await.unwrap().audit_log(&filter, &Default::default()).await.unwrap().items;
    assert_eq!(
        Vec::from_iter(log.iter().map(|entry| &entry.action)),
        ["attack.start", "attack.end", "attack.start"]
    );

    assert!(the_attack().await.has_sample);
    rig.store.prune(after(91 * 24 * 60)).await.unwrap();
    assert!(!the_attack().await.has_sample);
}
