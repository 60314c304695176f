//! Moving a running site in, and out again.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use glacis_model::{
    mac::Mac,
    names::{Country, CustomerId, HostName, Id, RecordLabel, Region, Text},
    net::PoolPrefix,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub city: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site_region: Option<Region>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uplink_gbps: Option<u32>,
    #[schema(value_type = Option<String>, format = Ipv4)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway4: Option<Ipv4Addr>,
    #[schema(value_type = Option<String>, format = Ipv6)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway6: Option<Ipv6Addr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolPrefix>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverse_zone: Option<ClasslessName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sku: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port_gbps: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vlan: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub macs: Option<Vec<Mac>>,
    #[schema(value_type = Option<String>, format = Ipv4)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_hop4: Option<Ipv4Addr>,
    #[schema(value_type = Option<String>, format = Ipv6)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_hop6: Option<Ipv6Addr>,
    /// With `machine`, a lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub customer: Option<CustomerId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub customer_name: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub customer_ref: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_start: Option<Timestamp>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ptr: Option<HostName>,
    /// The customer's forward names that point at the address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<Vec<RecordLabel>>,
    /// A TXT record for each of `records`, in a row with a customer and no address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txt: Option<String>,
    /// The servers that the reverse zone of the address's /64 is delegated to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nameservers: Option<Vec<HostName>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub smtp: Option<SmtpState>,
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
    #[schema(value_type = String)]
    pub prefix: IpNet,
    pub serial: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    pub rows: Vec<Row>,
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
    pub faults: Vec<Remark>,
    /// Every pool of the sites that the rows concern.
    #[serde(default)]
    pub pools: Vec<PoolBalance>,
}

/// How many of a pool's IPv4 addresses or /64s can be handed out, once the blocklists have been asked about them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportPoolBalance)]
pub struct PoolBalance {
    pub prefix: PoolPrefix,
    pub site: String,
    /// Null for a pool that the import creates.
    pub free_before: Option<u64>,
    pub free_after: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportCounts)]
pub struct Counts {
    pub created: u64,
    pub changed: u64,
    pub unchanged: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportRemark)]
pub struct Remark {
    /// The index in `rows`.
    pub row: usize,
    pub field: String,
    pub detail: String,
}

/// A line of the answer to an import that asked for progress. The last is a report or a problem.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ImportEvent)]
pub enum Event {
    /// About how many of the rows are done.
    Progress(usize),
    Report(Report),
    Problem(Problem),
}

/// `Acme Corp.` as `acme-corp`, the way that NetBox makes a slug.
pub fn slug(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || matches!(c, '-' | '_'));
    let words = words.map(|word| word.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}
