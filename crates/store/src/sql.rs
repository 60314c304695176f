//! One statement for both databases. SQL text is always static; what users gave is always a parameter.

use std::{fmt::Write, net::IpAddr, str::FromStr, time::Duration};

use futures_util::TryStreamExt;
use glacis_wire::api::{Page, Paging};
use jiff::Timestamp;
use sqlx::{
    Any, AnyConnection, AssertSqlSafe, Row as _, Transaction, ValueRef,
    any::{AnyArguments, AnyRow, AnyTypeInfoKind},
    pool::PoolConnection,
    query::Query,
};
use tokio::sync::OwnedSemaphorePermit;

use crate::{
    Error, Policy, Result, Store,
    value::{FromSql, ToSql, Value},
};

/// Rows in one statement of [`Db::insert`]. SQLite's cost grows with the square of a statement's parameters.
const ROWS_PER_INSERT: usize = 64;
/// Values in the list of one statement of [`Db::rows_among`].
const VALUES_PER_LIST: usize = 256;
/// How many words of a filter are looked for.
const MOST_WORDS: usize = 16;

/// A statement, with the values of `$1`, `$2` and so on.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::sql::Sql::new($text, values![$($value),*])
    };
}

macro_rules! values {
    ($($value:expr),* $(,)?) => {
        vec![$($crate::value::ToSql::to_sql(&$value)),*]
    };
}

/// Builds a struct from the columns named as its fields; those after `;` are given as they are.
macro_rules! read {
    ($row:expr => $type:ident { $($column:ident),* $(; $($rest:tt)*)? }) => {
        $type { $($column: $row.get(stringify!($column))?,)* $($($rest)*)? }
    };
}

#[derive(Clone)]
pub(crate) struct Sql {
    text: String,
    values: Vec<Value>,
}

impl Sql {
    pub(crate) fn new(text: &'static str, values: Vec<Value>) -> Self {
        Self { text: text.to_owned(), values }
    }

    /// Appends text.
    pub(crate) fn push(mut self, text: &'static str) -> Self {
        self.text.push(' ');
        self.text.push_str(text);
        self
    }

    /// Appends text and then a parameter.
    pub(crate) fn bind(self, text: &'static str, value: impl ToSql) -> Self {
        self.push(text).tuple(vec![value.to_sql()])
    }

    /// Appends `AND`, the start of a condition (such as `site =`) and its value, if there is one.
    pub(crate) fn and(self, condition: &'static str, value: Option<impl ToSql>) -> Self {
        match value {
            Some(value) => self.push("AND").bind(condition, value),
            None => self,
        }
    }

    /// Appends the condition that the SQL expression `text` holds each of the words, in any case.
    pub(crate) fn holding_words(self, text: &'static str, words: Option<&str>) -> Self {
        words.into_iter().flat_map(str::split_whitespace).take(MOST_WORDS).fold(self, |sql, word| {
            sql.push("AND lower(").push(text).bind(") LIKE lower", anywhere(word)).push("ESCAPE '!'")
        })
    }

    /// Appends parameters in parentheses, as for `IN`. There must be at least one.
    pub(crate) fn tuple(mut self, values: Vec<Value>) -> Self {
        for (index, value) in values.into_iter().enumerate() {
            self.values.push(value);
            let _ = write!(self.text, "{}${}", if index == 0 { " (" } else { ", " }, self.values.len());
        }
        self.text.push(')');
        self
    }

    /// Appends a list for `IN` that has at least one value. Its last is repeated up to a power of two, so that the
    /// database has few different statements to prepare.
    pub(crate) fn list<T: ToSql>(self, values: &[T]) -> Self {
        self.tuple(padded(values).map(ToSql::to_sql).collect())
    }

    /// Ends a query with a `WHERE` as one page in the order of `column`, whose values are `K`. See [`page`].
    pub(crate) fn paged<K: FromStr + ToSql>(self, column: &'static str, paging: &Paging) -> Result<Self> {
        let sql = match cursor::<K>(paging)? {
            Some(after) => self.push("AND").push(column).bind(">", after),
            None => self,
        };
        Ok(sql.push("ORDER BY").push(column).bind("LIMIT", paging.size() + 1))
    }

    /// The same in the order of a time and then of an address. The cursor is made by [`time_cursor`].
    pub(crate) fn paged_by_time(self, columns: &'static str, paging: &Paging) -> Result<Self> {
        let parse = |cursor: &str| {
            let (time, address) = cursor.split_once('_')?;
            Some(values![time.parse::<i64>().ok()?, address.parse::<IpAddr>().ok()?])
        };
        let sql = match &paging.cursor {
            Some(after) => {
                self.push("AND (").push(columns).push(") >").tuple(parse(after).ok_or(Error::BadCursor)?)
            }
            None => self,
        };
        Ok(sql.push("ORDER BY").push(columns).bind("LIMIT", paging.size() + 1))
    }

