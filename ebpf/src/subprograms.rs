//! The parts of the program that are global functions.
//!
//! The verifier goes through inlined code once for each way that leads to it, which on Linux 6.1 and 6.12 comes to
//! more than its limit of a million instructions. It goes through a global function once, and its callers learn
//! nothing from it. It takes only raw pointers and numbers as arguments, and holds that any pointer may be null.
//!
//! # Safety
//!
//! Each pointer must come from a reference of the same kind.

use aya_ebpf::bindings::xdp_md;
use glacis_packet::{
    Link,
    flow::{Flow, FlowBucket},
    parse::Packet,
    rule::{Features, MAX_RULES, RuleList},
};

use crate::{frame::XdpFrame, maps::Maps};

/// Fills `packet`, and returns 1 if the frame is IP.
#[unsafe(no_mangle)]
#[inline(never)]
pub(crate) unsafe extern "C" fn parse_packet(
    context: *mut xdp_md,
    link: *const Link,
    packet: *mut Packet,
) -> u32 {
    // SAFETY: the pointers come from references.
    let (Some(link), Some(packet)) = (unsafe { (link.as_ref(), packet.as_mut()) }) else { return 0 };
    packet.read(&XdpFrame(context), link).into()
}

/// Returns [`MAX_RULES`] if no rule matches.
#[unsafe(no_mangle)]
#[inline(never)]
pub(crate) unsafe extern "C" fn match_rules(
    list: *const RuleList,
    features: *const Features,
    class_bit: u32,
    now: u64,
) -> u32 {
    // SAFETY: the pointers come from references.
    let (Some(list), Some(features)) = (unsafe { (list.as_ref(), features.as_ref()) }) else {
        return MAX_RULES;
    };
    list.first_match(&Maps, features, class_bit, now).unwrap_or(MAX_RULES)
}

/// Returns 0, since the verifier wants a number back from every global function.
#[unsafe(no_mangle)]
#[inline(never)]
pub(crate) unsafe extern "C" fn store_flow(bucket: *const FlowBucket, flow: u64, tick: u32) -> u32 {
    // SAFETY: the pointer comes from a reference.
    if let Some(bucket) = unsafe { bucket.as_ref() } {
        bucket.store(Flow(flow), tick);
    }
    core::hint::black_box(0)
}
