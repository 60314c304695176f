//! What is in effect on this router: for the API, the metrics and `/readyz`.

use std::{sync::Arc, time::Duration};

use glacis_client::{Call, Client, Method};
use glacis_packet::{maps::ROUTER_SLOT, reason::job};
use glacis_wire::{
    filter_state::Mode,
    router_status::{JobModes, REPORT_EVERY_SECONDS, RouterStatus, UnplacedLeases},
    uplink::UplinkStatus,
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, gauge::ConstGauge},
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::warn;

use crate::{
    error::{Error, chain},
    kernel::tables::Tables,
    uplinks,
};

/// A burst of changes makes at most one report in this time.
const LEAST_PAUSE: Duration = Duration::from_millis(200);

/// Clones share one status.
#[derive(Clone, Debug)]
pub struct Status(Arc<watch::Sender<RouterStatus>>);

impl Status {
    pub(crate) fn new(router: &str) -> Self {
        Self(Arc::new(watch::Sender::new(RouterStatus {
            router: router.to_owned(),
            mode: Mode::Enforce,
            has_state: false,
            jobs: job_modes(0),
            attachments: Vec::new(),
            routes: None,
            unplaced_leases: UnplacedLeases::default(),
            uplinks: Vec::new(),
            flowspec: None,
            diversion: None,
        })))
    }

    /// Why traffic passes this router unfiltered: a line for each such interface.
    pub fn problems(&self) -> Vec<String> {
        let attachments = &self.0.borrow().attachments;
        let lines = attachments
            .iter()
            .map(|on| Some(format!("{} is not filtered: {}", on.interface, on.problem.as_ref()?)));
        lines.flatten().collect()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut RouterStatus)) {
        self.0.send_if_modified(|status| {
            let before = status.clone();
            change(status);
            *status != before
        });
    }

    /// Returns those whose level has changed. Only they make a report at once; new rates wait for the next one.
    pub(crate) fn set_uplinks(&self, uplinks: Vec<UplinkStatus>) -> Vec<UplinkStatus> {
        let mut changed = Vec::new();
        self.0.send_if_modified(|status| {
            let former = std::mem::replace(&mut status.uplinks, uplinks);
            let level_of = |name: &str| former.iter().find(|old| old.name == name).map(|old| old.level);
            let has_changed =
                |uplink: &&UplinkStatus| uplink.level != level_of(&uplink.name).unwrap_or_default();
            changed.extend(status.uplinks.iter().filter(has_changed).cloned());
            !changed.is_empty() || former.len() != status.uplinks.len()
        });
        changed
    }

    pub(crate) fn now(&self) -> RouterStatus {
        self.0.borrow().clone()
    }

    /// Takes the modes from the maps, which can differ from the config until the site's state has arrived.
    pub(crate) fn read_modes(&self, tables: &Tables) {
        let monitored = tables.slot_config(ROUTER_SLOT).monitor.get();
        self.update(|status| {
            status.mode = router_mode(monitored);
            status.jobs = job_modes(monitored);
            status.has_state = tables.has_site();
        });
    }

    /// Tells the API of each change, and repeats the status so that the API can tell a silent router.
    pub(crate) async fn report(self, client: Client, site: String) -> Result<(), Error> {
        let (mut status, every) = (self.0.subscribe(), Duration::from_secs(REPORT_EVERY_SECONDS));
        let mut was_refused = false;
        loop {
            let body = serde_json::json!(*status.borrow_and_update());
            let call = Call::new(Method::POST, &["sites", &site, "status"]).body(&body);
            let answer = timeout(every, client.call::<serde_json::Value>(&call)).await;
            // That the API cannot be reached at all is for the feed's follower to log.
            if let Ok(Err(error @ glacis_client::Error::Refused(_))) = &answer
                && !was_refused
            {
                warn!("the API refuses this router's status: {}", chain(error));
            }
            was_refused = matches!(answer, Ok(Err(glacis_client::Error::Refused(_))));
            sleep(LEAST_PAUSE).await;
            let pause = if matches!(answer, Ok(Ok(_))) { every } else { Duration::from_secs(1) };
            let _ = timeout(pause, status.changed()).await;
        }
    }
}

/// Only a router's own `mode` sets every bit of `monitored`.
pub(crate) fn router_mode(monitored: u32) -> Mode {
    if monitored == job::ALL { Mode::Monitor } else { Mode::Enforce }
}

/// `monitored` has a bit for each job that only counts.
pub(crate) fn job_modes(monitored: u32) -> JobModes {
    let mode = |job: u32| if monitored & job == 0 { Mode::Enforce } else { Mode::Monitor };
    JobModes { ddos: mode(job::DDOS), smtp: mode(job::SMTP), source: mode(job::SOURCE) }
}

impl Collector for Status {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let status = self.now();
        uplinks::metrics::encode(&status, &mut encoder)?;
        let RouterStatus { jobs, attachments, routes, .. } = status;
        let mut gauges = |name, help, label, values: &[(&str, i64)]| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            values.iter().try_for_each(|&(key, value)| {
                let key = key.replace('\\', "\\\\").replace('"', "\\\"");
                ConstGauge::new(value).encode(family.encode_family(&[(label, key)])?)
            })
        };
        let attached =
            Vec::from_iter(attachments.iter().map(|on| (on.interface.as_str(), on.problem.is_none().into())));
        gauges("attached", "1 if the filter sees the interface's traffic.", "interface", &attached)?;
        let jobs = [("ddos", jobs.ddos), ("smtp", jobs.smtp), ("source", jobs.source)];
        let enforcing = jobs.map(|(job, mode)| (job, (mode == Mode::Enforce).into()));
        gauges(
            "enforcing",
            "1 if the job drops packets, and 0 if it only counts them.",
            "job_name",
            &enforcing,
        )?;
        let Some(routes) = routes else { return Ok(()) };
        let counts = [("installed", routes.installed as i64), ("failed", routes.failed as i64)];
        gauges("routes", "Routes to leased addresses.", "state", &counts)?;
        let forwarding = [("ipv4", routes.forwards_ipv4.into()), ("ipv6", routes.forwards_ipv6.into())];
        gauges("forwarding", "1 if the router forwards this family.", "family", &forwarding)
    }
}
