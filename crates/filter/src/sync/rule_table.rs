//! The places of the rules in the kernel's one array of them, and a rule read back from its place.

use std::collections::{HashMap, HashSet, VecDeque};

use glacis_detect::Pattern;
use glacis_model::rule::Action;
use glacis_packet::{
    ceiling::Rate,
    class::Class,
    rule::{Field, MAX_RULES, Rule, action},
};
use ipnet::IpNet;

use crate::{
    error::Error,
    kernel::{
        mapped_array::wipe,
        tables::{Tables, read_text, write_text},
    },
    sync::prefix_lists,
};

/// Places that operators' rules cannot take.
const KEPT_FOR_FINGERPRINTS: usize = 4096;
const ALL_CLASSES: u32 = u32::MAX;

pub(crate) struct Draft<'a> {
    pub name: &'a str,
    pub pattern: Pattern,
    /// A fingerprint's class, and the slot whose flood it was made from.
    pub automatic: Option<(Class, u32)>,
    pub action: Action,
    pub rate: Rate,
    pub prefixes: &'a [IpNet],
}

pub(crate) struct RuleTable {
    /// By identity: first the operators' rules, then the fingerprints.
    placed: [HashMap<u64, u32>; 2],
    /// The longest-free place goes out first, so that no packet on its way meets a place's next rule.
    free: VecDeque<u32>,
}

impl RuleTable {
    pub(crate) fn load(tables: &Tables) -> Self {
        let mut table = Self { placed: Default::default(), free: VecDeque::new() };
        for (index, rule) in (0..MAX_RULES).zip(tables.global().rules.iter()) {
            match rule.identity.get() {
                0 => table.free.push_back(index),
                identity => _ = table.placed[usize::from(class_of(rule).is_some())].insert(identity, index),
            }
        }
        table
    }

    /// The place of the rule with this identity, written now if it has none. `None` when there is no room.
    pub(crate) fn place<'a>(
        &mut self,
        tables: &mut Tables,
        identity: u64,
        now: u64,
        draft: impl FnOnce() -> Draft<'a>,
    ) -> Result<Option<u32>, Error> {
        if let Some(index) = self.placed.iter().find_map(|placed| placed.get(&identity)) {
            return Ok(Some(*index));
        }
        let draft = draft();
        let full =
            draft.automatic.is_none() && self.placed[0].len() + KEPT_FOR_FINGERPRINTS >= MAX_RULES as usize;
        let Some(&index) = self.free.front().filter(|_| !full) else { return Ok(None) };
        prefix_lists::remove(tables, index)?;
        tables.counters_of_rule(index).for_each(wipe);
        wipe(&tables.global().rules[index as usize]);
        prefix_lists::write(tables, index, draft.prefixes)?;

        let rule = &tables.global().rules[index as usize];
        draft.pattern.write(rule);
        rule.classes.set(draft.automatic.map_or(ALL_CLASSES, |(class, _)| 1 << class as u32));
        rule.origin.set(draft.automatic.map_or(0, |(_, slot)| slot));
        rule.action.set(match draft.action {
            Action::Drop => action::DROP,
            Action::Limit => action::LIMIT,
            Action::Allow => action::ALLOW,
        });
        rule.rate.set(draft.rate.0);
        rule.installed.set(now);
        write_text(&rule.name, draft.name);
        rule.identity.set(identity);
        self.free.pop_front();
        self.placed[usize::from(draft.automatic.is_some())].insert(identity, index);
        Ok(Some(index))
    }

    /// Frees the places of one kind of rule that no list names any more.
    pub(crate) fn sweep(
        &mut self,
        tables: &mut Tables,
        automatic: bool,
        used: &HashSet<u32>,
    ) -> Result<(), Error> {
        let placed = self.placed[usize::from(automatic)].iter();
        let unused: Vec<u64> =
            placed.filter(|(_, index)| !used.contains(index)).map(|(identity, _)| *identity).collect();
        unused.into_iter().try_for_each(|identity| self.remove(tables, identity))
    }

    /// Frees the place of a rule that no list names any more.
    pub(crate) fn remove(&mut self, tables: &mut Tables, identity: u64) -> Result<(), Error> {
        let Some(index) = self.placed.iter_mut().find_map(|placed| placed.remove(&identity)) else {
            return Ok(());
        };
        tables.global().rules[index as usize].expires.set(0);
        tables.global().rules[index as usize].identity.set(0);
        self.free.push_back(index);
        prefix_lists::remove(tables, index)
    }
}

/// A fingerprint's class; `None` for an operator's rule.
pub(crate) fn class_of(rule: &Rule) -> Option<Class> {
    Class::ALL.into_iter().find(|class| rule.classes.get() == 1 << *class as u32)
}

pub(crate) fn name_of(rule: &Rule) -> String {
    read_text(&rule.name)
}

pub(crate) fn action_of(rule: &Rule) -> Action {
    match rule.action.get() {
        action::ALLOW => Action::Allow,
        action::LIMIT => Action::Limit,
        _ => Action::Drop,
    }
}

/// How many packets the rule has dropped, or allowed.
pub(crate) fn packets_of(tables: &Tables, index: u32) -> u64 {
    tables.counters_of_rule(index).map(|counters| counters.volume.packets.get()).sum()
}

/// The rule in plain words.
pub(crate) fn text_of(rule: &Rule) -> String {
    let spares_known = rule.mask[Field::KNOWN.word].get() & Field::KNOWN.mask() != 0;
    let scope = if spares_known || class_of(rule).is_some() { "unsolicited " } else { "" };
    let mut matched = format!("{scope}{}", Pattern::read(rule));
    let count = rule.list.prefixes.get();
    if count != 0 {
        matched += &format!(", far end in {count} listed prefix{}", if count == 1 { "" } else { "es" });
    }
    match action_of(rule) {
        Action::Drop => format!("drop {matched}"),
        Action::Allow => format!("allow {matched}"),
        Action::Limit => {
            let rate = Rate(rule.rate.get());
            let packets = rate.packets_per_second().map(|packets| format!("{packets} packets"));
            let bits = rate.bits_per_second().map(|bits| format!("{:.1} Mbit", bits as f64 / 1e6));
            let rates: Vec<_> = [packets, bits].into_iter().flatten().collect();
            format!("limit to {} a second: {matched}", rates.join(" and "))
        }
    }
}
