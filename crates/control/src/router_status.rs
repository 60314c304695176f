//! Keeps each router's last status with its node. This takes the change lock only when an uplink changes its level.

use std::collections::HashSet;

use glacis_model::names::Id;
use glacis_store::Feed;
use glacis_wire::{
    problem::{Code, Problem},
    router_status::{MAX_ROUTE_FAILURES, MAX_UNPLACED_LEASES, RouterStatus},
    samples::MAX_COUNT,
};
use jiff::Timestamp;

use crate::{Control, Result, nodes::admit_node, uplinks::count_uplinks};

const MAX_ATTACHMENTS: usize = 256;
/// How many uplinks, FlowSpec routes and diverted pools of a router are kept.
pub(crate) const MAX_KEPT: usize = 256;
const MAX_VLANS: usize = 4096;
/// Bytes of a name, and of a problem or a reason.
const MAX_NAME: usize = 64;
const MAX_SENTENCE: usize = 600;

fn shorten(text: &mut String, most: usize) {
    text.truncate(text.floor_char_boundary(most));
}

/// Makes a status fit. What can be cut without hiding a problem is cut, since a refusal makes the router silent.
fn bounded(mut status: RouterStatus) -> Result<RouterStatus, Problem> {
    status.router.parse::<Id>().map_err(|why| Code::Invalid.because(format!("router: {why}")))?;
    if status.attachments.len() > MAX_ATTACHMENTS {
        return Err(Code::Invalid.because(format!("attachments: a router can have {MAX_ATTACHMENTS}")));
    }
    for attachment in &mut status.attachments {
        shorten(&mut attachment.interface, MAX_NAME);
        attachment.problem.iter_mut().for_each(|problem| shorten(problem, MAX_SENTENCE));
    }
    let unplaced = &mut status.unplaced_leases;
    unplaced.count = unplaced.count.max(unplaced.ids.len() as u64);
    unplaced.ids.truncate(MAX_UNPLACED_LEASES);
    unplaced.ids.iter_mut().for_each(|id| shorten(id, MAX_NAME));
    if let Some(routes) = &mut status.routes {
        if routes.missing_gateways.len() > 2 {
            return Err(Code::Invalid.because("routes.missing_gateways: a site has at most two gateways"));
        }
        routes.vlans_without_gateway6.truncate(MAX_VLANS);
        routes.failed = routes.failed.max(routes.failures.len() as u64);
        routes.failures.truncate(MAX_ROUTE_FAILURES);
        for failure in &mut routes.failures {
            shorten(&mut failure.lease, MAX_NAME);
            shorten(&mut failure.reason, MAX_SENTENCE);
        }
    }
    bound_uplinks(&mut status)?;
    Ok(status)
}

fn bound_uplinks(status: &mut RouterStatus) -> Result<(), Problem> {
    status.uplinks.truncate(MAX_KEPT);
    let mut names = HashSet::new();
    for uplink in &status.uplinks {
        let (name, counts) = (&uplink.name, uplink.counts);
        if !(1..=MAX_NAME).contains(&name.len()) || name.contains(char::is_control) || !names.insert(name) {
            let expected = format!("a name of its own, of 1 to {MAX_NAME} bytes with no control characters");
            return Err(Code::Invalid.because(format!("uplinks: each needs {expected}")));
        }
        if counts.in_bytes.max(counts.out_bytes).max(counts.in_packets).max(counts.out_packets) > MAX_COUNT {
            return Err(Code::Invalid.because(format!("uplinks: a counter of {name} is above {MAX_COUNT}")));
        }
    }
    if let Some(flowspec) = &mut status.flowspec {
        flowspec.problem.iter_mut().for_each(|problem| shorten(problem, MAX_SENTENCE));
        flowspec.routes.truncate(MAX_KEPT);
        for route in &mut flowspec.routes {
            shorten(&mut route.rule, MAX_NAME);
            shorten(&mut route.text, MAX_SENTENCE);
        }
    }
    if let Some(diversion) = &mut status.diversion {
        diversion.problem.iter_mut().for_each(|problem| shorten(problem, MAX_SENTENCE));
        diversion.pools.truncate(MAX_KEPT);
    }
    Ok(())
}

impl Control {
    /// Records a status from a router of `site`, which need not exist yet.
    pub async fn record_status(&self, site: &str, status: RouterStatus, now: Timestamp) -> Result<()> {
        let status = bounded(status)?;
        let mut db = self.write().await?;
        admit_node(&mut db, Feed::Site(site), &status.router, site).await?;
        db.save_status(site, &status, now).await?;
        let RouterStatus { router, uplinks, .. } = &status;
        let has_news = !uplinks.is_empty() && count_uplinks(&mut db, site, router, uplinks, now).await?;
        db.commit().await?;
        // Other changes lock the head before a node, so this one cannot be part of the transaction above.
        if has_news { self.audit_uplinks(site, router, uplinks).await } else { Ok(()) }
    }
}
