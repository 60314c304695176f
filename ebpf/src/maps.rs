//! The maps. The loader gives each its size, and pins it.

use aya_ebpf::{
    bindings::{BPF_F_MMAPABLE, BPF_RB_NO_WAKEUP, xdp_md},
    helpers::{bpf_get_smp_processor_id, bpf_jiffies64},
    macros::map,
    maps::{Array, LpmTrie, RingBuf, lpm_trie::Key},
};
use glacis_packet::{
    Env,
    addr::Addr,
    ceiling::Ceiling,
    flow::{Flow, OwnBucket, SharedBucket},
    global::Global,
    maps::{CpuCounters, FlowUpdate, Sample, Skippable, SlotConfig, SlotRecord, TrafficCounters},
    openings,
    owner::{OwnerBucket, PrefixKey},
    packet::Packet,
    recent::{EventKey, RecentBucket},
    replies, rotation,
    rule::{Features, MAX_RULES, RuleCounters, RuleList},
    spot_check::{self, SpotCheck},
    subprograms, surge,
    syn_retry::{self, SynHistoryBucket, SynRetryBucket},
};

use crate::frame::XdpFrame;

pub(crate) struct Maps;

/// An array of values that are cells through and through.
#[repr(transparent)]
struct Shared<T>(Array<T>);

// SAFETY: the values are the kernel's memory, and each of their words is read or written whole.
unsafe impl<T> Sync for Shared<T> {}

macro_rules! arrays {
    ($($name:ident: $value:ty,)*) => {$(
        #[map]
        static $name: Shared<$value> = Shared(Array::with_max_entries(1, BPF_F_MMAPABLE));
    )*};
}

arrays! {
    GLOBAL: Global,
    RECORDS: SlotRecord,
    SLOTS: SlotConfig,
    TRAFFIC: TrafficCounters,
    COUNTERS: CpuCounters,
    CEILINGS: Ceiling,
    OWNERS: OwnerBucket,
    OWN_FLOWS: OwnBucket,
    SHARED_FLOWS: SharedBucket,
    RECENT: RecentBucket,
    SYN_RETRIES: SynRetryBucket,
    SYN_HISTORY: SynHistoryBucket,
    RULE_LISTS: RuleList,
    RULE_COUNTERS: RuleCounters,
}

#[map]
static PREFIXES: LpmTrie<[[u8; 4]; 5], u32> = LpmTrie::with_max_entries(1, 0);
#[map]
static SAMPLES: RingBuf = RingBuf::with_byte_size(4096, 0);
#[map]
static FLOW_UPDATES: RingBuf = RingBuf::with_byte_size(4096, 0);

macro_rules! lookups {
    ($($method:ident: $name:ident -> $value:ty,)*) => {$(
        #[inline(always)]
        fn $method(&self, index: u32) -> Option<&$value> {
            $name.0.get(index)
        }
    )*};
}

impl Env for Maps {
    lookups! {
        slot_config: SLOTS -> SlotConfig,
        record: RECORDS -> SlotRecord,
        traffic: TRAFFIC -> TrafficCounters,
        counters: COUNTERS -> CpuCounters,
        ceiling: CEILINGS -> Ceiling,
        owners: OWNERS -> OwnerBucket,
        own_flows: OWN_FLOWS -> OwnBucket,
        shared_flows: SHARED_FLOWS -> SharedBucket,
        recent: RECENT -> RecentBucket,
        syn_retries: SYN_RETRIES -> SynRetryBucket,
        syn_history: SYN_HISTORY -> SynHistoryBucket,
        rule_list: RULE_LISTS -> RuleList,
        rule_counters: RULE_COUNTERS -> RuleCounters,
    }

    #[inline(always)]
    fn global(&self) -> Option<&Global> {
        GLOBAL.0.get(0)
    }

    #[inline(always)]
    fn prefix(&self, key: &PrefixKey) -> Option<u32> {
        // SAFETY: both types are a `u32` and then the same bytes, with no padding.
        PREFIXES.get(unsafe { &*core::ptr::from_ref(key).cast::<Key<[[u8; 4]; 5]>>() }).copied()
    }

    #[inline(always)]
    fn store_flow(&self, slot: u32, flow: Flow, tick: u32) {
        store_flow(slot, flow.0, tick);
    }

