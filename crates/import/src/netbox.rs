//! NetBox's exports of prefixes and of IP addresses, and the files that it imports.

use glacis_model::{
    names::{CustomerId, Label, Text},
    net::PoolPrefix,
};
use glacis_wire::api::import::{Row, slug};
use ipnet::IpNet;

use crate::{
    Hints, Message, Parsed, cells, columns, quote,
    table::{Line, Table},
};

pub(crate) fn recognises(table: &Table) -> bool {
    columns::are_netbox(&table.keys)
}

pub(crate) fn read(table: Table, hints: &Hints, parsed: &mut Parsed) {
    // Its many other columns are no surprise.
    table.bind(columns::netbox_field, parsed);
    if parsed.columns.contains_key("address") {
        table.rows(parsed, address);
    } else if parsed.columns.contains_key("pool") {
        prefixes(&table, hints, parsed);
    } else {
        let detail = "this looks like a NetBox export, but has no column IP Address or Prefix".to_owned();
        parsed.faults.push(Message { line: None, column: None, detail });
    }
}

fn address(line: &mut Line, parsed: &mut Parsed) {
    if line.cell("address").is_none() {
        return line.fault("address", "the cell is empty");
    }
    let Some(address) = line.value("address", cells::interface) else { return };
    if line.cell("status").is_some_and(|status| status.eq_ignore_ascii_case("deprecated")) {
        return parsed.notes.push(line.say("status", format!("{address} is deprecated, and is left out")));
    }
    // A device with a name that no machine can have is a router or a switch.
    let machine = line.cell("machine").and_then(|name| name.parse().ok());
    let customer = machine.as_ref().and_then(|_| line.value("customer", customer));
    let named = line.cell("customer").filter(|name| customer.as_deref().is_some_and(|id| id != *name));
    let about = ["customer", "machine", "note"].map(|field| line.cell(field));
    let about: String =
        about.into_iter().flatten().collect::<Vec<_>>().join(", ").chars().take(900).collect();
    let row = Row {
        address: Some(address),
        ptr: line.value("ptr", str::parse),
        customer_name: named.and_then(|name| name.parse().ok()),
        note: about.replace(char::is_control, " ").parse().ok(),
        machine,
        customer,
        foreign: true,
        ..Row::default()
    };
    parsed.push(row, line.number);
}

fn customer(tenant: &str) -> Result<CustomerId, String> {
    let id = slug(tenant).parse::<Label>().and_then(|label| label.parse());
    id.map_err(|_| format!("no customer id can be made of {}", quote(tenant)))
}

/// Each active, public prefix becomes a pool, unless it lies in another that does.
fn prefixes(table: &Table, hints: &Hints, parsed: &mut Parsed) {
    let mut pools: Vec<(PoolPrefix, Option<Text>, usize)> = Vec::new();
    table.rows(parsed, |line, parsed| {
        let parse =
            |text: &str| text.parse::<IpNet>().map_err(|_| format!("{} is not a prefix", quote(text)));
        if line.cell("pool").is_none() {
            return line.fault("pool", "the cell is empty");
        }
        let Some(net) = line.value("pool", parse) else { return };
        let status = columns::key(line.cell("status").unwrap_or("active"));
        let why = match net.to_string().parse() {
            _ if status != "active" => format!("its status is {}", quote(&status)),
            _ if is_private(net) => "it is private".to_owned(),
            Ok(pool) => return pools.push((pool, hints.site(line.value("site", str::parse)), line.number)),
            Err(why) => why.to_string(),
        };
        parsed.notes.push(line.say("pool", format!("{net} is left out: {why}")));
    });
    pools.sort_by_key(|(pool, ..)| (pool.net().network(), pool.net().prefix_len()));
    let column = parsed.columns["pool"];
    for (pool, site, line) in pools {
        let outer =
            parsed.rows.last().filter(|row| site.is_none() || row.site == site).and_then(|row| row.pool);
        match outer.filter(|outer| outer.net().contains(&pool.net())) {
            Some(outer) => {
                parsed.notes.push(Message::at(line, column, format!("pool: {pool} is part of {outer}")))
            }
            None => parsed.push(Row { site, pool: Some(pool), foreign: true, ..Row::default() }, line),
        }
    }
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
