//! Exports of prefixes. A prefix becomes a pool, stays free as part of one, or is in use.

use std::collections::BTreeMap;

use glacis_model::{names::Text, net::PoolPrefix};
use glacis_wire::api::import::{Row, Status};
use ipnet::IpNet;

use super::{in_use, other_vrf, status, tenant};
use crate::{
    Hints, Message, Parsed, cells, columns, quote,
    table::{Line, Table},
};

pub(super) const FIELDS: [&str; 11] =
    ["pool", "mask", "site", "status", "vrf", "customer", "owner", "role", "is_pool", "utilized", "note"];

/// Words that mark a prefix as part of the operator's own network, in the singular.
const INFRASTRUCTURE: [&str; 15] = [
    "transit",
    "transfer",
    "link",
    "linknet",
    "uplink",
    "p2p",
    "ptp",
    "point",
    "peering",
    "interconnect",
    "ix",
    "ixp",
    "loopback",
    "infrastructure",
    "management",
];

/// What one line says of a prefix, before its place among the others is known.
struct Prefix {
    net: IpNet,
    line: usize,
    site: Option<Text>,
    is_container: bool,
    /// NetBox's mark for a prefix whose addresses are handed out one by one.
    is_pool: bool,
    /// Why the line itself shows the prefix to be in use.
    used_because: Option<String>,
    /// The row that keeps its addresses from being handed out.
    reservation: Row,
}

#[derive(Clone, Copy)]
enum Fate {
    /// It is no pool and is not in use, so the prefixes in it are judged as if it were not there.
    LeftOut,
    /// Its addresses can be handed out from this pool, which it is or lies in.
    Free(IpNet),
    InUse(Option<Status>),
}

pub(super) fn read(table: &Table, hints: &Hints, parsed: &mut Parsed) {
    let mut prefixes = Vec::new();
    table.rows(parsed, |line, parsed| {
        let Some(net) = net(line, parsed) else { return };
        let prefix = prefix(net, line, hints);
        let mut say = |what| parsed.notes.push(line.say("pool", what));
        match other_vrf(line, hints) {
            _ if net.prefix_len() == 0 => say(format!("{net} is left out: it is the whole address space")),
            Some(why) if prefix.is_container && prefix.used_because.is_none() => {
                say(format!("{net} is left out: {why}"))
            }
            Some(why) => {
                say(format!("{net} is taken to be in use: {why}"));
                parsed.push(prefix.reservation, line.number);
            }
            None => prefixes.push(prefix),
        }
    });
    prefixes.sort_by_key(|prefix| (prefix.net.network(), prefix.net.prefix_len(), !prefix.is_container));
    // The prefixes that lie around the current one, the outermost first.
    let mut around: Vec<(&Prefix, Fate)> = Vec::new();
    for (index, prefix) in prefixes.iter().enumerate() {
        around.retain(|(outer, _)| outer.net.contains(&prefix.net));
        let inner = prefixes[index + 1..].iter().take_while(|inner| prefix.net.contains(&inner.net));
        let fate = prefix.settle(around.last().copied(), inner, hints, parsed);
        // Of two lines for one prefix, the later one has the last word.
        around.retain(|(outer, _)| outer.net != prefix.net);
        around.push((prefix, fate));
    }
}

fn net(line: &mut Line, parsed: &mut Parsed) -> Option<IpNet> {
    if let Some(folder) = line.cell("pool").filter(|cell| cell.ends_with("(folder)")) {
        parsed.notes.push(line.say("pool", format!("{} is left out", quote(folder))));
        return None;
    }
    // phpIPAM's import files have the length in a column of its own.
    let mask = line.cell("mask");
    line.required("pool", |text| {
        let length = mask.filter(|_| !text.contains('/')).map(|mask| format!("/{mask}")).unwrap_or_default();
        let net = format!("{text}{length}").parse::<IpNet>();
        net.map(|net| net.trunc()).map_err(|_| format!("{} is not a prefix", quote(text)))
    })
}

fn prefix(net: IpNet, line: &mut Line, hints: &Hints) -> Prefix {
    let status = status(line);
    let [is_pool, utilized] =
        ["is_pool", "utilized"].map(|field| line.cell(field).is_some_and(cells::is_yes));
    // The description of a large block may well mention its transit, so it counts only for a small one.
    let about = [line.cell("role"), line.cell("note").filter(|_| !is_large(net))];
    let used_because = if !["active", "container"].contains(&status.as_str()) {
        Some(format!("its status is {}", quote(&status)))
    } else if let Some(tenant) = tenant(line, hints) {
        Some(format!("it has the tenant {}; if that is you, name it with --own-tenant", quote(tenant)))
    } else if utilized {
        Some("it is marked as utilized".to_owned())
    } else if let Some(words) = about.into_iter().flatten().find(|words| names_infrastructure(words)) {
        Some(format!("{} makes it part of your own network", quote(words)))
    } else {
        let is_link = net.prefix_len() >= if net.addr().is_ipv4() { 30 } else { 64 };
        is_link.then(|| "it has the size of a single link".to_owned())
    };
    Prefix {
        net,
        line: line.number,
        site: line.value("site", str::parse).and_then(|name| hints.site(Some(name))),
        is_container: status == "container",
        is_pool,
        used_because,
        reservation: in_use(line, net.network(), net.broadcast()),
    }
}

