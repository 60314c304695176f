//! What one router does, as far as the API can tell.

use jiff::{SignedDuration, Timestamp};

use super::Audience;
use crate::{
    api::effect::{EffectState, RouterHealth},
    filter_state::{Mode, Modes},
    router_status::{Attachment, JobModes, REPORT_EVERY_SECONDS, RouterStatus},
    uplink::UplinkLevel,
};

/// Three reports in a row can be lost before a router counts as silent.
const STATUS_LASTS: SignedDuration = SignedDuration::from_secs(4 * REPORT_EVERY_SECONDS as i64);
/// For a router that sends no status. It asks for its feed at least once a minute.
const CONTACT_LASTS: SignedDuration = SignedDuration::from_secs(90);

/// What the API has heard from a router.
#[derive(Clone, Debug)]
pub struct Router {
    pub name: String,
    /// The state number that it has acknowledged.
    pub number: u64,
    pub seen_at: Timestamp,
    /// Its last status, and when that arrived.
    pub report: Option<(Timestamp, RouterStatus)>,
}

#[derive(Clone, Copy)]
pub(super) enum Job {
    Ddos,
    Smtp,
    Source,
}

/// One router's part of an [`Effect`](crate::api::effect::Effect).
pub(super) struct Finding {
    pub(super) state: EffectState,
    pub(super) reasons: Vec<Reason>,
}

pub(super) struct Reason {
    /// What anyone may read. It follows the words "a router", or the router's name.
    what: String,
    /// What only the operator may read.
    detail: Option<String>,
}

impl Job {
    pub(super) const ALL: [Self; 3] = [Self::Ddos, Self::Smtp, Self::Source];

    fn wanted(self, modes: Modes) -> Option<Mode> {
        match self {
            Self::Ddos => modes.ddos,
            Self::Smtp => modes.smtp,
            Self::Source => modes.source,
        }
    }

    fn reported(self, modes: JobModes) -> Mode {
        match self {
            Self::Ddos => modes.ddos,
            Self::Smtp => modes.smtp,
            Self::Source => modes.source,
        }
    }

    /// XDP sees only what an interface receives: floods on the uplinks, and what machines send on customer ports.
    fn side(self) -> Side {
        match self {
            Self::Ddos => Side::Uplink,
            Self::Smtp | Self::Source => Side::CustomerPort,
        }
    }
}

#[derive(Clone, Copy)]
enum Side {
    Uplink,
    CustomerPort,
}

impl Side {
    fn has(self, attachment: &Attachment) -> bool {
        match self {
            Self::Uplink => attachment.uplink,
            Self::CustomerPort => attachment.customer_port,
        }
    }
}

impl Finding {
    pub(super) fn plain(state: EffectState) -> Self {
        Self { state, reasons: Vec::new() }
    }

    pub(super) fn because(state: EffectState, what: impl Into<String>) -> Self {
        Self { state, reasons: vec![Reason::new(what, None)] }
    }

    pub(super) fn pending() -> Self {
        Self::because(EffectState::Pending, "has not yet applied the latest change")
    }
}

impl Reason {
    pub(super) fn new(what: impl Into<String>, detail: Option<String>) -> Self {
        Self { what: what.into(), detail }
    }

    pub(super) fn text(&self, router: &str, audience: Audience) -> String {
        match (audience, &self.detail) {
            (Audience::Customer, _) => format!("a router {}", self.what),
            (Audience::Operator, None) => format!("router {router} {}", self.what),
            (Audience::Operator, Some(detail)) => format!("router {router} {}: {detail}", self.what),
        }
    }
}

/// Why traffic passes an interface unfiltered, after the interface's name; `None` while it is filtered.
fn attachment_problem(Attachment { interface, xdp, problem, .. }: &Attachment) -> Option<String> {
    let problem = problem.as_deref().or(xdp.is_none().then_some("the program is not attached"))?;
    Some(if problem.starts_with(interface.as_str()) {
        problem.to_owned()
    } else {
        format!("{interface}: {problem}")
    })
}

impl Router {
    pub fn health(&self, now: Timestamp) -> RouterHealth {
        match &self.report {
            Some((at, _)) if now.duration_since(*at) <= STATUS_LASTS => RouterHealth::Reporting,
            None if now.duration_since(self.seen_at) <= CONTACT_LASTS => RouterHealth::Unknown,
            _ => RouterHealth::Silent,
        }
    }

    /// Its status, unless that is too old to go by.
    pub fn status(&self, now: Timestamp) -> Option<&RouterStatus> {
        let (_, status) = self.report.as_ref()?;
        (self.health(now) == RouterHealth::Reporting).then_some(status)
    }

