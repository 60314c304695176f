//! One search over leases, machines and customers.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::api::{customer::Customer, lease::Lease, machine::Machine};

/// The most that a search gives of each kind.
pub const MAX_FOUND: u32 = 50;

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SearchQuery {
    /// A part of an id, a name, a reference, a MAC address or an IP address, in any case; or a prefix.
    #[param(example = "203.0.113.", min_length = 1, max_length = 200)]
    pub q: String,
}

/// What a search found. A customer finds only itself and its own leases.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Found {
    /// By id, machine, customer, reference or a leased address. Those that are running come first.
    pub leases: Vec<Lease>,
    /// By id, MAC address, next hop or a leased address.
    pub machines: Vec<Machine>,
    /// By id, name, reference or a leased address.
    pub customers: Vec<Customer>,
    /// Whether a list was cut off after 50.
    pub more: bool,
}
