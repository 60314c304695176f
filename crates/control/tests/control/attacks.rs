//! What time does to attacks, and what the store keeps of their samples.

use std::time::Duration;

use glacis_lab::{Ethernet, Mac, Packet};
use glacis_wire::api::attack::Attack;
use jiff::{SignedDuration, Timestamp};
use pcap_file::pcap::{PcapPacket, PcapWriter};
use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Rig, parse},
};

both!(
    a_silent_attack_ends_and_another_report_opens_it,
    the_sample_gains_each_routers_new_vectors_once,
    a_leases_report_has_nothing_of_another_machine,
);

async fn a_silent_attack_ends_and_another_report_opens_it(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1").await;
    let report = async |second: u32| {
        let report = json!({
            "id": "a1", "router": "r1", "lease": lease.id, "direction": "inbound", "started_at": "2026-01-01T00:00:00Z",
            "reported_at": format!("2026-01-01T00:00:0{second}Z"), "vectors": [], "peak_packets_per_second": 1,
            "peak_bits_per_second": 1, "dropped_packets": 0, "rules": [], "sample": "41",
        });
        rig.control.record_attack("ams", &parse(report)).await.unwrap()
    };
    let the_attack = async || {
        let page = rig.control.read().await.unwrap().attacks(&Default::default(), &Default::default()).await;
        let [attack] = page.unwrap().items.try_into().unwrap();
        attack
    };
    let after = |minutes| Timestamp::now() + SignedDuration::from_mins(minutes);

    assert!(report(5).await);
    rig.control.end_silent_attacks(after(1)).await.unwrap();
    assert_eq!(the_attack().await.ended_at, None);
    rig.control.end_silent_attacks(after(3)).await.unwrap();
    assert!(!report(5).await);
    assert_eq!(the_attack().await.ended_at, "2026-01-01T00:00:05Z".parse().ok());
    assert!(!report(6).await);
    assert_eq!(the_attack().await.ended_at, None);

    let filter = parse(json!({"subject": the_attack().await.id}));
    let log = rig.control.read().await.unwrap().audit_log(&filter, &Default::default()).await.unwrap().items;
    assert_eq!(
        Vec::from_iter(log.iter().map(|entry| &entry.action)),
        ["attack.start", "attack.end", "attack.start"]
    );

    assert!(the_attack().await.has_sample);
    rig.control.prune(after(91 * 24 * 60)).await.unwrap();
    assert!(!the_attack().await.has_sample);
}

/// A capture of a datagram between each pair of addresses.
fn pcap(ends: &[(&str, &str)]) -> Vec<u8> {
    let mut writer = PcapWriter::new(Vec::new()).unwrap();
    for (from, to) in ends {
        let [from, to] = [from, to].map(|address| (address.parse::<std::net::IpAddr>().unwrap(), 123).into());
        let frame = Ethernet::new(Mac([2; 6]), Mac([4; 6])).frame(&Packet::udp(from, to, b"flood"));
        writer.write_packet(&PcapPacket::new(Duration::ZERO, frame.len() as u32, frame).unwrap()).unwrap();
    }
    writer.into_inner()
}

/// Records a report with these fields, and gives its attack and that one's sample.
async fn record(rig: &Rig, fields: Value, sample: Vec<u8>) -> (Attack, Option<Vec<u8>>) {
    let mut report = json!({
        "id": "a1", "router": "r1", "direction": "inbound", "started_at": "2026-01-01T00:00:00Z",
        "reported_at": "2026-01-01T00:00:01Z", "vectors": ["udp"], "peak_packets_per_second": 1,
        "peak_bits_per_second": 1, "dropped_packets": 0, "rules": [], "sample": hex::encode(sample),
    });
    report.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    rig.control.record_attack("ams", &parse(report.clone())).await.unwrap();
    let mut db = rig.control.read().await.unwrap();
    let filter = parse(json!({"direction": report["direction"], "lease": report["lease"]}));
    let attack = db.attacks(&filter, &Default::default()).await.unwrap().items.remove(0);
    let sample = glacis_control::attack_sample(&mut db, &attack).await.ok();
    (attack, sample)
}

