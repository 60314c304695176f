//! Turns the uplinks in a router's status into five-minute samples and events, and reports their use.

use std::collections::{BTreeMap, HashMap};

use glacis_store::{Actor, Db, Feed, Sampled, UplinkRow};
use glacis_wire::{
    api::traffic::{Flow, Rate, SiteUplinks, TrafficReport, UplinkPoint, UplinkTraffic, UplinkUse},
    samples::{Counts, Window, spread},
    uplink::{UplinkLevel, UplinkStatus},
};
use jiff::Timestamp;
use serde::Serialize;

use crate::{Control, Result, counters::LONGEST_GAP, router_status::MAX_KEPT};

/// The `detail` of an event.
#[derive(Serialize)]
struct Event<'a> {
    site: &'a str,
    router: &'a str,
    #[serde(flatten)]
    uplink: &'a UplinkStatus,
}

/// An uplink is not counted by family, and its samples have everything in IPv4's columns.
fn counts_of(Flow { in_bytes, out_bytes, in_packets, out_packets }: Flow) -> Counts {
    Counts([in_bytes, out_bytes, in_packets, out_packets, 0, 0, 0, 0, 0, 0])
}

/// Adds what the counts have gained to the samples, and says whether any level differs from that of its last event.
/// The caller has locked the router's node.
pub(crate) async fn count_uplinks(
    db: &mut Db,
    site: &str,
    router: &str,
    uplinks: &[UplinkStatus],
    now: Timestamp,
) -> Result<bool> {
    let known = db.uplinks(site, Some(router)).await?;
    let known = HashMap::<_, _>::from_iter(known.iter().map(|one| (&one.name, one)));
    let (mut rows, mut samples, mut has_news) = (Vec::new(), BTreeMap::<_, Counts>::new(), false);
    // A router that keeps renaming its uplinks must not grow the table.
    let new = uplinks.iter().filter(|uplink| !known.contains_key(&uplink.name));
    let kept = uplinks.iter().filter(|uplink| known.contains_key(&uplink.name));
    let counted = Vec::from_iter(kept.chain(new.take(MAX_KEPT.saturating_sub(known.len()))));
    for UplinkStatus { name, capacity_bps, level, counted_since, counts, .. } in counted {
        let (stored, given, since) = (known.get(name), counts_of(*counts), counted_since.as_millisecond());
        has_news |= *level != stored.map(|stored| stored.level).unwrap_or_default();
        let (mut highest, from) = match stored {
            None => (Counts::default(), *counted_since),
            Some(old) if since == old.counted_since.as_millisecond() => (Counts(old.counts), old.read_at),
            // Whatever the router's clock says, it began to count anew after its last report.
            Some(old) if since > old.counted_since.as_millisecond() => {
                (Counts::default(), old.read_at.max(*counted_since))
            }
            // A late report from before a restart, or a clock that was set back: only what follows can count.
            Some(_) => (given, now),
        };
        let (gain, from) = (given.gain_over(highest), from.min(now));
        highest += gain;
        // Squeezing a longer silence into the samples of one day would make a peak that never was.
        if from >= now - LONGEST_GAP {
            for (start, share) in spread(gain, from, now) {
                *samples.entry((Sampled::uplink(site, router, name), start)).or_default() += share;
                *samples.entry((Sampled::uplinks(site), start)).or_default() += share;
            }
        }
        rows.push(UplinkRow {
            router: router.to_owned(),
            name: name.clone(),
            capacity_bps: *capacity_bps,
            level: UplinkLevel::Normal,
            counts: highest.0,
            counted_since: *counted_since,
            first_read_at: now,
            read_at: now,
        });
    }
    db.save_uplinks(site, &rows).await?;
    db.add_samples(samples).await?;
    Ok(has_news)
}

/// The use of a site's uplinks, whose capacity together is `gbps`. `None` if no router has reported any.
pub(crate) async fn site_uplinks(
    db: &mut Db,
    site: &str,
    window: Window,
    gbps: Option<u32>,
) -> Result<Option<SiteUplinks>> {
    let stored = db.uplinks(site, None).await?;
    let Some(first) = stored.iter().map(|one| one.first_read_at).min() else { return Ok(None) };
    let mut each = Vec::new();
    for UplinkRow { router, name, capacity_bps, first_read_at, read_at, .. } in stored {
        let samples = db.samples(&[Sampled::uplink(site, &router, &name)], window).await?.concat();
        if !samples.is_empty() {
            let (report, _) = window.report(&samples, (first_read_at, read_at), None);
            each.push(UplinkTraffic { router, name, capacity_bps, usage: usage(&report, capacity_bps) });
        }
    }
    let samples = db.samples(&[Sampled::uplinks(site)], window).await?.concat();
    let (report, series) = window.report(&samples, (first, db.now), None);
    let series = series.into_iter().map(|point| UplinkPoint {
        start: point.start,
        totals: point.ipv4,
        in_bps: point.in_bps,
        out_bps: point.out_bps,
    });
    let usage = usage(&report, gbps.map(|gbps| u64::from(gbps) * 1_000_000_000));
    Ok(Some(SiteUplinks { usage, series: series.collect(), each }))
}

fn usage(report: &TrafficReport, capacity_bps: Option<u64>) -> UplinkUse {
    let [mean, p95, peak] = [report.mean, report.p95, report.peak]
        .map(|rate| Rate::of([rate.in_bps, rate.out_bps], capacity_bps));
    UplinkUse { totals: report.ipv4, mean, p95, peak }
}

impl Control {
    /// Writes an event for each uplink whose level differs from that of its last one.
    pub(crate) async fn audit_uplinks(
        &self,
        site: &str,
        router: &str,
        uplinks: &[UplinkStatus],
    ) -> Result<()> {
        let mut change = self.change(Actor::system()).await?;
        for uplink in uplinks {
            if change.save_uplink_level(site, router, &uplink.name, uplink.level).await? {
                let subject = format!("{}:{router}:{}", Feed::Site(site).name(), uplink.name);
                change.audit(uplink.level.event(), &subject, &Event { site, router, uplink });
            }
        }
        change.commit().await
    }
}
