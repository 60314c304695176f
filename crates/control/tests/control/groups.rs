//! Changes that wait together share a transaction, and each still stands or falls alone.

use std::{collections::BTreeSet, time::Duration};

use futures_util::future::join_all;
use glacis_control::{Change, Control};
use glacis_store::Actor;
use glacis_wire::api::Paging;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use tokio::time::timeout;

use crate::{
    database::Backend,
    rig::{Rig, parse},
};

both!(a_change_that_is_given_up_takes_no_other_with_it, callers_who_leave_at_any_moment_harm_no_other);

async fn creating(store: &Control, customer: &str) -> Change {
    let mut change = store.change(Actor::system()).await.unwrap();
    change.create_customer(&parse(json!({"id": customer}))).await.unwrap();
    change
}

/// The customers beyond the rig's, having checked that the audit log has just those and no gap.
async fn customers(rig: &Rig) -> BTreeSet<String> {
    let (mut db, all) = (rig.control.read().await.unwrap(), Paging { cursor: None, limit: Some(1000) });
    let customers = db.customers(&parse(json!({})), &all).await.unwrap().items;
    let mut customers = BTreeSet::from_iter(customers.into_iter().map(|customer| customer.id));
    let log = db.audit_log(&parse(json!({})), &all).await.unwrap().items;
    assert!(log.iter().map(|entry| entry.id).eq(1..=log.len() as u64));
    let created = log.into_iter().filter(|entry| entry.action == "customer.create");
    assert_eq!(BTreeSet::from_iter(created.map(|entry| entry.subject)), customers);
    customers.remove("acme");
    customers
}

async fn a_change_that_is_given_up_takes_no_other_with_it(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (store, first) = (&rig.control, creating(&rig.control, "first").await);
    tokio::join!(
        async { drop(creating(store, "dropped").await) },
        async { creating(store, "second").await.commit().await.unwrap() },
        async { drop(creating(store, "dropped-last").await) },
        async { first.commit().await.unwrap() },
    );
    assert_eq!(customers(&rig).await, ["first", "second"].map(String::from).into());
    assert_eq!(store.committed(), store.read().await.unwrap().cursor().await.ok());
}

async fn callers_who_leave_at_any_moment_harm_no_other(backend: Backend) {
    let (rig, mut random) = (Rig::new(backend).await, StdRng::seed_from_u64(14));
    let store = &rig.control;
    let plans = Vec::from_iter((0..200).map(|number| (format!("c{number}"), random.random_range(0..3))));
    let callers = plans.iter().map(async |(id, plan)| match plan {
        0 => creating(store, id).await.commit().await.unwrap(),
        1 => drop(creating(store, id).await),
        _ => {
            // This one leaves with a statement under way.
            let mut change = creating(store, id).await;
            let _ = timeout(Duration::ZERO, change.delete_customer("acme")).await;
        }
    });
    join_all(callers).await;
    let committed = plans.into_iter().filter(|(_, plan)| *plan == 0).map(|(id, _)| id);
    assert_eq!(customers(&rig).await, committed.collect());
}
