//! Filter rules, a lease's ceilings and suspension, and lifts of automatic rules.

use std::{collections::BTreeMap, net::IpAddr, str::FromStr};

use glacis_model::{
    names::{Id, Text},
    rule::{Action, Direction, Limit, RuleSpec, Span, TrafficClass},
};
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::problem::{Code, Problem};

/// How many of its prefixes a [`Rule`] shows.
pub const SHOWN_PREFIXES: usize = 4;
pub const LONGEST_LIFT: SignedDuration = SignedDuration::from_hours(24);

/// The IP protocols that people know by name.
pub const PROTOCOLS: [(&str, u8); 10] = [
    ("icmp", 1),
    ("ipip", 4),
    ("tcp", 6),
    ("udp", 17),
    ("6in4", 41),
    ("gre", 47),
    ("esp", 50),
    ("ah", 51),
    ("icmpv6", 58),
    ("sctp", 132),
];

/// A prefix, or an address that stands for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, example = "198.51.100.0/24")]
pub struct Prefix(pub IpNet);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an address or a prefix")]
pub struct BadPrefix(String);

impl FromStr for Prefix {
    type Err = BadPrefix;

    fn from_str(text: &str) -> Result<Self, BadPrefix> {
        // ipnet would read 010.0.0.0 as 10.0.0.0, which other tools take for 8.0.0.0.
        let prefix = || {
            let (address, length) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
            let address: IpAddr = address.parse().ok()?;
            match length {
                Some(length) => IpNet::new(address, length.parse().ok()?).ok(),
                None => Some(address.to_canonical().into()),
            }
        };
        prefix().map(Self).ok_or_else(|| BadPrefix(text.chars().take(80).collect()))
    }
}

impl TryFrom<String> for Prefix {
    type Error = BadPrefix;

    fn try_from(text: String) -> Result<Self, BadPrefix> {
        text.parse()
    }
}

/// A rule matches the packets that have all that it names.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRule {
    /// `inbound` unless set.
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
    /// The far end: the sources of inbound packets, or the destinations of outbound ones. An empty list is refused.
    pub prefixes: Option<Vec<Prefix>>,
    /// For `limit`: the rate that each router lets through.
    pub limit: Option<Limit>,
    /// What the rule is for.
    pub note: Option<Text>,
    /// When it goes by itself. Null is never.
    pub expires_at: Option<Timestamp>,
    /// A rule of the same site or lease that goes at the same moment.
    pub replaces: Option<Id>,
}

