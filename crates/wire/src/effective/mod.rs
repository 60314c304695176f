//! Decides what is in effect at a site, from what its routers have acknowledged and reported.
//!
//! Each router gives a finding of its own, and the findings are then combined. What could not be seen is never a
//! pass: one silent router keeps a site from reading `enforce`.

mod router;
mod routing;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use jiff::Timestamp;

pub use self::router::Router;
use self::router::{Finding, Job};
use crate::{
    api::{
        address::{Address, AddressState, SmtpState},
        effect::{Effect, EffectState, JobEffects, LeaseEffects},
        lease::Lease,
    },
    filter_state::Modes,
};

/// Who reads the reasons.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    Operator,
    /// Anyone else, who learns no router's name, interfaces or error messages.
    Customer,
}

/// What is asked of a site, and what its routers have said.
#[derive(Clone, Debug, Default)]
pub struct SiteFacts {
    pub modes: Modes,
    pub gateways: Vec<IpAddr>,
    /// The state number of the site's entry in the feed.
    pub number: u64,
    pub routers: Vec<Router>,
}

/// What a lease asks of its site's routers.
#[derive(Clone, Copy, Debug, Default)]
pub struct LeaseFacts {
    pub modes: Modes,
    /// The state number of the lease's entry in the feed, which has its addresses, modes and port 25.
    pub number: u64,
    /// The state number of the last change to its suspension or ceilings; 0 for none.
    pub policy_number: u64,
}

/// A site, as one reader sees it at one time.
#[derive(Clone, Copy, Debug)]
pub struct SiteView<'a> {
    pub site: &'a SiteFacts,
    pub now: Timestamp,
    pub audience: Audience,
}

impl SiteView<'_> {
    pub fn jobs(self) -> JobEffects {
        let [ddos, smtp, source] =
            Job::ALL.map(|job| self.combine(|router| self.finding(router, job, LeaseFacts::default())));
        JobEffects { ddos, smtp, source }
    }

    pub fn lease(self, lease: &Lease, facts: LeaseFacts) -> LeaseEffects {
        let [ddos, smtp, source] = Job::ALL.map(|job| self.lease_job(job, lease, facts));
        let suspension = (lease.suspension.as_ref())
            .map(|_| self.combine(|router| router.suspension(self.latest(facts), self.now)));
        LeaseEffects { ddos, smtp, source, suspension, routing: self.routing(lease, facts) }
    }

    /// Outbound port 25 of an address. For one that is not leased, `facts` has the number that last closed it.
    pub fn port_25(self, address: &Address, facts: LeaseFacts) -> Effect {
        let is_open = address.smtp.state == SmtpState::Open;
        let is_operators = address.state == AddressState::Reserved && address.note.is_some();
        self.combine(|router| {
            let finding = self.finding(router, Job::Smtp, facts);
            match finding.state {
                EffectState::Enforce | EffectState::Monitor | EffectState::Unfiltered if is_open => {
                    Finding::plain(EffectState::Open)
                }
                EffectState::Enforce if is_operators => Finding::because(
                    EffectState::Unknown,
                    "refuses it unless its config has the address in infrastructure_smtp",
                ),
                EffectState::Enforce => Finding::plain(EffectState::Closed),
                _ => finding,
            }
        })
    }

    fn lease_job(self, job: Job, lease: &Lease, facts: LeaseFacts) -> Effect {
        self.combine(|router| {
            let finding = self.finding(router, job, facts);
            match finding.state {
                EffectState::Enforce => router.without_slot(job, &lease.id, self.now).unwrap_or(finding),
                _ => finding,
            }
        })
    }

    fn finding(self, router: &Router, job: Job, facts: LeaseFacts) -> Finding {
        router.job(job, self.site.modes, facts.modes, self.latest(facts), self.now)
    }

    /// The state number that a router needs in order to have all that is asked for the lease.
    fn latest(self, facts: LeaseFacts) -> u64 {
        self.site.number.max(facts.number).max(facts.policy_number)
    }

    fn combine(self, judge: impl Fn(&Router) -> Finding) -> Effect {
        if self.site.routers.is_empty() {
            let reasons = vec!["no router of the site has connected to the API".to_owned()];
            return Effect { state: EffectState::Unknown, reasons };
        }
        let (mut states, mut reasons) = (Vec::new(), Vec::new());
        for router in &self.site.routers {
            let finding = judge(router);
            states.push(finding.state);
            for reason in finding.reasons.iter().map(|reason| reason.text(&router.name, self.audience)) {
                if !reasons.contains(&reason) {
                    reasons.push(reason);
                }
            }
        }
        let doubts = [EffectState::Unknown, EffectState::Pending];
        let settled = Vec::from_iter(states.iter().filter(|state| !doubts.contains(state)));
        let state = match settled.windows(2).any(|pair| pair[0] != pair[1]) {
            true => EffectState::Partial,
            false => doubts.into_iter().find(|doubt| states.contains(doubt)).unwrap_or(states[0]),
        };
        Effect { state, reasons }
    }
}
