//! The names that a table's columns go by.

/// The fields of a row, in the order of an export, each with its other names. Names are compared by [`key`].
pub(crate) const OWN: [(&str, &[&str]); 29] = [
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
    ("txt", &[]),
    ("nameservers", &[]),
    ("smtp", &["port25"]),
    ("status", &[]),
    ("note", &["notes", "reason"]),
];

/// Columns that are read but never written: both next hops in one cell, and a machine's /64 beside its address.
const SHORTHAND: [(&str, &[&str]); 2] =
    [("next_hops", &["nexthop"]), ("ipv6", &["ipv6address", "ipv6prefix"])];

/// NetBox's names, as its export and its import write them, for the fields that they fill.
const NETBOX: [(&str, &[&str]); 8] = [
    ("address", &["ipaddress"]),
    ("pool", &["prefix"]),
    ("site", &["scope"]),
    ("status", &[]),
    ("customer", &["tenant"]),
    ("machine", &["device", "parent"]),
    ("ptr", &["dnsname"]),
    ("note", &["description"]),
];

/// Any of these makes a table ours. Failing that, any of the second set makes it NetBox's.
const OWN_MARKS: [&str; 5] = ["sku", "machine", "customer", "ptr", "country"];
const NETBOX_MARKS: [&str; 8] =
    ["vrf", "tenant", "dnsname", "scope", "children", "role", "device", "description"];

/// A header's letters and digits, in lower case: `Port 25` is `port25`.
pub(crate) fn key(header: &str) -> String {
    header.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn field(names: &[(&'static str, &[&str])], wanted: &str) -> Option<&'static str> {
    let matches =
        |(field, others): &&(&str, &[&str])| field.replace('_', "") == wanted || others.contains(&wanted);
    names.iter().find(matches).map(|(field, _)| *field)
}

pub(crate) fn own_field(key: &str) -> Option<&'static str> {
    field(&OWN, key).or_else(|| field(&SHORTHAND, key))
}

/// Only NetBox's own names count: its `Pool` column is a flag.
pub(crate) fn netbox_field(key: &str) -> Option<&'static str> {
    field(&NETBOX, key).filter(|_| !["pool", "note"].contains(&key))
}

pub(crate) fn is_known(key: &str) -> bool {
    own_field(key).is_some() || NETBOX_MARKS.contains(&key)
}

pub(crate) fn are_netbox(keys: &[String]) -> bool {
    let has = |names: &[&str]| keys.iter().any(|key| names.contains(&key.as_str()));
    let ours = keys.iter().filter_map(|key| own_field(key)).any(|field| OWN_MARKS.contains(&field));
    !ours && (has(&NETBOX_MARKS) || (has(&["prefix", "ipaddress"]) && has(&["status"])))
}