    #[inline(always)]
    fn find_flow(&self, slot: u32, hash: u64, tick: u32) -> Flow {
        Flow(find_flow(slot, hash, tick))
    }

    #[inline(always)]
    fn insert_flow(&self, slot: u32, flow: Flow, tick: u32) -> bool {
        insert_flow(slot, flow.0, tick) != 0
    }

    #[inline(always)]
    fn matching_fields(
        &self,
        list: &RuleList,
        head: u32,
        features: &Features,
        class_bit: u32,
        now: u64,
    ) -> u32 {
        // SAFETY: the pointers come from references.
        unsafe { matching_fields(list, head, features, class_bit, now) }
    }

    #[inline(always)]
    fn first_match(&self, list: &RuleList, features: &Features, class_bit: u32, now: u64) -> u32 {
        // SAFETY: the pointers come from references.
        unsafe { first_match(list, features, class_bit, now) }
    }

    #[inline(always)]
    fn is_listed(&self, rule: u32, address: Addr, v6: bool) -> bool {
        is_listed(rule, address.hi, address.lo, v6.into()) != 0
    }

    #[inline(always)]
    fn standing(&self, slot: u32, hash: u64, now: u64, is_tcp: bool) -> u32 {
        standing(slot, hash, now, is_tcp.into())
    }

    #[inline(always)]
    fn measure_surge(&self, arrival: u64, headers: u64, source: u64) {
        measure_surge(arrival, headers, source);
    }

    #[inline(always)]
    fn admits_opening(&self, arrival: u64, headers: u64, payload: u64) -> bool {
        admits_opening(arrival, headers, payload) != 0
    }

    #[inline(always)]
    fn admits_reply(&self, arrival: u64, hash: u64, local: u64, remote: Addr) -> bool {
        admits_reply(arrival, hash, local, remote.hi, remote.lo) != 0
    }

    #[inline(always)]
    fn is_retry(&self, slot: u32, key: u64, now: u64) -> bool {
        is_retry(slot, key, now) != 0
    }

    #[inline(always)]
    fn inbound_hash(&self, packet: &Packet, slot: u32, hash: u64, former: u64, is_tcp: bool) -> u64 {
        // SAFETY: the pointer comes from a reference.
        unsafe { inbound_hash(packet, slot, hash, former, is_tcp.into()) }
    }

    #[inline(always)]
    fn former_outbound_hash(&self, packet: &Packet, hash: u64) -> u64 {
        // SAFETY: the pointer comes from a reference.
        unsafe { former_outbound_hash(packet, hash) }
    }

    #[inline(always)]
    fn move_flow(&self, slot: u32, hash: u64, former: u64, now: u64) {
        move_flow(slot, hash, former, now);
    }

    #[inline(always)]
    fn copy_inbound_events(&self, packet: &Packet, hash: u64, former: u64) {
        // SAFETY: the pointer comes from a reference.
        unsafe { copy_inbound_events(packet, hash, former) };
    }

    #[inline(always)]
    fn copy_event(&self, from: EventKey, to: EventKey) {
        copy_event(from.0, to.0);
    }

    #[inline(always)]
    fn cpu(&self) -> u32 {
        // SAFETY: the helper takes nothing and cannot fail.
        unsafe { bpf_get_smp_processor_id() }
    }

    #[inline(always)]
    fn jiffies(&self) -> u64 {
        // SAFETY: the helper takes nothing and cannot fail.
        unsafe { bpf_jiffies64() }
    }

    #[inline(always)]
    fn sample(&self, fill: impl FnOnce(&mut Sample)) {
        if let Some(mut entry) = SAMPLES.reserve::<Sample>(0) {
            // SAFETY: the ring's memory is initialised, and any bytes are a valid sample.
            fill(unsafe { entry.assume_init_mut() });
            // The daemon looks at every tick.
            entry.submit(BPF_RB_NO_WAKEUP.into());
        }
    }

    #[inline(always)]
    fn share(&self, update: FlowUpdate) -> bool {
        // An update that finds the ring full reaches the peers with the next full copy.
        FLOW_UPDATES.output::<FlowUpdate>(update, 0).is_ok()
    }
}

impl SpotCheck<XdpFrame> for Maps {
    #[inline(always)]
    fn spot_check(&self, frame: &XdpFrame, slot: u32, hash: u64, frame_length: u32, packets: Skippable) {
        // SAFETY: the context is the one that the kernel passed.
        unsafe { take_spot_check(frame.0, slot, hash, frame_length, packets.0) };
    }
}

