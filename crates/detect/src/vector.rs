//! The names by which people know floods.

use std::collections::BTreeMap;

use glacis_packet::{
    class::Class,
    packet::{RST, SYN},
    rule::{Features, Field},
};

/// The kinds of flood that make up a tenth of the samples or more.
pub(crate) fn names(class: Class, samples: &[Features]) -> impl Iterator<Item = &'static str> {
    let mut counts = BTreeMap::new();
    for features in samples {
        *counts.entry(name(class, features)).or_insert(0) += 1;
    }
    counts.into_iter().filter(|(_, count)| count * 10 >= samples.len()).map(|(name, _)| name)
}

pub(crate) fn name(class: Class, features: &Features) -> &'static str {
    let (protocol, flags) = (features.get(Field::PROTOCOL), features.get(Field::FLAGS) as u32);
    match class {
        Class::Syn | Class::OutboundSyn => "syn",
        Class::Tcp if flags & SYN != 0 => "syn_ack",
        Class::Tcp if flags & RST != 0 => "rst",
        Class::Tcp => "ack",
        Class::Amplifier => match features.get(Field::SOURCE_PORT) {
            19 => "chargen_reflection",
            53 => "dns_reflection",
            123 => "ntp_reflection",
            161 => "snmp_reflection",
            389 => "cldap_reflection",
            1900 => "ssdp_reflection",
            11211 => "memcached_reflection",
            _ => "udp_reflection",
        },
        Class::Fragment => "fragments",
        Class::IcmpError => "icmp_error",
        _ => match (protocol, flags) {
            (17, _) => "udp",
            (1, 8) | (58, 128) => "icmp_echo",
            (1 | 58, _) => "icmp",
            (47, _) => "gre",
            _ => "other_protocol",
        },
    }
}
