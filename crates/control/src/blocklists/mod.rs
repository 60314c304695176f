//! Keeps listed addresses from being delivered.

mod findings;
mod lists;
mod sweep;
mod usage;
mod vet;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use glacis_reputation::Source;
use glacis_store::{Configured, REPLICA_TERM};
use tokio::time::sleep;
use tracing::warn;

use self::usage::StoredUsage;
pub use self::{
    findings::Findings,
    sweep::ListState,
    vet::{Delivery, Wanted},
};
use crate::{Control, Result};

/// The blocklists in this process's config.
pub struct Blocklists {
    control: Control,
    sources: Vec<Source>,
    /// Deliveries at one site take turns, or all would check the same first candidate.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Blocklists {
    /// Makes `sources` the database's blocklists, together with those of the other replicas that are running.
    pub async fn configure(control: &Control, sources: Vec<Source>) -> Result<Self> {
        let usage = Arc::new(StoredUsage(control.store.clone()));
        let sources = sources.into_iter().map(|source| source.sharing(usage.clone())).collect();
        let blocklists = Self { control: control.clone(), sources, turns: Mutex::default() };
        blocklists.agree().await.map(|()| blocklists)
    }

    fn configured(&self) -> Vec<Configured> {
        let configured = |Source { config, .. }: &Source| Configured {
            name: config.name.to_string(),
            action: config.action,
            identity: config.identity(),
        };
        self.sources.iter().map(configured).collect()
    }

    async fn agree(&self) -> Result<()> {
        for name in self.control.agree_on_blocklists(&self.configured()).await? {
            warn!(
                "another replica has the blocklist {name}, and this one's config differs; the stricter one counts"
            );
        }
        Ok(())
    }

    /// Keeps the other replicas from removing this one's lists. Runs until it is dropped.
    pub async fn stay_agreed(&self) {
        let renewing = async {
            loop {
                sleep(REPLICA_TERM / 6).await;
                if let Err(error) = self.control.renew_replica(&self.configured()).await {
                    warn!("could not renew this replica's entry: {error}");
                }
            }
        };
        // At the start, a process that had just crashed still counted as running, perhaps with a list since removed.
        let settling = async {
            sleep(REPLICA_TERM + REPLICA_TERM / 6).await;
            if let Err(error) = self.agree().await {
                warn!("could not agree on the blocklists: {error}");
            }
        };
        tokio::join!(renewing, settling);
    }
}
