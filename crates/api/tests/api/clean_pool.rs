//! Seeded runs of leases, releases, listings and crashes, on two replicas.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use futures_util::future::{join, join_all};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IteratorRandom};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    blocklist_feeds::{feed_file, publish},
    database::Backend,
    rig::{Rig, text},
};

const MACHINES: usize = 8;
const STEPS: usize = 60;

both!(no_address_is_held_twice_or_delivered_dirty);

async fn no_address_is_held_twice_or_delivered_dirty(backend: Backend) {
    let mut deliveries = 0;
    for seed in 0..3 {
        let folder = TempDir::new().unwrap();
        let mut run = Run::new(backend, &folder, seed).await;
        for _ in 0..STEPS {
            run.step().await;
            deliveries += run.check().await;
        }
        run.check_history().await;
    }
    assert!(deliveries > 50, "only {deliveries} deliveries were made");
}

/// Every unit of the two pools, as the API writes them.
fn units() -> impl Iterator<Item = String> {
    let ipv6 = (0..16).map(|index| format!("2001:db8:1:{:x}::/64", 0x10 + index));
    (16..32).map(|host| format!("203.0.113.{host}")).chain(ipv6)
}

struct Run {
    seed: u64,
    random: StdRng,
    /// The second replica is the one that crashes.
    steady: Rig,
    shaky: Rig,
    feed: PathBuf,
    listed: BTreeSet<String>,
    /// Who had each unit at the last look.
    holders: BTreeMap<String, String>,
    /// The leases that were acknowledged and not ended.
    promised: BTreeSet<String>,
}

impl Run {
    async fn new(backend: Backend, folder: &TempDir, seed: u64) -> Self {
        let (feed, config) = feed_file(folder, "");
        publish(&feed, "192.0.2.1\n", 0);
        let steady = Rig::empty(backend, &format!("rest = 0\n{config}")).await;
        steady.site("ams", &["203.0.113.16/28", "2001:db8:1:10::/60"]).await;
        steady.operator.ok("POST /v1/customers", json!({"id": "acme"})).await;
        for machine in 0..MACHINES {
            steady.machine(&format!("n{machine}")).await;
        }
        let (shaky, random) = (steady.replica().await, StdRng::seed_from_u64(seed));
        Self { seed, random, steady, shaky, feed, listed: [].into(), holders: [].into(), promised: [].into() }
    }

    async fn step(&mut self) {
        match self.random.random_range(0..10) {
            0..2 => {
                self.listed = units().filter(|_| self.random.random_bool(0.3)).collect();
                let lines =
                    self.listed.iter().fold("192.0.2.1\n".to_owned(), |lines, unit| lines + unit + "\n");
                publish(&self.feed, lines, 0);
            }
            2 => {
                // A listing that was never seen cannot be honoured once the list is gone.
                for unit in &self.listed {
                    let check = format!("POST /v1/addresses/{}/check", unit.replace("/64", ""));
                    self.steady.operator.ok(check, Value::Null).await;
                }
                publish(&self.feed, "", 0);
            }
            3..5 => {
                for lease in self.holders.values().filter(|_| self.random.random_bool(0.3)) {
                    self.promised.remove(lease);
                    self.shaky.operator.delete(format!("/v1/leases/{lease}")).await.success();
                }
            }
            choice => self.burst(choice >= 8).await,
        }
    }

    /// Several requests at once, on both replicas, of which one may die meanwhile.
    async fn burst(&mut self, crash: bool) {
        let mut requests = Vec::new();
        for _ in 0..6 {
            let api = if self.random.random() { &self.steady.operator } else { &self.shaky.operator };
            let held = self.holders.iter().choose(&mut self.random);
            let machine = format!("n{}", self.random.random_range(0..MACHINES));
            let request = match (self.random.random_range(0..6), held) {
                (0, Some((_, lease))) => api.request(&format!("POST /v1/leases/{lease}/addresses")),
                (1, Some((unit, _))) => {
                    api.request(&format!("DELETE /v1/addresses/{}", unit.replace("/64", "")))
                }
                (2, Some((unit, _))) => {
                    api.request(&format!("POST /v1/addresses/{}/swap", unit.replace("/64", "")))
                }
                _ => api.request("POST /v1/leases").json(&json!({"machine": machine, "customer": "acme"})),
            };
            requests.push(async { request.send().await.ok()?.json::<Value>().await.ok() });
        }
        let delay = Duration::from_millis(self.random.random_range(0..30));
        let crashing = async {
            if crash {
                tokio::time::sleep(delay).await;
                self.shaky.crash();
            }
        };
        for answer in join(join_all(requests), crashing).await.0.into_iter().flatten() {
            assert!(crash || answer["status"].as_u64() < Some(500), "seed {}: {answer}", self.seed);
            self.promised.extend(answer["id"].as_str().map(str::to_owned));
        }
        if crash {
            // Its start also waits for whatever the dead one had under way.
            self.shaky = self.steady.replica().await;
        }
    }

    /// Tells how many units have been delivered since the last look.
    async fn check(&mut self) -> usize {
        let (seed, mut holders) = (self.seed, BTreeMap::new());
        for lease in self.steady.operator.items("/v1/leases").await {
            let ipv4 = lease["ipv4"].as_array().unwrap();
            assert!(!ipv4.is_empty(), "seed {seed}: {lease}");
            for unit in ipv4.iter().chain([&lease["ipv6"]]) {
                let other = holders.insert(text(unit).to_owned(), text(&lease["id"]).to_owned());
                assert_eq!(other, None, "seed {seed}: {unit} is held twice");
            }
        }
        let lost = self.promised.iter().find(|lease| !holders.values().any(|holder| holder == *lease));
        assert_eq!(lost, None, "seed {seed}");
        let new: Vec<_> =
            holders.iter().filter(|(unit, lease)| self.holders.get(*unit) != Some(lease)).collect();
        for (unit, _) in &new {
            assert!(!self.listed.contains(*unit), "seed {seed}: {unit} was delivered while listed");
        }
        let delivered = new.len();
        self.holders = holders;
        delivered
    }

    async fn check_history(&self) {
        let time = |value: &Value| text(value).parse::<jiff::Timestamp>().unwrap();
        for unit in units() {
            let history = self
                .steady
                .operator
                .items(format!("/v1/addresses/{}/holders", unit.replace("/64", "")))
                .await;
            assert!(
                history.windows(2).all(|pair| time(&pair[0]["until"]) <= time(&pair[1]["since"])),
                "{history:?}"
            );
            let current =
                history.last().filter(|last| last["until"].is_null()).map(|last| text(&last["lease"]));
            assert_eq!(current, self.holders.get(&unit).map(String::as_str), "seed {}: {unit}", self.seed);
        }
    }
}
