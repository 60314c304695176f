//! The metrics of attacks, and the background work on them and on rules.

use std::time::Duration;

use glacis_control::Result;
use glacis_model::rule::Direction;
use jiff::Timestamp;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::time::{Instant, sleep};

use crate::{
    App,
    metrics::Labels,
    upkeep::{replace, report},
};

const EVERY: Duration = Duration::from_secs(2);
/// The routers' silence may be the API's own absence, so after a start they get this long to report.
const ROUTERS_RETURN: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct FloodMetrics {
    pub(crate) begun: Family<Labels, Counter>,
    ongoing: Family<Labels, Gauge>,
    pub(crate) deliveries: Family<Labels, Counter>,
    waiting: Gauge,
}

impl FloodMetrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        let new = Self::default();
        registry.register("attacks", "Floods that began, by site and direction", new.begun.clone());
        registry.register("attacks_ongoing", "Floods under way, by site and direction", new.ongoing.clone());
        registry.register("webhook_attempts", "Calls of webhooks, by outcome", new.deliveries.clone());
        registry.register(
            "webhook_waiting",
            "Events that the staff's webhooks have yet to take",
            new.waiting.clone(),
        );
        new
    }
}

pub(crate) fn labels(site: &str, direction: Direction) -> Labels {
    let direction = if direction == Direction::Inbound { "inbound" } else { "outbound" };
    vec![("site", site.to_owned()), ("direction", direction.to_owned())]
}

/// Runs until it is dropped.
pub(crate) async fn run(app: &App) {
    let mut up_since = Instant::now();
    loop {
        let result = watch(app, up_since.elapsed() > ROUTERS_RETURN).await;
        if result.is_err() {
            up_since = Instant::now();
        }
        report("keep up with attacks and rules", result);
        sleep(EVERY).await;
    }
}

async fn watch(app: &App, routers_could_report: bool) -> Result<()> {
    app.control.expire_rules(app.control.trusted_now()).await?;
    if routers_could_report {
        app.control.end_silent_attacks(Timestamp::now()).await?;
    }
    let mut db = app.control.read().await?;
    let ongoing = db.ongoing_attacks().await?;
    let counts = ongoing.iter().map(|(site, direction, count)| (labels(site, *direction), *count));
    replace(&app.flood_metrics.ongoing, counts.collect());
    app.flood_metrics.waiting.set(db.waiting_deliveries().await? as i64);
    Ok(())
}
