//! One packet's dealings with one slot: counting, sampling, rules and remembering.

use crate::{
    ceiling::{Ceiling, Rate},
    class::Class,
    env::Env,
    flow::{Flow, lifetime, tick},
    flow_table::FlowPlace,
    frame::WholeFrame,
    maps::{
        ClassCounters, CpuCounters, FlowUpdate, SAMPLE_EVERY, Settings, SlotConfig, TrafficCounters,
        rule_list_index,
    },
    reason::Reason,
    recent::{Event, EventKey},
    rule::{Features, ListKind, MAX_RULES, action},
    verifier::opaque,
};

/// After this many milliseconds with no sample of a class, its next packet is one.
const SILENCE: u64 = 8_000;
/// Samples come a millisecond apart on average, and at most this many at once.
const SAMPLE_BURST: u64 = 64;

/// What a rule that matches says of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ruling {
    Allow,
    Drop,
}

pub(crate) struct PacketContext<'a, E> {
    pub env: &'a E,
    pub settings: &'a Settings,
    pub slot: u32,
    pub config: &'a SlotConfig,
    pub frame_length: u32,
    /// In milliseconds.
    pub now: u64,
}

impl<'a, E: Env> PacketContext<'a, E> {
    #[inline(always)]
    pub(crate) fn new(env: &'a E, settings: &'a Settings, slot: u32, frame_length: u32) -> Option<Self> {
        let config = env.slot_config(slot)?;
        Some(Self { env, settings, slot, config, frame_length, now: settings.now(env.jiffies()) })
    }

