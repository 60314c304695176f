//! Sites.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_model::{
    names::{Country, Id, Region, Text},
    rule::Span,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{effect::JobEffects, present};
use crate::filter_state::Modes;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Site {
    /// The site's id.
    pub id: String,
    /// The site's country, for the geofeed.
    pub country: String,
    /// The site's region, for the geofeed.
    pub region: Option<String>,
    /// The site's city, for the geofeed.
    pub city: String,
    /// What the site's uplinks carry together.
    pub uplink_gbps: Option<u32>,
    /// The machines' IPv4 default route. It is reserved if it lies in a pool.
    #[schema(value_type = Option<String>)]
    pub gateway4: Option<Ipv4Addr>,
    /// The machines' IPv6 default route. Its /64 is reserved if it lies in a pool.
    #[schema(value_type = Option<String>)]
    pub gateway6: Option<Ipv6Addr>,
    /// The VLAN ids for private networks. With none, the site has no private networks.
    pub private_vlans: Option<Span>,
    /// What is asked for. A job that is unset enforces.
    pub modes: Modes,
    /// The unanswered openings that a machine which floods or scans is held to. Null is the default, 1,000.
    pub outbound_openings_per_second: Option<u64>,
    /// What the routers do. The answer to a creation leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effective: Option<JobEffects>,
    /// When it was created.
    pub created_at: Timestamp,
}

impl Site {
    pub fn is_private_vlan(&self, vlan: u16) -> bool {
        self.private_vlans.is_some_and(|range| (range.first..=range.last).contains(&vlan))
    }

    pub fn gateways(&self) -> impl Iterator<Item = IpAddr> + use<> {
        self.gateway4.map(IpAddr::V4).into_iter().chain(self.gateway6.map(IpAddr::V6))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSite {
    /// The site's id. It must differ from the others in more than case.
    pub id: Id,
    /// The site's country, for the geofeed.
    pub country: Country,
    /// For the geofeed.
    pub region: Option<Region>,
    /// The site's city, for the geofeed.
    pub city: Text,
    /// What the site's uplinks carry together, for its traffic report.
    #[schema(minimum = 1)]
    pub uplink_gbps: Option<u32>,
    /// The machines' default route. A gateway inside a pool is reserved.
    #[schema(value_type = Option<String>, format = Ipv4)]
    pub gateway4: Option<Ipv4Addr>,
    /// The machines' IPv6 default route. Its /64 is reserved if it lies in a pool.
    #[schema(value_type = Option<String>, format = Ipv6)]
    pub gateway6: Option<Ipv6Addr>,
    /// The VLAN ids for private networks, from 2 to 4094. Nothing else at the site may use them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_vlans: Option<Span>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SitePatch {
    /// The site's country, for the geofeed.
    pub country: Option<Country>,
    /// The site's region, for the geofeed.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Region>)]
    pub region: Option<Option<Region>>,
    /// The site's city, for the geofeed.
    pub city: Option<Text>,
    /// What the site's uplinks carry together, in Gbit/s.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub uplink_gbps: Option<Option<u32>>,
    /// The machines' IPv4 default route. It is reserved if it lies in a pool.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Ipv4)]
    pub gateway4: Option<Option<Ipv4Addr>>,
    /// The machines' IPv6 default route. Its /64 is reserved if it lies in a pool.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Ipv6)]
    pub gateway6: Option<Option<Ipv6Addr>>,
    /// The VLAN ids for private networks, from 2 to 4094. Nothing else at the site may use them.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Span>)]
    pub private_vlans: Option<Option<Span>>,
}
