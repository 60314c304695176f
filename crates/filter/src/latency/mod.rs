//! Measures the round trips to the other sites and to cities. The API says what to probe, in its answer to each report.

mod echo;

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::atomic::AtomicU64,
    time::Duration,
};

use glacis_client::{Call, Client, Method};
use glacis_model::net::is_public;
use glacis_wire::api::latency::{PROBES_PER_REPORT, ProbePlan, ProbeReport, ProbeResult, TargetKind};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::{
    task::{block_in_place, spawn_blocking},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use crate::{
    error::{Error, chain},
    shared::Shared,
    sync::own_addresses,
};

/// How soon it asks again for its first plan.
const RETRY_AFTER: Duration = Duration::from_secs(5);
const SHORTEST_INTERVAL_MS: u32 = 100;

type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Default)]
pub(crate) struct LatencyMetrics {
    probes: Family<Labels, Counter>,
    lost: Family<Labels, Counter>,
    round_trip: Family<Labels, Gauge<f64, AtomicU64>>,
}

impl LatencyMetrics {
    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("probes", "Latency probes sent, by target", self.probes.clone());
        registry.register("probes_lost", "Latency probes that got no reply", self.lost.clone());
        registry.register(
            "round_trip_seconds",
            "The median of the latest probes, if any got a reply",
            self.round_trip.clone(),
        );
    }

    fn record(&self, site: &str, results: &[ProbeResult]) {
        let mut round_trips = HashMap::<Labels, Vec<u32>>::new();
        for ProbeResult { target, lost, micros } in results {
            let kind = if target.kind == TargetKind::Site { "site" } else { "city" };
            let labels = [
                ("from", site),
                ("kind", kind),
                ("target", &target.id),
                ("family", &target.family().to_string()),
            ]
            .map(|(name, value)| (name, value.to_owned()))
            .to_vec();
            self.probes.get_or_create(&labels).inc_by(u64::from(*lost) + micros.len() as u64);
            self.lost.get_or_create(&labels).inc_by((*lost).into());
            round_trips.entry(labels).or_default().extend(micros);
        }
        self.round_trip.clear();
        for (labels, mut micros) in round_trips.into_iter().filter(|(_, micros)| !micros.is_empty()) {
            micros.sort_unstable();
            self.round_trip.get_or_create(&labels).set(f64::from(micros[micros.len() / 2]) / 1e6);
        }
    }
}

/// Where the other sites are to probe this router: the addresses that the config names or else, of each family, a public
/// one. That of an uplink comes first, since another may be a gateway that the site's routers share.
fn own_addresses(shared: &Shared) -> Result<(Option<Ipv4Addr>, Option<Ipv6Addr>), Error> {
    let (named, uplinks) = {
        let config = &shared.engine().config;
        (config.probe_addresses.clone(), config.uplink_list()?)
    };
    let mut own = own_addresses::by_interface()?;
    own.sort_by_key(|(interface, _)| {
        !uplinks.iter().any(|uplink| interface.split('.').next() == Some(&uplink.interface))
    });
    let public = own.into_iter().map(|(_, address)| address).filter(|address| is_public(*address));
    let (mut ipv4, mut ipv6) = (None, None);
    for address in named.unwrap_or_else(|| public.collect()) {
        match address {
            IpAddr::V4(address) => ipv4 = ipv4.or(Some(address)),
            IpAddr::V6(address) => ipv6 = ipv6.or(Some(address)),
        }
    }
    Ok((ipv4, ipv6))
}

/// Probes and reports until it is dropped. While the API is away it keeps to its last plan, for the metrics alone.
pub(crate) async fn run(
    shared: Shared,
    metrics: LatencyMetrics,
    client: Client,
    site: String,
    router: String,
) -> Result<(), Error> {
    let Ok(router) = router.parse::<glacis_model::names::Id>() else { return std::future::pending().await };
    let stop = CancellationToken::new();
    let _stop_probing = stop.drop_guard_ref();
    let (mut plan, mut results, mut has_warned) = (None::<ProbePlan>, Vec::new(), false);
    loop {
        let (ipv4, ipv6) = block_in_place(|| own_addresses(&shared)).unwrap_or_default();
        let report =
            ProbeReport { router: router.clone(), ipv4, ipv6, results: std::mem::take(&mut results) };
        match client.call(&Call::new(Method::POST, &["sites", &site, "probes"]).body(&report)).await {
            Ok(next) => plan = Some(next),
            // The feed's follower warns of an API that is away or refuses the token.
            Err(error) => debug!("could not report the latency probes: {}", chain(&error)),
        }
        let Some(mut plan) = plan.clone() else {
            sleep(RETRY_AFTER).await;
            continue;
        };
        plan.interval_ms = plan.interval_ms.max(SHORTEST_INTERVAL_MS);
        let pause = Duration::from_millis(plan.interval_ms.into()) * PROBES_PER_REPORT;
        if !plan.targets.is_empty() {
            let stop = stop.clone();
            match spawn_blocking(move || echo::probe(&plan, &stop))
                .await
                .unwrap_or_else(|panic| Err(panic.into()))
            {
                Ok(probed) => results = probed,
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    warn!("could not send latency probes, which takes CAP_NET_RAW: {error}");
                }
                Err(_) => {}
            }
        }
        metrics.record(&site, &results);
        if results.is_empty() {
            sleep(pause).await;
        }
    }
}
