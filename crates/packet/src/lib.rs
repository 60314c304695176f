//! Packet parsing, verdicts and map layouts, shared with the kernel program.
//!
//! The same code runs in the kernel and on the host. It reaches the packet through a [`Frame`] and the maps
//! through an [`Env`]. Everything on the packet path is inlined, because a call between BPF functions costs
//! as much as a fifth of the whole path.

#![no_std]
#![cfg_attr(target_arch = "bpf", feature(asm_experimental_arch, core_intrinsics), allow(internal_features))]

pub mod addr;
pub mod ceiling;
pub mod cell;
pub mod class;
mod context;
pub mod flow;
mod frame;
mod inbound;
mod learn;
mod link;
pub mod maps;
mod outbound;
pub mod owner;
pub mod parse;
pub mod reason;
pub mod recent;
mod reset;
pub mod rule;
mod transport;
mod verifier;

pub use crate::{
    frame::{Captured, Frame, MAX_OFFSET},
    link::{HIDDEN_VLAN, Link, Port, Role},
    maps::Env,
};

/// What becomes of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Drop,
    /// The frame is now a TCP reset, to be sent back out of the port that it came in by.
    Reset,
}

/// Judges one frame, counts it, and learns from it.
#[inline(always)]
pub fn judge(env: &impl Env, port: &impl Port, frame: &mut impl Frame) -> Verdict {
    let Some(link) = Link::parse(frame) else { return Verdict::Pass };
    let verdict = match port.role(if link.vlan == 0 && link.is_opaque() { HIDDEN_VLAN } else { link.vlan }) {
        Role::Uplink => inbound::judge(env, frame, &link),
        Role::Customer => outbound::judge(env, frame, &link, port.hides_tags()),
        Role::Untouched => None,
    };
    // The filter fails open: a look-up that finds nothing is no reason to drop.
    verdict.unwrap_or(Verdict::Pass)
}
