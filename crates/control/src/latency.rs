//! Latency: tells each router what to probe, adds up what it reports, and works out the matrix.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use glacis_model::names::Label;
use glacis_store::{Db, Feed, Histogram, ProbeDay, Probed, ProbedRouter};
use glacis_wire::{
    api::latency::{
        LONGEST_ROUND_TRIP_MICROS, Latency, LatencyMatrix, LatencyTarget, PROBES_PER_REPORT, ProbePlan,
        ProbeReport, ProbeResult, ProbeTarget, Reachability, SetLatencyTarget, TargetKind,
    },
    problem::{Code, Problem},
    samples::DAY,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{Change, Control, Result, error::refuse, nodes::admit_node};

/// The matrix covers this many days in UTC, today included.
const DAYS: i64 = 30;
const MAX_TARGETS: usize = 100;
/// The most routers of one site that are probed.
const ROUTERS_PER_SITE: usize = 4;

fn first_day(now: Timestamp) -> i64 {
    now.as_second() / DAY - (DAYS - 1)
}

/// A report from before this time is not the latest of a router that runs. It allows for one that was lost.
fn fresh_since(now: Timestamp, interval: SignedDuration) -> Timestamp {
    now - (interval * PROBES_PER_REPORT as i32
        + SignedDuration::from_micros(LONGEST_ROUND_TRIP_MICROS.into()))
        * 3
}

fn addresses(ipv4: Option<Ipv4Addr>, ipv6: Option<Ipv6Addr>) -> impl Iterator<Item = IpAddr> {
    ipv4.map(IpAddr::V4).into_iter().chain(ipv6.map(IpAddr::V6))
}

fn check_addresses(ipv4: Option<Ipv4Addr>, ipv6: Option<Ipv6Addr>) -> Result<()> {
    for address in addresses(ipv4, ipv6) {
        let (field, is_local) = match address {
            IpAddr::V4(address) => ("ipv4", address.is_broadcast() || address.is_link_local()),
            IpAddr::V6(address) => {
                ("ipv6", address.is_unicast_link_local() || address.to_ipv4_mapped().is_some())
            }
        };
        if is_local || address.is_unspecified() || address.is_loopback() || address.is_multicast() {
            return refuse(
                Code::Invalid,
                format!("{field}: {address} is not the address of a host elsewhere"),
            );
        }
    }
    Ok(())
}

/// What the routers of `site` probe: the cities, and the other sites.
fn targets_of(
    site: &str,
    cities: &[LatencyTarget],
    routers: &[ProbedRouter],
    fresh: Timestamp,
) -> Vec<ProbeTarget> {
    let mut targets = Vec::new();
    let mut add = |kind, id: &str, ipv4, ipv6| {
        targets.extend(addresses(ipv4, ipv6).map(|address| ProbeTarget { kind, id: id.to_owned(), address }));
    };
    for peers in routers.chunk_by(|one, other| one.site == other.site).filter(|peers| peers[0].site != site) {
        // A router that is down says nothing about the path to its site, unless the whole site is down.
        let offered = peers.iter().filter(|router| router.ipv4.is_some() || router.ipv6.is_some());
        let any_runs = offered.clone().any(|router| router.seen_at >= fresh);
        for router in offered.filter(|router| router.seen_at >= fresh || !any_runs).take(ROUTERS_PER_SITE) {
            add(TargetKind::Site, &router.site, router.ipv4, router.ipv6);
        }
    }
    cities.iter().for_each(|city| add(TargetKind::City, &city.id, city.ipv4, city.ipv6));
    targets
}

fn probed(target: &ProbeTarget) -> Probed {
    (target.kind, target.id.clone(), target.family())
}

/// All that one site's routers have measured of one target.
#[derive(Default)]
struct Total {
    lost: u64,
    round_trips: Histogram,
    /// For each router that has reported lately, whether that report had a reply.
    answered: BTreeMap<String, bool>,
}

impl Total {
    fn state(&self) -> Reachability {
        match self.answered.values().max() {
            Some(true) => Reachability::Reachable,
            Some(false) => Reachability::Unreachable,
            None => Reachability::Unknown,
        }
    }
}

/// `interval` is the time between a router's probes of one address.
pub async fn latency_matrix(db: &mut Db, interval: SignedDuration) -> Result<LatencyMatrix> {
    let (now, mut totals) = (db.now, BTreeMap::<_, Total>::new());
    let fresh = fresh_since(now, interval);
    db.each_probe_day(first_day(now), |site, router, probed, day| {
        let total = totals.entry((site, probed)).or_default();
        total.lost += day.lost;
        total.round_trips.merge(&day.round_trips);
        total.answered.extend((day.probed_at >= fresh).then_some((router, day.answered)));
    })
    .await?;
    let (sites, cities, routers) =
        (db.all_sites().await?, db.latency_targets().await?, db.probed_routers().await?);
    let mut items = Vec::new();
    for site in &sites {
        for key in BTreeSet::from_iter(targets_of(&site.id, &cities, &routers, fresh).iter().map(probed)) {
            let total = totals.remove(&(site.id.clone(), key.clone())).unwrap_or_default();
            let ((kind, target, family), state, samples) =
                (key, total.state(), total.lost + total.round_trips.count());
            let city = match kind {
                TargetKind::Site => sites.iter().find(|other| other.id == target).map(|other| &other.city),
                TargetKind::City => cities.iter().find(|city| city.id == target).map(|city| &city.city),
            };
            let median = total.round_trips.median_micros().filter(|_| state == Reachability::Reachable);
            items.push(Latency {
                site: site.id.clone(),
                city: city.cloned().unwrap_or_default(),
                kind,
                target,
                family,
                state,
                median_ms: median.map(|micros| micros.round() / 1000.0),
                loss: (samples > 0).then(|| total.lost as f64 / samples as f64),
                samples,
            });
        }
    }
    Ok(LatencyMatrix { items, at: now })
}

impl Control {
    /// Adds a router's results to its day, and tells it what to probe next.
    pub async fn record_probes(
        &self,
        site: &str,
        report: &ProbeReport,
        interval: SignedDuration,
    ) -> Result<ProbePlan> {
        check_addresses(report.ipv4, report.ipv6)?;
        let mut db = self.write().await?;
        let (now, router) = (db.now, &*report.router);
        db.site(site).await?;
        admit_node(&mut db, Feed::Site(site), router, site).await?;
        db.save_probed_router(site, report).await?;
        let targets = targets_of(
            site,
            &db.latency_targets().await?,
            &db.probed_routers().await?,
            fresh_since(now, interval),
        );

        let day = now.as_second() / DAY;
        let (mut stored, mut changed) =
            (BTreeMap::from_iter(db.probes_on(site, router, day).await?), BTreeMap::new());
        // An address that has left the plan meanwhile is no longer the target's.
        let planned = HashSet::<&ProbeTarget>::from_iter(&targets);
        for ProbeResult { target, lost, micros } in
            report.results.iter().filter(|result| planned.contains(&result.target))
        {
            let probes = changed.entry(probed(target)).or_insert_with_key(|key| ProbeDay {
                probed_at: now,
                answered: false,
                ..stored.remove(key).unwrap_or_default()
            });
            probes.lost += u64::from(*lost);
            probes.answered |= !micros.is_empty();
            micros.iter().for_each(|micros| probes.round_trips.add(*micros.min(&LONGEST_ROUND_TRIP_MICROS)));
        }
        db.save_probes(site, router, day, &changed).await?;
        db.commit().await?;
        Ok(ProbePlan { interval_ms: interval.as_millis() as u32, targets })
    }

    pub async fn prune_latency(&self, now: Timestamp) -> Result<()> {
        let mut db = self.write().await?;
        db.prune_latency(first_day(now), now - SignedDuration::from_secs(DAYS * DAY)).await?;
        Ok(db.commit().await?)
    }
}

impl Change {
    pub async fn set_latency_target(&mut self, id: &Label, set: &SetLatencyTarget) -> Result<LatencyTarget> {
        let SetLatencyTarget { ipv4, ipv6, .. } = *set;
        if ipv4.is_none() && ipv6.is_none() {
            return refuse(Code::Invalid, "ipv4: a target needs an IPv4 or an IPv6 address");
        }
        check_addresses(ipv4, ipv6)?;
        let all = self.latency_targets().await?;
        let old = all.iter().find(|old| old.id == **id);
        if old.is_none() && all.len() >= MAX_TARGETS {
            return refuse(Code::TargetLimit, format!("there can be {MAX_TARGETS} latency targets"));
        }
        for (family, is_same) in
            [(4, old.map(|old| old.ipv4) == Some(ipv4)), (6, old.map(|old| old.ipv6) == Some(ipv6))]
        {
            if !is_same {
                self.forget_latency_to(id, Some(family)).await?;
            }
        }
        let target = LatencyTarget {
            id: id.to_string(),
            city: set.city.as_deref().unwrap_or(id).to_owned(),
            ipv4,
            ipv6,
        };
        self.save_latency_target(&target).await?;
        self.audit("latency_target.set", id, &target);
        Ok(target)
    }

    pub async fn delete_latency_target(&mut self, id: &str) -> Result<()> {
        if !self.latency_targets().await?.iter().any(|target| target.id == id) {
            return Err(Problem::not_found("latency target", id).into());
        }
        self.remove_latency_target(id).await?;
        self.forget_latency_to(id, None).await?;
        self.audit("latency_target.delete", id, &json!({}));
        Ok(())
    }
}
