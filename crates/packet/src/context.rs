//! One packet's dealings with one slot: counting, sampling, rules and remembering.

use crate::{
    ceiling::{Ceiling, Rate},
    class::Class,
    env::Env,
    flow::{Flow, lifetime, tick},
    flow_table::FlowPlace,
    frame::WholeFrame,
    global::Global,
    maps::{
        ClassCounters, CpuCounters, FlowUpdate, MEASURE_EVERY, ROUTER_SLOT, SAMPLE_EVERY, Settings,
        SlotConfig, TrafficCounters, rule_list_index,
    },
    reason::Reason,
    recent::{Event, EventKey},
    rule::{FeatureSource, Features, ListKind, MAX_RULES, Rule, RuleCounters, action},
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
    pub global: &'a Global,
    pub settings: &'a Settings,
    pub slot: u32,
    pub config: &'a SlotConfig,
    pub frame_length: u32,
    /// In milliseconds.
    pub now: u64,
}

impl<'a, E: Env> PacketContext<'a, E> {
    #[inline(always)]
    pub(crate) fn new(env: &'a E, global: &'a Global, slot: u32, frame_length: u32) -> Option<Self> {
        Some(Self::with(env, global, slot, env.slot_config(slot)?, frame_length))
    }

    #[inline(always)]
    pub(crate) fn with(
        env: &'a E,
        global: &'a Global,
        slot: u32,
        config: &'a SlotConfig,
        frame_length: u32,
    ) -> Self {
        let settings = &global.settings;
        Self { env, global, settings, slot, config, frame_length, now: settings.now(env.jiffies()) }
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

    /// False while the job that has this reason only monitors.
    #[inline(always)]
    pub(crate) fn enforces(&self, reason: Reason) -> bool {
        self.config.monitor.get() & reason.job() == 0
    }

    /// Counts a reason to drop, and says whether to. In monitor mode the packet goes on to the other jobs.
    #[inline(always)]
    pub(crate) fn drops(&self, reason: Reason) -> bool {
        self.counters().is_some_and(|counters| self.drops_with(counters, reason))
    }

    /// As [`Self::drops`], with [the counters](Self::counters) at hand.
    #[inline(always)]
    pub(crate) fn drops_with(&self, counters: &CpuCounters, reason: Reason) -> bool {
        let enforced = self.enforces(reason);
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

    /// Counts so many packets like this one as load offered in a class. Returns this CPU's counters for the class.
    #[inline(always)]
    pub(crate) fn count_offered(
        &self,
        counters: &'a CpuCounters,
        class: Class,
        packets: u32,
    ) -> Option<&'a ClassCounters> {
        let offered = counters.classes.get(opaque(class as u64) as usize)?;
        offered.packets.add(packets);
        offered
            .size
            .add((self.frame_length + ClassCounters::SIZE_UNIT / 2) / ClassCounters::SIZE_UNIT * packets);
        Some(offered)
    }

    /// Counts the packet as load offered in a class, and samples it now and then. `measure` is called for one packet
    /// in [`MEASURE_EVERY`].
    #[inline(always)]
    pub(crate) fn offer(
        &self,
        counters: &'a CpuCounters,
        class: Class,
        frame: &impl WholeFrame,
        measure: impl FnOnce(),
    ) -> Option<&'a ClassCounters> {
        let offered = self.count_offered(counters, class, 1)?;
        // A fixed stride would keep step with a flood that repeats; the slot sets machines apart.
        let random =
            offered.sample_rng.get().wrapping_mul(1_664_525).wrapping_add(1_013_904_223 + (self.slot << 13));
        offered.sample_rng.set(random);
        if random < u32::MAX / MEASURE_EVERY {
            if random < u32::MAX / SAMPLE_EVERY {
                self.sample(class, frame, SAMPLE_EVERY);
            }
            measure();
        }
        Some(offered)
    }

