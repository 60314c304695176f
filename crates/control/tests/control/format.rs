//! Opening a database, again and with others.

use glacis_control::Control;
use glacis_store::{Error, Location, Store};
use jiff::SignedDuration;
use sqlx::{ConnectOptions, Connection, Executor, PgConnection, sqlite::SqliteConnectOptions};

use crate::{
    database::Backend,
    rig::{Rig, policy},
};

both!(newer_data_is_refused_and_left_alone, only_what_was_committed_is_there_after_a_restart);

async fn newer_data_is_refused_and_left_alone(backend: Backend) {
    let rig = Rig::new(backend).await;
    let newer = "INSERT INTO migrations VALUES (999, 0)";
    match &rig.location {
        Location::Sqlite(path) => {
            let mut connection = SqliteConnectOptions::new().filename(path).connect().await.unwrap();
            connection.execute(newer).await.unwrap();
        }
        Location::Postgres(url) => {
            PgConnection::connect(url).await.unwrap().execute(newer).await.unwrap();
        }
    }
    let before = rig.control.read().await.unwrap().cursor().await.unwrap();

    let mut other = policy();
    other.dns.ttl += 1;
    let opened = Control::open(&rig.location, other).await.map(drop);
    let Err(glacis_control::Error::Store(refusal)) = opened else { panic!("{opened:?}") };
    for result in [Err(refusal), Store::inspect(&rig.location, policy().for_store()).await.map(drop)] {
        assert!(matches!(result, Err(Error::NewerFormat { found: 999, .. })), "{result:?}");
    }
    assert_eq!(rig.control.read().await.unwrap().cursor().await.unwrap(), before);
}

async fn only_what_was_committed_is_there_after_a_restart(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1").await;
    let before = rig.control.read().await.unwrap().cursor().await.unwrap();
    rig.change().await.end_lease(&lease.id).await.unwrap();
    rig.control.close().await;

    let mut db = Control::open(&rig.location, policy()).await.unwrap().read().await.unwrap();
    assert_eq!(db.lease(&lease.id).await.unwrap(), lease);
    assert_eq!(db.cursor().await.unwrap(), before);
}

#[tokio::test]
#[ignore = "needs GLACIS_TEST_POSTGRES"]
async fn postgres_replicas_start_together_and_take_turns() {
    let location = Location::Postgres(Backend::Postgres.new_url().await.unwrap());
    assert_eq!(Store::inspect(&location, policy().for_store()).await.unwrap(), None);
    let (a, b) =
        tokio::try_join!(Control::open(&location, policy()), Control::open(&location, policy())).unwrap();

    let hour = SignedDuration::from_hours(1);
    assert!(a.take_duty("sweep", hour).await.unwrap());
    assert!(!b.take_duty("sweep", hour).await.unwrap());
    assert!(a.take_duty("sweep", SignedDuration::ZERO).await.unwrap());
    assert!(b.take_duty("sweep", hour).await.unwrap());
    assert!(!a.take_duty("sweep", hour).await.unwrap());
}
