//! What becomes of a frame, and why one is dropped.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Drop,
    /// The frame is now a TCP reset, to be sent back out of the port that it came in by.
    Reset,
}

/// The maps have counters for this many reasons, so a new one needs no new layout. Add it at the end of the list.
pub const MAX_REASONS: usize = 30;
const _: () = assert!(REASONS <= MAX_REASONS);

/// The jobs that can be set to monitor only, as bits of [`SlotConfig::monitor`](crate::maps::SlotConfig::monitor).
pub mod job {
    pub const DDOS: u32 = 1;
    pub const SMTP: u32 = 1 << 1;
    pub const SOURCE: u32 = 1 << 2;
    /// Monitored only where the whole router is.
    pub const SUSPENSION: u32 = 1 << 3;
    pub const ALL: u32 = DDOS | SMTP | SOURCE | SUSPENSION;
}

macro_rules! reasons {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u32)]
        pub enum Reason {
            $(#[doc = $meaning] $variant,)*
        }

        pub const REASONS: usize = [$($name),*].len();

        impl Reason {
            pub const ALL: [Self; REASONS] = [$(Self::$variant),*];

            /// As in metrics and reports.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)*
                }
            }
        }
    };
}

reasons! {
    SynCeiling "ceiling_syn" "TCP SYNs above their ceiling",
    TcpCeiling "ceiling_tcp" "TCP of no known connection, above its ceiling",
    AmplifierCeiling "ceiling_amplifier" "unsolicited UDP from amplifier ports, above its ceiling",
    UdpCeiling "ceiling_udp" "other unsolicited UDP, above its ceiling",
    FragmentCeiling "ceiling_fragment" "strangers' fragments with no first fragment, above their ceiling",
    IcmpErrorCeiling "ceiling_icmp_error" "ICMP errors about no known flow, above their ceiling",
    IcmpCeiling "ceiling_icmp" "other ICMP, above its ceiling",
    OtherCeiling "ceiling_other" "other unsolicited protocols, above their ceiling",
    AnsweredCeiling "ceiling_answered" "flows opened from outside during an alarm, above their ceiling",
    Malformed "malformed" "header lengths that contradict the packet",
    TcpFlags "tcp_flags" "TCP flags that no stack sends",
    SameAddress "same_address" "source equal to destination",
    MartianSource "martian_source" "a loopback, multicast, broadcast or configured bogon source",
    OwnSource "own_source" "one of the site's own addresses, arriving from an uplink",
    BadFragment "bad_fragment" "a fragment that splits or overwrites a header, or ends past 65,535 bytes",
    SpoofedSource "spoofed_source" "sent from an address that is not the machine's",
    Smtp "smtp" "port 25 is closed, or the packet hides its port",
    Suspended "suspended" "sent by a suspended lease",
    OperatorRule "operator_rule" "an operator's rule",
    Fingerprint "fingerprint" "an automatic rule against a flood",
    SynRetry "syn_retry" "a first SYN during a SYN flood; its retransmission is let in",
    OutboundFlood "outbound_flood" "new flows of a machine that scans or floods, above their ceiling",
}

impl Reason {
    #[inline(always)]
    pub(crate) fn job(self) -> u32 {
        match self {
            Self::Smtp => job::SMTP,
            Self::SpoofedSource => job::SOURCE,
            Self::Suspended => job::SUSPENSION,
            _ => job::DDOS,
        }
    }
}
