//! nftables counters: a witness that owes nothing to the filter.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Host, Link};

/// Counts the packets on one interface that match an nftables expression.
pub struct Counter {
    host: Host,
    table: String,
}

/// Bytes are those of the IP packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub packets: u64,
    pub bytes: u64,
}

impl Counter {
    /// Counts frames as they arrive, after XDP and before anything else.
    pub fn inbound(link: &Link, expression: &str) -> Result<Self> {
        Self::new(link, "netdev", &format!("ingress device {:?}", link.name), expression, "")
    }

    /// As [`inbound`](Self::inbound), and discards what it has counted.
    pub(crate) fn sink(link: &Link, expression: &str) -> Result<Self> {
        Self::new(link, "netdev", &format!("ingress device {:?}", link.name), expression, "drop")
    }

    /// Counts IP packets as they leave.
    pub fn outbound(link: &Link, expression: &str) -> Result<Self> {
        Self::new(link, "inet", "postrouting", &format!("oifname {:?} {expression}", link.name), "")
    }

    fn new(link: &Link, family: &str, hook: &str, expression: &str, verdict: &str) -> Result<Self> {
        static TABLES: AtomicU32 = AtomicU32::new(0);
        link.host.require_isolation()?;
        let table = format!("{family} lab{}", TABLES.fetch_add(1, Ordering::Relaxed));
        let rules = format!(
            "add table {table}
             add counter {table} seen
             add chain {table} watch {{ type filter hook {hook} priority 0; }}
             add rule {table} watch {expression} counter name seen {verdict}"
        );
        link.host.output(["nft", &rules])?.success()?;
        Ok(Self { host: link.host.clone(), table })
    }

    pub fn read(&self) -> Result<Count> {
        let listing = self.host.run(&format!("nft --json list counter {} seen", self.table))?;
        let counter = &serde_json::from_str::<Value>(&listing)?["nftables"][1]["counter"];
        let field = |name| counter[name].as_u64().with_context(|| format!("nft printed {listing}"));
        Ok(Count { packets: field("packets")?, bytes: field("bytes")? })
    }
}
