//! What real clients send. A fingerprint that they could match must not drop.

use glacis_packet::{
    class::Class,
    openings::OPENINGS,
    packet::{ICMP, ICMPV6, RST, SYN, UDP},
    rule::Field,
};

use crate::{
    attack::Remedy,
    limits::{Limits, Throughput},
    pattern::Pattern,
};

/// The smallest window that the SYN of Linux, Windows, the BSDs or lwIP offers.
const SMALLEST_REAL_WINDOW: u64 = 2048;

/// What else real clients send first, besides [`OPENINGS`]: the IP protocols, and a mask and value for the start of the
/// payload.
const OTHER_OPENINGS: [(&[u32], u64, u64); 5] = [
    // any packet of QUIC's handshake, in versions 1 and 2
    (&[UDP], 0x80ff_ffff_ff00_0000, 0x8000_0000_0100_0000),
    (&[UDP], 0x80ff_ffff_ff00_0000, 0x806b_3343_cf00_0000),
    // ping on Windows
    (&[ICMP, ICMPV6], u64::MAX, u64::from_be_bytes(*b"abcdefgh")),
    // GRE that carries IPv4 or IPv6
    (&[47], 0x4fff_ffff_0000_0000, 0x0000_0800_0000_0000),
    (&[47], 0x4fff_ffff_0000_0000, 0x0000_86dd_0000_0000),
];

/// How many bits of the payload the pattern fixes, or none if a common protocol's first packet starts like that.
fn unusual_payload_bits(pattern: &Pattern) -> u32 {
    let (mask, value) = pattern.payload();
    let protocol = pattern.fixed(Field::PROTOCOL).unwrap_or_default() as u32;
    let of_udp = OPENINGS.iter().map(|opening| (&[UDP][..], opening.mask, opening.value));
    let is_opening = of_udp.chain(OTHER_OPENINGS).any(|(protocols, real_mask, real_value)| {
        // What little two masks share could agree by chance.
        let shared = mask & real_mask;
        protocols.contains(&protocol) && shared.count_ones() >= 8 && (value ^ real_value) & shared == 0
    });
    if is_opening { 0 } else { mask.count_ones() }
}

/// Whether the pattern has a feature that a real client's first packets lack.
///
/// TTL and length never count: they narrow a rule, but some real client has any given pair.
pub(crate) fn is_distinctive(pattern: &Pattern, class: Class) -> bool {
    if class == Class::Syn {
        return pattern.fixed(Field::TCP_OPTIONS) == Some(0)
            || pattern.fixed(Field::WINDOW).is_some_and(|window| window < SMALLEST_REAL_WINDOW)
            || pattern.fixed(Field::SEQUENCE).is_some();
    }
    // A real stream can have an amplifier's port by chance, and a real connection can be unknown.
    let one_source =
        pattern.fixed(Field::REMOTE[1]).is_some() && !matches!(class, Class::Tcp | Class::Amplifier);
    // The start of an amplifier's reply, or of an ICMP error, is the same in a real one.
    let is_reply =
        matches!(class, Class::Amplifier | Class::IcmpError) && pattern.fixed(Field::LENGTH).is_none();
    one_source || (unusual_payload_bits(pattern) >= 32 && !is_reply)
}

/// What to do with a flood that fits `pattern`, beyond the alarm's ceiling.
///
/// `in_baseline` says that the site's normal traffic has matched it.
pub(crate) fn remedy(pattern: &Pattern, class: Class, limits: &Limits, in_baseline: bool) -> Option<Remedy> {
    if is_distinctive(pattern, class) && !in_baseline {
        return Some(Remedy::Drop);
    }
    let (source_port, destination_port) =
        (pattern.fixed(Field::SOURCE_PORT), pattern.fixed(Field::DESTINATION_PORT));
    // Whether what real traffic matches it is nearly all in known flows, which come before any fingerprint.
    let rarely_unsolicited = match class {
        // A limit would shut new clients out, and the retry test lets them in.
        Class::Syn => return None,
        Class::Tcp => {
            let is_reply = pattern.fixed(Field::FLAGS).is_some_and(|flags| flags as u32 & (SYN | RST) != 0);
            if !is_reply && pattern.fixed(Field::WINDOW).is_none() {
                return None;
            }
            true
        }
        // Together these two are too rare for the clients of any service that the site has not seen.
        Class::Udp if pattern.fixed(Field::LENGTH).is_some() && unusual_payload_bits(pattern) >= 16 => true,
        Class::Udp if source_port.is_none() && destination_port.is_none() => return None,
        Class::Udp => source_port.is_some() && source_port != destination_port,
        _ => true,
    };
    let rate = if rarely_unsolicited && !in_baseline {
        Throughput { packets: limits.alarm_ceiling.packets / 100.0, ..limits.alarm_ceiling.times(0.5) }
    } else {
        // The other half is left to the rest of the class.
        limits.alarm_ceiling.times(0.5)
    };
    Some(Remedy::Limit(rate.rate()))
}