async fn the_sample_gains_each_routers_new_vectors_once(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1").await;
    let [a, b, c, d] = ["192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4"].map(|from| (from, "203.0.113.1"));
    for (router, vectors, sent, kept) in [
        ("r1", &["udp"][..], &[a][..], &[a][..]),
        ("r1", &["udp"], &[a, d], &[a]),
        ("r1", &["udp", "gre"], &[a, b], &[a, b]),
        ("r2", &["syn"], &[c], &[a, b, c]),
        ("r1", &["udp", "gre"], &[a, b], &[a, b, c]),
    ] {
        let fields = json!({"lease": lease.id, "router": router, "vectors": vectors});
        assert_eq!(record(&rig, fields, pcap(sent)).await.1, Some(pcap(kept)), "{router} {vectors:?}");
    }
}

async fn a_leases_report_has_nothing_of_another_machine(backend: Backend) {
    let rig = Rig::new(backend).await;
    let mut change = rig.change().await;
    change.create_site(&parse(json!({"id": "fra", "country": "DE", "city": "Frankfurt"}))).await.unwrap();
    change.create_pool(&parse(json!({"site": "fra", "prefix": "198.51.100.0/24"}))).await.unwrap();
    change.commit().await.unwrap();
    let (own, own6) = ("203.0.113.1", "2001:db8:0:1::1");
    let inbound =
        [("203.0.113.9", own), ("198.51.100.9", own), ("2001:db8:0:9::1", own6), ("192.0.2.9", own)];
    let networks = ["203.0.113.0/24", "198.51.100.0/24", "2001:db8::/48", "192.0.2.0/24"];
    let networks = networks.map(|prefix| json!({"prefix": prefix, "packets": 5}));
    let rules = inbound.map(|(from, to)| {
        json!({"id": format!("auto-{}", from.len()), "action": "drop", "installed_at": "2026-01-01T00:00:00Z",
            "text": format!("drop unsolicited UDP from {from} port 123 to {to}"), "dropped_packets": 0})
    });

    let lease = rig.lease("n1").await.id;
    let fields = json!({"lease": lease, "top_networks": networks, "rules": rules});
    let (attack, sample) = record(&rig, fields, pcap(&inbound)).await;
    assert_eq!(sample, Some(pcap(&inbound[3..])));
    assert_eq!(json!(attack)["top_networks"], json!([networks[3]]));
    assert_eq!(
        Vec::from_iter(attack.figures.rules.iter().map(|rule| &rule.text)),
        [
            "drop unsolicited UDP from a machine of this provider port 123 to 203.0.113.1",
            "drop unsolicited UDP from a machine of this provider port 123 to 203.0.113.1",
            "drop unsolicited UDP from a machine of this provider port 123 to 2001:db8:0:1::1",
            "drop unsolicited UDP from 192.0.2.9 port 123 to 203.0.113.1",
        ]
    );

    let outbound = inbound.map(|(far, near)| (near, far));
    let fields = json!({"lease": lease, "id": "out", "direction": "outbound"});
    assert_eq!(record(&rig, fields.clone(), pcap(&outbound[..3])).await.1, None);
    assert_eq!(record(&rig, fields, pcap(&outbound)).await.1, Some(pcap(&outbound[3..])));

    // A sample that was stored with such frames loses them when it is read.
    let mut change = rig.change().await;
    change.create_pool(&parse(json!({"site": "fra", "prefix": "192.0.2.0/24"}))).await.unwrap();
    change.commit().await.unwrap();
    assert!(glacis_control::attack_sample(&mut rig.control.read().await.unwrap(), &attack).await.is_err());

    // Only the operator sees a pool's report.
    let later = "2026-01-02T00:00:00Z";
    let fields =
        json!({"pool": "203.0.113.0/28", "id": "wide", "started_at": later, "top_networks": networks});
    let (attack, sample) = record(&rig, fields, pcap(&inbound)).await;
    assert_eq!((attack.figures.breakdown.top_networks.len(), sample), (4, Some(pcap(&inbound))));
}
