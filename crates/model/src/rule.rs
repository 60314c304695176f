//! Filter rules that people write, and a lease's own ceilings.

use std::{collections::BTreeMap, fmt};

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most prefixes in one rule.
pub const MAX_PREFIXES: usize = 100_000;
/// The most rules in one direction for a whole site; for one lease by the operator; and by its customer.
/// Together they fill the 32 places that a router has for a machine.
pub const MAX_SITE_RULES: usize = 12;
pub const MAX_LEASE_RULES: usize = 10;
pub const MAX_CUSTOMER_RULES: usize = 10;
/// The most prefixes in a customer's rule.
pub const MAX_CUSTOMER_PREFIXES: usize = 256;
/// How a router's places for rules and prefixes are shared out, so that no rule is taken that would not fit.
pub const SITE_OPERATOR_RULES: usize = 4096;
pub const SITE_OPERATOR_PREFIXES: usize = 1_500_000;
pub const SITE_CUSTOMER_RULES: usize = 8192;
/// The longest rule id, in bytes; a router keeps it in a fixed field.
pub const MAX_RULE_ID: usize = 32;

const MIN_PACKETS_PER_SECOND: u64 = 10;
const MIN_BITS_PER_SECOND: u64 = 100_000;

/// Seen from the machine.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Inbound,
    Outbound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Drop,
    /// Drop what exceeds a rate.
    Limit,
    /// Exempt from later rules, automatic rules and ceilings; never from static signatures, source validation
    /// or port 25.
    Allow,
}

/// From `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Span {
    /// The lowest number, up to 65535.
    pub first: u16,
    /// The highest number, which is included.
    pub last: u16,
}

/// A rate, in packets, bits or both. Whichever is reached first applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limit {
    /// The most packets a second. Null is no limit on packets.
    pub packets_per_second: Option<u64>,
    /// The most bits a second. Null is no limit on bits.
    pub bits_per_second: Option<u64>,
}

