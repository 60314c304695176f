//! Wakes the requests that wait for a feed, when this replica or another has changed that feed.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use sqlx::postgres::PgListener;

use crate::{Location, Result, Store};

/// Stands for every feed.
pub(crate) const ALL_FEEDS: &str = "*";
/// PostgreSQL limits a notification to 8,000 bytes.
const MAX_NAMED_FEEDS: usize = 64;

/// A feed is busy while it has been announced this often within [`BUSY_WITHIN`].
const BUSY_AFTER: usize = 4;
const BUSY_WITHIN: Duration = Duration::from_millis(80);

#[derive(Default)]
struct Announced {
    count: u64,
    /// The times of the last few, each at its count's place.
    times: [Option<Instant>; BUSY_AFTER],
}

/// How often each feed has been announced.
#[derive(Default)]
pub(crate) struct News(HashMap<String, Announced>);

impl News {
    fn of(&self, feed: &str) -> u64 {
        [feed, ALL_FEEDS].iter().filter_map(|name| Some(self.0.get(*name)?.count)).sum()
    }

    fn add(&mut self, feed: &str) {
        let Announced { count, times } = self.0.entry(feed.to_owned()).or_default();
        *count += 1;
        times[*count as usize % BUSY_AFTER] = Some(Instant::now());
    }

    pub(crate) fn is_busy(&self, feed: &str) -> bool {
        let is_recent = |time: &Option<Instant>| time.is_some_and(|time| time.elapsed() < BUSY_WITHIN);
        self.0.get(feed).is_some_and(|announced| announced.times.iter().all(is_recent))
    }
}

/// The text of a notification: who sends it, and then the feeds.
pub(crate) fn notice(replica: &str, feeds: &BTreeSet<String>) -> String {
    if feeds.len() > MAX_NAMED_FEEDS {
        return format!("{replica} {ALL_FEEDS}");
    }
    feeds.iter().fold(replica.to_owned(), |text, feed| text + " " + feed)
}

impl Store {
    pub(crate) fn announce<'a>(&self, feeds: impl Iterator<Item = &'a str>) {
        self.0.news.send_modify(|news| feeds.for_each(|feed| news.add(feed)));
    }

    /// A future that is ready once `feed` has been announced after this call.
    pub(crate) fn next_news(&self, feed: String) -> impl Future<Output = ()> + use<> {
        let mut news = self.0.news.subscribe();
        let seen = news.borrow().of(&feed);
        async move { drop(news.wait_for(|news| news.of(&feed) != seen).await) }
    }

    /// Passes on what the other replicas announce. It returns only if the connection fails.
    pub async fn hear_replicas(&self) -> Result<()> {
        let Location::Postgres(url) = &self.0.location else { return std::future::pending().await };
        let mut listener = PgListener::connect(url).await?;
        let channel: String =
            sqlx::query_scalar("SELECT CAST(current_schema() AS TEXT)").fetch_one(&mut listener).await?;
        listener.listen(&channel).await?;
        loop {
            // Anything may have been announced while the connection was down.
            self.announce([ALL_FEEDS].into_iter());
            while let Some(notice) = listener.try_recv().await? {
                let mut words = notice.payload().split(' ');
                if words.next() != Some(&self.0.replica) {
                    self.announce(words);
                }
            }
        }
    }
}
