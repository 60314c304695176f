//! Asks blocklists about addresses: DNS lists, and feeds from a file or a URL.
//!
//! A source that cannot be trusted just now gives no answers at all, only the reason why it is [`Broken`].

mod config;
mod dnsbl;
mod feed;
mod list;
mod parse;
mod resolver;

use glacis_model::net::Unit;
use glacis_wire::api::blocklist::{BlocklistAction, Outcome};
use jiff::Timestamp;

use crate::{dnsbl::Dnsbl, feed::Feed};

pub use crate::{
    config::{BadSource, SourceConfig},
    resolver::{LookupError, Resolver},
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
}

enum Kind {
    Dnsbl(Dnsbl),
    Feed(Box<Feed>),
}

impl Source {
    /// Checks the config. Nothing is asked or fetched yet.
    pub fn new(config: SourceConfig) -> Result<Self, BadSource> {
        Ok(Self { kind: config.kind()?, config })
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
            Kind::Dnsbl(list) => list.tend().await.map(|()| None),
            Kind::Feed(feed) => feed.tend(entries).await.map(Some),
        }
    }

    /// Asks about `units` now. `entries` is as for [`Self::tend`].
    pub async fn check(&self, units: &[Unit], entries: Option<u64>) -> Result<Answers, Broken> {
        match &self.kind {
            Kind::Dnsbl(list) => list.check(units).await,
            Kind::Feed(feed) => feed.check(units, entries).await,
        }
    }
}

/// A stranger's words, made short and plain.
fn plain(text: &str) -> String {
    text.trim().chars().take(MAX_REASON).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