/// What a rule matches, which is all that it names, and what it does.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct RuleSpec {
    /// Whether it is about what machines receive, or what they send.
    #[serde(default)]
    pub direction: Direction,
    /// What is done with the packets that match.
    pub action: Action,
    /// An IP protocol number. Ports need 6 (TCP) or 17 (UDP).
    pub protocol: Option<u8>,
    /// The TCP or UDP source ports that it matches. Null matches any.
    pub source_ports: Option<Span>,
    /// The TCP or UDP destination ports that it matches. Null matches any.
    pub destination_ports: Option<Span>,
    /// Of the IP packet.
    pub lengths: Option<Span>,
    /// The far end: the sources of inbound packets, or the destinations of outbound ones.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub prefixes: Vec<IpNet>,
    /// For `limit`: the rate that each router lets through.
    pub limit: Option<Limit>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRule {
    #[error("the rule would match every packet: name a protocol, ports, lengths, or prefixes short of all")]
    Everything,
    #[error("a rule takes at most {MAX_PREFIXES} prefixes, and this one has {0}")]
    TooManyPrefixes(usize),
    #[error("a customer's rule takes at most {MAX_CUSTOMER_PREFIXES} prefixes")]
    TooManyForCustomers,
    #[error("{0} has host bits set: did you mean {network}?", network = .0.trunc())]
    HostBits(IpNet),
    #[error("ports need the protocol 6 (TCP) or 17 (UDP)")]
    PortsWithoutProtocol,
    #[error("{0} runs backwards")]
    Backwards(&'static str),
    #[error("a limit goes with the action limit, and with no other")]
    MisplacedLimit,
    #[error("a limit needs packets_per_second, bits_per_second or both")]
    EmptyLimit,
    #[error("a limit is at least {MIN_PACKETS_PER_SECOND} packets and {MIN_BITS_PER_SECOND} bits a second")]
    LowLimit,
    #[error("a customer's rule allows inbound traffic, from named sources or on named ports")]
    NotForCustomers,
}

impl Span {
    fn narrows(self) -> bool {
        self.first > 0 || self.last < u16::MAX
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.first == self.last {
            write!(f, "{}", self.first)
        } else {
            write!(f, "{}-{}", self.first, self.last)
        }
    }
}

impl Limit {
    pub fn validate(self) -> Result<(), BadRule> {
        if self == Self::default() {
            Err(BadRule::EmptyLimit)
        } else if self.packets_per_second.is_some_and(|rate| rate < MIN_PACKETS_PER_SECOND)
            || self.bits_per_second.is_some_and(|rate| rate < MIN_BITS_PER_SECOND)
        {
            Err(BadRule::LowLimit)
        } else {
            Ok(())
        }
    }
}

impl RuleSpec {
    pub fn validate(&self, by_customer: bool) -> Result<(), BadRule> {
        if self.prefixes.len() > MAX_PREFIXES {
            return Err(BadRule::TooManyPrefixes(self.prefixes.len()));
        }
        if by_customer && self.prefixes.len() > MAX_CUSTOMER_PREFIXES {
            return Err(BadRule::TooManyForCustomers);
        }
        if let Some(prefix) = self.prefixes.iter().find(|prefix| prefix.trunc() != **prefix) {
            return Err(BadRule::HostBits(*prefix));
        }
        let spans = [
            ("source_ports", self.source_ports),
            ("destination_ports", self.destination_ports),
            ("lengths", self.lengths),
        ];
        if let Some((name, _)) =
            spans.iter().find(|(_, span)| span.is_some_and(|span| span.first > span.last))
        {
            return Err(BadRule::Backwards(name));
        }
        let has_ports = self.source_ports.is_some() || self.destination_ports.is_some();
        if has_ports && !matches!(self.protocol, Some(6 | 17)) {
            return Err(BadRule::PortsWithoutProtocol);
        }
        match (self.action, self.limit) {
            (Action::Limit, limit) => limit.unwrap_or_default().validate()?,
            (_, Some(_)) => return Err(BadRule::MisplacedLimit),
            (_, None) => {}
        }
        let names_far_end = self.reach() < 1.0;
        let names_ports =
            [self.source_ports, self.destination_ports].into_iter().flatten().any(Span::narrows);
        // Every IP packet is longer than its header, and nearly all are no longer than Ethernet's payload.
        let names_lengths = self.lengths.is_some_and(|span| span.first > 40 || span.last < 1500);
        if by_customer
            && !(self.action == Action::Allow
                && self.direction == Direction::Inbound
                && (names_far_end || names_ports))
        {
            return Err(BadRule::NotForCustomers);
        }
        if !(names_far_end || names_lengths || self.protocol.is_some()) {
            return Err(BadRule::Everything);
        }
        Ok(())
    }

    /// Whether the rule leaves the machine's known flows alone.
    ///
    /// An inbound rule cuts those only if its prefixes cover at most 1/64 of the addresses. So even 32 rules
    /// together leave half of the internet able to answer the machine, and no set of rules is a null route.
    pub fn spares_known_flows(&self) -> bool {
        self.direction == Direction::Inbound && self.action != Action::Allow && self.reach() > 1.0 / 64.0
    }

    /// The share of the IPv4 or of the IPv6 internet that the rule covers, whichever is more.
    fn reach(&self) -> f64 {
        if self.prefixes.is_empty() {
            return 1.0;
        }
        let prefixes = IpNet::aggregate(&self.prefixes);
        let size = |prefix: &IpNet| 0.5f64.powi(prefix.prefix_len().into());
        let share = |blocks: &[&str]| {
            let (mut covered, mut whole) = (0.0, 0.0);
            for block in blocks.iter().filter_map(|block| block.parse::<IpNet>().ok()) {
                let overlapping =
                    prefixes.iter().filter(|prefix| prefix.contains(&block) || block.contains(*prefix));
                covered += overlapping.map(|prefix| size(prefix).min(size(&block))).sum::<f64>();
                whole += size(&block);
            }
            covered / whole
        };
        f64::max(share(IPV4_INTERNET), share(IPV6_INTERNET))
    }
}

/// Unicast ends at 224.0.0.0.
const IPV4_INTERNET: &[&str] = &["0.0.0.0/1", "128.0.0.0/2", "192.0.0.0/3"];
/// Where the regional registries hand out addresses. It is under 2% of 2000::/3.
const IPV6_INTERNET: &[&str] =
    &["2001::/16", "2003::/18", "2400::/11", "2600::/12", "2630::/12", "2800::/12", "2a00::/11", "2c00::/12"];

/// A rule, as a site's routers get it. Rules do not change: a new one takes an old one's place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleState {
    pub id: String,
    /// Without one, the rule is for every pool address of the site.
    pub lease: Option<String>,
    /// The first rule that matches decides: the operator's allow, drop and limit, then the customer's.
    pub by_customer: bool,
    pub spec: RuleSpec,
    pub expires_at: Option<Timestamp>,
}

