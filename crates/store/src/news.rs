//! Wakes the requests that wait for a feed, when this replica or another has changed that feed.

use std::collections::{BTreeSet, HashMap};

use sqlx::postgres::PgListener;

use crate::{Location, Result, Store};

/// Stands for every feed.
pub(crate) const ALL_FEEDS: &str = "*";
/// PostgreSQL limits a notification to 8,000 bytes.
const MAX_NAMED_FEEDS: usize = 64;

/// How often each feed has been announced.
#[derive(Default)]
pub(crate) struct News(HashMap<String, u64>);

impl News {
    fn of(&self, feed: &str) -> u64 {
        [feed, ALL_FEEDS].iter().filter_map(|name| self.0.get(*name)).sum()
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
        self.0
            .news
            .send_modify(|news| feeds.for_each(|feed| *news.0.entry(feed.to_owned()).or_default() += 1));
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