// The global functions. The verifier goes through inlined code once for each way that leads to it, which on Linux 6.1
// and 6.12 comes to more than its limit of a million instructions. It goes through a global function once. Such a
// function takes only numbers and raw pointers, must check each pointer for null, and must return a number.

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn store_flow(slot: u32, flow: u64, tick: u32) -> u32 {
    subprograms::store_flow(&Maps, slot, Flow(flow), tick).is_some().into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_flow(slot: u32, hash: u64, tick: u32) -> u64 {
    subprograms::find_flow(&Maps, slot, hash, tick).0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn insert_flow(slot: u32, flow: u64, tick: u32) -> u32 {
    subprograms::insert_flow(&Maps, slot, Flow(flow), tick).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn matching_fields(
    list: *const RuleList,
    head: u32,
    features: *const Features,
    class_bit: u32,
    now: u64,
) -> u32 {
    // SAFETY: the pointers come from references.
    let (Some(list), Some(features)) = (unsafe { (list.as_ref(), features.as_ref()) }) else { return 0 };
    subprograms::matching_fields(&Maps, list, head, features, class_bit, now)
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn first_match(
    list: *const RuleList,
    features: *const Features,
    class_bit: u32,
    now: u64,
) -> u32 {
    // SAFETY: the pointers come from references.
    let (Some(list), Some(features)) = (unsafe { (list.as_ref(), features.as_ref()) }) else {
        return MAX_RULES;
    };
    subprograms::first_match(&Maps, list, features, class_bit, now)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_listed(rule: u32, hi: u64, lo: u64, v6: u32) -> u32 {
    subprograms::is_listed(&Maps, rule, Addr { hi, lo }, v6 != 0).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn standing(slot: u32, hash: u64, now: u64, is_tcp: u32) -> u32 {
    subprograms::standing(&Maps, slot, hash, now, is_tcp != 0)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn measure_surge(arrival: u64, headers: u64, source: u64) -> u32 {
    surge::measure(&Maps, arrival, headers, source).is_some().into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn admits_opening(arrival: u64, headers: u64, payload: u64) -> u32 {
    (openings::admits(&Maps, arrival, headers, payload) == Some(true)).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn admits_reply(arrival: u64, hash: u64, local: u64, hi: u64, lo: u64) -> u32 {
    (replies::admits(&Maps, arrival, hash, local, Addr { hi, lo }) == Some(true)).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_retry(slot: u32, key: u64, now: u64) -> u32 {
    syn_retry::is_retry(&Maps, slot, key, now).unwrap_or(true).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn take_spot_check(
    context: *mut xdp_md,
    slot: u32,
    hash: u64,
    frame_length: u32,
    packets: u32,
) -> u32 {
    spot_check::take(&Maps, &XdpFrame(context), slot, hash, frame_length, Skippable(packets)).is_some().into()
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn inbound_hash(
    packet: *const Packet,
    slot: u32,
    hash: u64,
    former: u64,
    is_tcp: u32,
) -> u64 {
    // SAFETY: the pointer comes from a reference.
    let Some(packet) = (unsafe { packet.as_ref() }) else { return hash };
    rotation::inbound_hash(&Maps, packet, slot, hash, former, is_tcp != 0).unwrap_or(hash)
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn former_outbound_hash(packet: *const Packet, hash: u64) -> u64 {
    // SAFETY: the pointer comes from a reference.
    let Some(packet) = (unsafe { packet.as_ref() }) else { return hash };
    rotation::former_outbound_hash(&Maps, packet, hash).unwrap_or(hash)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn move_flow(slot: u32, hash: u64, former: u64, now: u64) -> u32 {
    rotation::move_flow(&Maps, slot, hash, former, now).is_some().into()
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn copy_inbound_events(packet: *const Packet, hash: u64, former: u64) -> u32 {
    // SAFETY: the pointer comes from a reference.
    let Some(packet) = (unsafe { packet.as_ref() }) else { return 0 };
    rotation::copy_inbound_events(&Maps, packet, hash, former).is_some().into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn copy_event(from: u64, to: u64) -> u32 {
    rotation::copy_event(&Maps, EventKey(from), EventKey(to)).is_some().into()
}
