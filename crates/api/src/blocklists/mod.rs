//! Keeps listed addresses from being delivered.

mod sweep;
mod vet;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use glacis_model::net::Unit;
use glacis_reputation::{Answers, Source};
use glacis_store::{Actor, Configured, Findings, Store};

pub(crate) use self::{
    sweep::{hand_over, sweep},
    vet::{check_now, deliver},
};

pub(crate) struct Blocklists {
    sources: Vec<Source>,
    /// Deliveries at one site take turns, or all would check the same first candidate.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Blocklists {
    /// Makes `sources` the database's blocklists.
    pub(crate) async fn configure(store: &Store, sources: Vec<Source>) -> glacis_store::Result<Self> {
        let configured: Vec<_> = (sources.iter().map(|source| &source.config))
            .map(|config| Configured {
                name: &config.name,
                action: config.action,
                identity: config.identity(),
            })
            .collect();
        let mut change = store.change(Actor::system()).await?;
        change.configure_blocklists(&configured).await?;
        change.commit().await?;
        Ok(Self { sources, turns: Mutex::default() })
    }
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
