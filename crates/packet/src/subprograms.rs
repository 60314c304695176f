//! The steps that few packets take, or that have loops. They are reached through [`Env`], so that the kernel
//! program can make each a function that its verifier goes through only once.

use crate::{
    addr::Addr,
    env::Env,
    flow::{Flow, state, tick},
    flow_table::{FlowPlace, Stored},
    owner::PrefixKey,
    prefix_list::{self, Anchor},
    rule::{FeatureSource, Features, MAX_LISTED, MAX_RULES, Rule, RuleList},
    verifier::opaque,
};

/// Stores a flow's entry in place of any that it has, and counts it if there is no room.
#[inline(always)]
pub fn store_flow(env: &impl Env, slot: u32, flow: Flow, tick: u32) -> Option<()> {
    let global = env.global()?;
    if FlowPlace::new(env, global, slot, flow.tag())?.store(flow, tick) == Stored::Unplaced {
        env.counters(global.settings.counters_index(slot, env.cpu()))?.unplaced_flows.add(1);
    }
    Some(())
}

/// The flow's entry, or [`Flow::UNKNOWN`]. Inlined, a look-up has a way out for each entry that it tries, and the
/// verifier of Linux 6.1 would follow all that an outbound packet teaches from each of them.
#[inline(always)]
pub fn find_flow(env: &impl Env, slot: u32, hash: u64, tick: u32) -> Flow {
    let place = env.global().and_then(|global| FlowPlace::new(env, global, slot, hash));
    place.map_or(Flow::UNKNOWN, |place| place.find(tick))
}

/// What the fast path needs to know of a flow.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Standing {
    Unknown,
    /// An inbound packet changes its state or is counted in a class, so the general path has to see it.
    Unsettled,
    Known,
    /// An established TCP connection whose entry needs no renewal.
    Connected,
}

/// A flow's `Standing`. A connection that is `Connected` goes into the [cache](crate::connections).
#[inline(always)]
pub fn standing(env: &impl Env, slot: u32, hash: u64, now: u64, is_tcp: bool) -> u32 {
    let Some(global) = env.global() else { return Standing::Unsettled as u32 };
    let Some(place) = FlowPlace::new(env, global, slot, hash) else { return Standing::Unsettled as u32 };
    let flow = place.find(tick(now));
    (match flow.state() {
        0 if place.may_be_unplaced(is_tcp, tick(now)) => Standing::Unsettled,
        0 => Standing::Unknown,
        state::OPENED | state::ANSWERED if !is_tcp => Standing::Unsettled,
        state::CONNECTED if !flow.is_due(state::CONNECTED, tick(now)) => {
            global.connections.insert(slot, hash, now);
            Standing::Connected
        }
        _ => Standing::Known,
    }) as u32
}

/// Gives a flow that has no entry one, and says whether there was room.
#[inline(always)]
pub fn insert_flow(env: &impl Env, slot: u32, flow: Flow, tick: u32) -> bool {
    let place = env.global().and_then(|global| FlowPlace::new(env, global, slot, flow.tag()));
    place.is_some_and(|place| place.insert(flow, tick))
}

/// A bit for each position in a list whose rule's fields match. `head` is the list's, as the caller has read it.
#[inline(always)]
pub fn matching_fields(
    env: &impl Env,
    list: &RuleList,
    head: u32,
    features: &Features,
    class_bit: u32,
    now: u64,
) -> u32 {
    let Some(global) = env.global() else { return 0 };
    let mut candidates = 0;
    for (position, index) in (0..).zip(&list.banks[head as usize & 1]) {
        let Some(rule) = global.rule(index.get()).filter(|_| position < head >> 1) else { break };
        candidates |= rule.match_bit(features, class_bit, now) << position;
    }
    candidates as u32
}

/// The index of the first rule of a list that matches, or [`MAX_RULES`].
#[inline(always)]
pub fn first_match(env: &impl Env, list: &RuleList, features: &Features, class_bit: u32, now: u64) -> u32 {
    // The fields of all rules are compared first and their lists of prefixes afterwards, so that each loop has one
    // way round (see `crate::verifier`). The first loop is a function of its own, since its stack and that of
    // `is_listed` together would be more than the kernel allows.
    let head = list.head.get();
    let mut candidates = env.matching_fields(list, head, features, class_bit, now);
    let Some(global) = env.global() else { return MAX_RULES };
    let bank = &list.banks[head as usize & 1];
    for _ in 0..MAX_LISTED {
        let Some(left) = core::num::NonZero::new(candidates) else { break };
        candidates &= candidates - 1;
        let index = bank[opaque(left.trailing_zeros().into()) as usize % MAX_LISTED].get();
        let Some(rule) = global.rule(index) else { break };
        if !rule.has_list() || env.is_listed(index, features.remote(), features.is_v6()) {
            return index;
        }
    }
    MAX_RULES
}

/// Whether `address` is in the list of prefixes of the rule at `index`.
#[inline(always)]
pub fn is_listed(env: &impl Env, index: u32, address: Addr, v6: bool) -> bool {
    let Some(global) = env.global() else { return false };
    let Some(Rule { list, .. }) = global.rule(index) else { return false };
    let (parts, mut overflow) = (list.parts.get(), 0);
    macro_rules! at_any_level {
        ($v6:literal: $($level:literal)*) => {$(
            parts & prefix_list::level_bit($v6, $level) != 0 && {
                let anchor = Anchor::new(index, list, address, $v6, $level);
                let bucket = &global.listed_prefixes[anchor.bucket as usize];
                overflow |= bucket.overflow.get();
                bucket.holds(anchor, address)
            }
        )||*};
    }
    let in_hash_table = if v6 { at_any_level!(true: 0 1 2) } else { at_any_level!(false: 0 1 2) };
    in_hash_table
        || ((parts & prefix_list::trie_bit(v6) != 0 || overflow & prefix_list::overflow_bit(index) != 0)
            && env.prefix(&PrefixKey::host(prefix_list::trie_list(index), address, v6)).is_some())
}
