//! What the replicas of the API share about each list, so that its limits hold across replicas and restarts.

use std::{
    collections::HashMap,
    future::ready,
    sync::{Mutex, PoisonError},
};

use futures_util::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};

/// The last download of a feed that could be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeptCopy {
    pub fetched_at: Timestamp,
    /// The `Expires` header that the server sent with it.
    pub expires_at: Option<Timestamp>,
    pub body: Vec<u8>,
}

/// State that outlives a process. `list` is always a list's name.
pub trait SharedState: Send + Sync {
    /// The list's copy, unless it was fetched no later than `newer_than`.
    fn kept_copy<'a>(
        &'a self,
        list: &'a str,
        newer_than: Option<Timestamp>,
    ) -> BoxFuture<'a, Result<Option<KeptCopy>, String>>;

    /// Whether the caller may download the list. It may if no claim has been granted for `not_within`.
    fn claim_download<'a>(
        &'a self,
        list: &'a str,
        not_within: SignedDuration,
    ) -> BoxFuture<'a, Result<bool, String>>;

    /// Replaces the list's copy.
    fn keep_copy<'a>(&'a self, list: &'a str, copy: KeptCopy) -> BoxFuture<'a, Result<(), String>>;

    /// Grants as many of `wanted` queries as keep the count of this UTC day within `most_today`, and counts them.
    fn spend_queries<'a>(
        &'a self,
        list: &'a str,
        wanted: u64,
        most_today: u64,
    ) -> BoxFuture<'a, Result<u64, String>>;
}

/// Shared state that lasts only as long as the process does.
#[derive(Default)]
pub struct InMemory(Mutex<HashMap<String, ListState>>);

#[derive(Default)]
struct ListState {
    copy: Option<KeptCopy>,
    claimed_at: Option<Timestamp>,
    queries: u64,
    /// The day on which `queries` were counted.
    day: i64,
}

pub(crate) const DAY_SECONDS: i64 = 24 * 60 * 60;

/// The number of the UTC day.
pub(crate) fn day_of(time: Timestamp) -> i64 {
    time.as_second() / DAY_SECONDS
}

impl InMemory {
    fn with<T: Send + 'static>(
        &self,
        list: &str,
        work: impl FnOnce(&mut ListState) -> T,
    ) -> BoxFuture<'static, Result<T, String>> {
        let mut lists = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Box::pin(ready(Ok(work(lists.entry(list.to_owned()).or_default()))))
    }
}

impl SharedState for InMemory {
    fn kept_copy<'a>(
        &'a self,
        list: &'a str,
        newer_than: Option<Timestamp>,
    ) -> BoxFuture<'a, Result<Option<KeptCopy>, String>> {
        self.with(list, |state| {
            state.copy.as_ref().filter(|copy| Some(copy.fetched_at) > newer_than).cloned()
        })
    }

    fn claim_download<'a>(
        &'a self,
        list: &'a str,
        not_within: SignedDuration,
    ) -> BoxFuture<'a, Result<bool, String>> {
        self.with(list, |state| {
            let now = Timestamp::now();
            let granted = state.claimed_at.is_none_or(|last| now.duration_since(last) >= not_within);
            if granted {
                state.claimed_at = Some(now);
            }
            granted
        })
    }

    fn keep_copy<'a>(&'a self, list: &'a str, copy: KeptCopy) -> BoxFuture<'a, Result<(), String>> {
        self.with(list, |state| state.copy = Some(copy))
    }

    fn spend_queries<'a>(
        &'a self,
        list: &'a str,
        wanted: u64,
        most_today: u64,
    ) -> BoxFuture<'a, Result<u64, String>> {
        self.with(list, |state| {
            let today = day_of(Timestamp::now());
            if state.day != today {
                (state.day, state.queries) = (today, 0);
            }
            let granted = wanted.min(most_today.saturating_sub(state.queries));
            state.queries += granted;
            granted
        })
    }
}
