//! Follows desired state from the API and keeps it on disk.

mod applied;
mod batch;
mod disk;
mod follower;
mod snapshot;
mod spool;
mod status;

use std::{io, path::PathBuf};

use glacis_wire::{
    feed::{Cursor, Entry},
    held_state::HeldLease,
};

pub use crate::{
    disk::{Inspection, inspect},
    follower::Follower,
    snapshot::load_snapshot,
    status::Status,
};

/// Why a node cannot use its directory.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("could not use {}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("another process is using {}; give each process its own state_dir", dir.display())]
    InUse { dir: PathBuf },
    #[error(
        "{} has format {found}, and this version of Glacis reads up to {}; upgrade Glacis, or remove the file \
         to fetch the state again",
        path.display(),
        disk::FORMAT
    )]
    NewerFormat { path: PathBuf, found: u32 },
}

/// An error with all its causes, on one line.
fn chain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// What a node builds from its feed.
///
/// The follower calls these on a thread that may block. Only whole batches reach a replica, first from the
/// copy on disk and then from the API.
pub trait Replica: Send + 'static {
    type Entry: Entry;

    /// Whether to start from a copy that is known to lack changes, because the disk was full or the journal
    /// is damaged. Old names are better than none; an old port-25 grant is not.
    const STARTS_FROM_STALE: bool = false;

    /// Starts a batch. A snapshot replaces all that the replica holds, and so does the batch that follows
    /// one that failed.
    fn begin(&mut self, snapshot: bool);

    fn put(&mut self, entry: Self::Entry);

    fn delete(&mut self, key: <Self::Entry as Entry>::Key);

    /// Puts the batch into effect. After an error the cursor is not acknowledged, and the follower tries
    /// again with a snapshot.
    ///
    /// On a start, the stored snapshot and its journal arrive as one batch, so that no state older than the
    /// last stored one ever takes effect.
    fn commit(&mut self, cursor: Cursor) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;

    /// The leases in effect, for an API whose database has lost changes. Only a router has any to give.
    fn held_leases(&self) -> Option<Vec<HeldLease>> {
        None
    }
}
