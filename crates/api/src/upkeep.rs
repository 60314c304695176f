//! The API's work in the background.

use std::time::Duration;

use glacis_control::{ListState, Result};
use glacis_wire::api::{Paging, effect::RouterHealth, pool::PoolFilter};
use jiff::SignedDuration;
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use tokio::time::sleep;
use tracing::{debug, warn};

use crate::{App, metrics::Labels, webhook};

const MEASURE_EVERY: Duration = Duration::from_secs(15);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(5);
const LISTEN_AGAIN_AFTER: Duration = Duration::from_millis(250);
const TIDY_EVERY: SignedDuration = SignedDuration::from_mins(10);

/// Runs until it is dropped.
pub(crate) async fn run(app: &App) {
    let measuring = async {
        loop {
            report("measure the pools and nodes", measure(app).await);
            sleep(MEASURE_EVERY).await;
        }
    };
    let tidying = async {
        loop {
            report("tidy the database", tidy(app).await);
            sleep(TIDY_EVERY.unsigned_abs()).await;
        }
    };
    let beating = async {
        loop {
            report("write to the database", app.control.heartbeat().await);
            sleep(HEARTBEAT_EVERY).await;
        }
    };
    let listening = async {
        loop {
            // The heartbeat warns of a database that is away, and feeds are polled meanwhile.
            if let Err(error) = app.control.hear_replicas().await {
                debug!("could not listen for the other replicas' changes: {error}");
            }
            sleep(LISTEN_AGAIN_AFTER).await;
        }
    };
    let resuming = async {
        loop {
            report("complete another process's import", app.control.resume_import().await);
            sleep(HEARTBEAT_EVERY).await;
        }
    };
    let observe = |name: &str, state| {
        let labels = vec![("blocklist", name.to_owned())];
        app.metrics.blocklist_suspended.get_or_create(&labels).set((state == ListState::Suspended).into());
        app.metrics.blocklist_broken.get_or_create(&labels).set((state == ListState::Broken).into());
    };
    let blocklists = async { tokio::join!(app.blocklists.sweep(&observe), app.blocklists.stay_agreed()) };
    tokio::join!(
        crate::floods::run(app),
        webhook::run(app),
        measuring,
        tidying,
        beating,
        listening,
        resuming,
        blocklists
    );
}

pub(crate) fn report(what: &str, result: Result<(), impl std::error::Error>) {
    if let Err(error) = result {
        warn!("could not {what}: {error}");
    }
}

async fn tidy(app: &App) -> Result<()> {
    if app.control.take_duty("tidy", TIDY_EVERY * 2).await? {
        app.control.prune(app.control.trusted_now()).await?;
        app.control.retire_former_secrets(app.control.trusted_now()).await?;
        app.control.prune_latency(app.control.trusted_now()).await?;
        app.control.roll_up_traffic(app.control.trusted_now()).await?;
    }
    Ok(())
}

async fn measure(app: &App) -> Result<()> {
    let (metrics, mut db) = (&app.metrics, app.control.read().await?);
    let all = Paging { cursor: None, limit: Some(u32::MAX - 1) };
    metrics.state_number.set(db.cursor().await?.number as i64);
    metrics.leased_listed.set(db.leased_and_listed().await? as i64);

    let unconfirmed = db.unconfirmed_sites().await?.into_iter();
    replace(&metrics.site_unconfirmed, unconfirmed.map(|site| (vec![("site", site)], 1)).collect());

    let mut counts = Vec::new();
    for pool in db.pools(&PoolFilter::default(), &all).await?.items {
        for (state, count) in pool.usage.by_state() {
            let labels =
                vec![("site", pool.site.clone()), ("pool", pool.prefix.to_string()), ("state", state.into())];
            counts.push((labels, count as i64));
        }
    }
    replace(&metrics.pool_addresses, counts);

    let nodes = glacis_control::nodes(&mut db, &all).await?.items;
    let label = |id: &String| vec![("node", id.clone())];
    replace(&metrics.node_behind, nodes.iter().map(|node| (label(&node.id), node.behind as i64)).collect());
    replace(
        &metrics.node_lag,
        nodes.iter().map(|node| (label(&node.id), node.lag_ms as i64 / 1000)).collect(),
    );
    replace(
        &metrics.node_seen,
        nodes.iter().map(|node| (label(&node.id), node.seen_at.as_second())).collect(),
    );
    let silent = nodes
        .iter()
        .filter_map(|node| Some((label(&node.id), (node.health? == RouterHealth::Silent).into())));
    replace(&metrics.router_silent, silent.collect());
    Ok(())
}

/// Makes `values` the family's only members.
pub(crate) fn replace(family: &Family<Labels, Gauge>, values: Vec<(Labels, i64)>) {
    family.clear();
    for (labels, value) in values {
        family.get_or_create(&labels).set(value);
    }
}
