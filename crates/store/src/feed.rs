//! The feeds that nodes follow.
//!
//! The table holds the latest entry under each key, and a change gives the row a new, higher number. A batch is
//! read in pages, in the order of numbers, and holds no transaction between them: a row that changes meanwhile
//! turns up again in a later page. So a batch ends on the exact state as of its last page. Its cursor is that
//! of its first page, which at worst makes the next batch repeat something.

use std::time::Duration;

use glacis_wire::feed::{Cursor, FORMAT, Line};

use crate::{
    Db, Error, Result, Revision, Store,
    sql::{Row, Sql},
    value::json,
};

const PAGE: u32 = 500;
/// How often a waiting request looks for changes that nothing told it of, such as a restore of SQLite.
const POLL: Duration = Duration::from_secs(1);
/// How long a node waits on a busy feed, or if it is behind again as soon as it has taken a batch. That makes the batches
/// fewer and larger, and leaves the database's time to the changes.
const GATHER: Duration = Duration::from_millis(75);

#[derive(Clone, Copy, Debug)]
pub enum Feed<'a> {
    Dns,
    /// What the routers of this site follow.
    Site(&'a str),
}

impl Feed<'_> {
    pub fn name(self) -> String {
        match self {
            Self::Dns => "dns".to_owned(),
            Self::Site(site) => format!("filter:{site}"),
        }
    }
}

/// Where the database stands.
pub struct Head {
    pub cursor: Cursor,
    pub revision: Revision,
    pruned: u64,
}

impl Head {
    pub(crate) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            cursor: read!(row => Cursor { epoch, number }),
            revision: Revision::read(row)?,
            pruned: row.get("pruned")?,
        })
    }

    /// Whether `cursor` is a point in this database's past.
    pub fn knows(&self, cursor: Cursor) -> bool {
        self.cursor.follows(cursor)
    }

    /// Whether all the changes since `cursor` are still known.
    fn follows(&self, cursor: Cursor) -> bool {
        self.knows(cursor) && cursor.number >= self.pruned
    }
}

impl Db {
    pub async fn head(&mut self) -> Result<Head> {
        Head::read(&self.head_row(sql!("SELECT * FROM head")).await?)
    }

    /// The row of a query that always has one, such as one on `head`.
    pub(crate) async fn head_row(&mut self, query: Sql) -> Result<Row> {
        self.row(query).await?.ok_or_else(|| Error::Unreadable("head".to_owned()))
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
        let (mut enough, mut has_waited) = (std::pin::pin!(enough), false);
        if self.0.news.borrow().is_busy(&feed.name()) {
            let _ = tokio::time::timeout(GATHER, enough).await;
            return Ok(());
        }
        loop {
            let news = self.next_news(feed.name());
            let latest = "SELECT *, (SELECT MAX(feed.number) FROM feed WHERE feed = $1) AS latest FROM head";
            let row = self.glance().await?.head_row(sql!(latest, feed.name())).await?;
            if !Head::read(&row)?.follows(after) {
                return Ok(());
            }
            if row.get::<Option<u64>>("latest")? > Some(after.number) {
                if !has_waited {
                    let _ = tokio::time::timeout(GATHER, enough).await;
                }
                return Ok(());
            }
            tokio::select! {
                _ = tokio::time::timeout(POLL, news) => has_waited = true,
                _ = &mut enough => return Ok(()),
            }
        }
    }

    /// The changes after `after`, or a snapshot if they are not known.
    pub async fn batch(&self, feed: Feed<'_>, after: Option<Cursor>) -> Result<Batch> {
        let feed = feed.name();
        let mut after = after.filter(|after| i64::try_from(after.number).is_ok());
        let (head, page) = loop {
            // The first page of a snapshot needs no deletions, since the node starts with nothing.
            let (position, deletes_after) =
                after.map_or((0, i64::MAX as u64), |after| (after.number, after.number));
            let page = self.page(&feed, position, deletes_after).await?;
            let head = Head::read(&page)?;
            if after.take_if(|after| !head.follows(*after)).is_none() {
                break (head, page);
            }
        };
        let begin = Line::<(), ()>::Begin { format: FORMAT, cursor: head.cursor, snapshot: after.is_none() };
        Ok(Batch {
            store: self.clone(),
            feed,
            revision: head.revision,
            deletes_after: after.unwrap_or(head.cursor),
            count: 0,
            next: Next::First(json(&begin) + "\n", page),
        })
    }

    /// The row of `head`, with the count, the last number and the lines of the entries after `position`.
    async fn page(&self, feed: &str, position: u64, deletes_after: u64) -> Result<Row> {
        // The database joins the lines, since the driver's cost for each row would be most of a snapshot's.
        // A page has each key once, so their order within it does not matter.
        let page = sql!(
            r#"SELECT * FROM head, (SELECT COUNT(*) AS n, MAX(number) AS last,
                 string_agg(COALESCE('{"put":' || entry, '{"delete":' || key) || $5, '') AS lines
               FROM (SELECT number, key, entry FROM feed WHERE feed = $1 AND number > $2
                 AND (entry IS NOT NULL OR number > $3) ORDER BY number LIMIT $4) entries) page"#,
            feed,
            position,
            deletes_after,
            PAGE,
            "}\n"
        );
        self.glance().await?.head_row(page).await
    }
}

enum Next {
    /// The line that begins the batch, and a page that was read already.
    First(String, Row),
    After(u64),
    End,
}

/// One batch of a feed, being read.
pub struct Batch {
    store: Store,
    feed: String,
    /// As of its first page.
    pub revision: Revision,
    /// Earlier deletions concern nothing that the node holds.
    deletes_after: Cursor,
    count: u64,
    next: Next,
}

impl Batch {
    /// The next lines, or `None` when all have been given.
    pub async fn next_lines(&mut self) -> Result<Option<String>> {
        let (mut lines, page) = match std::mem::replace(&mut self.next, Next::End) {
            Next::First(begin, page) => (begin, page),
            Next::After(position) => {
                (String::new(), self.store.page(&self.feed, position, self.deletes_after.number).await?)
            }
            Next::End => return Ok(None),
        };
        if !Head::read(&page)?.follows(self.deletes_after) {
            return Err(Error::FeedMoved);
        }
        let count: u32 = page.get("n")?;
        lines += &page.get::<Option<String>>("lines")?.unwrap_or_default();
        self.count += u64::from(count);
        if count == PAGE {
            self.next = Next::After(page.get("last")?);
        } else {
            lines += &(json(&Line::<(), ()>::End { count: self.count }) + "\n");
        }
        Ok(Some(lines))
    }
}