impl Prefix {
    /// Decides what becomes of the prefix, and adds its row and its note.
    fn settle<'a>(
        &'a self,
        parent: Option<(&Prefix, Fate)>,
        inner: impl Iterator<Item = &'a Prefix> + Clone,
        hints: &Hints,
        parsed: &mut Parsed,
    ) -> Fate {
        let (net, held) = (self.net, self.reservation.status);
        let in_use = |why: &str| {
            let what = if held.is_some() { "held" } else { "taken to be in use" };
            (Fate::InUse(held), Some(self.reservation.clone()), Some(format!("{net} is {what}: {why}")))
        };
        let part_of = |fate, outer: IpNet| (fate, None, Some(format!("{net} is part of {outer}")));
        let (fate, row, note) = match (parent, &self.used_because) {
            (Some((outer, fate @ Fate::InUse(status))), _) if held.is_none() || held == status => {
                part_of(fate, outer.net)
            }
            (_, Some(why)) => in_use(why),
            (Some((outer, fate @ Fate::Free(pool))), None) => {
                if self.is_pool
                    || self.is_container
                    || outer.net == net
                    || (outer.is_container && is_large(net))
                {
                    part_of(fate, pool)
                } else {
                    in_use(&format!("it is a subnet of {}; remove its row to leave it free", outer.net))
                }
            }
            (Some((outer, fate)), None) if outer.net == net && outer.is_container == self.is_container => {
                part_of(fate, net)
            }
            (_, None) => match self.as_pool(inner, hints) {
                Ok(row) => (Fate::Free(net), Some(row), None),
                Err(why) => (Fate::LeftOut, None, Some(format!("{net} is left out: {why}"))),
            },
        };
        if let Some(row) = row {
            parsed.push(row, self.line);
        }
        let column = parsed.columns["pool"];
        parsed.notes.extend(note.map(|note| Message::at(self.line, column, format!("pool: {note}"))));
        fate
    }

    fn as_pool<'a>(
        &'a self,
        inner: impl Iterator<Item = &'a Prefix> + Clone,
        hints: &Hints,
    ) -> Result<Row, String> {
        if is_private(self.net) {
            return Err("it is private".to_owned());
        }
        let pool = self.net.to_string().parse::<PoolPrefix>().map_err(|why| why.to_string())?;
        // A pool belongs to one site. A link to another site, which is in use anyway, does not split it.
        let free = inner.clone().filter(|inner| inner.used_because.is_none());
        let site_of = |prefix: &'a Prefix| prefix.site.as_ref().map(|site| (columns::key(site), site));
        let mut sites: BTreeMap<String, &Text> = free.chain([self]).filter_map(site_of).collect();
        if sites.is_empty() {
            sites.extend(inner.filter_map(site_of));
        }
        if sites.len() > 1 {
            return Err("it spans several sites, so the prefixes in it are judged one by one".to_owned());
        }
        let site = sites.into_values().next().or(hints.site.as_ref()).cloned();
        // Only the API can tell whether it is a subnet of a pool that is not in this file.
        let is_block = self.is_pool || self.is_container || is_large(self.net);
        let if_subnet = if is_block { Row::default() } else { self.reservation.clone() };
        Ok(Row { site, pool: Some(pool), foreign: true, ..if_subnet })
    }
}

/// Whether it is large enough to be announced by itself, as a site's block is and a single subnet seldom is.
fn is_large(net: IpNet) -> bool {
    net.prefix_len() <= if net.addr().is_ipv4() { 24 } else { 48 }
}

fn names_infrastructure(text: &str) -> bool {
    let text = text.to_lowercase();
    let mut words = text.split(|c: char| !c.is_alphanumeric());
    words.any(|word| INFRASTRUCTURE.contains(&word.strip_suffix('s').unwrap_or(word)))
}

fn is_private(net: IpNet) -> bool {
    match net {
        IpNet::V4(net) => {
            let shared = matches!(net.addr().octets(), [100, 64..128, ..]);
            shared || net.addr().is_private() || net.addr().is_link_local()
        }
        IpNet::V6(net) => net.addr().is_unique_local(),
    }
}
