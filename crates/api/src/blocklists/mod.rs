//! Keeps listed addresses from being delivered.

mod sweep;
mod vet;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use glacis_model::net::Unit;
use glacis_reputation::{Answers, Source};
use glacis_store::{Actor, Configured, Findings, REPLICA_TERM, Store};
use tokio::time::sleep;
use tracing::warn;

pub(crate) use self::{
    sweep::{hand_over, sweep},
    vet::{check_now, deliver},
};
use crate::{App, upkeep::report};

pub(crate) struct Blocklists {
    sources: Vec<Source>,
    /// Deliveries at one site take turns, or all would check the same first candidate.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Blocklists {
    /// Makes `sources` the database's blocklists, together with those of the other replicas that are running.
    pub(crate) async fn configure(store: &Store, sources: Vec<Source>) -> glacis_store::Result<Self> {
        let blocklists = Self { sources, turns: Mutex::default() };
        blocklists.agree(store).await.map(|()| blocklists)
    }

    fn configured(&self) -> Vec<Configured<'_>> {
        let configs = self.sources.iter().map(|source| &source.config);
        configs
            .map(|config| Configured {
                name: &config.name,
                action: config.action,
                identity: config.identity(),
            })
            .collect()
    }

    async fn agree(&self, store: &Store) -> glacis_store::Result<()> {
        for name in store.agree_on_blocklists(&self.configured()).await? {
            warn!(
                "another replica has the blocklist {name}, and this one's config differs; the stricter one counts"
            );
        }
        Ok(())
    }
}

/// Keeps the other replicas from removing this one's lists. Runs until it is dropped.
pub(crate) async fn stay_agreed(app: &App) {
    let renewing = async {
        loop {
            sleep(REPLICA_TERM / 6).await;
            report("renew this replica's entry", app.store.renew_replica(&app.blocklists.configured()).await);
        }
    };
    // At the start, a process that had just crashed still counted as running, perhaps with a list since removed.
    let settling = async {
        sleep(REPLICA_TERM + REPLICA_TERM / 6).await;
        report("agree on the blocklists", app.blocklists.agree(&app.store).await);
    };
    tokio::join!(renewing, settling);
}

/// A source's answers about `units`, as the store takes them.
fn findings(source: &Source, units: &[Unit], answers: Answers) -> Findings {
    let each = units.iter().zip(answers.each).map(|(unit, answer)| match answer {
        Ok(answer) => (*unit, Some(answer.outcome), answer.reason),
        Err(why) => (*unit, None, Some(why.to_string())),
    });
    Findings {
        source: source.name().to_owned(),
        as_of: answers.as_of,
        fresh_for: source.config.fresh_for.signed(),
        interval: source.config.interval.signed(),
        each: each.collect(),
    }
}

async fn record(store: &Store, found: &[Findings]) -> glacis_store::Result<()> {
    let mut change = store.change(Actor::system()).await?;
    for findings in found {
        change.record_findings(findings).await?;
    }
    change.commit().await
}
