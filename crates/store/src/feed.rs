//! The feeds that nodes follow.
//!
//! The table holds the latest entry under each key, and a change gives the row a new, higher number. A batch is
//! read in pages, in the order of numbers, and holds no transaction between them: a row that changes meanwhile
//! turns up again in a later page. So a batch ends on the exact state as of its last page. Its cursor is from
//! before its first page, which at worst makes the next batch repeat something.

use std::time::Duration;

use glacis_model::{
    feed::{Cursor, Entry, FORMAT, Line},
    problem::Code,
};

use crate::{Change, Db, Error, Result, Store, value::json};

const PAGE: u32 = 500;
/// How often a waiting request looks for changes that nothing told it of, such as a restore of SQLite.
const POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub enum Feed<'a> {
    Dns,
    /// What the routers of this site follow.
    Site(&'a str),
}

impl Feed<'_> {
    pub(crate) fn name(self) -> String {
        match self {
            Self::Dns => "dns".to_owned(),
            Self::Site(site) => format!("filter:{site}"),
        }
    }
}

impl Change {
    /// Makes `entry` the one under its key, and tells whether that is news.
    pub(crate) async fn publish(&mut self, feed: Feed<'_>, entry: impl Entry) -> Result<bool> {
        let (key, text) = (json(&entry.key()), json(&entry));
        let put = sql!(
            "INSERT INTO feed VALUES ($1, $2, $3, $4, $5) ON CONFLICT (feed, key) DO UPDATE
             SET number = $3, entry = $4, at = $5 WHERE feed.entry IS NULL OR feed.entry <> $4",
            feed.name(),
            key,
            self.number + 1,
            text,
            self.now
        );
        let rows = self.run(put).await?;
        self.number += rows;
        Ok(rows > 0)
    }

    /// Removes the entry under `key`, and tells whether there was one.
    pub(crate) async fn retract(
        &mut self,
        feed: Feed<'_>,
        key: impl serde::Serialize + Send,
    ) -> Result<bool> {
        let delete = sql!(
            "UPDATE feed SET number = $3, entry = NULL, at = $4 WHERE feed = $1 AND key = $2 AND entry IS NOT NULL",
            feed.name(),
            json(&key),
            self.number + 1,
            self.now
        );
        let rows = self.run(delete).await?;
        self.number += rows;
        Ok(rows > 0)
    }
}

pub(crate) struct Head {
    pub(crate) cursor: Cursor,
    pruned: u64,
}

impl Head {
    /// Whether `cursor` is a point in this database's past.
    pub(crate) fn knows(&self, cursor: Cursor) -> bool {
        self.cursor.follows(cursor)
    }

    /// Whether all the changes since `cursor` are still known.
    fn follows(&self, cursor: Cursor) -> bool {
        self.knows(cursor) && cursor.number >= self.pruned
    }
}

impl Db {
    pub(crate) async fn head(&mut self) -> Result<Head> {
        let row = self.row(sql!("SELECT * FROM head")).await?;
        let row = row.ok_or_else(|| Error::Unreadable("head".to_owned()))?;
        Ok(Head { cursor: read!(row => Cursor { epoch, number }), pruned: row.get("pruned")? })
    }

    /// Where the feeds stand.
    pub async fn cursor(&mut self) -> Result<Cursor> {
        Ok(self.head().await?.cursor)
    }
}

impl Store {
    /// Returns once a node at `after` has something to fetch, or `enough` is ready.
    pub async fn await_news(&self, feed: Feed<'_>, after: Option<Cursor>, enough: impl Future) -> Result<()> {
        let Some(after) = after else { return Ok(()) };
        let (mut published, mut enough) = (self.0.published.subscribe(), std::pin::pin!(enough));
        loop {
            let mut db = self.read().await?;
            let newer = sql!("SELECT 1 FROM feed WHERE feed = $1 AND number > $2", feed.name(), after.number);
            if !db.head().await?.follows(after) || db.exists(newer).await? {
                return Ok(());
            }
            drop(db);
            tokio::select! {
                _ = tokio::time::timeout(POLL, published.changed()) => {}
                _ = &mut enough => return Ok(()),
            }
        }
    }

    /// The changes after `after`, or a snapshot if they are not known.
    pub async fn batch(&self, feed: Feed<'_>, after: Option<Cursor>) -> Result<Batch> {
        let head = self.read().await?.head().await?;
        let after = after.filter(|after| head.follows(*after));
        let begin = Line::<(), ()>::Begin { format: FORMAT, cursor: head.cursor, snapshot: after.is_none() };
        Ok(Batch {
            store: self.clone(),
            feed: feed.name(),
            deletes_after: after.unwrap_or(head.cursor),
            position: after.map_or(0, |after| after.number),
            count: 0,
            lines: Some(json(&begin) + "\n"),
        })
    }
}

/// One batch of a feed, being read.
pub struct Batch {
    store: Store,
    feed: String,
    /// Earlier deletions concern nothing that the node holds.
    deletes_after: Cursor,
    position: u64,
    count: u64,
    /// What the next piece starts with; `None` after the end.
    lines: Option<String>,
}

impl Batch {
    /// The next lines, or `None` when all have been given.
    pub async fn next_lines(&mut self) -> Result<Option<String>> {
        let Some(mut lines) = self.lines.take() else { return Ok(None) };
        let mut db = self.store.read().await?;
        if !db.head().await?.follows(self.deletes_after) {
            return Err(Code::Unavailable.because("the feed was pruned or restored while being read").into());
        }
        // The database joins the lines, since the driver's cost for each row would be most of a snapshot's.
        // A page has each key once, so their order within it does not matter.
        let page = sql!(
            r#"SELECT COUNT(*) AS n, MAX(number) AS last,
                 string_agg(COALESCE('{"put":' || entry, '{"delete":' || key) || $5, '') AS lines
               FROM (SELECT number, key, entry FROM feed WHERE feed = $1 AND number > $2
                 AND (entry IS NOT NULL OR number > $3) ORDER BY number LIMIT $4) page"#,
            self.feed,
            self.position,
            self.deletes_after.number,
            PAGE,
            "}\n"
        );
        let page = db.row(page).await?.ok_or_else(|| Error::Unreadable("feed".to_owned()))?;
        let count: u32 = page.get("n")?;
        lines += &page.get::<Option<String>>("lines")?.unwrap_or_default();
        self.count += u64::from(count);
        if count == PAGE {
            (self.position, self.lines) = (page.get("last")?, Some(String::new()));
        } else {
            lines += &(json(&Line::<(), ()>::End { count: self.count }) + "\n");
        }
        Ok(Some(lines))
    }
}
