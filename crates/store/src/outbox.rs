//! What changes have to tell: entries for the feeds, lines for the audit log, and zones whose serials must rise.
//!
//! It is all numbered at once but kept in memory, and the group's commit writes it with one statement for each table.
//! A change that reads the feeds or the log back must [flush](Change::flush) first.

use std::collections::{BTreeMap, BTreeSet};

use glacis_model::net::Unit;
use glacis_wire::{api::audit::ACTIONS, feed::Entry};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    Change, Feed, Result,
    value::{Value, json},
};

/// What a line of the audit log takes in the database besides its subject, reason and detail.
const BYTES_PER_LINE: usize = 256;

/// A feed's name, and the JSON of a key in it.
type Place = (String, String);

struct Pending {
    number: u64,
    /// `None` for a deletion.
    entry: Option<String>,
    at: Timestamp,
}

#[derive(Default)]
pub(crate) struct Outbox {
    entries: BTreeMap<Place, Pending>,
    log: Vec<Vec<Value>>,
    /// The feeds whose nodes are woken after the commit.
    pub(crate) feeds: BTreeSet<String>,
    /// The zones whose serials rise: by name, and the reverse zones around these units.
    pub(crate) zones: BTreeSet<String>,
    pub(crate) reversed: BTreeSet<Unit>,
}

impl Outbox {
    pub(crate) fn append(&mut self, later: Self) {
        self.entries.extend(later.entries);
        self.log.extend(later.log);
        self.feeds.extend(later.feeds);
        self.zones.extend(later.zones);
        self.reversed.extend(later.reversed);
    }

    pub(crate) fn forget_rows(&mut self) {
        self.entries.clear();
        self.log.clear();
    }
}

/// The detail of a line that an import wrote.
#[derive(Serialize)]
struct Imported<'a, T> {
    #[serde(flatten)]
    detail: &'a T,
    imported: bool,
}

impl Change {
    /// Makes `entry` the one under its key, and tells whether that is news.
    pub async fn publish(&mut self, feed: Feed<'_>, entry: impl Entry) -> Result<bool> {
        self.put_if_news((feed.name(), json(&entry.key())), Some(json(&entry))).await
    }

    /// Removes the entry under `key`, and tells whether there was one.
    pub async fn retract(&mut self, feed: Feed<'_>, key: impl Serialize + Send) -> Result<bool> {
        self.put_if_news((feed.name(), json(&key)), None).await
    }

    /// A cheaper [`Self::publish`], for an entry that is known to be news.
    pub fn announce(&mut self, feed: Feed<'_>, entry: impl Entry) {
        self.put((feed.name(), json(&entry.key())), Some(json(&entry)));
    }

    /// A cheaper [`Self::retract`], for an entry that is known to be there.
    pub fn withdraw(&mut self, feed: Feed<'_>, key: impl Serialize) {
        self.put((feed.name(), json(&key)), None);
    }

    async fn put_if_news(&mut self, place: Place, entry: Option<String>) -> Result<bool> {
        let of_group = self.turn.outbox.entries.get(&place).filter(|_| !self.has_flushed);
        let stored = sql!("SELECT 1 FROM feed WHERE feed = $1 AND key = $2", place.0, place.1);
        let is_news = match (self.outbox.entries.get(&place).or(of_group), &entry) {
            (Some(pending), _) => pending.entry != entry,
            (None, Some(entry)) => !self.exists(stored.bind("AND entry =", entry)).await?,
            (None, None) => self.exists(stored.push("AND entry IS NOT NULL")).await?,
        };
        if is_news {
            self.put(place, entry);
        }
        Ok(is_news)
    }

    fn put(&mut self, place: Place, entry: Option<String>) {
        self.tally.number += 1;
        let pending = Pending { number: self.tally.number, entry, at: self.now };
        self.outbox.feeds.insert(place.0.clone());
        self.outbox.entries.insert(place, pending);
    }

    /// Logs that `action` (`noun.verb`) happened to `subject`. `detail` is a JSON object.
    pub fn audit(&mut self, action: &str, subject: &str, detail: &impl Serialize) {
        let reason = self.actor.reason.clone();
        self.audit_because(reason.as_deref(), action, subject, detail);
    }

    /// The same, with a reason other than the actor's.
    pub fn audit_because(
        &mut self,
        reason: Option<&str>,
        action: &str,
        subject: &str,
        detail: &impl Serialize,
    ) {
        debug_assert!(ACTIONS.contains(&action), "no webhook can choose {action}");
        let detail = if self.is_import { json(&Imported { detail, imported: true }) } else { json(detail) };
        self.tally.audit += 1;
        self.logged_bytes +=
            (BYTES_PER_LINE + subject.len() + reason.map_or(0, str::len) + detail.len()) as u64;
        let line = values![self.tally.audit, self.now, self.actor.id, action, subject, reason, detail];
        self.outbox.log.push(line);
    }

    /// Makes `reason` the reason of the audit entries that follow.
    pub fn because(&mut self, reason: &str) {
        self.actor.reason = Some(reason.to_owned());
    }

    /// About how much this change has added to the audit log.
    pub fn logged_bytes(&self) -> u64 {
        self.logged_bytes
    }

    /// Writes the feeds' entries and the log's lines so far into their tables.
    pub async fn flush(&mut self) -> Result<()> {
        let (own_entries, own_log) =
            (std::mem::take(&mut self.outbox.entries), std::mem::take(&mut self.outbox.log));
        // The group keeps its own until this change has ended, since abandoning the change undoes what is written here.
        let of_group = Some(&self.turn.outbox).filter(|_| !self.has_flushed);
        let earlier = of_group
            .iter()
            .flat_map(|outbox| &outbox.entries)
            .filter(|(place, _)| !own_entries.contains_key(place));
        let entries = earlier.chain(&own_entries);
        let entries = entries
            .map(|((feed, key), Pending { number, entry, at })| values![feed, key, number, entry, at])
            .collect();
        let log = of_group.iter().flat_map(|outbox| outbox.log.clone()).chain(own_log).collect();
        self.has_flushed = true;
        let replace = "ON CONFLICT (feed, key) DO UPDATE SET number = excluded.number, entry = excluded.entry, at = excluded.at";
        self.insert("INSERT INTO feed VALUES", entries, replace).await?;
        self.insert("INSERT INTO audit (id, at, actor, action, subject, reason, detail) VALUES", log, "")
            .await
    }
}
