//! Pool addresses and their port 25.

use std::net::{IpAddr, Ipv4Addr};

use glacis_model::{moment::Moment, names::Text};
use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{blocklist::Reputation, effect::Effect};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AddressState {
    Free,
    Leased,
    /// Just released.
    Resting,
    /// On a blocklist, or held by hand.
    Held,
    /// It lacks a fresh clean result from a blocklist.
    Unchecked,
    /// The operator's own, or ending in .0 or .255.
    Reserved,
}

/// An address of a pool. For IPv6, all but `address` and `ptr` is about its whole /64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Address {
    /// The address that was asked for.
    #[schema(value_type = String)]
    pub address: IpAddr,
    /// The /32 or /64.
    #[schema(value_type = String)]
    pub prefix: IpNet,
    /// Whether it can be handed out.
    pub state: AddressState,
    /// The site's id.
    pub site: String,
    /// The id of its pool.
    pub pool: String,
    /// The lease that has it, if one does.
    pub lease: Option<String>,
    /// The customer that has it, if one does.
    pub customer: Option<String>,
    /// The first IPv4 address or the /64 of its lease.
    pub primary: bool,
    /// What reverse DNS answers: the name that was set, or for IPv4 the default one.
    pub ptr: Option<String>,
    /// Its outbound port 25.
    pub smtp: Smtp,
    /// What the blocklists say of it.
    pub reputation: Reputation,
    /// Why it is reserved or held by hand.
    pub note: Option<String>,
    /// Why it is held by hand. A reserved address can have a hold too.
    pub hold: Option<String>,
    /// Whether the /64's reverse zone is delegated. Its PTRs are then kept, but not served.
    #[serde(default)]
    pub delegated: bool,
    /// While it is resting, when it can be handed out again.
    pub rests_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SmtpState {
    Closed,
    Requested,
    Open,
    Refused,
}

/// Outbound port 25.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Smtp {
    /// What is asked for. The port should be closed in every state but `open`.
    pub state: SmtpState,
    /// What the routers do with the port. The answer that adds or swaps an address leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effective: Option<Effect>,
    /// The reason given for this state: the customer's for a request, otherwise the operator's.
    pub reason: Option<String>,
    /// The /32 or /64 that the state applies to.
    #[schema(value_type = String)]
    pub scope: IpNet,
    /// When the state was last changed. Null if it never was.
    pub changed_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    /// Why. It also goes into the audit log.
    pub reason: Text,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SmtpDecision {
    /// False refuses a request, or closes the port.
    pub open: bool,
    /// The customer sees it.
    pub reason: Option<Text>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AddressFilter {
    /// Only those in this state.
    #[param(inline)]
    pub state: Option<AddressState>,
    /// `requested` gives the queue of port-25 requests, oldest first.
    #[param(inline)]
    pub smtp: Option<SmtpState>,
    /// Whether some blocklist has it.
    pub listed: Option<bool>,
    /// Whether it is kept from being leased, by hand or by a listing. Unlike `state=held`, this has reserved addresses too.
    pub held: Option<bool>,
    /// Only those at this site.
    pub site: Option<String>,
    /// Only those in this pool.
    pub pool: Option<String>,
    /// Only those of this lease, which can also be named by its machine or one of its addresses.
    pub lease: Option<String>,
    /// Only this customer's.
    pub customer: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Swap {
    /// Holds the old address by hand, for this reason.
    pub hold: Option<Text>,
}

/// A time during which a lease had an address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Holder {
    /// The lease's id.
    pub lease: String,
    /// The customer's id.
    pub customer: String,
    /// The site's id.
    pub site: String,
    /// The lease's.
    pub external_ref: Option<String>,
    /// When the lease got the address.
    pub since: Timestamp,
    /// When it gave the address back. Null while it has it.
    pub until: Option<Timestamp>,
}

/// An address or a /64 that a lease has, or had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Holding {
    /// The /32 or /64.
    #[schema(value_type = String)]
    pub prefix: IpNet,
    /// When the lease got it.
    pub since: Timestamp,
    /// When the lease gave it back. Null while it has it.
    pub until: Option<Timestamp>,
}

/// What the record of an address says about the time that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// It was leased.
    Held,
    /// It was in a pool, and no lease had it.
    Nobody,
    /// It is in no pool.
    NotOurs,
    /// No holder is known, but the record begins later, so there may have been one.
    BeforeRecords,
}

/// One page of an address's holders.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Holders {
    /// Oldest first.
    pub items: Vec<Holder>,
    /// The `cursor` of the next page; null on the last.
    pub next_cursor: Option<String>,
    /// Tells the reasons for an empty list apart.
    pub finding: Finding,
    /// From this time on, every holder is known: it is when the address's pool was made.
    pub records_since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HolderFilter {
    /// Only who held it at this time or, for a date, at any time of that day in UTC.
    #[param(value_type = Option<String>, example = "2026-03-14")]
    pub at: Option<Moment>,
    /// Only who held it at or after this time or date. It does not go with `at`.
    #[param(value_type = Option<String>)]
    pub from: Option<Moment>,
    /// Only who held it at or before this time, or the end of this date. It does not go with `at`.
    #[param(value_type = Option<String>)]
    pub to: Option<Moment>,
}

/// One more IPv4 address for a lease.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAddress {
    /// A free address at the lease's site. Only the staff may choose; unless set, it is the one that has rested longest.
    #[schema(value_type = Option<String>, format = Ipv4)]
    pub address: Option<Ipv4Addr>,
}
