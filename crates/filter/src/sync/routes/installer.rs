//! Makes the kernel's routes those of the plan, and remembers which could not be installed.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    net::IpAddr,
};

use glacis_wire::router_status::{MAX_ROUTE_FAILURES, RouteFailure, RouteStatus};
use ipnet::IpNet;
use tracing::warn;

use super::{
    plan::{CustomerDevices, Plan, PlanUpdate, Route, is_leased},
    table::{self, NextHop},
};
use crate::{
    error::{Doing, Error, chain},
    kernel::devices::{Device, own_addresses},
};

/// What the kernel had when it was last read, with our own changes since.
struct KernelView {
    devices: CustomerDevices,
    routes: BTreeMap<IpNet, NextHop>,
    missing_gateways: Vec<IpAddr>,
    vlans_without_gateway6: Vec<u16>,
}

impl KernelView {
    fn read(plan: &Plan) -> Result<Self, Error> {
        let (all, addresses) = (Device::all()?, own_addresses()?);
        let devices = CustomerDevices::new(&plan.site.ports, &all);
        let (mut missing_gateways, mut vlans_without_gateway6) = (Vec::new(), Vec::new());
        for &gateway in &plan.site.gateways {
            let holders: HashSet<u32> = addresses
                .iter()
                .filter(|(address, _)| *address == gateway)
                .map(|(_, index)| *index)
                .collect();
            if holders.is_empty() {
                missing_gateways.push(gateway);
            } else if matches!(gateway, IpAddr::V6(gateway) if gateway.is_unicast_link_local()) {
                vlans_without_gateway6 = devices.vlans_without(&holders, &all);
            }
        }
        let routes = table::installed().doing(|| "list the routes".to_owned())?;
        Ok(Self { devices, routes, missing_gateways, vlans_without_gateway6 })
    }
}

#[derive(Default)]
pub(super) struct Installer {
    plan: Plan,
    kernel: Option<KernelView>,
    /// Why each route that failed did.
    failed: BTreeMap<IpNet, String>,
}

impl Installer {
    /// Has the next update read the kernel's interfaces and routes again, and check every route.
    pub(super) fn distrust_kernel(&mut self) {
        self.kernel = None;
    }

    pub(super) fn update(&mut self, update: Option<PlanUpdate>) -> RouteStatus {
        if update.as_ref().is_some_and(PlanUpdate::is_whole_site) {
            self.distrust_kernel();
        }
        let before = update.map(|update| self.plan.update(update)).unwrap_or_default();
        if let Err(error) = self.reconcile(&before) {
            let reason = chain(&error);
            self.failed = self.plan.routes.keys().map(|prefix| (*prefix, reason.clone())).collect();
        }
        self.status()
    }

    /// `before` has the former route of each prefix that has changed.
    fn reconcile(&mut self, before: &BTreeMap<IpNet, Option<Route>>) -> Result<(), Error> {
        let (plan, mut prefixes) = (&self.plan, BTreeSet::from_iter(before.keys().copied()));
        let kernel = match &mut self.kernel {
            Some(kernel) => {
                // A route may have failed for want of the route to its next hop.
                let next_hop = |prefix: &IpNet| Some(IpNet::from(plan.routes.get(prefix)?.via?));
                let retried = |prefix: &&IpNet| next_hop(prefix).is_some_and(|hop| before.contains_key(&hop));
                prefixes.extend(self.failed.keys().filter(retried));
                kernel
            }
            unread => {
                self.failed.clear();
                let kernel = unread.insert(KernelView::read(plan)?);
                prefixes.extend(plan.routes.keys().chain(kernel.routes.keys()));
                kernel
            }
        };

        let mut wanted =
            Vec::from_iter(prefixes.iter().filter_map(|prefix| plan.routes.get_key_value(prefix)));
        // A next hop can be an address that one of our own routes puts on the link, so those go first.
        wanted.sort_by_key(|(_, route)| route.via.is_some());
        prefixes.iter().for_each(|prefix| _ = self.failed.remove(prefix));
        for (&prefix, route) in wanted {
            let held = kernel.routes.get(&prefix).copied();
            let moved = before.get(&prefix).is_some_and(|former| {
                former.as_ref().map_or(held.is_none(), |former| former.machine != route.machine)
            });
            match install(prefix, route, held, moved, &kernel.devices) {
                Ok(hop) => {
                    kernel.routes.insert(prefix, hop);
                    prefixes.remove(&prefix);
                }
                // A route of ours that is left over leads to the address's former machine, and is removed below.
                Err(reason) => _ = self.failed.insert(prefix, reason),
            }
        }
        for prefix in prefixes.into_iter().filter(|prefix| kernel.routes.remove(prefix).is_some()) {
            if let Err(refusal) = table::remove(prefix) {
                warn!("could not remove the route to {prefix}: {refusal}");
            }
        }
        Ok(())
    }

    fn status(&self) -> RouteStatus {
        let failed = self.failed.iter().filter(|(prefix, _)| is_leased(**prefix));
        let count = failed.clone().count() as u64;
        let failures = failed.filter_map(|(&prefix, reason)| {
            Some(RouteFailure {
                lease: self.plan.routes.get(&prefix)?.lease.clone(),
                prefix,
                reason: reason.clone(),
            })
        });
        let kernel = self.kernel.as_ref();
        RouteStatus {
            number: self.plan.number,
            installed: self.plan.leased - count,
            failed: count,
            failures: failures.take(MAX_ROUTE_FAILURES).collect(),
            missing_gateways: kernel.map(|kernel| kernel.missing_gateways.clone()).unwrap_or_default(),
            vlans_without_gateway6: kernel
                .map(|kernel| kernel.vlans_without_gateway6.clone())
                .unwrap_or_default(),
            ..RouteStatus::default()
        }
    }
}

/// `held` is our route to `prefix` that the kernel has now, and `moved` says that the machine is new to the address.
fn install(
    prefix: IpNet,
    route: &Route,
    held: Option<NextHop>,
    moved: bool,
    devices: &CustomerDevices,
) -> Result<NextHop, String> {
    let interface = route.names_interface.then(|| devices.find(route.vlan)).transpose()?;
    if held.is_none_or(|held| {
        held.via != route.via || interface.is_some_and(|index| held.interface != Some(index))
    }) {
        table::install(prefix, NextHop { via: route.via, interface }, held.is_some()).map_err(|refusal| {
            match (route.via.filter(|_| interface.is_none()), refusal.cause.raw_os_error()) {
                (Some(via), Some(libc::ENETUNREACH | libc::EHOSTUNREACH | libc::EINVAL)) => format!(
                    "its next hop {via} is on no link of this router ({refusal}); give the router an address in that \
                     subnet, or clear the machine's next hop"
                ),
                (_, Some(libc::ENETDOWN)) => "the interface to the machine is down".to_owned(),
                _ => format!("the kernel refused the route: {refusal}"),
            }
        })?;
    }
    // The former machine may still answer at its MAC address, and the router would then never ask for another.
    if let Some(interface) = interface.filter(|_| moved && route.via.is_none()) {
        table::forget_neighbour(prefix.addr(), interface);
    }
    Ok(NextHop { via: route.via, interface })
}
