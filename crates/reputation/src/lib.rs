//! Asks blocklists about addresses: DNS lists, and feeds from a file or a URL.
//!
//! A source that cannot be trusted just now gives no answers at all, only the reason why it is [`Broken`].

mod budget;
mod config;
mod dnsbl;
mod feed;
mod list;
mod parse;
mod resolver;
mod shared;

use std::sync::Arc;

use glacis_model::net::Unit;
use glacis_wire::api::blocklist::{BlocklistAction, Outcome};
use jiff::Timestamp;

use crate::{budget::Purpose, dnsbl::Dnsbl, feed::Feed};
pub use crate::{
    config::{BadSource, SourceConfig},
    resolver::{LookupError, Resolver},
    shared::{InMemory, KeptCopy, SharedState},
};

/// The most characters kept of what a list says.
const MAX_REASON: usize = 200;

/// Why a source gave no answer. It never holds a zone or URL, which can have a key in it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Broken(String);

/// What a source says of one address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub outcome: Outcome,
    pub reason: Option<String>,
}

impl Answer {
    const CLEAN: Self = Self { outcome: Outcome::Clean, reason: None };
}

/// A working source's answers, in the order of the question.
#[derive(Debug)]
pub struct Answers {
    /// When they were true: the time of the queries, or when the feed was fetched.
    pub as_of: Timestamp,
    pub each: Vec<Result<Answer, Broken>>,
}

/// The copy of a feed that is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edition {
    pub entries: u64,
    /// Changes with the content.
    pub checksum: u32,
}

/// One blocklist.
pub struct Source {
    pub config: SourceConfig,
    kind: Kind,
    shared: Arc<dyn SharedState>,
}

enum Kind {
    Dnsbl(Box<Dnsbl>),
    Feed(Box<Feed>),
}

impl Source {
    /// Checks the config. Nothing is asked or fetched yet.
    pub fn new(config: SourceConfig) -> Result<Self, BadSource> {
        Ok(Self { kind: config.kind()?, config, shared: Arc::new(InMemory::default()) })
    }

    /// Counts the list's downloads and queries in `shared`. Without this, its limits hold for this process alone.
    #[must_use]
    pub fn sharing(self, shared: Arc<dyn SharedState>) -> Self {
        Self { shared, ..self }
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn holds(&self) -> bool {
        self.config.action == BlocklistAction::Hold
    }

    /// How many addresses a second a sweep may ask about.
    pub fn rate(&self) -> u32 {
        match self.kind {
            Kind::Dnsbl(_) => self.config.rate.unwrap_or(50),
            Kind::Feed(_) => 5000,
        }
    }

    /// Fetches a feed or tests a DNS list, if that is due, and tells how the source is.
    /// `entries` is the size of the feed's last good copy, against which a cut-off one shows.
    pub async fn tend(&self, entries: Option<u64>) -> Result<Option<Edition>, Broken> {
        match &self.kind {
            Kind::Dnsbl(list) => list.tend(&*self.shared).await.map(|()| None),
            Kind::Feed(feed) => feed.tend(&self.shared, entries).await.map(Some),
        }
    }

    /// Asks about `units` for someone who is waiting, such as a delivery. `entries` is as for [`Self::tend`].
    pub async fn check(&self, units: &[Unit], entries: Option<u64>) -> Result<Answers, Broken> {
        self.ask(units, entries, Purpose::Delivery).await
    }

    /// Asks about `units` for a sweep. While sweeps have used their share of the list's queries, this fails without
    /// asking, and [`Self::tend`] and [`Self::check`] go on working.
    pub async fn sweep(&self, units: &[Unit], entries: Option<u64>) -> Result<Answers, Broken> {
        self.ask(units, entries, Purpose::Sweep).await
    }

    async fn ask(&self, units: &[Unit], entries: Option<u64>, purpose: Purpose) -> Result<Answers, Broken> {
        match &self.kind {
            Kind::Dnsbl(list) => list.check(&*self.shared, units, purpose).await,
            Kind::Feed(feed) => feed.check(&self.shared, units, entries).await,
        }
    }
}

/// A stranger's words, made short and plain.
fn plain(text: &str) -> String {
    text.trim().chars().take(MAX_REASON).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
