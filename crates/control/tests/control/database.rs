//! An empty database for each test. The API's tests use this file too.

use std::{
    process,
    sync::atomic::{AtomicU32, Ordering},
};

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Backend {
    Sqlite,
    Postgres,
}

/// Runs each of these `async fn(Backend)` as two tests.
macro_rules! both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test($crate::database::Backend::Sqlite).await;
            }

            #[tokio::test]
            #[ignore = "needs GLACIS_TEST_POSTGRES"]
            async fn postgres() {
                super::$test($crate::database::Backend::Postgres).await;
            }
        }
    )*};
}

impl Backend {
    /// The URL of a new PostgreSQL schema, or `None` for SQLite.
    pub(crate) async fn new_url(self) -> Option<String> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        if self == Self::Sqlite {
            return None;
        }
        let url = std::env::var("GLACIS_TEST_POSTGRES").expect("GLACIS_TEST_POSTGRES is a postgres:// URL");
        let schema = format!("test_{}_{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let create = format!("DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}");
        PgConnection::connect(&url).await.unwrap().execute(AssertSqlSafe(create)).await.unwrap();
        Some(format!("{url}{}options=-c%20search_path%3D{schema}", if url.contains('?') { '&' } else { '?' }))
    }
}
