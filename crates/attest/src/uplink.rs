//! Finds what carries the public route: the default route's interface, and the ports or bonds under it.

use std::{fs, path::Path};

use glacis_evidence::facts::{Port, Uplink};

use crate::sysfs::{entries, speed_mbps};

/// The route flags of `linux/route.h` that matter here.
const RTF_UP: u32 = 0x1;
const RTF_REJECT: u32 = 0x200;
/// The kernel stacks interfaces at most this deep.
const MAX_NESTING: u32 = 8;

/// `named` is the interface that the user gave, if any. The result is `None` if no route table can be read.
pub(crate) fn find(sysfs: &Path, named: Option<&str>) -> Option<Uplink> {
    let interfaces = match named {
        Some(name) => vec![name.to_owned()],
        None => default_interfaces(&sysfs.join("../proc/net"))?,
    };
    let net = sysfs.join("class/net");
    let mut ports: Vec<Port> = interfaces.iter().flat_map(|name| ports_under(&net, name, 0)).collect();
    ports.sort_by(|a, b| a.name.cmp(&b.name));
    ports.dedup();
    Some(Uplink { interfaces, ports })
}

/// The interfaces of the IPv4 default routes with the lowest metric, or of the IPv6 ones if IPv4 has none.
fn default_interfaces(tables: &Path) -> Option<Vec<String>> {
    let hex = |text: &str| u32::from_str_radix(text, 16).ok();
    let ipv4 = preferred(&tables.join("route"), |columns| match *columns {
        [name, "00000000", _, flags, _, _, metric, "00000000", ..] => {
            Some((name, hex(flags)?, metric.parse().ok()?))
        }
        _ => None,
    });
    let ipv6 = preferred(&tables.join("ipv6_route"), |columns| match *columns {
        [_, "00", _, "00", _, metric, _, _, flags, name] => Some((name, hex(flags)?, hex(metric)?)),
        _ => None,
    });
    match ipv4 {
        Some(names) if !names.is_empty() => Some(names),
        none => ipv6.or(none),
    }
}

/// `default_route` gives the interface, flags and metric of a line of the table, if it is a default route.
fn preferred(
    table: &Path,
    default_route: impl for<'a> Fn(&[&'a str]) -> Option<(&'a str, u32, u32)>,
) -> Option<Vec<String>> {
    let text = fs::read_to_string(table).ok()?;
    let routes = text.lines().filter_map(|line| default_route(&line.split_whitespace().collect::<Vec<_>>()));
    let usable: Vec<_> = routes.filter(|(_, flags, _)| flags & (RTF_UP | RTF_REJECT) == RTF_UP).collect();
    let lowest = usable.iter().map(|(.., metric)| *metric).min();
    let best = usable.iter().filter(|(.., metric)| Some(*metric) == lowest);
    let mut names: Vec<String> = best.map(|(name, ..)| name.replace(char::is_control, "?")).collect();
    names.sort();
    names.dedup();
    Some(names)
}

/// Follows VLANs and bridges down to physical ports and bonds. A bridge's own speed is no use, since it
/// can be that of a virtual port. A bond's is: the kernel adds up only the members that can send, which
/// leaves out those that are down, on standby, or outside the active LACP aggregate.
fn ports_under(net: &Path, name: &str, depth: u32) -> Vec<Port> {
    let path = net.join(name);
    let files = entries(path.clone()).unwrap_or_default();
    let lower: Vec<String> =
        files.keys().filter_map(|file| Some(file.strip_prefix("lower_")?.to_owned())).collect();
    let port = |members| vec![Port { name: name.to_owned(), speed_mbps: speed_mbps(&path), members }];
    if files.contains_key("bonding") {
        port(lower)
    } else if files.contains_key("device") {
        port(Vec::new())
    } else if depth < MAX_NESTING {
        lower.iter().flat_map(|name| ports_under(net, name, depth + 1)).collect()
    } else {
        Vec::new()
    }
}
