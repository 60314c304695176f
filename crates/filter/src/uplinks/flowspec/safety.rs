//! Whether a route would spare the real traffic of every address that it covers. In doubt, it would not.

use std::net::IpAddr;

use glacis_detect::Pattern;
use glacis_model::rule::Action;
use glacis_packet::{addr::Addr, class::Class, reason::job, rule::ListKind};
use glacis_wire::filter_state::LeaseState;
use ipnet::IpNet;

use super::route::Route;
use crate::{
    engine::Engine,
    kernel::host_run::HostRun,
    sync::{desired::Desired, rule_table, slots::SlotHolder},
};

/// The router's state at one moment.
pub(crate) struct Site<'a> {
    pub engine: &'a Engine,
    pub desired: &'a Desired,
    pub now: u64,
}

impl Site<'_> {
    /// Whether floods at a lease or pool are dropped, and not only counted.
    pub(crate) fn enforces(&self, holder: &SlotHolder) -> bool {
        let slot = self.engine.slots.of(holder);
        slot.is_some_and(|slot| self.engine.tables.slot_config(slot).monitor.get() & job::DDOS == 0)
    }

    /// The pool that an address is in.
    pub(crate) fn pool_of(&self, address: IpAddr) -> Option<IpNet> {
        self.desired.pools.iter().find(|pool| pool.contains(&address)).copied()
    }

    /// Whether a route for a flood at `holder` may begin. What this adds to [`Self::may_keep`] would mislead later on:
    /// the rest of a flood that a carrier has thinned looks like traffic in peace.
    pub(super) fn may_begin(&self, route: &Route, holder: &SlotHolder) -> bool {
        let settings = self.engine.tables.settings();
        let lacks_peers_flows = settings.has_peers.get() != 0 && settings.peers_fresh_until.get() <= self.now;
        let (pattern, mut classes) = (route.pattern(), Class::ALL.into_iter());
        // A flood from one of the site's own machines crosses no uplink.
        let is_local = route.source.is_some_and(|source| self.pool_of(source.network()).is_some());
        !lacks_peers_flows
            && !is_local
            && self.may_keep(route, holder)
            && !classes.any(|class| self.engine.detector.has_seen_in_peace(class, &pattern))
    }

    pub(super) fn may_keep(&self, route: &Route, holder: &SlotHolder) -> bool {
        let covers =
            |prefix: &IpNet| route.destination.contains(prefix) || prefix.contains(&route.destination);
        let is_covered = |lease: &LeaseState| lease.addresses.iter().any(|address| covers(&address.prefix));
        let spares = |lease: &LeaseState| {
            let holder = SlotHolder::Lease(lease.id.clone());
            let mut addresses = lease.addresses.iter().map(|address| address.prefix).filter(covers);
            self.may_drop_at(route, &holder)
                && !addresses.any(|address| self.is_in_use(route, &holder, address))
        };
        match holder {
            SlotHolder::Lease(id) => {
                self.desired.leases.get(id).is_some_and(|lease| is_covered(lease) && spares(lease))
            }
            SlotHolder::Pool(_) => {
                // Nothing is known of the traffic of the operator's own hosts. A gateway is this router.
                let gateways = self
                    .desired
                    .site
                    .iter()
                    .flat_map(|site| [site.gateway4.map(Into::into), site.gateway6.map(Into::into)]);
                let gateways: Vec<IpAddr> = gateways.flatten().collect();
                let reserved = self
                    .desired
                    .reserved
                    .iter()
                    .filter(|unit| !gateways.iter().any(|gateway| unit.contains(gateway)));
                let config = &self.engine.config;
                self.may_drop_at(route, holder)
                    && !reserved.chain(&config.infrastructure).chain(&config.infrastructure_smtp).any(covers)
                    && self.desired.leases.values().filter(|lease| is_covered(lease)).all(spares)
            }
        }
    }

    /// Whether the holder's floods are dropped, and nobody has allowed traffic that the route could match.
    fn may_drop_at(&self, route: &Route, holder: &SlotHolder) -> bool {
        let tables = &self.engine.tables;
        let lists = self.engine.slots.of(holder).map(|slot| tables.rule_list(slot, ListKind::Inbound));
        let rules = lists.into_iter().flat_map(|list| list.indices());
        let mut in_force = rules
            .filter_map(|index| tables.global().rules.get(index as usize))
            .filter(|rule| rule.expires.get() > self.now);
        self.enforces(holder)
            && !in_force.any(|rule| {
                rule_table::action_of(rule) == Action::Allow && route.overlaps(&Pattern::read(rule))
            })
    }

    fn is_in_use(&self, route: &Route, holder: &SlotHolder, address: IpNet) -> bool {
        let (maps, local) = (HostRun::new(&self.engine.tables), Addr::from(address.network()).hi);
        let slot = self.engine.slots.of(holder);
        route
            .endangers()
            .is_some_and(|usage| slot.is_none_or(|slot| usage.is_recorded(&maps, slot, local, self.now)))
    }
}
