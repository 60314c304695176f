//! The first packets of common protocols, which have a budget of their own under an alarm.
//!
//! A flood of random datagrams at a service's port fills the ceiling, and new clients would get in only by luck. But
//! a real client's first packet is well-formed, and random bytes almost never are.

use crate::{
    arrival::Arrival,
    ceiling::Rate,
    class::Class,
    env::Env,
    packet::{ACK, SYN},
    rule::{Features, Field},
};

/// What a protocol's first datagram looks like.
pub struct Opening {
    /// A mask and a value for the first eight bytes of payload.
    pub mask: u64,
    pub value: u64,
    /// The least and the greatest length of the payload.
    pub lengths: (u64, u64),
}

const fn opening(mask: u64, value: u64, lengths: (u64, u64)) -> Opening {
    Opening { mask, value, lengths }
}

const LONGEST: u64 = 0xffff;

pub const OPENINGS: [Opening; 11] = [
    // QUIC's Initial packet, in versions 1 and 2 (RFC 9000, RFC 9369)
    opening(0xb0ff_ffff_ff00_0000, 0x8000_0000_0100_0000, (1200, LONGEST)),
    opening(0xb0ff_ffff_ff00_0000, 0x906b_3343_cf00_0000, (1200, LONGEST)),
    // A DNS query with one question
    opening(0x0000_fe0f_ffff_ffff, 0x0000_0000_0001_0000, (17, 512)),
    // WireGuard's handshake initiation
    opening(0xffff_ffff_0000_0000, 0x0100_0000_0000_0000, (148, 148)),
    // A DTLS handshake
    opening(0xffff_fdff_ff00_0000, 0x16fe_fd00_0000_0000, (25, LONGEST)),
    // STUN
    opening(0xc000_0000_ffff_ffff, 0x0000_0000_2112_a442, (20, LONGEST)),
    // An NTP client
    opening(0x3fff_0000_0000_0000, 0x2300_0000_0000_0000, (48, 48)),
    // VXLAN
    opening(0xffff_ffff_0000_00ff, 0x0800_0000_0000_0000, (22, LONGEST)),
    // SIP's REGISTER, INVITE and OPTIONS
    opening(u64::MAX, u64::from_be_bytes(*b"REGISTER"), (64, LONGEST)),
    opening(u64::MAX, u64::from_be_bytes(*b"INVITE s"), (64, LONGEST)),
    opening(u64::MAX, u64::from_be_bytes(*b"OPTIONS "), (64, LONGEST)),
];

/// Whether a packet that a limit or an alarm's ceiling would drop passes as an opening. The budget is half of that
/// ceiling. `headers` is the first word of the packet's [`Features`].
///
/// For TCP the opening is a SYN-ACK, which is asked about only while a peer's flows are not known.
#[inline(always)]
pub fn admits(env: &impl Env, arrival: u64, headers: u64, payload: u64) -> Option<bool> {
    let (context, class) = Arrival(arrival).open(env)?;
    let features = Features([headers, 0, 0, 0, 0, 0]);
    let length = features.get(Field::LENGTH).saturating_sub(28 + 20 * features.get(Field::V6));
    // The loop is unrolled for the verifier.
    macro_rules! any_opening {
        ($($index:literal)*) => {{
            const _: () = assert!([$($index),*].len() == OPENINGS.len());
            false $(|| {
                let Opening { mask, value, lengths: (least, most) } = OPENINGS[$index];
                payload & mask == value && (least..=most).contains(&length)
            })*
        }};
    }
    let is_opening = if class == Class::Tcp {
        features.get(Field::FLAGS) as u32 & (SYN | ACK) == SYN | ACK
    } else {
        any_opening!(0 1 2 3 4 5 6 7 8 9 10)
    };
    if !is_opening {
        return Some(false);
    }
    let ceiling = context.ceiling(class)?;
    let cost = Rate(ceiling.alarmed.get()).cost(context.frame_length) * 2;
    Some(Rate::pay(&ceiling.openings_until, cost, context.now))
}
