//! The maps. The loader gives each its size, and pins it.

use aya_ebpf::{
    bindings::{BPF_F_MMAPABLE, BPF_RB_NO_WAKEUP},
    helpers::{bpf_get_smp_processor_id, bpf_jiffies64},
    macros::map,
    maps::{Array, LpmTrie, RingBuf, lpm_trie::Key},
};
use glacis_packet::{
    Env,
    cell::Shared64,
    flow::{Flow, FlowBucket},
    maps::{CpuCounters, FlowUpdate, Sample, Settings, SlotConfig, SlotRecord},
    owner::{OwnerBucket, PrefixKey},
    recent::SynRetryBucket,
    rule::{Features, Rule, RuleCounters, RuleList},
};

use crate::subprograms::{match_rules, store_flow};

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
    SETTINGS: Settings,
    MACHINES: SlotConfig,
    TALLIES: CpuCounters,
    LEDGERS: SlotRecord,
    OWNERS: OwnerBucket,
    HINTS: Shared64,
    FLOWS: FlowBucket,
    NOTES: Shared64,
    GREETINGS: SynRetryBucket,
    RULES: Rule,
    RULE_TALLIES: RuleCounters,
    MEMOS: Shared64,
}

#[map]
static PREFIXES: LpmTrie<[[u8; 4]; 5], u32> = LpmTrie::with_max_entries(1, 0);
#[map]
static SAMPLES: RingBuf = RingBuf::with_byte_size(4096, 0);
#[map]
static LESSONS: RingBuf = RingBuf::with_byte_size(4096, 0);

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
        machine: MACHINES -> SlotConfig,
        counters: TALLIES -> CpuCounters,
        owners: OWNERS -> OwnerBucket,
        hints: HINTS -> Shared64,
        flows: FLOWS -> FlowBucket,
        note: NOTES -> Shared64,
        syn_retries: GREETINGS -> SynRetryBucket,
        rule: RULES -> Rule,
        memo: MEMOS -> Shared64,
        rule_counters: RULE_TALLIES -> RuleCounters,
    }

    #[inline(always)]
    fn settings(&self) -> Option<&Settings> {
        SETTINGS.0.get(0)
    }

    #[inline(always)]
    fn prefix(&self, key: &PrefixKey) -> Option<u32> {
        // SAFETY: both types are a `u32` and then the same bytes, with no padding.
        PREFIXES.get(unsafe { &*core::ptr::from_ref(key).cast::<Key<[[u8; 4]; 5]>>() }).copied()
    }

    #[inline(always)]
    fn first_match(&self, list: &RuleList, features: &Features, class_bit: u32, now: u64) -> u32 {
        // SAFETY: the pointers come from references.
        unsafe { match_rules(list, features, class_bit, now) }
    }

    #[inline(always)]
    fn store_flow(&self, bucket: &FlowBucket, flow: Flow, tick: u32) {
        // SAFETY: the pointer comes from a reference.
        unsafe { store_flow(bucket, flow.0, tick) };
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
    fn share(&self, update: FlowUpdate) {
        // A update that finds the ring full reaches the peers with the next full copy.
        let _ = LESSONS.output::<FlowUpdate>(update, 0);
    }
}
