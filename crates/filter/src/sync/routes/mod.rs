//! Keeps a route to each leased address, and reports those that could not be installed.

mod installer;
pub(crate) mod plan;
mod table;

use std::{
    fs,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use glacis_wire::router_status::{RouteFailure, RouteStatus};
use tokio::{
    sync::Notify,
    task::block_in_place,
    time::{Instant, sleep, sleep_until},
};
use tracing::warn;

use self::{installer::Installer, plan::PlanUpdate};
use crate::{
    error::{Doing, Error},
    kernel::netlink::Changes,
};

/// This brings back a route that was deleted by hand. Listening for that would mean hearing all of BGP's changes.
const CHECK_EVERY: Duration = Duration::from_secs(15);
/// Changes to interfaces come in bursts, as at a boot, and one pass serves them all.
const SETTLE: Duration = Duration::from_millis(200);

pub(crate) enum Wanted {
    /// `install_routes` is off.
    Unmanaged,
    /// The site's state is not known yet, so the routes of an earlier run stay as they are.
    Unknown,
    /// The site's state is known, and this has changed since [`keep`] last looked. The first update after
    /// `Unmanaged` or `Unknown` must be of the whole site.
    Known(Option<PlanUpdate>),
}

/// Carries what is wanted to [`keep`]. Updates that it has yet to take are merged.
pub(crate) struct Inbox {
    wanted: Mutex<Wanted>,
    news: Notify,
}

impl Inbox {
    pub(crate) fn new(wanted: Wanted) -> Self {
        Self { wanted: wanted.into(), news: Notify::new() }
    }

    pub(crate) fn send(&self, next: Wanted) {
        match (&mut *self.wanted.lock().unwrap_or_else(PoisonError::into_inner), next) {
            (Wanted::Known(Some(pending)), Wanted::Known(Some(update))) => pending.merge(update),
            (wanted, next) => *wanted = next,
        }
        self.news.notify_one();
    }

    fn take(&self) -> Wanted {
        match &mut *self.wanted.lock().unwrap_or_else(PoisonError::into_inner) {
            Wanted::Unmanaged => Wanted::Unmanaged,
            Wanted::Unknown => Wanted::Unknown,
            Wanted::Known(pending) => Wanted::Known(pending.take()),
        }
    }
}

/// Keeps the kernel's routes as the `inbox` wants them. `report` gets their status after each pass, or `None` while
/// `install_routes` is off.
pub(crate) async fn keep(inbox: Arc<Inbox>, report: impl Fn(Option<RouteStatus>)) -> Result<(), Error> {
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
    let (mut installer, mut previous) = (Installer::default(), RouteStatus::default());
    let mut check_at = Instant::now() + CHECK_EVERY;
    loop {
        let routes = match inbox.take() {
            Wanted::Unmanaged => None,
            Wanted::Unknown => Some(with_forwarding(RouteStatus::default())),
            Wanted::Known(update) => {
                let routes = with_forwarding(block_in_place(|| installer.update(update)));
                log_news(&previous, &routes);
                previous = routes.clone();
                Some(routes)
            }
        };
        report(routes);
        tokio::select! {
            () = inbox.news.notified() => continue,
            () = changes.next() => sleep(SETTLE).await,
            () = sleep_until(check_at) => {}
        }
        installer.distrust_kernel();
        check_at = Instant::now() + CHECK_EVERY;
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
