//! Moving a running site in, and out again.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use glacis_model::{
    mac::Mac,
    names::{Country, CustomerId, HostName, Id, RecordLabel, Region, Text},
    net::PoolPrefix,
    rdata::Rdata,
};
use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{address::SmtpState, zone::ClasslessName};
use crate::problem::Problem;

/// The most rows in one import.
pub const MAX_ROWS: usize = 250_000;
/// An import stops looking for faults after this many.
pub const MAX_FAULTS: usize = 50;

/// What one line of a file says of a site, a pool, a customer, a machine with its lease, and an address.
/// A field that is left out keeps what is there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = ImportRow)]
pub struct Row {
    /// A site's id; in a `foreign` row, also its city or a name whose slug is the id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<Text>,
    /// With `city`, creates the site.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub country: Option<Country>,
    /// The site's city, for the geofeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub city: Option<Text>,
    /// The site's region, for the geofeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site_region: Option<Region>,
    /// What the site's uplinks carry together, in Gbit/s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uplink_gbps: Option<u32>,
    /// The machines' IPv4 default route. It is reserved if it lies in a pool.
    #[schema(value_type = Option<String>, format = Ipv4)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway4: Option<Ipv4Addr>,
    /// The machines' IPv6 default route. Its /64 is reserved if it lies in a pool.
    #[schema(value_type = Option<String>, format = Ipv6)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway6: Option<Ipv6Addr>,
    /// A pool of the site. In a `foreign` row it may lie inside a larger pool, and a range that starts at its first address
    /// counts only then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolPrefix>,
    /// The name of the pool's own zone (RFC 2317), if its /24's reverse zone is someone else's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverse_zone: Option<ClasslessName>,
    /// The machine's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<Id>,
    /// The name of the SKU, such as `1x-l40s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sku: Option<Id>,
    /// The port's speed, in Gbit/s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port_gbps: Option<u32>,
    /// The VLAN that the machine's packets must come from, from 1 to 4094.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vlan: Option<u16>,
    /// The MAC addresses that the machine's packets may come from; up to four.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub macs: Option<Vec<Mac>>,
    /// The machine's own IPv4 address on the link, to route through. With none, its leased addresses are on-link.
    #[schema(value_type = Option<String>, format = Ipv4)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_hop4: Option<Ipv4Addr>,
    /// The machine's own IPv6 address on the link, to route through. With none, its /64 is routed through the /64's `::1`.
    #[schema(value_type = Option<String>, format = Ipv6)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_hop6: Option<Ipv6Addr>,
    /// With `machine`, a lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub customer: Option<CustomerId>,
    /// The customer's name, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub customer_name: Option<Text>,
    /// The billing system's own id of the customer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub customer_ref: Option<Text>,
    /// When the lease began. Unless set, it is the time of the import.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_start: Option<Timestamp>,
    /// The billing system's own id of the lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_ref: Option<Text>,
    /// It goes to the machine's lease. With no lease it is reserved.
    #[schema(value_type = Option<String>)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// Makes the row stand for every address from `address` to this one. Those that lie in a pool and have no lease are
    /// reserved, or held if `status` says so.
    #[schema(value_type = Option<String>)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_address: Option<IpAddr>,
    /// The PTR of the address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ptr: Option<HostName>,
    /// The customer's forward names that point at the address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<Vec<RecordLabel>>,
    /// The operator's own forward names, in a row with `txt` or `rdata`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain_records: Option<Vec<RecordLabel>>,
    /// A TXT record for each of `domain_records`, or for each of `records` in a row with a customer and no address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txt: Option<String>,
    /// As `txt`, a record of another type, such as `MX 10 mail.example.org`. A and AAAA are for `domain_records` alone.
    #[schema(value_type = Option<String>)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rdata: Option<Rdata>,
    /// The servers that the reverse zone of the address's /64 is delegated to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nameservers: Option<Vec<HostName>>,
    /// The state of the address's outbound port 25.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub smtp: Option<SmtpState>,
    /// What the address is, if it is not leased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// Why the address is reserved or held, or its port 25 is as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<Text>,
    /// The row comes from a source that holds more than Glacis does, such as NetBox or a zone file. An address
    /// outside the pools is then left out, and one on an unknown machine is reserved.
    pub foreign: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ImportStatus)]
pub enum Status {
    /// For a pool.
    Draining,
    /// For an address that is not leased.
    Reserved,
    /// For an address that is not leased.
    Held,
    /// For a machine whose MAC addresses or next hops are to be taken although something else has them.
    Conflicting,
}

/// The serial of a reverse zone that another server has been serving.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ImportSerial)]
pub struct Serial {
    /// The network that the zone is for.
    #[schema(value_type = String)]
    pub prefix: IpNet,
    /// The serial on the former name servers, which Glacis goes on above.
    pub serial: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// The rows; an import takes up to 250,000.
    pub rows: Vec<Row>,
    /// The serials of the reverse zones that are moving in.
    #[serde(default)]
    pub serials: Vec<Serial>,
    /// Report what would be done, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// Also bring back leases that have ended, and replace PTRs, records, delegations and port 25 decisions that were
    /// changed in Glacis. Without it, such rows are faults.
    #[serde(default)]
    pub overwrite: bool,
}

/// Rows that, imported, make the same sites, pools, customers, machines, running leases and records.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Export {
    /// The rows; an import takes up to 250,000.
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportReport)]
pub struct Report {
    /// False for a dry run, and when there are faults.
    pub applied: bool,
    /// By kind, such as `leases`. A kind that the rows do not mention is left out.
    pub counts: BTreeMap<String, Counts>,
    /// What was left out or replaced.
    pub notes: Vec<Remark>,
    /// What is wrong with the rows. If there is any, nothing was changed.
    pub faults: Vec<Remark>,
    /// Every pool of the sites that the rows concern.
    #[serde(default)]
    pub pools: Vec<PoolBalance>,
}

/// How many of a pool's IPv4 addresses or /64s can be handed out, once the blocklists have been asked about them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportPoolBalance)]
pub struct PoolBalance {
    /// The pool.
    pub prefix: PoolPrefix,
    /// The site's id.
    pub site: String,
    /// Null for a pool that the import creates.
    pub free_before: Option<u64>,
    /// Its free IPv4 addresses or /64s after the import.
    pub free_after: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportCounts)]
pub struct Counts {
    /// How many were new.
    pub created: u64,
    /// How many were there, and differed.
    pub changed: u64,
    /// How many were there already, and the same.
    pub unchanged: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportRemark)]
pub struct Remark {
    /// The index in `rows`.
    pub row: usize,
    /// The row's field that it is about.
    pub field: String,
    /// What there is to say, for people.
    pub detail: String,
}

/// A line of the answer to an import that asked for progress. The last is a report or a problem.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ImportEvent)]
pub enum Event {
    /// About how many of the rows are done.
    Progress(usize),
    /// The last line of an import that was checked, with any faults of its rows.
    Report(Report),
    /// The last line of an import that could not be carried out.
    Problem(Problem),
}

/// `Acme Corp.` as `acme-corp`, the way that NetBox makes a slug.
pub fn slug(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || matches!(c, '-' | '_'));
    let words = words.map(|word| word.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}
