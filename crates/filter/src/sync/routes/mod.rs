//! Keeps a route to each leased address, and reports those that could not be installed.

mod plan;
mod table;

use std::{collections::BTreeMap, fs, sync::Arc, time::Duration};

use glacis_model::router_status::{MAX_ROUTE_FAILURES, RouteFailure, RouteStatus};
use ipnet::IpNet;
use tokio::{sync::watch, task::block_in_place, time::sleep};
use tracing::warn;

pub(crate) use self::plan::Plan;
use self::{
    plan::{CustomerDevices, Route},
    table::NextHop,
};
use crate::{
    Error,
    error::{Doing, chain},
    kernel::{
        devices::{Device, own_addresses},
        netlink::Changes,
    },
    report::status::Status,
};

/// This brings back a route that was deleted by hand. Listening for that would mean hearing all of BGP's changes.
const CHECK_EVERY: Duration = Duration::from_secs(15);
/// Changes to interfaces come in bursts, as at a boot, and one pass serves them all.
const SETTLE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) enum Wanted {
    /// `install_routes` is off.
    Unmanaged,
    /// The site's state is not known yet, so the routes of an earlier run stay as they are.
    Unknown,
    Known(Arc<Plan>),
}

pub(crate) async fn keep(mut wanted: watch::Receiver<Wanted>, status: Status) -> Result<(), Error> {
    const RTNLGRP_IPV4_NETCONF: u32 = 24;
    const RTNLGRP_IPV6_NETCONF: u32 = 25;
    // The kernel drops the routes over a link that goes down, and takes a next hop only on a connected subnet.
    let groups = [
        libc::RTNLGRP_LINK,
        libc::RTNLGRP_IPV4_IFADDR,
        libc::RTNLGRP_IPV6_IFADDR,
        RTNLGRP_IPV4_NETCONF,
        RTNLGRP_IPV6_NETCONF,
    ];
    let changes = Changes::of(&groups).doing(|| "listen for changes to the interfaces".to_owned())?;
    let (mut previous_plan, mut previous_status) = (Arc::default(), RouteStatus::default());
    loop {
        let now_wanted = wanted.borrow_and_update().clone();
        let routes = match now_wanted {
            Wanted::Unmanaged => None,
            Wanted::Unknown => Some(with_forwarding(RouteStatus::default())),
            Wanted::Known(plan) => {
                let routes = with_forwarding(block_in_place(|| reconcile(&plan, &previous_plan)));
                log_news(&previous_status, &routes);
                (previous_plan, previous_status) = (plan, routes.clone());
                Some(routes)
            }
        };
        status.update(|status| status.routes = routes);
        tokio::select! {
            Ok(()) = wanted.changed() => {}
            () = changes.next() => sleep(SETTLE).await,
            () = sleep(CHECK_EVERY) => {}
        }
    }
}

fn with_forwarding(status: RouteStatus) -> RouteStatus {
    let is_on =
        |key| fs::read_to_string(format!("/proc/sys/net/{key}")).is_ok_and(|value| value.trim() != "0");
    RouteStatus {
        forwards_ipv4: is_on("ipv4/ip_forward"),
        forwards_ipv6: is_on("ipv6/conf/all/forwarding"),
        ..status
    }
}

fn log_news(before: &RouteStatus, now: &RouteStatus) {
    let new_failures = now.failures.iter().filter(|failure| !before.failures.contains(failure));
    for RouteFailure { lease, prefix, reason } in new_failures.take(20) {
        warn!(%lease, "no route to {prefix}: {reason}");
    }
}

/// Makes the kernel's routes those of `plan`. `previous` is the plan of the last pass.
fn reconcile(plan: &Plan, previous: &Plan) -> RouteStatus {
    let failed = install_all(plan, previous).unwrap_or_else(|error| {
        let reason = chain(&error);
        plan.routes.keys().map(|prefix| (*prefix, reason.clone())).collect()
    });
    // The route to a /64's first address is a means to the /64's own, and is neither counted nor listed.
    let leased = || plan.routes.iter().filter(|(prefix, _)| prefix.prefix_len() != 128);
    let mut failures: Vec<_> = leased()
        .filter_map(|(prefix, route)| {
            Some(RouteFailure {
                lease: route.lease.clone(),
                prefix: *prefix,
                reason: failed.get(prefix)?.clone(),
            })
        })
        .collect();
    let failed = failures.len() as u64;
    failures.truncate(MAX_ROUTE_FAILURES);
    let addresses = own_addresses().unwrap_or_default();
    let missing_gateways =
        plan.gateways.iter().copied().filter(|gateway| !addresses.contains(gateway)).collect();
    let installed = leased().count() as u64 - failed;
    RouteStatus {
        number: plan.number,
        installed,
        failed,
        failures,
        missing_gateways,
        ..RouteStatus::default()
    }
}

/// Returns why each route that failed did.
fn install_all(plan: &Plan, previous: &Plan) -> Result<BTreeMap<IpNet, String>, Error> {
    let devices = CustomerDevices::new(&plan.ports, &Device::all()?);
    let mut stale = table::installed().doing(|| "list the routes".to_owned())?;
    let mut failed = BTreeMap::new();
    // A next hop can be an address that one of our own routes puts on the link, so those go first.
    let (on_link, through_next_hops): (Vec<_>, Vec<_>) =
        plan.routes.iter().partition(|(_, route)| route.via.is_none());
    for (&prefix, route) in on_link.into_iter().chain(through_next_hops) {
        let moved = previous
            .routes
            .get(&prefix)
            .map_or(!stale.contains_key(&prefix), |before| before.machine != route.machine);
        match install(prefix, route, stale.get(&prefix).copied(), moved, &devices) {
            Ok(()) => _ = stale.remove(&prefix),
            // A route of ours that is left over leads to the address's former machine, and is removed below.
            Err(reason) => _ = failed.insert(prefix, reason),
        }
    }
    for prefix in stale.into_keys() {
        if let Err(refusal) = table::remove(prefix) {
            warn!("could not remove the route to {prefix}: {refusal}");
        }
    }
    Ok(failed)
}

/// `held` is our route to `prefix` that the kernel has now, and `moved` says that the machine is new to the address.
fn install(
    prefix: IpNet,
    route: &Route,
    held: Option<NextHop>,
    moved: bool,
    devices: &CustomerDevices,
) -> Result<(), String> {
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
    Ok(())
}