    /// Hands the packet to the daemon as one that stands for `weight`, unless its class has had too many samples.
    #[inline(always)]
    pub(crate) fn sample(&self, class: Class, frame: &impl WholeFrame, weight: u32) -> Option<()> {
        let sampled_until = &self.ceiling(class)?.sampled_until;
        let last = sampled_until.get();
        if last < self.now + SAMPLE_BURST {
            sampled_until.set(last.max(self.now) + 1);
            self.env.sample(|sample| {
                sample.time = self.now;
                sample.slot = self.slot;
                sample.class = class as u32;
                sample.weight = weight;
                sample.frame_length = self.frame_length;
                sample.captured = frame.copy_to(&mut sample.bytes, self.frame_length).into();
            });
        }
        Some(())
    }

    /// Samples the packet if its class has had no sample for long, so that the detector sees rare traffic too.
    #[inline(always)]
    pub(crate) fn sample_after_silence(&self, ceiling: &Ceiling, class: Class, frame: &impl WholeFrame) {
        if ceiling.sampled_until.get() + SILENCE < self.now {
            self.sample(class, frame, 1);
        }
    }

    /// The first rule of one of the slot's lists that matches, and its index. An operator's rules ignore `class`.
    #[inline(always)]
    pub(crate) fn first_match<F: FeatureSource>(
        &self,
        kind: ListKind,
        features: &F,
        class: Class,
    ) -> Option<(u32, &'a Rule)> {
        let Self { env, global, now, .. } = *self;
        let (head, class_bit) = (self.config.rules[kind as usize].get(), 1 << class as u32);
        // A list mostly has one rule, which the fast path tries here without the cost of a call.
        let index = head % MAX_RULES;
        let rule = &global.rules[index as usize];
        if F::IS_FAST
            && head >> 16 != 0
            && rule.matches_fields(features, class_bit, now)
            && (kind == ListKind::Fingerprints
                || !rule.has_list()
                || env.is_listed(index, features.remote(), features.is_v6()))
        {
            return Some((index, rule));
        }
        if F::IS_FAST && head >> 16 < 2 {
            return None;
        }
        let list = env.rule_list(rule_list_index(self.slot, kind))?;
        let word = |index| opaque(features.word(index));
        let copy = Features([word(0), word(1), word(2), word(3), word(4), word(5)]);
        let index = env.first_match(list, &copy, class_bit, now);
        Some((index, global.rule(index)?))
    }

    #[inline(always)]
    pub(crate) fn rule_counters(&self, index: u32) -> Option<&'a RuleCounters> {
        self.env.rule_counters(self.env.cpu() * MAX_RULES + index)
    }

    /// What one of the slot's lists says: the first rule that matches decides. What is over a limit passes all the same
    /// if it `is_spared`.
    #[inline(always)]
    pub(crate) fn apply_rules(
        &self,
        kind: ListKind,
        features: &impl FeatureSource,
        class: Class,
        is_spared: impl FnOnce() -> bool,
    ) -> Option<Ruling> {
        let Self { now, frame_length, .. } = *self;
        let (index, rule) = self.first_match(kind, features, class)?;
        if rule.lifted_until.get() > now {
            return None;
        }
        let counters = self.rule_counters(index)?;
        let ruling = match rule.action.get() {
            action::DROP => Ruling::Drop,
            action::ALLOW => Ruling::Allow,
            _ if Rate(rule.rate.get()).admits(&rule.spent_until, &counters.credit, frame_length, now) => {
                return None;
            }
            _ if is_spared() => return Some(Ruling::Allow),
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
        FlowPlace::new(self.env, self.global, self.slot, hash)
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

    /// Whether flows may be running that are not known here. That is so while a peer router is silent, and always for
    /// the router's own addresses, since XDP does not see what the router sends.
    #[inline(always)]
    pub(crate) fn lacks_flows(&self) -> bool {
        self.slot == ROUTER_SLOT
            || (self.settings.has_peers.get() != 0 && self.settings.peers_fresh_until.get() <= self.now)
    }

    #[inline(always)]
    pub(crate) fn is_alarmed(&self, class: Class) -> bool {
        self.ceiling(class).is_some_and(|ceiling| ceiling.alarm_until.get() > self.now)
    }
}
