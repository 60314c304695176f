//! One look at a feed, for a command that follows nothing.

use std::error::Error;

use glacis_client::Client;
use glacis_wire::feed::FeedQuery;
use tokio::io::AsyncReadExt;

use crate::{Replica, batch};

/// Fills `replica` with the feed at `feed_path` as it is now. Nothing is committed unless all of it came.
pub async fn load_snapshot<R: Replica>(
    client: &Client,
    feed_path: &str,
    replica: &mut R,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut lines = Vec::new();
    client.feed(feed_path, &FeedQuery::default()).await?.read_to_end(&mut lines).await?;
    replica.begin(true);
    let summary = batch::replay(&mut &lines[..], replica)?;
    replica.commit(summary.cursor)
}
