//! The default ceilings, and the rates that count as a flood.

use std::ops::Add;

use glacis_packet::{ceiling::Rate, class::Class};

/// The default for [`Limits::with_openings`].
const OPENINGS: u64 = 1_000;

/// Packets and bits a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Throughput {
    pub packets: f64,
    pub bits: f64,
}

impl Throughput {
    const UNLIMITED: Self = Self { packets: f64::INFINITY, bits: f64::INFINITY };

    #[must_use]
    pub(crate) fn times(self, factor: f64) -> Self {
        Self { packets: self.packets * factor, bits: self.bits * factor }
    }

    /// The greater of each unit.
    pub(crate) fn max(self, other: Self) -> Self {
        Self { packets: self.packets.max(other.packets), bits: self.bits.max(other.bits) }
    }

    /// Whether the packets or the bits are at their limit or above.
    pub(crate) fn reaches(self, limit: Self) -> bool {
        self.packets >= limit.packets || self.bits >= limit.bits
    }

    pub fn rate(self) -> Rate {
        let finite = |value: f64| value.is_finite().then_some(value as u64);
        Rate::new(finite(self.packets), finite(self.bits))
    }
}

impl Add for Throughput {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { packets: self.packets + other.packets, bits: self.bits + other.bits }
    }
}

/// The limits on one class of one machine's traffic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub ceiling: Throughput,
    /// What raises an alarm.
    pub flood: Throughput,
    /// The ceiling under an alarm. Over all classes these come to less than half of the port.
    pub alarm_ceiling: Throughput,
}

impl Limits {
    pub fn new(class: Class, port_gbps: u32) -> Self {
        const NONE: f64 = f64::INFINITY;
        // Linux keeps each stray fragment for 30 to 60 s, and reassembles nothing once about 1,800 are waiting.
        // That is so whatever the port.
        let port_gbps = if class == Class::Fragment { 1 } else { port_gbps };
        // Thousands of packets and millions of bits, for each Gbit/s. The large ceilings let a port fill with
        // full-size packets.
        let [ceiling, flood, alarm_ceiling] = match class {
            Class::Syn => [(50., 50.), (5., 25.), (20., 25.)],
            Class::Tcp => [(100., 1000.), (30., 500.), (10., 50.)],
            Class::Amplifier => [(5., 20.), (5., 20.), (5., 20.)],
            Class::Udp => [(100., 1000.), (50., 500.), (20., 100.)],
            Class::Fragment => [(1., 20.), (1., 20.), (0.01, 1.)],
            Class::IcmpError => [(2., 10.), (2., 10.), (2., 10.)],
            Class::Icmp => [(5., 50.), (5., 50.), (2., 10.)],
            Class::Other => [(100., 1000.), (30., 500.), (10., 50.)],
            Class::Answered => [(NONE, NONE), (NONE, NONE), (30., 150.)],
            // An outbound flood harms others, so its threshold does not depend on the port.
            Class::OutboundSyn => return Self::outbound(10_000.),
            Class::OutboundDatagram => return Self::outbound(50_000.),
        }
        .map(|(packets, bits)| {
            Throughput { packets: packets * 1e3, bits: bits * 1e6 }.times(port_gbps.max(1).into())
        });
        // A SYN flood exhausts the host, not the port.
        let flood = if class == Class::Syn {
            Throughput { packets: flood.packets.min(20e3), ..flood }
        } else {
            flood
        };
        Self { ceiling, flood, alarm_ceiling }
    }

    /// An outbound class has no ceiling outside an alarm.
    fn outbound(flood: f64) -> Self {
        let flood = Throughput { packets: flood, ..Throughput::UNLIMITED };
        Self { ceiling: Throughput::UNLIMITED, flood, alarm_ceiling: Throughput::UNLIMITED }
            .with_openings(OPENINGS)
    }

    /// For an outbound class, sets how many unanswered openings a second make a scan, and may leave during one.
    #[must_use]
    pub fn with_openings(self, each_second: u64) -> Self {
        let packets = each_second as f64;
        Self {
            flood: Throughput { packets: self.flood.packets.max(packets), ..self.flood },
            alarm_ceiling: Throughput { packets, ..self.alarm_ceiling },
            ..self
        }
    }

    /// The rate above which the kernel raises an alarm by itself. It cannot tell SYNs whose handshakes will complete.
    pub fn surge(&self, class: Class) -> Throughput {
        if class == Class::Syn { self.ceiling } else { self.flood }
    }

    /// Moves the ceiling to what is given, and the flood threshold and the alarm's ceiling in proportion. A class
    /// with no ceiling outside an alarm has the alarm's ceiling moved there.
    #[must_use]
    pub fn with_ceiling(self, packets: Option<u64>, bits: Option<u64>) -> Self {
        let base = if self.ceiling == Throughput::UNLIMITED { self.alarm_ceiling } else { self.ceiling };
        let by_packets = packets.map(|packets| packets as f64 / base.packets);
        let by_bits = bits.map(|bits| bits as f64 / base.bits);
        // Raising one unit alone would leave the other in its way.
        let follow = |given: Option<f64>, other: Option<f64>| given.unwrap_or(other.unwrap_or(1.0).max(1.0));
        let (by_packets, by_bits) = (follow(by_packets, by_bits), follow(by_bits, by_packets));
        let scale =
            |rate: Throughput| Throughput { packets: rate.packets * by_packets, bits: rate.bits * by_bits };
        Self {
            ceiling: scale(self.ceiling),
            flood: scale(self.flood),
            alarm_ceiling: scale(self.alarm_ceiling),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_alarm_unsolicited_traffic_gets_at_most_half_of_the_port() {
        for gbps in [1, 2, 10, 25] {
            let inbound = Class::ALL.into_iter().filter(|class| class.is_inbound());
            let bits: f64 = inbound.map(|class| Limits::new(class, gbps).alarm_ceiling.bits).sum();
            assert!(bits <= f64::from(gbps) * 0.5e9, "{bits} at {gbps}");
        }
    }

    #[test]
    fn an_override_moves_the_threshold_with_the_ceiling() {
        let limits = Limits::new(Class::Udp, 1).with_ceiling(Some(1_000_000), None);
        assert_eq!(limits.ceiling, Throughput { packets: 1e6, bits: 10e9 });
        assert_eq!(limits.flood.packets, 500e3);
        assert_eq!(limits.alarm_ceiling.packets, 200e3);
    }
}
