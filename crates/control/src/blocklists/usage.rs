//! Counts each list's downloads and queries in the database, so that its limits hold across restarts and replicas.

use futures_util::future::BoxFuture;
use glacis_reputation::{KeptCopy, SharedState};
use glacis_store::{FeedCopy, Store};
use jiff::{SignedDuration, Timestamp};

pub(super) struct StoredUsage(pub(super) Store);

type Answer<'a, T> = BoxFuture<'a, Result<T, String>>;

fn answer<'a, T>(work: impl Future<Output = glacis_store::Result<T>> + Send + 'a) -> Answer<'a, T> {
    Box::pin(async { work.await.map_err(|error| error.to_string()) })
}

impl SharedState for StoredUsage {
    fn kept_copy<'a>(&'a self, list: &'a str, newer_than: Option<Timestamp>) -> Answer<'a, Option<KeptCopy>> {
        answer(async move {
            let copy = self.0.read().await?.feed_copy(list, newer_than).await?;
            Ok(copy.map(|FeedCopy { fetched_at, expires_at, body }| KeptCopy {
                fetched_at,
                expires_at,
                body,
            }))
        })
    }

    fn claim_download<'a>(&'a self, list: &'a str, not_within: SignedDuration) -> Answer<'a, bool> {
        answer(self.0.claim_download(list, not_within))
    }

    fn keep_copy<'a>(&'a self, list: &'a str, copy: KeptCopy) -> Answer<'a, ()> {
        let KeptCopy { fetched_at, expires_at, body } = copy;
        answer(async move { self.0.keep_feed_copy(list, &FeedCopy { fetched_at, expires_at, body }).await })
    }

    fn spend_queries<'a>(&'a self, list: &'a str, wanted: u64, most_today: u64) -> Answer<'a, u64> {
        answer(self.0.spend_queries(list, wanted, most_today))
    }
}
