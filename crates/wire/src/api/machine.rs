//! Machines.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_model::{mac::Mac, names::Id};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::present;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Machine {
    /// The machine's id.
    pub id: String,
    /// The site's id.
    pub site: String,
    /// The name of the SKU, such as `1x-l40s`.
    pub sku: String,
    /// By its SKU, or more while its lease has the upgrade.
    pub port_gbps: u32,
    /// The VLAN that the machine's packets must come from, from 1 to 4094.
    pub vlan: Option<u16>,
    /// The MAC addresses that the machine's packets may come from; up to four.
    pub macs: Vec<Mac>,
    /// The machine's own IPv4 address on the link, to route through. With none, its leased addresses are on-link.
    #[schema(value_type = Option<String>)]
    pub next_hop4: Option<Ipv4Addr>,
    /// The machine's own IPv6 address on the link, to route through. With none, its /64 is routed through the /64's `::1`.
    #[schema(value_type = Option<String>)]
    pub next_hop6: Option<Ipv6Addr>,
    /// The running lease.
    pub lease: Option<String>,
    /// Its newest attestation. Null if it has none.
    #[serde(default)]
    pub attestation: Option<MachineAttestation>,
    /// When it was created.
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MachineVerdict {
    Pass,
    /// The machine is leased, or moved to, only if an operator overrides this.
    Fail,
    /// Something that is required could not be seen.
    Unknown,
}

/// The gist of an attestation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MachineAttestation {
    /// The attestation's id, under which it has all its checks.
    pub id: String,
    /// Whether the machine is what its SKU says, and fit to be used.
    pub verdict: MachineVerdict,
    /// The names of the checks that failed.
    pub failed_checks: Vec<String>,
    /// When the machine attested.
    pub created_at: Timestamp,
}

impl Machine {
    pub fn next_hops(&self) -> impl Iterator<Item = IpAddr> + use<> {
        self.next_hop4.map(IpAddr::V4).into_iter().chain(self.next_hop6.map(IpAddr::V6))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMachine {
    /// The machine's id. It must differ from the others in more than case.
    pub id: Id,
    /// The site's id.
    pub site: Id,
    /// The name of the SKU, such as `1x-l40s`.
    #[schema(example = "1x-l40s")]
    pub sku: String,
    /// With `vlan` or `macs`, the machine's addresses are taken as a source only from there.
    #[schema(minimum = 1, maximum = 4094)]
    pub vlan: Option<u16>,
    /// The MAC addresses that the machine's packets may come from; up to four.
    #[serde(default)]
    #[schema(max_items = 4)]
    pub macs: Vec<Mac>,
    /// The machine's own IPv4 address on the link, to route through. With none, its leased addresses are on-link.
    #[schema(value_type = Option<String>, format = Ipv4)]
    pub next_hop4: Option<Ipv4Addr>,
    /// The machine's own IPv6 address on the link, to route through. With none, its /64 is routed through the /64's `::1`.
    #[schema(value_type = Option<String>, format = Ipv6)]
    pub next_hop6: Option<Ipv6Addr>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MachinePatch {
    /// The name of the SKU, such as `1x-l40s`.
    pub sku: Option<String>,
    /// The VLAN that the machine's packets must come from, from 1 to 4094.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u16>, minimum = 1, maximum = 4094)]
    pub vlan: Option<Option<u16>>,
    /// The MAC addresses that the machine's packets may come from; up to four.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Mac>>)]
    pub macs: Option<Option<Vec<Mac>>>,
    /// The machine's own IPv4 address on the link, to route through. With none, its leased addresses are on-link.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Ipv4)]
    pub next_hop4: Option<Option<Ipv4Addr>>,
    /// The machine's own IPv6 address on the link, to route through. With none, its /64 is routed through the /64's `::1`.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Ipv6)]
    pub next_hop6: Option<Option<Ipv6Addr>>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MachineFilter {
    /// Only those at this site.
    pub site: Option<String>,
    /// Only those of this SKU.
    pub sku: Option<String>,
    /// Only the leased ones, or only the others.
    pub leased: Option<bool>,
    /// Only those whose id, site, SKU and MAC addresses hold each of these words, in any case.
    pub q: Option<String>,
}
