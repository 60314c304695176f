//! The loop that asks for the next batch, saves it and applies it.

use std::{
    io, panic,
    path::Path,
    time::{Duration, Instant},
};

use glacis_client::Client;
use glacis_wire::{
    feed::{Cursor, Entry, FeedQuery},
    held_state::HeldState,
};
use tokio::{
    io::AsyncBufReadExt,
    sync::mpsc,
    time::{error::Elapsed, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    Error, Replica, Status,
    batch::{self, BadBatch, Summary},
    chain,
    disk::Disk,
    spool::Spool,
};

/// How long the API may hold a request while nothing changes.
const WAIT: Duration = Duration::from_secs(10);
/// How long a batch may stall beyond that. The client times the start of the answer, for each URL.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(250);
/// A batch that arrived and was of no use may be a large snapshot, so it is fetched again less eagerly.
const RETRY_UNUSABLE: Duration = Duration::from_secs(1);
/// Mending the copy on disk costs a snapshot, so the pause between attempts doubles within these bounds.
const MEND_FIRST: Duration = Duration::from_secs(1);
const MEND_LAST: Duration = Duration::from_secs(300);
/// How long a router tries to hand back its state to an API that sends snapshots and fails at that.
const HAND_BACK_FOR: Duration = Duration::from_secs(60);
const CHUNKS_AHEAD: usize = 8;
const REPEAT_WARNING: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Request(#[from] glacis_client::Error),
    #[error("the API fell silent")]
    Silent(#[from] Elapsed),
    #[error("could not receive the batch")]
    Receive(#[from] io::Error),
    #[error(transparent)]
    Batch(#[from] BadBatch),
    #[error("the API sent changes up to {0}, which do not follow from this node's state")]
    OutOfOrder(Cursor),
    #[error("could not put the state into effect")]
    Commit(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// Keeps a [`Replica`] in step with one feed, and a copy of that feed on disk.
pub struct Follower<R> {
    replica: R,
    feed_path: String,
    disk: Disk,
    status: Status,
    /// What the replica holds; `None` when only a snapshot will do.
    cursor: Option<Cursor>,
    /// The state that was last handed back to the API.
    handed_back: Option<Cursor>,
    mend_at: Instant,
    mend_pause: Duration,
}

impl<R: Replica> Follower<R> {
    /// Creates and locks `dir`, and loads the copy in it, if there is a usable one of `feed_path` (such as
    /// `/v1/feeds/dns`). Blocks. A damaged copy, or one that the replica refuses, is logged and not an error.
    pub fn open(dir: &Path, feed_path: &str, mut replica: R) -> Result<Self, Error> {
        let mut disk = Disk::open(dir, feed_path)?;
        let loaded = disk.load(&mut replica)?;
        let mut follower = Self {
            replica,
            feed_path: feed_path.to_owned(),
            disk,
            status: Status::default(),
            cursor: None,
            handed_back: None,
            mend_at: Instant::now(),
            mend_pause: MEND_FIRST,
        };
        if let Some(cursor) = loaded {
            match follower.commit(cursor) {
                Ok(()) => info!(feed = %feed_path, %cursor, "loaded the saved state"),
                Err(failure) => warn!(feed = %feed_path, "ignoring the saved state: {}", chain(&failure)),
            }
        }
        follower.status.set_saved(follower.disk.is_current());
        Ok(follower)
    }

    pub fn status(&self) -> Status {
        self.status.clone()
    }

    /// Follows the feed as `node_name` until `shutdown`, through any failure of the API or the disk.
    pub async fn run(mut self, client: Client, node_name: String, shutdown: CancellationToken) {
        let (mut in_contact, mut give_up_at) = (false, None);
        let mut warned: Option<(String, Instant)> = None;
        loop {
            let started = Instant::now();
            let query = FeedQuery {
                after: self.cursor.filter(|_| !self.disk_wants_snapshot(started)),
                wait: if in_contact { WAIT.as_secs() as u32 } else { 0 },
                node: Some(node_name.clone()),
            };
            let fetching = fetch::<R::Entry>(&client, &self.feed_path, &query, self.disk.spool());
            let Some(mut fetched) = shutdown.run_until_cancelled(fetching).await else { return };
            if let Some(state) =
                fetched.as_ref().ok().and_then(|(_, next)| self.state_lost_by(next, &node_name))
            {
                let until = *give_up_at.get_or_insert(started + HAND_BACK_FOR);
                let handing = hand_back(&client, &self.feed_path, &state, until);
                match shutdown.run_until_cancelled(handing).await {
                    None => return,
                    Some(Err(error)) => fetched = Err(error.into()),
                    // The snapshot that came lacks whatever the API has now taken back.
                    Some(Ok(())) => {
                        (self.handed_back, give_up_at) = (Some(state.cursor), None);
                        continue;
                    }
                }
            }
            let before = self.cursor;
            let outcome;
            (self, outcome) = blocking(move || {
                let outcome = fetched.and_then(|(spool, summary)| self.take(spool, summary));
                (self, outcome)
            })
            .await;

            let pause = match outcome {
                Ok(summary) => {
                    self.status.record_contact(summary.snapshot);
                    if !in_contact {
                        info!(feed = %self.feed_path, cursor = %summary.cursor, "following the API");
                    }
                    // An API that is stopping answers at once, with nothing.
                    let idle = in_contact && self.cursor == before;
                    (in_contact, warned) = (true, None);
                    if idle { RETRY.saturating_sub(started.elapsed()) } else { Duration::ZERO }
                }
                Err(failure) => {
                    self.status.record_failure();
                    in_contact = false;
                    let text = chain(&failure);
                    if warned.as_ref().is_none_or(|(last, at)| *last != text || at.elapsed() > REPEAT_WARNING)
                    {
                        warn!(feed = %self.feed_path, "cannot follow the API, and will keep trying: {text}");
                        warned = Some((text, Instant::now()));
                    }
                    match failure {
                        Failure::Request(_) | Failure::Silent(_) | Failure::Receive(_) => RETRY,
                        Failure::Batch(_) | Failure::OutOfOrder(_) | Failure::Commit(_) => RETRY_UNUSABLE,
                    }
                }
            };
            if !pause.is_zero() && shutdown.run_until_cancelled(sleep(pause)).await.is_none() {
                return;
            }
        }
    }

    /// What this node holds, if `next` is a snapshot that would take it back in time and the API has yet to hear of it.
    fn state_lost_by(&self, next: &Summary, node_name: &str) -> Option<HeldState> {
        let is_lost =
            |held: &Cursor| next.snapshot && !next.cursor.follows(*held) && self.handed_back != Some(*held);
        let cursor = self.cursor.filter(is_lost)?;
        Some(HeldState { router: node_name.parse().ok()?, cursor, leases: self.replica.held_leases()? })
    }

    fn disk_wants_snapshot(&self, now: Instant) -> bool {
        self.disk.wants_compaction() || (!self.disk.is_current() && now >= self.mend_at)
    }

    /// Saves and applies one verified batch.
    fn take(&mut self, mut spool: Spool, summary: Summary) -> Result<Summary, Failure> {
        let next = summary.cursor;
        // Until the commit, a failure leaves the replica in a state that no cursor names.
        let held = self.cursor.take();
        let follows = held.is_some_and(|held| next.follows(held));
        if summary.snapshot {
            if let Some(held) = held.filter(|_| !follows) {
                warn!(feed = %self.feed_path, %held, %next, "the API's database was restored or replaced");
            }
        } else if !follows {
            return Err(Failure::OutOfOrder(next));
        } else if summary.count == 0 {
            self.advance(next);
            return Ok(summary);
        }

        self.save(&mut spool, &summary);
        self.replica.begin(summary.snapshot);
        batch::replay(&mut spool.reader()?, &mut self.replica)?;
        self.commit(next)?;
        Ok(summary)
    }

    fn save(&mut self, spool: &mut Spool, summary: &Summary) {
        match self.disk.save(spool, summary) {
            Ok(()) if self.disk.is_current() => self.mend_pause = MEND_FIRST,
            Ok(()) => {}
            Err(error) => {
                warn!(
                    dir = %self.disk.dir().display(),
                    "could not save the state; changes still take effect, and saving is tried again in {} s: {error}",
                    self.mend_pause.as_secs()
                );
                self.mend_at = Instant::now() + self.mend_pause;
                self.mend_pause = (self.mend_pause * 2).min(MEND_LAST);
            }
        }
        self.status.set_saved(self.disk.is_current());
    }

    fn commit(&mut self, cursor: Cursor) -> Result<(), Failure> {
        self.replica.commit(cursor).map_err(Failure::Commit)?;
        self.advance(cursor);
        Ok(())
    }

    fn advance(&mut self, cursor: Cursor) {
        self.cursor = Some(cursor);
        self.status.set_cursor(cursor);
    }
}

/// Fails only if trying again may help, and only until `give_up_at`. An API or a proxy that does not take the state is
/// followed all the same, or the router would never hear of another change.
async fn hand_back(
    client: &Client,
    path: &str,
    state: &HeldState,
    give_up_at: Instant,
) -> Result<(), glacis_client::Error> {
    use glacis_client::Error::{Failed, Unreachable};
    match client.hand_back(path, state).await {
        Err(error @ (Failed { .. } | Unreachable { .. })) if Instant::now() < give_up_at => {
            return Err(error);
        }
        Err(error) => warn!(feed = %path, "the API did not take this router's state back: {error}"),
        Ok(()) => info!(feed = %path, "handed {} leases back to the API", state.leases.len()),
    }
    Ok(())
}

/// Receives one batch, and verifies it as it arrives.
async fn fetch<E: Entry>(
    client: &Client,
    path: &str,
    query: &FeedQuery,
    mut spool: Spool,
) -> Result<(Spool, Summary), Failure> {
    let silence = Duration::from_secs(query.wait.into()) + PATIENCE;
    let mut body = client.feed(path, query).await?;
    let (chunks, arriving) = mpsc::channel(CHUNKS_AHEAD);
    let verifying = blocking(|| batch::verify::<E>(arriving));
    loop {
        let chunk = timeout(silence, body.fill_buf()).await??;
        let length = chunk.len();
        // The verifier stops listening at the first fault.
        if length == 0 || chunks.send(chunk.to_vec()).await.is_err() {
            drop(chunks);
            return Ok((spool, verifying.await?));
        }
        spool.push(chunk)?;
        body.consume(length);
        if spool.should_spill() {
            spool = blocking(move || {
                spool.spill();
                spool
            })
            .await;
        }
    }
}

/// The work starts at once.
fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = T> {
    let working = tokio::task::spawn_blocking(work);
    async {
        match working.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(value) => value,
            Err(Ok(payload)) => panic::resume_unwind(payload),
            // The runtime is shutting down, and is about to drop this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
