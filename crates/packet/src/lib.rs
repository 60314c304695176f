//! Packet parsing, verdicts and map layouts, shared with the kernel program.
//!
//! The same code runs in the kernel and on the host. It reaches the packet through a [`Frame`] and the maps
//! through an [`Env`]. All that an ordinary packet goes through is inlined, because a call between BPF functions
//! costs as much as a fifth of the whole path.

#![no_std]
#![cfg_attr(target_arch = "bpf", feature(asm_experimental_arch, core_intrinsics), allow(internal_features))]

pub mod addr;
mod arrival;
pub mod ceiling;
pub mod cell;
pub mod class;
pub mod connections;
mod context;
pub mod dns;
mod env;
mod fast;
pub mod flow;
pub mod flow_table;
mod frame;
pub mod global;
mod hash;
mod inbound;
pub mod keys;
mod learn;
mod link;
pub mod maps;
mod neighbour;
pub mod openings;
mod outbound;
pub mod owner;
mod ownership;
pub mod packet;
mod parse;
mod plain;
pub mod prefix_list;
pub mod reason;
pub mod recent;
pub mod replies;
mod reset;
pub mod rotation;
pub mod rule;
pub mod source;
pub mod spot_check;
pub mod subprograms;
pub mod surge;
pub mod syn_retry;
mod transport;
mod tuple;
mod unsolicited;
pub mod usage;
mod verifier;
pub mod whereabouts;

use crate::inbound::Step;
pub use crate::{
    env::Env,
    frame::{Captured, Frame, MAX_OFFSET, WholeFrame},
    link::{HIDDEN_VLAN, Link, Port, Role},
    parse::Parse,
    reason::Verdict,
};

/// Judges one frame, counts it, and learns from it.
#[inline(always)]
pub fn judge<F: Parse + WholeFrame>(
    env: &impl spot_check::SpotCheck<F>,
    port: &impl Port,
    frame: &mut F,
) -> Verdict {
    let Some((link, role)) = link_and_role(port, frame) else { return Verdict::Pass };
    let verdict = match role {
        Role::Uplink => fast::inbound(env, frame, &link),
        Role::Customer => fast::outbound(env, frame, &link, port.hides_tags()),
        Role::Untouched => return Verdict::Pass,
    };
    match verdict {
        Some(verdict) => verdict,
        None => {
            frame.start_afresh();
            judge_in_general(env, port, frame)
        }
    }
}

/// As [`judge`], without the fast path. It takes any frame, and looks up the flow of each.
#[inline(always)]
pub fn judge_in_general(env: &impl Env, port: &impl Port, frame: &mut (impl Parse + WholeFrame)) -> Verdict {
    let Some((link, role)) = link_and_role(port, frame) else { return Verdict::Pass };
    // Both directions use this one, since a program that has both is near the verifier's limit for its stack.
    let packet = &mut packet::Packet::default();
    let step = match role {
        Role::Uplink => inbound::screen(env, frame, &link, packet),
        Role::Customer => outbound::judge(env, frame, &link, packet, port.hides_tags()),
        Role::Untouched => None,
    };
    let verdict = match step {
        Some(Step::Decided(verdict)) => Some(verdict),
        Some(Step::Deliver { slot, may_be_flood }) => {
            inbound::deliver(env, frame, packet, slot, may_be_flood)
        }
        None => None,
    };
    // The filter fails open: a look-up that finds nothing is no reason to drop.
    verdict.unwrap_or(Verdict::Pass)
}

#[inline(always)]
fn link_and_role(port: &impl Port, frame: &impl Frame) -> Option<(Link, Role)> {
    let link = Link::parse(frame)?;
    Some((link, port.role(if link.vlan == 0 && link.is_opaque() { HIDDEN_VLAN } else { link.vlan })))
}
