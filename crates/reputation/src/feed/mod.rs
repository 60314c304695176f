//! Keeps a feed from a file or a URL in memory, and judges whether it can be trusted.

mod download;
mod file;

use std::sync::Arc;

use glacis_model::{net::Unit, period::Period};
use glacis_wire::api::blocklist::Outcome;
use jiff::Timestamp;
use tracing::warn;

pub(crate) use self::{download::Download, file::WatchedFile};
use crate::{Answer, Answers, Broken, Edition, SharedState, list::List, parse::parse};

const MAX_BYTES: usize = 256 << 20;

pub(crate) enum Origin {
    File(WatchedFile),
    Url(Arc<Download>),
}

pub(crate) struct Feed {
    pub(crate) origin: Origin,
    pub(crate) max_age: Period,
}

/// One copy of a feed that could be read.
struct Content {
    list: List,
    checksum: u32,
    /// When it was downloaded, or when its file was last written.
    obtained_at: Timestamp,
    expires_at: Option<Timestamp>,
}

/// What came of the latest attempt to read a feed.
type Reading = Result<Arc<Content>, Broken>;

impl Feed {
    pub(crate) async fn tend(
        &self,
        shared: &Arc<dyn SharedState>,
        entries: Option<u64>,
    ) -> Result<Edition, Broken> {
        let content = match &self.origin {
            Origin::File(file) => file.current().await?,
            Origin::Url(download) => download.current(shared).await?,
        };
        self.trust(&content, entries)?;
        Ok(Edition { entries: content.list.entries, checksum: content.checksum })
    }

    pub(crate) async fn check(
        &self,
        shared: &Arc<dyn SharedState>,
        units: &[Unit],
        entries: Option<u64>,
    ) -> Result<Answers, Broken> {
        let (as_of, content) = match &self.origin {
            Origin::File(file) => (Timestamp::now(), file.current().await?),
            Origin::Url(download) => {
                download.at_hand(shared).await.map(|content| (content.obtained_at, content))?
            }
        };
        self.trust(&content, entries)?;
        let listed = |reason| Answer { outcome: Outcome::Listed, reason: Some(reason) };
        let each =
            units.iter().map(|unit| Ok(content.list.reason(*unit).map_or(Answer::CLEAN, listed))).collect();
        Ok(Answers { as_of, each })
    }

    fn trust(&self, content: &Content, entries_before: Option<u64>) -> Result<(), Broken> {
        // The date inside a feed is that of its last change, and a small list can rightly stay the same for weeks.
        let (what, since) =
            content.expires_at.map_or(("dates from", content.obtained_at), |at| ("expired at", at));
        let (limit, now) = (self.max_age.signed(), content.list.entries);
        if !limit.is_zero() && Timestamp::now().duration_since(since) > limit {
            return Err(Broken(format!(
                "it is stale: it {what} {since:.0}, and max_age is {}",
                self.max_age
            )));
        }
        match entries_before.filter(|before| has_collapsed(*before, now)) {
            Some(before) => Err(Broken(format!(
                "it may be cut off: it shrank from {before} entries to {now}; if that is right, resume it"
            ))),
            None => Ok(()),
        }
    }
}

/// Whether a feed has lost too many entries at once. A short list can halve by chance, and a long one cannot.
fn has_collapsed(before: u64, now: u64) -> bool {
    (before >= 100 && now < before / 2) || (before >= 10 && now <= before / 10)
}

/// `expires_at` counts unless the feed states its own.
fn content(name: &str, bytes: &[u8], obtained_at: Timestamp, expires_at: Option<Timestamp>) -> Reading {
    let text = glacis_model::text::decode(bytes).map_err(|error| Broken(error.to_string()))?;
    let parsed = parse(&text)?;
    if let Some(unread) = parsed.unread {
        warn!("blocklist {name} has lines with no address, which are passed over: {unread}");
    }
    let (checksum, expires_at) = (crc32fast::hash(bytes), parsed.expires_at.or(expires_at));
    Ok(Arc::new(Content { list: parsed.list, checksum, obtained_at, expires_at }))
}

/// Runs work that can take seconds away from the threads that serve requests.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Broken> + Send + 'static,
) -> Result<T, Broken> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Broken(error.to_string()))?
}

fn too_large() -> Broken {
    Broken(format!("it is larger than {} MiB", MAX_BYTES >> 20))
}
