//! Decides which automatic rules go to the carriers, and when they are withdrawn. No I/O.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use glacis_detect::Pattern;
use glacis_model::rule::Action;
use glacis_packet::{
    addr::Addr,
    rule::{Field, ListKind, Rule},
};
use glacis_wire::counters::Volume;
use ipnet::IpNet;

use super::{route::Route, safety::Site};
use crate::{
    sync::{rule_table, slots::SlotHolder},
    uplinks::{
        config::FlowSpecConfig,
        holds::Holds,
        load::{gain, wire_bps},
    },
};

/// A rule that drops less than one part in so many of the saturated uplink is not worth a carrier's route.
const LEAST_PART: u64 = 100;

/// Each route, with the name of an automatic rule that it was made from.
pub(crate) type Routes = BTreeMap<Route, String>;

struct Export {
    holder: SlotHolder,
    /// Rules that differ only in what FlowSpec cannot state share a route.
    rules: BTreeSet<String>,
    /// The least that its rules must drop for the flood to count as still there, in bits a second.
    least_bps: u64,
}

/// An automatic rule that drops, as a route.
struct Candidate {
    route: Route,
    holder: SlotHolder,
    rule: String,
    dropped_bps: u64,
}

pub(crate) struct Exports {
    max_routes: usize,
    holds: Holds<Route, Export>,
    /// What each rule had dropped at the last update, by its identity.
    dropped: HashMap<u64, Volume>,
    updated_at: u64,
}

impl Exports {
    pub(crate) fn new(config: &FlowSpecConfig) -> Self {
        let (max_routes, holds) = (config.max_routes as usize, Holds::new(config.hold_seconds));
        Self { max_routes, holds, dropped: HashMap::new(), updated_at: 0 }
    }

    /// To be called about once a second. `saturated_bps` is the capacity of a saturated uplink, if there is one.
    pub(crate) fn update(&mut self, site: &Site<'_>, saturated_bps: Option<u64>) -> Routes {
        let now = site.now;
        let mut candidates = self.candidates(site);
        let is_lifted = |rule: &String| site.engine.is_lifted(rule, now);
        // To lift a rule is to say that real traffic matches it, and so any route that is the same as the rule's.
        let lifted =
            BTreeSet::from_iter(candidates.iter().filter(|one| is_lifted(&one.rule)).map(|one| one.route));
        candidates.retain(|one| !lifted.contains(&one.route));
        self.holds.sweep(now, |route, export| {
            !lifted.contains(route)
                && !export.rules.iter().any(is_lifted)
                && site.may_keep(route, &export.holder)
        });

        candidates.sort_by_key(|one| Reverse(one.dropped_bps));
        for Candidate { route, holder, rule, dropped_bps } in candidates {
            let held =
                self.holds.iter().find(|(held, _)| **held == route).map(|(_, export)| export.least_bps);
            let Some(least_bps) = held.or(saturated_bps.map(|bps| bps / LEAST_PART)) else { continue };
            if dropped_bps < least_bps {
                continue;
            }
            if let Some(export) = self.holds.renew(&route, now) {
                export.rules.insert(rule);
            } else if self.holds.iter().len() < self.max_routes && site.may_begin(&route, &holder) {
                self.holds.begin(route, Export { holder, rules: [rule].into(), least_bps }, now);
            }
        }
        self.holds
            .iter()
            .filter_map(|(route, export)| Some((*route, export.rules.first()?.clone())))
            .collect()
    }

    /// The names of all rules that have a route.
    pub(crate) fn rules(&self) -> BTreeSet<String> {
        self.holds.iter().flat_map(|(_, export)| export.rules.iter().cloned()).collect()
    }

    fn candidates(&mut self, site: &Site<'_>) -> Vec<Candidate> {
        let (tables, before) = (&site.engine.tables, std::mem::take(&mut self.dropped));
        let elapsed = site.now - std::mem::replace(&mut self.updated_at, site.now);
        let mut candidates = Vec::new();
        for slot in site.engine.detector.attacks().filter(|attack| !attack.outbound).map(|attack| attack.slot)
        {
            let Some(holder) = SlotHolder::of(tables, slot) else { continue };
            for index in tables.rule_list(slot, ListKind::Fingerprints).indices() {
                // A machine's list has its pools' rules too.
                let is_own_drop =
                    |rule: &&Rule| rule.origin.get() == slot && rule_table::action_of(rule) == Action::Drop;
                let Some(rule) = tables.global().rules.get(index as usize).filter(is_own_drop) else {
                    continue;
                };
                let mut dropped = Volume::default();
                for counters in tables.counters_of_rule(index) {
                    dropped +=
                        Volume { packets: counters.volume.packets.get(), bytes: counters.volume.bytes.get() };
                }
                self.dropped.insert(rule.identity.get(), dropped);
                let earlier = before.get(&rule.identity.get()).copied().unwrap_or(dropped);
                let dropped_bps = wire_bps(gain(earlier, dropped), elapsed);
                candidates.extend(routes_of(rule, &holder, site).map(|route| Candidate {
                    route,
                    holder: holder.clone(),
                    rule: rule_table::name_of(rule),
                    dropped_bps,
                }));
            }
        }
        candidates
    }
}

/// A route needs a destination, so a rule that names none makes one for each of its holder's addresses.
fn routes_of(rule: &Rule, holder: &SlotHolder, site: &Site<'_>) -> impl Iterator<Item = Route> {
    let (pattern, class) = (Pattern::read(rule), rule_table::class_of(rule));
    let v6 = pattern.fixed(Field::V6) == Some(1);
    let destinations = match (prefix(rule, &[Field::LOCAL], v6), holder) {
        (Some(prefix), _) => vec![prefix],
        (None, SlotHolder::Pool(prefix)) => vec![*prefix],
        (None, SlotHolder::Lease(id)) => {
            let addresses = site.desired.leases.get(id).into_iter().flat_map(|lease| &lease.addresses);
            addresses.map(|address| address.prefix).collect()
        }
    };
    let source = prefix(rule, &Field::REMOTE, v6);
    let of_family = destinations.into_iter().filter(move |prefix| prefix.addr().is_ipv6() == v6);
    of_family.filter_map(move |destination| Route::of(class?, &pattern, destination, source))
}

/// The prefix to which a rule narrows an address, which lies in one word or two.
fn prefix(rule: &Rule, halves: &[Field], v6: bool) -> Option<IpNet> {
    let bits: u32 = halves.iter().map(|half| rule.mask[half.word].get().count_ones()).sum();
    let value = |half: usize| halves.get(half).map_or(0, |half| rule.value[half.word].get());
    // An IPv4 address lies under a mark of 32 bits.
    let length = if v6 { bits } else { bits.saturating_sub(32).min(32) };
    IpNet::new(Addr { hi: value(0), lo: value(1) }.to_ip(v6), length as u8).ok().filter(|_| length > 0)
}