    /// This CPU's count of what passes for a slot, which need not be the packet's own.
    #[inline(always)]
    pub(crate) fn traffic_of(&self, slot: u32) -> Option<&'a TrafficCounters> {
        self.env.traffic(self.settings.counters_index(slot, self.env.cpu()))
    }

    #[inline(always)]
    pub(crate) fn counters(&self) -> Option<&'a CpuCounters> {
        self.env.counters(self.settings.counters_index(self.slot, self.env.cpu()))
    }

    #[inline(always)]
    pub(crate) fn ceiling(&self, class: Class) -> Option<&'a Ceiling> {
        self.env.ceiling(self.settings.ceiling_index(self.slot, class))
    }

    /// Reads what an unsolicited datagram will need. Its cache misses then overlap, where they would come in turn.
    #[inline(always)]
    pub(crate) fn prefetch_for_request(&self, hash: u64) -> Option<()> {
        self.env.recent(Event::Request.key(hash, 0).bucket())?.prefetch();
        self.counters()?.classes[Class::Udp as usize].packets.get();
        self.ceiling(Class::Udp)?.normal.get();
        self.traffic_of(self.slot)?.inbound[0].packets.get();
        Some(())
    }

    /// Counts a connection that was opened from outside and is now complete.
    #[inline(always)]
    pub(crate) fn count_accepted(&self) {
        if let Some(counters) = self.counters() {
            counters.accepted.add(1);
        }
    }

    /// Counts a flow that the machine opened and that has been answered.
    #[inline(always)]
    pub(crate) fn count_connected(&self) {
        if let Some(counters) = self.counters() {
            counters.connected.add(1);
        }
    }

    /// Counts a reason to drop, and says whether to. In monitor mode the packet goes on to the other jobs.
    #[inline(always)]
    pub(crate) fn drops(&self, reason: Reason) -> bool {
        let Some(counters) = self.counters() else { return false };
        let enforced = self.config.monitor.get() & reason.job() == 0;
        if enforced {
            counters.filtered.count(self.frame_length);
        }
        self.env.witness(reason);
        let by_reason = if enforced { &counters.dropped } else { &counters.monitored };
        // The compiler knows that every reason is in range, but the verifier has to see that checked.
        if let Some(counter) = by_reason.get(opaque(reason as u64) as usize) {
            counter.add(1);
        }
        enforced
    }

    /// Counts the packet as load offered in a class, and samples it now and then. Returns the class's ceiling and
    /// this CPU's counters for it.
    #[inline(always)]
    pub(crate) fn offer(
        &self,
        class: Class,
        frame: &impl WholeFrame,
    ) -> Option<(&'a Ceiling, &'a ClassCounters)> {
        let (ceiling, offered) =
            (self.ceiling(class)?, self.counters()?.classes.get(opaque(class as u64) as usize)?);
        offered.packets.add(1);
        offered.size.add((self.frame_length + ClassCounters::SIZE_UNIT / 2) / ClassCounters::SIZE_UNIT);
        // A fixed stride would keep step with a flood that repeats; the slot sets machines apart.
        let random =
            offered.sample_rng.get().wrapping_mul(1_664_525).wrapping_add(1_013_904_223 + (self.slot << 13));
        offered.sample_rng.set(random);
        let last = ceiling.sampled_until.get();
        let chosen = random < u32::MAX / SAMPLE_EVERY;
        if (chosen && last < self.now + SAMPLE_BURST) || last + SILENCE < self.now {
            ceiling.sampled_until.set(last.max(self.now) + 1);
            self.env.sample(|sample| {
                sample.time = self.now;
                sample.slot = self.slot;
                sample.class = class as u32;
                sample.weight = if chosen { SAMPLE_EVERY } else { 1 };
                sample.frame_length = self.frame_length;
                sample.captured = frame.copy_to(&mut sample.bytes, self.frame_length).into();
            });
        }
        Some((ceiling, offered))
    }

    #[inline(always)]
    pub(crate) fn has_rules(&self, kind: ListKind) -> bool {
        self.config.has_rules[kind as usize].get() != 0
    }

    /// What one of the slot's lists says: the first rule that matches decides. An operator's rules ignore `class`.
    #[inline(always)]
    pub(crate) fn apply_rules(&self, kind: ListKind, features: Features, class: Class) -> Option<Ruling> {
        let Self { env, now, frame_length, .. } = *self;
        let (list, class_bit) = (env.rule_list(rule_list_index(self.slot, kind))?, 1 << class as u32);
        let head = list.head.get() as usize;
        // A flood mostly has one rule, which is tried here without the cost of a call.
        let mut index = list.banks[head & 1][0].get();
        let mut rule = env.rule(index).filter(|_| head >> 1 != 0)?;
        let matches_fields = rule.matches_fields(&features, class_bit, now) != 0;
        if !(matches_fields && rule.prefixes.get() == 0) {
            // The copy is what goes to memory for the call, so that `features` need not.
            let copy = Features(features.0.map(opaque));
            if head >> 1 > 1 {
                index = env.first_match(list, &copy, class_bit, now);
                rule = env.rule(index)?;
            } else if !(matches_fields && env.is_listed(index, &copy)) {
                return None;
            }
        }
        if rule.lifted_until.get() > now {
            return None;
        }
        let counters = env.rule_counters(env.cpu() * MAX_RULES + index)?;
        let ruling = match rule.action.get() {
            action::DROP => Ruling::Drop,
            action::ALLOW => Ruling::Allow,
            _ if Rate(rule.rate.get()).admits(&rule.spent_until, &counters.credit, frame_length, now) => {
                return None;
            }
            _ => Ruling::Drop,
        };
        counters.volume.count(frame_length);
        Some(ruling)
    }

    #[inline(always)]
    pub(crate) fn tick(&self) -> u32 {
        tick(self.now)
    }

    #[inline(always)]
    pub(crate) fn flow_place(&self, hash: u64) -> Option<FlowPlace<'a, E>> {
        FlowPlace::new(self.env, self.settings, self.slot, hash)
    }

    /// Makes the flow with this hash known, in `state` and for that state's whole lifetime.
    #[inline(always)]
    pub(crate) fn remember_flow(&self, hash: u64, state: u32) {
        self.store_flow(Flow::new(hash, state, self.tick() + lifetime(state)));
    }

    /// Stores a flow's entry, and tells the site's other routers.
    #[inline(always)]
    pub(crate) fn store_flow(&self, flow: Flow) {
        self.env.store_flow(self.slot, flow, self.tick());
        self.share(FlowUpdate::FLOW, flow.0);
    }

    #[inline(always)]
    pub(crate) fn remember_event(&self, key: EventKey, content: u32) {
        if let Some(bucket) = self.env.recent(key.bucket()) {
            bucket.write(key, self.now, content);
        }
    }

    /// The content of an event, if it happened within the last `seconds`.
    #[inline(always)]
    pub(crate) fn recall_event(&self, key: EventKey, seconds: u64) -> Option<u32> {
        self.env.recent(key.bucket())?.read(key, self.now, seconds)
    }

    #[inline(always)]
    pub(crate) fn share(&self, kind: u32, value: u64) {
        if self.settings.has_peers.get() != 0 {
            self.env.share(FlowUpdate { slot: self.slot, kind, value });
        }
    }

    #[inline(always)]
    pub(crate) fn is_alarmed(&self, class: Class) -> bool {
        self.ceiling(class).is_some_and(|ceiling| ceiling.alarm_until.get() > self.now)
    }
}
