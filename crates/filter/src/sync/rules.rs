//! Writes the rules that operators and customers have set.

use std::collections::{HashMap, HashSet};

use glacis_detect::Pattern;
use glacis_model::rule::{Action, Direction, RuleSpec, RuleState};
use glacis_packet::{ceiling::Rate, rule::Field};

use crate::{
    Desired, Error, Now, Tables,
    sync::{
        rule_table::{Draft, RuleTable},
        slots::Slots,
    },
};

/// A rule's rank in a list, and its place.
type Listed = ((bool, u8, bool), u32);

/// Returns how many rules found no place.
pub(crate) fn write(
    tables: &mut Tables,
    book: &mut RuleTable,
    desired: &Desired,
    slots: &Slots,
    now: Now,
) -> Result<usize, Error> {
    let mut lists: HashMap<(Option<&str>, Direction), Vec<Listed>> = HashMap::new();
    let (mut used, mut homeless) = (HashSet::new(), 0);
    for (identity, rule) in desired.rules.values() {
        if rule.expires_at.is_some_and(|expiry| expiry <= now.wall) {
            continue;
        }
        let Some(index) = book.place(tables, *identity, now.ms, || draft(rule))? else {
            homeless += 1;
            continue;
        };
        tables.rules[index as usize]
            .expires
            .set(rule.expires_at.map_or(u64::MAX, |expiry| now.ms_at(expiry)));
        used.insert(index);
        let strength = match rule.spec.action {
            Action::Allow => 0,
            Action::Drop => 1,
            Action::Limit => 2,
        };
        let rank = (rule.by_customer, strength, rule.lease.is_none());
        lists.entry((rule.lease.as_deref(), rule.spec.direction)).or_default().push((rank, index));
    }

    let leases = desired.leases.keys().filter_map(|id| Some((Some(id.as_str()), slots.lease(id)?)));
    let pools = desired.pools.iter().filter_map(|prefix| Some((None, slots.pool(prefix)?)));
    for (lease, slot) in leases.chain(pools) {
        let machine = tables.machine(slot);
        for (direction, list) in
            [(Direction::Inbound, &machine.inbound_rules), (Direction::Outbound, &machine.outbound_rules)]
        {
            let own = lease.and_then(|_| lists.get(&(lease, direction)));
            let mut listed: Vec<Listed> =
                own.into_iter().chain(lists.get(&(None, direction))).flatten().copied().collect();
            listed.sort_by_key(|(rank, _)| *rank);
            list.set(&listed.iter().map(|(_, index)| *index).collect::<Vec<_>>());
        }
    }
    book.sweep(tables, false, &used)?;
    Ok(homeless)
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
