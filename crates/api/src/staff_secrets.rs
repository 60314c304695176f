//! The secrets that belonged to staff or to a node when they were last used.
//!
//! Such a secret does not queue behind unknown callers. Requests that bring it at the same moment share one look-up in
//! the database, but only one that began after they arrived, so a revocation takes effect at once.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use glacis_store::Revision;
use glacis_wire::api::token::Token;

/// A secret's token, if it has one, and when that was read.
type Found = Option<(Token, Revision)>;

/// How long a request waits for the look-ups before it. After that it makes its own, so that one dead connection to the
/// database does not hold up all who use the secret.
const PATIENCE: Duration = Duration::from_millis(100);

/// The last look-up of one secret: when it began, and what it found.
pub(crate) struct SharedLookUp<T>(tokio::sync::Mutex<Option<(Instant, T)>>);

impl<T: Clone> SharedLookUp<T> {
    /// What `look_up` gives, or what another look-up gave that began after this call.
    pub(crate) async fn run<E>(&self, look_up: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let arrived = Instant::now();
        let Ok(mut last) = tokio::time::timeout(PATIENCE, self.0.lock()).await else { return look_up.await };
        if let Some((_, found)) = last.as_ref().filter(|(began, _)| *began > arrived) {
            return Ok(found.clone());
        }
        let began = Instant::now();
        let found = look_up.await?;
        *last = Some((began, found.clone()));
        Ok(found)
    }
}

/// Each is kept under its hash.
#[derive(Default)]
pub(crate) struct StaffSecrets(Mutex<HashMap<Vec<u8>, Arc<SharedLookUp<Found>>>>);

impl StaffSecrets {
    fn lock(&self) -> MutexGuard<'_, HashMap<Vec<u8>, Arc<SharedLookUp<Found>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self, hash: &[u8]) -> Option<Arc<SharedLookUp<Found>>> {
        self.lock().get(hash).cloned()
    }

    pub(crate) fn add(&self, hash: Vec<u8>) {
        self.lock().entry(hash).or_insert_with(|| Arc::new(SharedLookUp(None.into())));
    }

    pub(crate) fn remove(&self, hash: &[u8]) {
        self.lock().remove(hash);
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures_util::future::join3;
    use tokio::task::yield_now;

    use super::*;

    async fn finds(value: u32) -> Result<u32, ()> {
        yield_now().await;
        Ok(value)
    }

    #[tokio::test]
    async fn only_a_look_up_that_began_after_a_request_is_shared_with_it() {
        let shared = SharedLookUp(None.into());
        let found = join3(shared.run(finds(1)), shared.run(finds(2)), shared.run(finds(3))).await;
        assert_eq!(found, (Ok(1), Ok(2), Ok(2)));
        assert_eq!(shared.run(finds(4)).await, Ok(4));
    }

    #[tokio::test]
    async fn a_look_up_that_never_ends_holds_up_no_other() {
        let shared = SharedLookUp(None.into());
        tokio::select! {
            biased;
            _ = shared.run(pending::<Result<u32, ()>>()) => unreachable!(),
            found = shared.run(finds(2)) => assert_eq!(found, Ok(2)),
        }
    }
}