    fn into_query(self) -> Query<'static, Any, AnyArguments> {
        self.values.into_iter().fold(sqlx::query(AssertSqlSafe(self.text)), |query, value| match value {
            Value::Int(value) => query.bind(value),
            Value::Text(value) => query.bind(value),
            Value::Bytes(value) => query.bind(value),
        })
    }
}

/// The pattern for `LIKE … ESCAPE '!'` that matches `part` anywhere.
pub(crate) fn anywhere(part: &str) -> String {
    format!("%{}%", part.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

pub(crate) fn time_cursor(time: Timestamp, address: IpAddr) -> String {
    format!("{}_{address}", time.as_millisecond())
}

pub(crate) fn padded<T>(values: &[T]) -> impl Iterator<Item = &T> {
    values.iter().chain(values.last().into_iter().cycle()).take(values.len().next_power_of_two())
}

pub(crate) fn cursor<K: FromStr>(paging: &Paging) -> Result<Option<K>> {
    paging.cursor.as_deref().map(|cursor| cursor.parse().map_err(|_| Error::BadCursor)).transpose()
}

/// The page for what a [`Sql::paged`] query found.
pub(crate) fn page<T>(mut items: Vec<T>, paging: &Paging, key: impl Fn(&T) -> String) -> Page<T> {
    let more = items.len() > paging.size() as usize;
    items.truncate(paging.size() as usize);
    Page { next_cursor: items.last().filter(|_| more).map(key), items }
}

pub(crate) struct Row(AnyRow);

impl Row {
    pub(crate) fn get<T: FromSql>(&self, column: &str) -> Result<T> {
        T::from_sql(self.cell(column)?).ok_or_else(|| Error::Unreadable(column.to_owned()))
    }

    fn cell(&self, column: &str) -> Result<Value> {
        Ok(match self.0.try_get_raw(column)?.type_info().kind() {
            AnyTypeInfoKind::Text => Value::Text(self.0.try_get(column)?),
            AnyTypeInfoKind::Blob => Value::Bytes(self.0.try_get(column)?),
            _ => Value::Int(self.0.try_get(column)?),
        })
    }
}

enum Link {
    Transaction(Transaction<'static, Any>),
    /// Each statement is a transaction of its own.
    Plain(PoolConnection<Any>),
}

impl Link {
    fn connection(&mut self) -> &mut AnyConnection {
        match self {
            Self::Transaction(transaction) => transaction,
            Self::Plain(connection) => connection,
        }
    }
}

/// A transaction. Dropping it rolls it back.
pub struct Db {
    link: Link,
    /// How long a statement may take.
    pub(crate) patience: Option<Duration>,
    pub(crate) store: Store,
    /// The time of all that it does.
    pub now: Timestamp,
    _lane_permit: Option<OwnedSemaphorePermit>,
}

impl Store {
    /// A consistent view for reading.
    pub async fn read(&self) -> Result<Db> {
        let begin = if self.0.postgres { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" } else { "BEGIN" };
        let permit = self.queue(false).await;
        Ok(self.db(Link::Transaction(self.0.readers.begin_with(begin).await?), permit))
    }

    /// A cheaper [`Self::read`], in which each statement sees the latest commit.
    pub async fn glance(&self) -> Result<Db> {
        let permit = self.queue(false).await;
        Ok(self.db(Link::Plain(self.0.readers.acquire().await?), permit))
    }

    /// Runs one statement that writes, with no transaction around it, and tells how many rows it changed.
    pub(crate) async fn write_alone(&self, sql: Sql) -> Result<u64> {
        self.db(Link::Plain(self.0.urgent_writers.acquire().await?), None).run(sql).await
    }

    /// For writing what is neither desired state nor audited, such as counters. See also [`Self::change`].
    pub async fn write(&self) -> Result<Db> {
        self.write_through(&self.0.writers).await
    }

    /// A [`Self::write`] that does not queue behind routers' reports.
    pub async fn write_urgently(&self) -> Result<Db> {
        self.write_through(&self.0.urgent_writers).await
    }

    async fn write_through(&self, pool: &sqlx::AnyPool) -> Result<Db> {
        let begin = if self.0.postgres { "BEGIN ISOLATION LEVEL READ COMMITTED" } else { "BEGIN IMMEDIATE" };
        let permit = self.queue(true).await;
        Ok(self.db(Link::Transaction(pool.begin_with(begin).await?), permit))
    }

    fn db(&self, link: Link, permit: Option<OwnedSemaphorePermit>) -> Db {
        Db { link, patience: None, store: self.clone(), now: now(), _lane_permit: permit }
    }
}

/// The time, as precise as it is stored.
pub(crate) fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

async fn within<T>(patience: Option<Duration>, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let Some(patience) = patience else { return Ok(work.await?) };
    Ok(tokio::time::timeout(patience, work).await.map_err(|late| sqlx::Error::Io(late.into()))??)
}

impl Db {
    pub(crate) fn policy(&self) -> &Policy {
        &self.store.0.policy
    }

    /// Runs a statement, and tells how many rows it changed.
    pub(crate) async fn run(&mut self, sql: Sql) -> Result<u64> {
        Ok(within(self.patience, sql.into_query().execute(self.link.connection())).await?.rows_affected())
    }

    /// Runs statements that take no parameters.
    pub(crate) async fn script(&mut self, script: String) -> Result<()> {
        let running = sqlx::Executor::execute(self.link.connection(), sqlx::raw_sql(AssertSqlSafe(script)));
        within(self.patience, running).await.map(drop)
    }

    pub(crate) async fn rows(&mut self, sql: Sql) -> Result<Vec<Row>> {
        let rows = within(self.patience, sql.into_query().fetch_all(self.link.connection())).await?;
        Ok(rows.into_iter().map(Row).collect())
    }

    /// Hands over each row as it arrives, for results that may not fit in memory.
    pub(crate) async fn each(&mut self, sql: Sql, mut take: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let mut rows = sql.into_query().fetch(self.link.connection());
        while let Some(row) = rows.try_next().await? {
            take(&Row(row))?;
        }
        Ok(())
    }

    pub(crate) async fn row(&mut self, sql: Sql) -> Result<Option<Row>> {
        Ok(self.rows(sql).await?.into_iter().next())
    }

    /// Each row, as `read` makes it.
    pub(crate) async fn all<T>(&mut self, sql: Sql, read: fn(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.rows(sql).await?.iter().map(read).collect()
    }

    /// The first row, as `read` makes it.
    pub(crate) async fn first<T>(&mut self, sql: Sql, read: fn(&Row) -> Result<T>) -> Result<Option<T>> {
        self.row(sql).await?.as_ref().map(read).transpose()
    }

    /// Runs a statement that ends in `IN` for any number of values, and gives its rows as `read` makes them.
    pub(crate) async fn rows_among<V: ToSql + Sync, T>(
        &mut self,
        sql: Sql,
        values: &[V],
        read: fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        for values in values.chunks(VALUES_PER_LIST) {
            found.extend(self.all(sql.clone().list(values), read).await?);
        }
        Ok(found)
    }

    /// The same for a statement that gives no rows.
    pub(crate) async fn run_among<V: ToSql + Sync>(&mut self, sql: Sql, values: &[V]) -> Result<()> {
        self.rows_among(sql, values, |_| Ok(())).await.map(drop)
    }

    pub(crate) async fn exists(&mut self, sql: Sql) -> Result<bool> {
        Ok(self.row(sql.push("LIMIT 1")).await?.is_some())
    }

    /// The column `n` of a query such as `SELECT COUNT(*) AS n`; 0 for no row or a null.
    pub(crate) async fn count(&mut self, sql: Sql) -> Result<u64> {
        let row = self.row(sql).await?;
        Ok(row.map(|row| row.get::<Option<u64>>("n")).transpose()?.flatten().unwrap_or(0))
    }

    /// Inserts many rows: `head` ends in `VALUES`, and `tail` follows the rows.
    pub(crate) async fn insert(
        &mut self,
        head: &'static str,
        rows: Vec<Vec<Value>>,
        tail: &'static str,
    ) -> Result<()> {
        self.insert_with(|| sql!(head), rows, tail).await
    }

    pub(crate) async fn insert_with(
        &mut self,
        head: impl Fn() -> Sql,
        rows: Vec<Vec<Value>>,
        tail: &'static str,
    ) -> Result<()> {
        let mut rows = rows.into_iter();
        while let Some(first) = rows.next() {
            let more = rows.by_ref().take(ROWS_PER_INSERT - 1);
            let sql = more.fold(head().tuple(first), |sql, row| sql.push(",").tuple(row));
            self.run(sql.push(tail)).await?;
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        match self.link {
            Link::Transaction(transaction) => within(self.patience, transaction.commit()).await,
            Link::Plain(_) => Ok(()),
        }
    }
}
