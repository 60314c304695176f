//! The steps that few packets take, or that have loops. They are reached through [`Env`], so that the kernel
//! program can make each a function that its verifier goes through only once.

use crate::{
    addr::Addr,
    env::Env,
    flow::Flow,
    flow_table::{FlowPlace, Stored},
    owner::PrefixKey,
    prefix_list::{self, ListEntry},
    rule::{Features, Field, MAX_LISTED, MAX_RULES, RuleList},
    verifier::opaque,
};

/// Stores a flow's entry in place of any that it has, and counts it if there is no room.
#[inline(always)]
pub fn store_flow(env: &impl Env, slot: u32, flow: Flow, tick: u32) -> Option<()> {
    let settings = env.settings()?;
    if FlowPlace::new(env, settings, slot, flow.tag())?.store(flow, tick) == Stored::Unplaced {
        env.counters(settings.counters_index(slot, env.cpu()))?.unplaced_flows.add(1);
    }
    Some(())
}

/// The flow's entry, or [`Flow::UNKNOWN`]. Inlined, a look-up has a way out for each entry that it tries, and the
/// verifier of Linux 6.1 would follow all that an outbound packet teaches from each of them.
#[inline(always)]
pub fn find_flow(env: &impl Env, slot: u32, hash: u64, tick: u32) -> Flow {
    let place = env.settings().and_then(|settings| FlowPlace::new(env, settings, slot, hash));
    place.map_or(Flow::UNKNOWN, |place| place.find(tick))
}

/// Gives a flow that has no entry one, and says whether there was room.
#[inline(always)]
pub fn insert_flow(env: &impl Env, slot: u32, flow: Flow, tick: u32) -> bool {
    let place = env.settings().and_then(|settings| FlowPlace::new(env, settings, slot, flow.tag()));
    place.is_some_and(|place| place.insert(flow, tick))
}

/// The index of the first rule of a list that matches, or [`MAX_RULES`].
#[inline(always)]
pub fn first_match(env: &impl Env, list: &RuleList, features: &Features, class_bit: u32, now: u64) -> u32 {
    // The fields of all rules are compared first and their lists of prefixes afterwards, so that each loop has one
    // way round (see `crate::verifier`).
    let head = list.head.get() as usize;
    let bank = &list.banks[head & 1];
    let mut candidates = 0;
    for (position, index) in bank.iter().enumerate() {
        let Some(rule) = env.rule(index.get()).filter(|_| position < head >> 1) else { break };
        candidates |= rule.matches_fields(features, class_bit, now) << position;
    }
    for _ in 0..MAX_LISTED {
        let Some(left) = core::num::NonZero::new(candidates) else { break };
        candidates &= candidates - 1;
        let index = bank[opaque(left.trailing_zeros().into()) as usize % MAX_LISTED].get();
        let Some(rule) = env.rule(index) else { break };
        if rule.prefixes.get() == 0 || env.is_listed(index, features) {
            return index;
        }
    }
    MAX_RULES
}

/// Whether the packet's far end is in the list of prefixes of the rule at `index`.
#[inline(always)]
pub fn is_listed(env: &impl Env, index: u32, features: &Features) -> bool {
    let Some(rule) = env.rule(index) else { return false };
    let remote = Addr { hi: features.get(Field::REMOTE[0]), lo: features.get(Field::REMOTE[1]) };
    let v6 = features.get(Field::V6) != 0;
    let (places, salt) = (rule.prefixes.get(), rule.salt.get());
    let at_level = |v6: bool, level: usize| {
        let entry = ListEntry::new(index, salt, remote, v6, level);
        places & prefix_list::level_bit(v6, level) != 0
            && env.listed_prefixes(entry.bucket).is_some_and(|bucket| bucket.holds(entry))
    };
    let in_hash_table = if v6 {
        at_level(true, 0) || at_level(true, 1) || at_level(true, 2) || at_level(true, 3)
    } else {
        at_level(false, 0) || at_level(false, 1) || at_level(false, 2)
    };
    in_hash_table
        || (places & prefix_list::trie_bit(v6) != 0
            && env.prefix(&PrefixKey::host(prefix_list::trie_list(index), remote, v6)).is_some())
}
