//! The entry points.

use aya_ebpf::{bindings::xdp_action, macros::xdp, programs::XdpContext};
use glacis_packet::{Env, Link, Port, Role, Verdict, judge};

use crate::{arrivals, dns::steer_dns, frame::XdpFrame, maps::Maps};

// The loader sets these for each interface. The verifier knows their values, and drops the code not needed.

/// The role of the whole interface, or 0 to go by `VLAN_ROLES`.
#[unsafe(no_mangle)]
static WHOLE_ROLE: u8 = 0;
#[unsafe(no_mangle)]
static VLAN_ROLES: [u8; 4096] = [0; 4096];
#[unsafe(no_mangle)]
static HIDES_TAGS: u8 = 0;
/// Whether the name server answers over AF_XDP on the interface.
#[unsafe(no_mangle)]
static STEERS_DNS: u8 = 0;

#[inline(always)]
fn loaded(value: &u8) -> u8 {
    // SAFETY: it is a valid reference; the read is volatile so that the compiler does not assume zero.
    unsafe { core::ptr::read_volatile(value) }
}

struct Interface;

impl Port for Interface {
    #[inline(always)]
    fn role(&self, vlan: u32) -> Role {
        let role = match loaded(&WHOLE_ROLE) {
            0 => loaded(&VLAN_ROLES[core::hint::black_box(vlan as usize) % 4096]),
            role => role,
        };
        if role == Role::Uplink as u8 {
            Role::Uplink
        } else if role == Role::Customer as u8 {
            Role::Customer
        } else {
            Role::Untouched
        }
    }

    #[inline(always)]
    fn hides_tags(&self) -> bool {
        loaded(&HIDES_TAGS) != 0
    }
}

#[inline(always)]
fn count_arrival(frame: &XdpFrame) {
    if loaded(&WHOLE_ROLE) == Role::Uplink as u8 {
        arrivals::count(frame, 0, 14);
    } else if loaded(&WHOLE_ROLE) == 0
        && let Some(link) = Link::parse(frame)
        && Interface.role(link.vlan) == Role::Uplink
    {
        arrivals::count(frame, link.vlan, link.offset);
    }
}

#[xdp(frags)]
#[inline(always)]
fn glacis(context: XdpContext) -> u32 {
    let frame = &mut XdpFrame(context.ctx);
    let verdict = judge(&Maps, &Interface, frame);
    // Counting first would take more stack. Nothing from an uplink has been changed by now.
    count_arrival(frame);
    let action = match verdict {
        Verdict::Pass => xdp_action::XDP_PASS,
        Verdict::Drop => xdp_action::XDP_DROP,
        Verdict::Reset => xdp_action::XDP_TX,
    };
    // As an arm of the match, this would take more stack than Linux 6.1 allows.
    if loaded(&STEERS_DNS) != 0 && action == xdp_action::XDP_PASS {
        // SAFETY: the context is the one that the kernel passed.
        unsafe { steer_dns(frame.0) }
    } else {
        action
    }
}

/// For an interface on which the name server answers over AF_XDP, and that has no filter.
#[xdp(frags)]
fn dns(context: XdpContext) -> u32 {
    // SAFETY: the context is the one that the kernel passed.
    unsafe { steer_dns(context.ctx) }
}

/// Never attached. User space cannot read jiffies, so the daemon runs this to set the filter's clock.
#[xdp]
fn clock(context: XdpContext) -> u32 {
    use glacis_packet::WholeFrame;
    XdpFrame(context.ctx).set(0, &Maps.jiffies().to_ne_bytes());
    xdp_action::XDP_PASS
}

/// Never attached. It is what the benchmark measures the others against.
#[xdp]
fn empty(_: XdpContext) -> u32 {
    xdp_action::XDP_PASS
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
