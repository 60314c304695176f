//! Whether a lease's addresses are routed.

use glacis_model::net::Family;

use super::{
    LeaseFacts, Router, SiteView,
    router::{Finding, Reason},
};
use crate::{
    api::{
        effect::{Effect, EffectState},
        lease::Lease,
    },
    router_status::RouteStatus,
};

fn families(lease: &Lease) -> impl Iterator<Item = Family> {
    (!lease.ipv4.is_empty()).then_some(Family::V4).into_iter().chain(lease.ipv6.map(|_| Family::V6))
}

impl SiteView<'_> {
    pub(super) fn routing(self, lease: &Lease, facts: LeaseFacts) -> Effect {
        let gateway_problems =
            Vec::from_iter(families(lease).filter_map(|family| self.gateway_problem(lease, family)));
        let mut effect = self.combine(|router| {
            let finding = self.routes(router, lease, facts);
            match finding.state {
                EffectState::Routed if !gateway_problems.is_empty() => Finding::plain(EffectState::Failed),
                _ => finding,
            }
        });
        // Where the operator does the routing, machines may well use gateways that Glacis does not know.
        if matches!(effect.state, EffectState::Failed | EffectState::Partial) {
            effect.reasons.extend(gateway_problems);
        }
        effect
    }

    /// Why the machine cannot send in `family`. A gateway needs only one router: the others may be VRRP backups.
    fn gateway_problem(self, lease: &Lease, family: Family) -> Option<String> {
        let Some(gateway) = self.site.gateways.iter().find(|gateway| Family::of(**gateway) == family) else {
            return Some(format!(
                "the site has no {family} gateway, so the machine cannot send over {family}"
            ));
        };
        let vlan = lease.network.as_ref().and_then(|network| network.vlan).unwrap_or(0);
        let lacks = |routes: &RouteStatus| routes.missing_gateways.contains(gateway);
        let lacks_on_link = |routes: &RouteStatus| {
            lacks(routes) || family == Family::V6 && routes.vlans_without_gateway6.contains(&vlan)
        };
        let place = if self.every_router(lacks) { "" } else { " on the machine's link" };
        self.every_router(lacks_on_link).then(|| {
            format!(
                "no router has the site's gateway {gateway}{place}, so the machine cannot send over {family}"
            )
        })
    }

    /// Whether every router is seen to manage routes, and passes `test`.
    fn every_router(self, test: impl Fn(&RouteStatus) -> bool) -> bool {
        let mut statuses = self.site.routers.iter().map(|router| router.status(self.now));
        statuses.all(|status| status.and_then(|status| status.routes.as_ref()).is_some_and(&test))
    }

    fn routes(self, router: &Router, lease: &Lease, facts: LeaseFacts) -> Finding {
        let routes = match router.seen(self.now).map(|status| &status.routes) {
            Err(finding) => return finding,
            Ok(None) => return Finding::because(EffectState::Unmanaged, "leaves routes to the operator"),
            Ok(Some(routes)) => routes,
        };
        // After a restore the routes' number is of another epoch, until the router has acknowledged this one.
        if routes.number.min(router.number) < self.site.number.max(facts.number) {
            return Finding::pending();
        }
        let reasons = failures(routes, lease);
        if !reasons.is_empty() {
            Finding { state: EffectState::Failed, reasons }
        } else if routes.failed > routes.failures.len() as u64 {
            Finding::because(EffectState::Unknown, "has more failed routes than it can list")
        } else {
            Finding::plain(EffectState::Routed)
        }
    }
}

fn failures(routes: &RouteStatus, lease: &Lease) -> Vec<Reason> {
    let failed = routes.failures.iter().filter(|failure| failure.lease == lease.id).map(|failure| {
        Reason::new(
            format!("could not install the route to {}", failure.prefix),
            Some(failure.reason.clone()),
        )
    });
    let unforwarded = families(lease).filter_map(|family| {
        let (forwards, sysctl) = match family {
            Family::V4 => (routes.forwards_ipv4, "net.ipv4.ip_forward"),
            Family::V6 => (routes.forwards_ipv6, "net.ipv6.conf.all.forwarding"),
        };
        (!forwards)
            .then(|| Reason::new(format!("does not forward {family}"), Some(format!("set {sysctl} to 1"))))
    });
    failed.chain(unforwarded).collect()
}