    /// What its operator should look at. Monitor mode is a choice, and is not among them.
    pub fn problems(&self, now: Timestamp) -> Vec<String> {
        let Some(status) = self.status(now) else { return vec![format!("it {}", self.why_unseen(now))] };
        let mut problems = Vec::from_iter(status.attachments.iter().filter_map(attachment_problem));
        if !status.has_state {
            problems.push(
                "it does not have the site's state, so it closes port 25 to all and checks no source"
                    .to_owned(),
            );
        }
        if status.unplaced_leases.count > 0 {
            problems.push(format!(
                "its maps have no room for {} of the leases, which have no ceilings or rules there",
                status.unplaced_leases.count
            ));
        }
        if let Some(routes) = &status.routes {
            if let Some(first) = routes.failures.first() {
                let more = match routes.failed.saturating_sub(1) {
                    0 => String::new(),
                    more => format!(" (and {more} more)"),
                };
                problems.push(format!("no route to {}{more}: {}", first.prefix, first.reason));
            }
            let families = [("IPv4", routes.forwards_ipv4), ("IPv6", routes.forwards_ipv6)];
            let off = families.into_iter().filter(|(_, forwards)| !forwards);
            problems.extend(off.map(|(family, _)| format!("it does not forward {family}")));
        }
        problems.extend(status.uplinks.iter().filter_map(|uplink| match uplink.level {
            UplinkLevel::Normal => None,
            UplinkLevel::NearCapacity => Some(format!("its uplink {} is near its capacity", uplink.name)),
            UplinkLevel::Saturated => Some(format!("its uplink {} is saturated", uplink.name)),
        }));
        let flowspec = status.flowspec.iter().filter_map(|flowspec| flowspec.problem.as_ref());
        problems.extend(flowspec.map(|why| format!("it cannot send FlowSpec routes: {why}")));
        let diversion = status.diversion.iter().filter_map(|diversion| diversion.problem.as_ref());
        problems.extend(diversion.map(|why| format!("its hook for diversions fails: {why}")));
        problems
    }

    fn why_unseen(&self, now: Timestamp) -> String {
        let last = self.report.as_ref().map_or(self.seen_at, |(at, _)| *at);
        match self.health(now) {
            RouterHealth::Unknown => "has not reported what it does; it may run an older release".to_owned(),
            _ => format!("has been silent since {last:.0}"),
        }
    }

    /// Its status, or else the finding that nothing is known.
    pub(super) fn seen(&self, now: Timestamp) -> Result<&RouterStatus, Finding> {
        self.status(now).ok_or_else(|| Finding::because(EffectState::Unknown, self.why_unseen(now)))
    }

    /// Its status if it can drop packets on `side` by the state `number`, or else the finding that says why not.
    fn enforcing(&self, side: Side, number: u64, now: Timestamp) -> Result<&RouterStatus, Finding> {
        let status = self.seen(now)?;
        let attachments = Vec::from_iter(status.attachments.iter().filter(|attachment| side.has(attachment)));
        let mut problems = Vec::from_iter(attachments.iter().copied().filter_map(attachment_problem));
        if attachments.is_empty() {
            problems.push(match side {
                Side::Uplink => "its config names no uplink".to_owned(),
                Side::CustomerPort => "its config names no customer port".to_owned(),
            });
        }
        if let Some(problem) = problems.into_iter().next() {
            let reasons = vec![Reason::new("lets traffic pass unfiltered", Some(problem))];
            return Err(Finding { state: EffectState::Unfiltered, reasons });
        }
        if status.mode == Mode::Monitor {
            return Err(Finding::because(EffectState::Monitor, "is in monitor mode, and drops nothing"));
        }
        if !status.has_state || self.number < number {
            return Err(Finding::pending());
        }
        Ok(status)
    }

    /// What `job` does for a lease with the modes `lease`, which is whole in the state `number`.
    pub(super) fn job(&self, job: Job, site: Modes, lease: Modes, number: u64, now: Timestamp) -> Finding {
        let reported = match self.enforcing(job.side(), number, now) {
            Ok(status) => job.reported(status.jobs),
            Err(finding) => return finding,
        };
        // A status has only the site's modes. A lease's own are in effect once the router has acknowledged them.
        let mode = job.wanted(lease).unwrap_or(reported);
        match (job.wanted(lease.or(site)).unwrap_or_default(), mode) {
            (Mode::Enforce, Mode::Enforce) => Finding::plain(EffectState::Enforce),
            (Mode::Monitor, Mode::Monitor) => Finding::plain(EffectState::Monitor),
            (Mode::Enforce, Mode::Monitor) => {
                Finding::because(EffectState::Monitor, "reports that it only monitors")
            }
            // The acknowledgement has overtaken the status that follows it.
            (Mode::Monitor, Mode::Enforce) => Finding::pending(),
        }
    }

    /// What `job` fails to do for a lease that has, or may have, no slot in the maps.
    pub(super) fn without_slot(&self, job: Job, lease: &str, now: Timestamp) -> Option<Finding> {
        let loss = match job {
            Job::Ddos => "applies no ceilings or rules to it",
            Job::Source => "does not check where its addresses are sent from",
            Job::Smtp => return None,
        };
        let unplaced = &self.status(now)?.unplaced_leases;
        if unplaced.ids.iter().any(|id| id == lease) {
            let what = format!("has no room for the lease in its maps, and {loss}");
            return Some(Finding::because(EffectState::Unfiltered, what));
        }
        (unplaced.count > unplaced.ids.len() as u64).then(|| {
            Finding::because(EffectState::Unknown, "has no room in its maps for more leases than it can list")
        })
    }

    /// A suspension has no mode of its own: only a router in monitor mode spares it.
    pub(super) fn suspension(&self, number: u64, now: Timestamp) -> Finding {
        self.enforcing(Side::CustomerPort, number, now).err().unwrap_or(Finding::plain(EffectState::Enforce))
    }
}