impl NewRule {
    pub fn spec(&self) -> RuleSpec {
        let Self { direction, action, protocol, source_ports, destination_ports, lengths, limit, .. } = *self;
        let prefixes = self.prefixes.iter().flatten().map(|prefix| prefix.0).collect();
        RuleSpec { direction, action, protocol, source_ports, destination_ports, lengths, prefixes, limit }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Rule {
    /// The rule's id.
    pub id: String,
    /// The site's id.
    pub site: String,
    /// Null for a rule on every pool address of the site.
    pub lease: Option<String>,
    /// Whether the customer wrote it.
    pub by_customer: bool,
    /// The rule in plain words.
    pub text: String,
    /// Whether it is about what machines receive, or what they send.
    pub direction: Direction,
    /// What is done with the packets that match.
    pub action: Action,
    /// The IP protocol number that it matches. Null matches any.
    pub protocol: Option<u8>,
    /// The TCP or UDP source ports that it matches. Null matches any.
    pub source_ports: Option<Span>,
    /// The TCP or UDP destination ports that it matches. Null matches any.
    pub destination_ports: Option<Span>,
    /// The lengths of IP packet that it matches. Null matches any.
    pub lengths: Option<Span>,
    /// How many prefixes it has for the far end. With none, it matches any.
    pub prefix_count: u32,
    /// `/v1/rules/{id}/prefixes` has them all.
    #[schema(value_type = Vec<String>)]
    pub first_prefixes: Vec<IpNet>,
    /// For the action `limit`, the rate that each router lets through.
    pub limit: Option<Limit>,
    /// The rule is too wide to be applied to the connections and flows that a machine has.
    pub spares_known_flows: bool,
    /// What the rule is for.
    pub note: Option<String>,
    /// When it was created.
    pub created_at: Timestamp,
    /// When it goes by itself. Null is never.
    pub expires_at: Option<Timestamp>,
}

/// A rule in plain words. `spec` need hold only the first of its `prefix_count` prefixes.
pub fn describe(spec: &RuleSpec, prefix_count: u32, spares_known_flows: bool) -> String {
    let inbound = spec.direction == Direction::Inbound;
    let mut words = vec![format!("{:?}", spec.action).to_lowercase()];
    words.extend(spares_known_flows.then(|| "unsolicited".to_owned()));
    words.push(if inbound { "inbound" } else { "outbound" }.to_owned());
    words.push(spec.protocol.map_or("traffic".to_owned(), |number| {
        let known = PROTOCOLS.iter().find(|(_, known)| *known == number);
        known.map_or(format!("protocol {number}"), |(name, _)| (*name).to_owned())
    }));
    let far = spec.prefixes.first().map(|first| match prefix_count {
        1 => first.to_string(),
        count => format!("{first} and {} more", count - 1),
    });
    for (word, is_far, ports) in
        [("from", inbound, spec.source_ports), ("to", !inbound, spec.destination_ports)]
    {
        let end = [far.clone().filter(|_| is_far), ports.map(|ports| format!("port {ports}"))];
        words.extend(end.iter().any(Option::is_some).then(|| word.to_owned()));
        words.extend(end.into_iter().flatten());
    }
    words.extend(spec.lengths.map(|lengths| format!("of {lengths} bytes")));
    if let Some(Limit { packets_per_second, bits_per_second }) = spec.limit {
        let rates = [(packets_per_second, "packets"), (bits_per_second, "bits")];
        let rates: Vec<_> =
            rates.iter().filter_map(|(rate, unit)| Some(format!("{} {unit}", (*rate)?))).collect();
        words.push(format!("to {} a second", rates.join(" and ")));
    }
    words.join(" ")
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RuleFilter {
    /// The site's own rules, and those of its leases.
    pub site: Option<String>,
    /// Only those of this lease, which can also be named by its machine or one of its addresses.
    pub lease: Option<String>,
    /// Only those that customers wrote, or only the others.
    pub by_customer: Option<bool>,
}

/// The ceilings that take the place of the defaults, by class of unsolicited traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ceilings(pub BTreeMap<TrafficClass, Limit>);

/// What a machine that floods or scans is held to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OutboundLimit {
    /// SYNs and datagrams that get no answer.
    #[schema(minimum = 10, maximum = 100_000_000)]
    pub openings_per_second: u64,
}

impl OutboundLimit {
    /// The openings a second, if they are in range.
    pub fn checked(self) -> Result<u64, Problem> {
        Some(self.openings_per_second)
            .filter(|openings| (10..=100_000_000).contains(openings))
            .ok_or_else(|| Code::Invalid.because("openings_per_second: expected 10 to 100,000,000"))
    }
}

/// While it lasts, all that the machine sends is dropped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Suspension {
    /// When the lease was suspended.
    pub since: Timestamp,
    /// Why. The customer can read it.
    pub reason: String,
    /// Who may end it: a provisioner cannot end an operator's.
    #[serde(default)]
    pub by: Suspender,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Suspender {
    #[default]
    Operator,
    Provisioner,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSuspension {
    /// The customer can read it.
    pub reason: Text,
}

/// An automatic rule that drops nothing for now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LiftedRule {
    /// The id of the automatic rule.
    pub rule: String,
    /// The site's id.
    pub site: String,
    /// Null for a pool's rule.
    pub lease: Option<String>,
    /// When the routers may use it again.
    pub until: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLift {
    /// At most a day ahead.
    pub until: Timestamp,
}