/// The kinds of unsolicited traffic, each under a ceiling of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrafficClass {
    Syn,
    Tcp,
    Amplifier,
    Udp,
    Fragment,
    IcmpError,
    Icmp,
    Other,
    Answered,
}

/// What the operator has set for one lease.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeasePolicy {
    pub lease: String,
    /// Outbound traffic is dropped.
    pub suspended: bool,
    /// Each takes the place of a default ceiling. The class's alarm threshold and alarm ceiling move with it.
    pub ceilings: BTreeMap<TrafficClass, Limit>,
    /// What the machine is held to if it floods or scans, in place of its site's limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outbound_openings_per_second: Option<u64>,
}

/// An automatic rule that the operator has lifted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lift {
    pub rule: String,
    pub until: Timestamp,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(json: &str) -> RuleSpec {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn no_spelling_of_everything_is_a_rule() {
        for json in [
            r#"{"action": "drop"}"#,
            r#"{"action": "drop", "prefixes": ["0.0.0.0/0"]}"#,
            r#"{"action": "drop", "prefixes": ["0.0.0.0/1", "128.0.0.0/2", "192.0.0.0/3"]}"#,
            r#"{"action": "drop", "prefixes": ["2000::/3"]}"#,
            r#"{"action": "drop", "prefixes": ["2000::/4"]}"#,
            r#"{"action": "drop", "lengths": {"first": 20, "last": 9000}}"#,
            r#"{"action": "limit", "limit": {"packets_per_second": 10}}"#,
        ] {
            assert_eq!(spec(json).validate(false), Err(BadRule::Everything), "{json}");
        }
    }

    #[test]
    fn only_a_narrow_rule_cuts_known_flows() {
        assert!(spec(r#"{"action": "drop", "protocol": 6}"#).spares_known_flows());
        assert!(spec(r#"{"action": "drop", "prefixes": ["64.0.0.0/2"]}"#).spares_known_flows());
        assert!(!spec(r#"{"action": "drop", "prefixes": ["10.0.0.0/8"]}"#).spares_known_flows());
        assert!(spec(r#"{"action": "drop", "prefixes": ["2a00::/12"]}"#).spares_known_flows());
        assert!(!spec(r#"{"action": "drop", "prefixes": ["2001:db8::/32"]}"#).spares_known_flows());
    }

    #[test]
    fn a_list_of_unused_ranges_is_a_rule() {
        let bogons = r#"{"action": "drop", "prefixes": ["224.0.0.0/3", "4000::/2", "8000::/1"]}"#;
        assert_eq!(spec(bogons).validate(false), Ok(()));
    }

    #[test]
    fn a_customer_can_only_allow() {
        let ports = r#""protocol": 17, "destination_ports": {"first": 53, "last": 53}"#;
        assert_eq!(spec(&format!(r#"{{"action": "allow", {ports}}}"#)).validate(true), Ok(()));
        for json in
            [format!(r#"{{"action": "drop", {ports}}}"#), r#"{"action": "allow", "protocol": 17}"#.into()]
        {
            assert_eq!(spec(&json).validate(true), Err(BadRule::NotForCustomers), "{json}");
        }
    }
}
