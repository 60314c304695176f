//! Pool addresses and their port 25.

use std::net::IpAddr;

use glacis_model::names::Text;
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
    #[schema(value_type = String)]
    pub address: IpAddr,
    /// The /32 or /64.
    #[schema(value_type = String)]
    pub prefix: IpNet,
    pub state: AddressState,
    pub site: String,
    pub pool: String,
    pub lease: Option<String>,
    pub customer: Option<String>,
    /// The first IPv4 address or the /64 of its lease.
    pub primary: bool,
    /// What reverse DNS answers: the name that was set, or for IPv4 the default one.
    pub ptr: Option<String>,
    pub smtp: Smtp,
    pub reputation: Reputation,
    /// Why it is reserved or held by hand.
    pub note: Option<String>,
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
    pub changed_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    pub reason: Text,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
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
    #[param(inline)]
    pub state: Option<AddressState>,
    /// `requested` gives the queue of port-25 requests.
    #[param(inline)]
    pub smtp: Option<SmtpState>,
    /// Whether some blocklist has it.
    pub listed: Option<bool>,
    pub site: Option<String>,
    pub pool: Option<String>,
    pub lease: Option<String>,
    pub customer: Option<String>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Swap {
    /// Holds the old address by hand, for this reason.
    pub hold: Option<Text>,
}

/// A time during which a lease had an address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Holder {
    pub lease: String,
    pub customer: String,
    pub site: String,
    /// The lease's.
    pub external_ref: Option<String>,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HolderFilter {
    /// Only who held it at this time.
    pub at: Option<Timestamp>,
}
