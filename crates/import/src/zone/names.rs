//! The addresses that reverse names and the names of zone files stand for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_model::net::reversed_labels;
use ipnet::IpNet;

const IPV4: &str = "in-addr.arpa";
const IPV6: &str = "ip6.arpa";

/// The name in lower case, with no final dot.
pub(super) fn bare(name: &str) -> String {
    name.trim_end_matches('.').to_lowercase()
}

/// The zone that a file is named after, such as `db.113.0.203.in-addr.arpa.zone`.
///
/// People write the octets of a name such as `db.203.0.113` in either order, so that counts only if just one of the
/// two orders overlaps `pools`.
pub(super) fn origin_in(path: &str, pools: &[IpNet]) -> Option<String> {
    let name = path.rsplit('/').next()?.trim_start_matches("db.");
    if let Some(end) = [IPV4, IPV6].iter().find_map(|suffix| Some(name.find(suffix)? + suffix.len())) {
        return zone_prefix(&name[..end]).map(|_| name[..end].to_owned());
    }
    let octets: Vec<&str> = name.split('.').take_while(|label| label.parse::<u8>().is_ok()).collect();
    let written = prefix_of(&format!("{}.{IPV4}", octets.join(".")))?;
    let turned = prefix_of(&format!("{}.{IPV4}", octets.into_iter().rev().collect::<Vec<_>>().join(".")))?;
    let overlaps = |net: IpNet| pools.iter().any(|pool| pool.contains(&net) || net.contains(pool));
    let net = match (overlaps(written), overlaps(turned)) {
        (true, false) => written,
        (false, true) => turned,
        _ => return None,
    };
    Some(format!("{}.{IPV4}", reversed_labels(net)))
}

/// The addresses that a reverse name stands for. The name of an RFC 2317 zone stands for its whole /24.
pub(super) fn prefix_of(name: &str) -> Option<IpNet> {
    let labels = |front: &'_ str| front.rsplit('.').skip(1).map(str::to_owned).collect::<Vec<_>>();
    if let Some(front) = name.strip_suffix(IPV4) {
        let mut labels = labels(front);
        // RFC 2317 puts a label of the delegator's choosing, such as `0/25` or `192-223`, above the last octet.
        if labels.len() == 5 || labels.get(3).is_some_and(|label| label.contains(['/', '-'])) {
            labels.remove(3);
        }
        let mut octets = [0; 4];
        for (at, label) in labels.iter().enumerate() {
            *octets.get_mut(at)? = label.parse().ok().filter(|octet: &u8| octet.to_string() == *label)?;
        }
        return IpNet::new(Ipv4Addr::from(octets).into(), labels.len() as u8 * 8).ok();
    }
    let nibbles = labels(name.strip_suffix(IPV6)?);
    let plain = nibbles.len() <= 32 && nibbles.iter().all(|nibble| nibble.len() == 1 && nibble != "+");
    let bits = u128::from_str_radix(&format!("{:0<32}", nibbles.concat()), 16).ok().filter(|_| plain)?;
    IpNet::new(Ipv6Addr::from_bits(bits).into(), nibbles.len() as u8 * 4).ok()
}

/// The addresses that a zone lies in. Unlike an address's name, an RFC 2317 zone's can begin with any word.
pub(super) fn zone_prefix(name: &str) -> Option<IpNet> {
    prefix_of(name).or_else(|| Some(below_24(name)?.1))
}

/// The first label of a name directly below a /24's zone, and that /24.
fn below_24(name: &str) -> Option<(&str, IpNet)> {
    let (label, parent) = name.split_once('.')?;
    let is_24 = parent.ends_with(IPV4) && parent.split('.').count() == 5;
    Some((label, prefix_of(parent).filter(|_| is_24)?))
}

/// The first and the last address that are given away by delegating `name`, if the name tells.
pub(super) fn delegated(name: &str) -> Option<(IpAddr, IpAddr)> {
    match below_24(name) {
        Some((label, IpNet::V4(net))) if label.contains(['/', '-']) => {
            let [a, b, c, _] = net.addr().octets();
            let (first, last) = classless_octets(label)?;
            Some(([a, b, c, first].into(), [a, b, c, last].into()))
        }
        _ => prefix_of(name).map(|net| (net.network(), net.broadcast())),
    }
}

/// The octets of `0/25`, `0-25` or `192-223`. Where the second number can be a length or an end, the wider counts.
fn classless_octets(label: &str) -> Option<(u8, u8)> {
    let (first, second) = label.split_once(['/', '-'])?;
    let (first, second) = (first.parse::<u8>().ok()?, second.parse::<u8>().ok()?);
    let host_bits = (24..=32).contains(&second).then(|| (0xff_u16 >> (second - 24)) as u8);
    let as_length = host_bits.filter(|bits| first & bits == 0).map(|bits| first | bits);
    let as_end = Some(second).filter(|last| label.contains('-') && *last >= first);
    Some((first, as_length.max(as_end)?))
}
