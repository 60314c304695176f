//! The names that a table's columns go by.

use icu_normalizer::ComposingNormalizerBorrowed;

/// The fields of a row, in the order of an export, each with its other names. Names are compared by [`key`].
pub(crate) const OWN: [(&str, &[&str]); 31] = [
    ("site", &["siteid"]),
    ("country", &[]),
    ("city", &[]),
    ("site_region", &[]),
    ("uplink_gbps", &[]),
    ("gateway4", &["gatewayipv4", "ipv4gateway"]),
    ("gateway6", &["gatewayipv6", "ipv6gateway"]),
    ("pool", &["prefix"]),
    ("reverse_zone", &[]),
    ("machine", &["machineid"]),
    ("sku", &[]),
    ("port_gbps", &["port", "portspeed", "portspeedgbps", "portspeedgbits", "portgbits", "speed"]),
    ("vlan", &["vlanid"]),
    ("macs", &["mac", "macaddress", "macaddresses"]),
    ("next_hop4", &["nexthopipv4", "nexthopv4", "ipv4nexthop"]),
    ("next_hop6", &["nexthopipv6", "nexthopv6", "ipv6nexthop"]),
    ("customer", &["customerid"]),
    ("customer_name", &[]),
    ("customer_ref", &[]),
    ("lease_start", &["start", "started", "startedat", "startdate"]),
    ("lease_ref", &[]),
    ("address", &["addresses", "ip", "ipaddress", "ipv4", "ipv4address"]),
    ("ptr", &["rdns", "reversedns"]),
    ("records", &[]),
    ("domain_records", &[]),
    ("txt", &[]),
    ("rdata", &[]),
    ("nameservers", &[]),
    ("smtp", &["port25"]),
    ("status", &[]),
    ("note", &["notes", "reason"]),
];

/// Columns that are read but never written: both next hops in one cell, and a machine's /64 beside its address.
const SHORTHAND: [(&str, &[&str]); 2] =
    [("next_hops", &["nexthop"]), ("ipv6", &["ipv6address", "ipv6prefix"])];

/// The names that NetBox and phpIPAM give their columns, in exports and in import files, by the field that each fills.
const IPAM: [(&str, &[&str]); 17] = [
    ("address", &["address", "ipaddress", "ipaddr", "ip"]),
    ("first_address", &["startaddress"]),
    ("last_address", &["endaddress"]),
    ("pool", &["prefix", "subnet"]),
    ("mask", &["mask"]),
    ("site", &["site", "scope"]),
    ("status", &["status", "ipstate"]),
    ("vrf", &["vrf"]),
    ("customer", &["tenant", "customer"]),
    ("owner", &["owner"]),
    ("machine", &["device", "parent", "devicevm"]),
    ("virtual_machine", &["virtualmachine"]),
    ("ptr", &["dnsname", "hostname"]),
    ("role", &["role"]),
    ("is_pool", &["pool", "ispool", "isapool"]),
    ("utilized", &["markedutilized", "markutilized"]),
    ("note", &["description"]),
];

/// Any of these fields makes a table ours, unless it has names that only NetBox or phpIPAM use.
const OWN_MARKS: [&str; 6] = ["sku", "machine", "customer", "ptr", "country", "domain_records"];
/// Any of these names makes a table that is not ours an IPAM's.
const IPAM_MARKS: [&str; 10] = [
    "vrf",
    "tenant",
    "dnsname",
    "scope",
    "children",
    "role",
    "device",
    "devicevm",
    "description",
    "startaddress",
];

/// The letters and digits of a header or a keyword, in lower case and plain form: `Port 25` is `port25`.
pub(crate) fn key(header: &str) -> String {
    ComposingNormalizerBorrowed::new_nfkc()
        .normalize(header)
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

fn field(names: &[(&'static str, &[&str])], wanted: &str) -> Option<&'static str> {
    let matches =
        |(field, others): &&(&str, &[&str])| field.replace('_', "") == wanted || others.contains(&wanted);
    names.iter().find(matches).map(|(field, _)| *field)
}

pub(crate) fn own_field(key: &str) -> Option<&'static str> {
    field(&OWN, key).or_else(|| field(&SHORTHAND, key))
}

pub(crate) fn ipam_field(key: &str) -> Option<&'static str> {
    IPAM.iter().find(|(_, names)| names.contains(&key)).map(|(field, _)| *field)
}

pub(crate) fn is_known(key: &str) -> bool {
    own_field(key).is_some() || ipam_field(key).is_some() || IPAM_MARKS.contains(&key)
}

/// Whether these are the headers of an export of NetBox or phpIPAM, rather than those of our own CSV.
pub(crate) fn are_from_ipam(keys: &[String]) -> bool {
    let has = |names: &[&str]| keys.iter().any(|key| names.contains(&key.as_str()));
    let has_field =
        |fields: &[&str]| keys.iter().filter_map(|key| own_field(key)).any(|field| fields.contains(&field));
    let phpipam = has(&["ipstate", "mastersubnet"]) || (has(&["section"]) && has(&["subnet"]));
    // In NetBox, `Pool` is a flag beside the prefix. In our CSV it is the prefix.
    let ours = has_field(&OWN_MARKS) || (has(&["pool"]) && !has(&["prefix"]));
    let marked = has(&IPAM_MARKS)
        || (has(&["prefix", "ipaddress"]) && has(&["status"]))
        || (has(&["ipaddress"]) && has(&["hostname"]));
    // A custom field of NetBox's can have the name of one of our columns, and must not make its tenants' prefixes pools.
    let netbox = !has(&["sku"])
        && ((has(&["prefix"]) && has(&["vrf", "tenant"]))
            || (has(&["ipaddress", "startaddress"]) && has(&["vrf", "dnsname"])));
    phpipam || netbox || (marked && !ours)
}
