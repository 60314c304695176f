//! Machines.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_model::{mac::Mac, names::Id};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::present;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Machine {
    pub id: String,
    pub site: String,
    pub sku: String,
    /// By its SKU, or more while its lease has the upgrade.
    pub port_gbps: u32,
    pub vlan: Option<u16>,
    pub macs: Vec<Mac>,
    #[schema(value_type = Option<String>)]
    pub next_hop4: Option<Ipv4Addr>,
    #[schema(value_type = Option<String>)]
    pub next_hop6: Option<Ipv6Addr>,
    /// The running lease.
    pub lease: Option<String>,
    pub created_at: Timestamp,
}

impl Machine {
    pub fn next_hops(&self) -> impl Iterator<Item = IpAddr> + use<> {
        self.next_hop4.map(IpAddr::V4).into_iter().chain(self.next_hop6.map(IpAddr::V6))
    }
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMachine {
    pub id: Id,
    pub site: Id,
    #[schema(example = "1x-l40s")]
    pub sku: String,
    /// With `vlan` or `macs`, the machine's addresses are taken as a source only from there.
    #[schema(minimum = 1, maximum = 4094)]
    pub vlan: Option<u16>,
    #[serde(default)]
    #[schema(max_items = 4)]
    pub macs: Vec<Mac>,
    #[schema(value_type = Option<String>, format = Ipv4)]
    pub next_hop4: Option<Ipv4Addr>,
    #[schema(value_type = Option<String>, format = Ipv6)]
    pub next_hop6: Option<Ipv6Addr>,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MachinePatch {
    pub sku: Option<String>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<u16>, minimum = 1, maximum = 4094)]
    pub vlan: Option<Option<u16>>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<Vec<Mac>>)]
    pub macs: Option<Option<Vec<Mac>>>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<String>, format = Ipv4)]
    pub next_hop4: Option<Option<Ipv4Addr>>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<String>, format = Ipv6)]
    pub next_hop6: Option<Option<Ipv6Addr>>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MachineFilter {
    pub site: Option<String>,
    pub sku: Option<String>,
    pub leased: Option<bool>,
}
