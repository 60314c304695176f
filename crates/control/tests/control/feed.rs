//! What a node ends up with, whatever happens while it reads.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
};

use glacis_control::Control;
use glacis_store::{Batch, Feed, Store};
use glacis_wire::{
    dns_state::{DnsEntry, DnsKey},
    feed::{Cursor, Entry, Line, LineOf},
};
use jiff::{SignedDuration, Timestamp};

use crate::{
    database::Backend,
    rig::{Rig, policy},
};

both!(
    a_snapshot_read_during_changes_ends_on_the_latest_state,
    a_pruned_or_foreign_cursor_gets_a_snapshot,
    a_new_domain_takes_the_records_with_it,
    a_serial_rises_with_each_change_in_its_zone,
);

#[derive(Default)]
struct Replica {
    entries: HashMap<DnsKey, DnsEntry>,
    cursor: Option<Cursor>,
    was_snapshot: bool,
}

impl Replica {
    async fn take_piece(&mut self, batch: &mut Batch) -> bool {
        let Some(lines) = batch.next_lines().await.unwrap() else { return false };
        for line in lines.lines() {
            match serde_json::from_str::<LineOf<DnsEntry>>(line).unwrap() {
                Line::Begin { cursor, snapshot, .. } => {
                    (self.cursor, self.was_snapshot) = (Some(cursor), snapshot);
                    self.entries.retain(|_, _| !snapshot);
                }
                Line::Put(entry) => drop(self.entries.insert(entry.key(), entry)),
                Line::Delete(key) => drop(self.entries.remove(&key)),
                Line::End { .. } => {}
            }
        }
        true
    }

    async fn catch_up(&mut self, store: &Store) -> &mut Self {
        let mut batch = store.batch(Feed::Dns, self.cursor).await.unwrap();
        while self.take_piece(&mut batch).await {}
        self
    }

    fn serial(&self, zone: &str) -> Option<u32> {
        match self.entries.get(&DnsKey::Zone(zone.to_owned()))? {
            DnsEntry::Zone(zone) => Some(zone.serial),
            _ => None,
        }
    }
}

fn host(number: u16) -> IpAddr {
    Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, number).into()
}

async fn set_ptrs(rig: &Rig, addresses: impl IntoIterator<Item = IpAddr>, name: &str) {
    let mut change = rig.change().await;
    for address in addresses {
        change.set_ptr(address, &name.parse().unwrap()).await.unwrap();
    }
    change.commit().await.unwrap();
}

async fn delete_ptr(rig: &Rig, address: IpAddr) {
    let mut change = rig.change().await;
    change.delete_ptr(address).await.unwrap();
    change.commit().await.unwrap();
}

async fn a_snapshot_read_during_changes_ends_on_the_latest_state(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.lease("n1").await;
    set_ptrs(&rig, (1..=520).map(host), "old.example.org").await;

    let (mut slow, mut batch) = (Replica::default(), rig.control.batch(Feed::Dns, None).await.unwrap());
    slow.take_piece(&mut batch).await;
    assert!(
        slow.entries.contains_key(&DnsKey::Ptr(host(2)))
            && !slow.entries.contains_key(&DnsKey::Ptr(host(519)))
    );
    set_ptrs(&rig, [host(1), host(519), host(9000)], "new.example.org").await;
    delete_ptr(&rig, host(2)).await;
    delete_ptr(&rig, host(520)).await;
    while slow.take_piece(&mut batch).await {}

    let latest = Replica::default().catch_up(&rig.control).await.entries.clone();
    assert_eq!(slow.entries, latest);
    assert_eq!(slow.catch_up(&rig.control).await.entries, latest);
}

async fn a_pruned_or_foreign_cursor_gets_a_snapshot(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.lease("n1").await;
    set_ptrs(&rig, [host(1)], "a.example.org").await;
    let (mut away, mut near) = (Replica::default(), Replica::default());
    away.catch_up(&rig.control).await;
    delete_ptr(&rig, host(1)).await;
    let cursor = near.catch_up(&rig.control).await.cursor.unwrap();
    rig.control.prune(Timestamp::now() + SignedDuration::from_hours(8 * 24)).await.unwrap();

    assert!(!near.catch_up(&rig.control).await.was_snapshot);
    assert!(away.catch_up(&rig.control).await.was_snapshot);
    assert_eq!(away.entries, near.entries);
    for foreign in [Cursor { epoch: !cursor.epoch, ..cursor }, Cursor { number: u64::MAX, ..cursor }] {
        near.cursor = Some(foreign);
        assert!(near.catch_up(&rig.control).await.was_snapshot);
    }
}

async fn a_new_domain_takes_the_records_with_it(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.lease("n1").await;
    let mut change = rig.change().await;
    let record = glacis_wire::api::record::SetRecord { addresses: vec![host(1)], ..Default::default() };
    change.set_record("acme", &"www".parse().unwrap(), &record).await.unwrap();
    change.commit().await.unwrap();
    let mut replica = Replica::default();
    replica.catch_up(&rig.control).await;

    let mut renamed = policy();
    renamed.dns.domain = "new.test".to_owned();
    replica.catch_up(&Control::open(&rig.location, renamed).await.unwrap()).await;
    for (domain, expected) in [("gpu.test", false), ("new.test", true)] {
        assert_eq!(replica.entries.contains_key(&DnsKey::Record(format!("www.acme.{domain}"))), expected);
        assert_eq!(replica.serial(domain).is_some(), expected);
    }
}

async fn a_serial_rises_with_each_change_in_its_zone(backend: Backend) {
    let rig = Rig::new(backend).await;
    let address = IpAddr::V4(rig.lease("n1").await.ipv4[0]);
    let mut replica = Replica::default();
    let mut serials = async || {
        replica.catch_up(&rig.control).await;
        ["113.0.203.in-addr.arpa", "gpu.test"].map(|zone| replica.serial(zone).unwrap())
    };
    let first = serials().await;
    set_ptrs(&rig, [address], "a.example.org").await;
    let second = serials().await;
    assert!(second[0] > first[0] && second[1] == first[1]);
    set_ptrs(&rig, [address], "a.example.org").await;
    assert_eq!(serials().await, second);
    delete_ptr(&rig, address).await;
    assert!(serials().await[0] > second[0]);
}
