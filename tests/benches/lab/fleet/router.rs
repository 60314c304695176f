//! A stand-in for a router: it follows its site's feed and reports counters, and has no kernel.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use glacis_lab::{Api, text};
use jiff::Timestamp;
use serde_json::{Value, json};

const LEASES_PER_REPORT: usize = 500;

pub(super) struct Router {
    pub api: Api,
    pub site: String,
    pub name: String,
}

impl Router {
    /// Follows the feed until `stop`.
    pub(super) fn follow(&self, stop: &AtomicBool) -> Result<()> {
        let mut after = String::new();
        while !stop.load(Relaxed) {
            let batch =
                self.api.get(&format!("/v1/feeds/sites/{}?node={}&wait=2{after}", self.site, self.name))?;
            let first: Value = serde_json::from_str(text(&batch)?.lines().next().context("an empty batch")?)?;
            after = format!("&after={}", text(&first["begin"]["cursor"])?);
        }
        Ok(())
    }

    /// The ids of the site's leases, from a snapshot.
    pub(super) fn leases(&self) -> Result<Vec<String>> {
        let batch = self.api.get(&format!("/v1/feeds/sites/{}", self.site))?;
        let lines = text(&batch)?.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(lines.filter_map(|line| line["put"]["lease"]["id"].as_str().map(str::to_owned)).collect())
    }

    /// Reports that every counter of every lease has moved.
    pub(super) fn report(&self, leases: &[String], round: u64) -> Result<()> {
        let volume = json!({"packets": round * 1_000_000, "bytes": round * 900_000_000});
        let (traffic, at) = (json!({"inbound": volume, "outbound": volume}), Timestamp::now());
        let counts = json!({"ipv4": traffic, "ipv6": traffic, "filtered": volume, "drops": {}}).to_string();
        for leases in leases.chunks(LEASES_PER_REPORT) {
            let leases: Vec<_> =
                leases.iter().map(|id| format!(r#"{{"lease":"{id}",{}"#, &counts[1..])).collect();
            let (name, leases) = (&self.name, leases.join(","));
            let body = format!(r#"{{"router":"{name}","instance":"maps","at":"{at}","leases":[{leases}]}}"#);
            let reply =
                self.api.send("POST", &format!("/v1/sites/{}/counters", self.site), body.as_bytes())?;
            anyhow::ensure!(reply.status < 300, "a report got {reply:?}");
        }
        Ok(())
    }
}
