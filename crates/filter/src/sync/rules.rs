//! Writes the rules that operators and customers have set.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use glacis_detect::Pattern;
use glacis_model::rule::{Action, Direction, RuleSpec, RuleState};
use glacis_packet::{
    ceiling::Rate,
    rule::{Field, ListKind},
};
use jiff::Timestamp;

use crate::{
    clock::Now,
    error::Error,
    kernel::tables::Tables,
    sync::{
        desired::Desired,
        rule_table::{Draft, RuleTable},
    },
};

/// The lease that a rule is for, or `None` for the whole site.
type Scope = Option<String>;

/// A list is in this order, and its first rule that matches decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    by_customer: bool,
    /// Allow, then drop, then limit.
    action: u8,
    site_wide: bool,
}

struct PlacedRule {
    identity: u64,
    /// In the kernel's array of rules.
    index: u32,
    direction: Direction,
    rank: Rank,
    expires_at: Option<Timestamp>,
}

/// Starts empty. The first [`free_unused`](Self::free_unused) removes the rules that have not been placed by then.
#[derive(Default)]
pub(crate) struct Rules {
    /// By scope and id.
    placed: HashMap<Scope, BTreeMap<String, PlacedRule>>,
    scopes: HashMap<String, Scope>,
    expiries: BTreeSet<(Timestamp, String)>,
    /// The ids of the rules that found the kernel's array full.
    waiting: BTreeSet<String>,
    /// The identities of rules that are gone, and that a slot's list may still name.
    unused: Vec<u64>,
    has_swept: bool,
}

impl Rules {
    pub(crate) fn unplaced(&self) -> usize {
        self.waiting.len()
    }

    /// Brings the `changed` rules up to date, and any that have expired or are waiting for room. Returns the scopes
    /// whose lists must be written again.
    pub(crate) fn place(
        &mut self,
        tables: &mut Tables,
        rule_table: &mut RuleTable,
        desired: &Desired,
        changed: &BTreeSet<String>,
        now: Now,
    ) -> Result<BTreeSet<Scope>, Error> {
        let expired = self.expiries.iter().take_while(|(expiry, _)| *expiry <= now.wall);
        let ids: Vec<String> = expired.map(|(_, id)| id).chain(changed).cloned().collect();
        let mut scopes: BTreeSet<Scope> = ids.iter().filter_map(|id| self.remove(id)).collect();
        self.waiting.extend(ids.iter().cloned());
        // A changed rule may have its place already, so each is tried. The others are tried until one finds no room.
        for id in &ids {
            self.try_to_place(tables, rule_table, desired, id, now, &mut scopes)?;
        }
        while let Some(id) = self.waiting.first().cloned()
            && self.try_to_place(tables, rule_table, desired, &id, now, &mut scopes)?
        {}
        Ok(scopes)
    }

    fn remove(&mut self, id: &str) -> Option<Scope> {
        let scope = self.scopes.remove(id)?;
        let of_scope = self.placed.get_mut(&scope)?;
        let rule = of_scope.remove(id)?;
        if of_scope.is_empty() {
            self.placed.remove(&scope);
        }
        if let Some(expiry) = rule.expires_at {
            self.expiries.remove(&(expiry, id.to_owned()));
        }
        self.unused.push(rule.identity);
        Some(scope)
    }

    /// Says whether the rule has stopped waiting, because it has its place or needs none.
    fn try_to_place(
        &mut self,
        tables: &mut Tables,
        rule_table: &mut RuleTable,
        desired: &Desired,
        id: &str,
        now: Now,
        scopes: &mut BTreeSet<Scope>,
    ) -> Result<bool, Error> {
        let in_force =
            desired.rules.get(id).filter(|(_, rule)| rule.expires_at.is_none_or(|at| at > now.wall));
        if let Some(&(identity, ref rule)) = in_force {
            let Some(index) = rule_table.place(tables, identity, now.ms, || draft(rule))? else {
                return Ok(false);
            };
            let RuleState { lease, by_customer, spec, expires_at, .. } = rule;
            tables.global().rules[index as usize]
                .expires
                .set(expires_at.map_or(u64::MAX, |expiry| now.ms_at(expiry)));
            let action = match spec.action {
                Action::Allow => 0,
                Action::Drop => 1,
                Action::Limit => 2,
            };
            let rank = Rank { by_customer: *by_customer, action, site_wide: lease.is_none() };
            let placed =
                PlacedRule { identity, index, direction: spec.direction, rank, expires_at: *expires_at };
            self.placed.entry(lease.clone()).or_default().insert(id.to_owned(), placed);
            self.scopes.insert(id.to_owned(), lease.clone());
            self.expiries.extend(expires_at.map(|expiry| (expiry, id.to_owned())));
            self.unused.retain(|unused| *unused != identity);
            scopes.insert(lease.clone());
        }
        self.waiting.remove(id);
        Ok(true)
    }

    /// Gives a slot the site's rules, and those of its lease if it has one.
    pub(crate) fn write_lists(&self, tables: &Tables, slot: u32, lease: Option<&str>) {
        let own = lease.and_then(|id| self.placed.get(&Some(id.to_owned())));
        let mut rules: Vec<&PlacedRule> =
            own.into_iter().chain(self.placed.get(&None)).flat_map(BTreeMap::values).collect();
        rules.sort_by_key(|rule| rule.rank);
        let indices = |direction| {
            Vec::from_iter(rules.iter().filter(|rule| rule.direction == direction).map(|rule| rule.index))
        };
        tables.set_rule_list(slot, ListKind::Inbound, &indices(Direction::Inbound));
        tables.set_rule_list(slot, ListKind::Outbound, &indices(Direction::Outbound));
    }

    /// Frees the places of the rules that are gone. The lists that named them must have been written first.
    pub(crate) fn free_unused(
        &mut self,
        tables: &mut Tables,
        rule_table: &mut RuleTable,
    ) -> Result<(), Error> {
        if !std::mem::replace(&mut self.has_swept, true) {
            let used = self.placed.values().flat_map(BTreeMap::values).map(|rule| rule.index);
            rule_table.sweep(tables, false, &used.collect())?;
        }
        self.unused.drain(..).try_for_each(|identity| rule_table.remove(tables, identity))
    }
}

fn draft(RuleState { id, spec, .. }: &RuleState) -> Draft<'_> {
    let limit = spec.limit.unwrap_or_default();
    Draft {
        name: id,
        pattern: pattern(spec),
        automatic: None,
        action: spec.action,
        rate: Rate::new(limit.packets_per_second, limit.bits_per_second),
        prefixes: &spec.prefixes,
    }
}

fn pattern(spec: &RuleSpec) -> Pattern {
    let mut pattern = Pattern::ANY;
    if let Some(protocol) = spec.protocol {
        pattern.fix(Field::PROTOCOL, protocol.into());
    }
    if spec.spares_known_flows() {
        pattern.fix(Field::KNOWN, 0);
    }
    // A later fragment has no ports, and must not be taken for one of port 0.
    if spec.source_ports.is_some() || spec.destination_ports.is_some() {
        pattern.fix(Field::LATER_FRAGMENT, 0);
    }
    for (field, span) in [
        (Field::SOURCE_PORT, spec.source_ports),
        (Field::DESTINATION_PORT, spec.destination_ports),
        (Field::LENGTH, spec.lengths),
    ] {
        if let Some(span) = span {
            pattern.bound(field, span.first, span.last);
        }
    }
    pattern
}
