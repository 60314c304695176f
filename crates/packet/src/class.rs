//! The kinds of traffic that are measured apart.

use crate::{
    packet::{ACK, Packet, SYN, TCP, UDP, traits},
    reason::Reason,
};

/// Inbound classes have a ceiling each. The outbound ones have one only under an alarm, and only for new flows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u32)]
pub enum Class {
    Syn,
    Tcp,
    Amplifier,
    Udp,
    Fragment,
    IcmpError,
    Icmp,
    Other,
    /// Young flows that were opened from outside and answered, perhaps to a forged source.
    Answered,
    OutboundSyn,
    /// Outbound datagrams of flows that have had no reply.
    OutboundDatagram,
}

pub const CLASSES: usize = 11;
pub const INBOUND_CLASSES: usize = 9;

impl Class {
    /// The inbound class whose number this is.
    #[inline(always)]
    pub(crate) fn inbound_at(number: usize) -> Option<Self> {
        macro_rules! one_of {
            ($($class:ident)*) => {$(if number == Self::$class as usize { Some(Self::$class) } else)* { None }};
        }
        one_of!(Syn Tcp Amplifier Udp Fragment IcmpError Icmp Other Answered)
    }

    pub const ALL: [Self; CLASSES] = [
        Self::Syn,
        Self::Tcp,
        Self::Amplifier,
        Self::Udp,
        Self::Fragment,
        Self::IcmpError,
        Self::Icmp,
        Self::Other,
        Self::Answered,
        Self::OutboundSyn,
        Self::OutboundDatagram,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Syn => "syn",
            Self::Tcp => "tcp",
            Self::Amplifier => "amplifier",
            Self::Udp => "udp",
            Self::Fragment => "fragment",
            Self::IcmpError => "icmp_error",
            Self::Icmp => "icmp",
            Self::Other => "other",
            Self::Answered => "answered",
            Self::OutboundSyn => "outbound_syn",
            Self::OutboundDatagram => "outbound_datagram",
        }
    }

    pub fn is_inbound(self) -> bool {
        (self as usize) < INBOUND_CLASSES
    }

    /// Whether a reply to the machine can land in this class when another router saw the request.
    #[inline(always)]
    pub fn holds_replies(self) -> bool {
        !matches!(self, Self::Syn | Self::Icmp | Self::IcmpError)
    }

    /// Whether a machine may answer such packets, which puts their flows in the class [`Answered`](Self::Answered).
    #[inline(always)]
    pub fn is_answerable(self) -> bool {
        matches!(self, Self::Amplifier | Self::Udp | Self::Other)
    }

    /// The reason for a drop at this class's ceiling.
    #[inline(always)]
    pub fn ceiling_reason(self) -> Reason {
        match self {
            Self::Syn => Reason::SynCeiling,
            Self::Tcp => Reason::TcpCeiling,
            Self::Amplifier => Reason::AmplifierCeiling,
            Self::Udp => Reason::UdpCeiling,
            Self::Fragment => Reason::FragmentCeiling,
            Self::IcmpError => Reason::IcmpErrorCeiling,
            Self::Icmp => Reason::IcmpCeiling,
            Self::Other => Reason::OtherCeiling,
            Self::Answered => Reason::AnsweredCeiling,
            Self::OutboundSyn | Self::OutboundDatagram => Reason::OutboundFlood,
        }
    }

    /// The class of an inbound packet that belongs to no known flow.
    #[inline(always)]
    pub(crate) fn unsolicited(packet: &Packet) -> Self {
        if packet.has(traits::LATER_FRAGMENT) {
            Self::Fragment
        } else if packet.protocol == TCP {
            if packet.flags & (SYN | ACK) == SYN { Self::Syn } else { Self::Tcp }
        } else if packet.protocol == UDP {
            if is_amplifier(packet.source_port) { Self::Amplifier } else { Self::Udp }
        } else if packet.has(traits::ICMP_ERROR) {
            Self::IcmpError
        } else if packet.is_icmp() {
            Self::Icmp
        } else {
            Self::Other
        }
    }
}

/// UDP services that are abused for reflection and carry little unsolicited traffic otherwise.
pub const AMPLIFIER_PORTS: [u16; 31] = [
    17, 19, 53, 69, 111, 123, 137, 161, 177, 389, 427, 520, 623, 1434, 1900, 3283, 3389, 3702, 5093, 5351,
    5353, 5683, 7001, 10001, 10074, 11211, 32414, 33848, 37810, 41794, 53413,
];

#[inline(always)]
const fn amplifier_index(port: u32, multiplier: u32) -> usize {
    (port.wrapping_mul(multiplier) >> 24) as usize
}

/// A perfect hash of the ports, found while compiling: one look-up takes the place of a tree of branches.
const AMPLIFIERS: (u32, [u16; 256]) = {
    let mut multiplier = 0x9e37_79b1_u32;
    'search: loop {
        multiplier = multiplier.wrapping_mul(0x2c9277b5) | 1;
        // No port but 0 is compared with the first place, so that an empty place matches nothing.
        let mut table = [0; 256];
        table[0] = 1;
        let mut at = 0;
        while at < AMPLIFIER_PORTS.len() {
            let index = amplifier_index(AMPLIFIER_PORTS[at] as u32, multiplier);
            if table[index] != 0 || amplifier_index(1, multiplier) == 0 {
                continue 'search;
            }
            table[index] = AMPLIFIER_PORTS[at];
            at += 1;
        }
        break (multiplier, table);
    }
};
static AMPLIFIER_TABLE: [u16; 256] = AMPLIFIERS.1;

#[inline(always)]
pub(crate) fn is_amplifier(port: u32) -> bool {
    u32::from(AMPLIFIER_TABLE[amplifier_index(port, AMPLIFIERS.0)]) == port
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_finds_the_amplifier_ports_and_no_others() {
        for port in 0..=u16::MAX {
            assert_eq!(is_amplifier(port.into()), AMPLIFIER_PORTS.contains(&port), "{port}");
        }
    }
}
