//! Private networks, and the switch ports that carry them.

use std::{collections::BTreeMap, net::Ipv4Addr};

use glacis_model::{
    names::{Id, Text},
    rule::Span,
};
use ipnet::Ipv4Net;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// A VLAN that joins one customer's machines at one site. No router carries it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PrivateNetwork {
    /// The network's id.
    pub id: String,
    /// The customer's id.
    pub customer: String,
    /// The site's id.
    pub site: String,
    /// What it is for.
    pub name: Option<String>,
    /// The tag that its frames have on the machines' ports.
    pub vlan: u16,
    /// Where its members' addresses are.
    #[schema(value_type = String)]
    pub subnet: Ipv4Net,
    /// In the order of their addresses.
    pub members: Vec<Member>,
    /// When it was created.
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MemberState {
    /// The switch automation has not acknowledged that the machine's port has the VLAN.
    Pending,
    Active,
}

/// A lease in a private network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Member {
    /// The network's id.
    pub network: String,
    /// The lease's id.
    pub lease: String,
    /// The lease's machine.
    pub machine: String,
    /// The network's VLAN.
    pub vlan: u16,
    /// The network's subnet.
    #[schema(value_type = String)]
    pub subnet: Ipv4Net,
    /// The machine's address in the subnet.
    #[schema(value_type = String)]
    pub address: Ipv4Addr,
    /// Whether the switch carries the VLAN to the machine yet.
    pub state: MemberState,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPrivateNetwork {
    /// The site's id.
    pub site: Id,
    /// Whose it is. The staff must give this, and a customer need not.
    pub customer: Option<Id>,
    /// What it is for.
    pub name: Option<Text>,
    /// A private IPv4 subnet (RFC 1918), of /30 or larger. Unless set, it is a /22 within 10.128.0.0/10.
    #[schema(value_type = Option<String>, example = "10.20.0.0/24")]
    pub subnet: Option<Ipv4Net>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// The machine's address in the subnet. Unless set, a member keeps its own, and a new one gets the lowest that is free.
    #[schema(value_type = Option<String>, format = Ipv4, example = "10.20.0.11")]
    pub address: Option<Ipv4Addr>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PrivateNetworkFilter {
    /// Only this customer's.
    pub customer: Option<String>,
    /// Only those at this site.
    pub site: Option<String>,
}

/// The VLANs that a site's switch ports should have. Saved as a `.json` file, it is an Ansible inventory.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SwitchInventory {
    /// The inventory's one group.
    pub glacis_machines: MachineGroup,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MachineGroup {
    /// What holds for the whole site.
    pub vars: SiteVlans,
    /// The port of each of the site's machines, by the machine's id.
    pub hosts: BTreeMap<String, SwitchPort>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SiteVlans {
    /// The site's id.
    pub glacis_site: String,
    /// The site's range. Links between switches carry it, and a router's port must have none of it.
    pub glacis_private_vlans: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SwitchPort {
    /// The machine's public VLAN, if it has one on record.
    pub glacis_vlan: Option<u16>,
    /// The private VLANs that the port must carry, tagged. It must have no other of the site's range.
    pub glacis_private: Vec<u16>,
    /// Whether it has a change that has not been acknowledged.
    pub glacis_pending: bool,
    /// What to acknowledge, once the port is as stated here.
    pub glacis_version: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AppliedPorts {
    /// The `glacis_version` of each port that has been applied, by its machine's id.
    pub ports: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PendingPorts {
    /// The site's machines whose ports still have a change to be applied. A version that is outdated leaves its port here.
    pub pending: Vec<String>,
}
