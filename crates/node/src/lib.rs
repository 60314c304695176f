//! Follows desired state from the API and keeps it on disk.

use glacis_model::feed::{Cursor, Entry};

/// What a node builds from its feed.
///
/// The follower calls these on a thread that may block. Only whole batches reach a replica, first from the
/// copy on disk and then from the API.
pub trait Replica: Send + 'static {
    type Entry: Entry;

    /// Starts a batch. A snapshot replaces all that the replica holds.
    fn begin(&mut self, snapshot: bool);

    fn put(&mut self, entry: Self::Entry);

    fn delete(&mut self, key: <Self::Entry as Entry>::Key);

    /// Puts the batch into effect. After an error the cursor is not acknowledged, and the follower tries
    /// again with a snapshot.
    ///
    /// On a start, the stored snapshot and its journal arrive as one batch, so that no state older than the
    /// last stored one ever takes effect.
    fn commit(&mut self, cursor: Cursor) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;
}
