//! The exports of NetBox and phpIPAM, and the files that those import.

mod addresses;
mod prefixes;

use std::net::IpAddr;

use glacis_model::names::Text;
use glacis_wire::api::import::{Row, Status};

use crate::{
    ENGLISH_ONLY, Hints, Message, Parsed, columns, quote,
    table::{Line, Table},
};

/// Reads the rows of one kind of export.
type Reader = fn(&Table, &Hints, &mut Parsed);

/// Each kind of export, with the fields that it uses. The first of those marks a table as being of that kind.
const KINDS: [(&[&str], Reader); 3] = [
    (&addresses::RANGE_FIELDS, addresses::read_ranges),
    (&addresses::FIELDS, addresses::read),
    (&prefixes::FIELDS, prefixes::read),
];

/// Fails if the table is none of the kinds of export that are read.
pub(crate) fn read(table: &Table, hints: &Hints, parsed: &mut Parsed) -> Result<(), String> {
    let has = |field| table.keys.iter().any(|key| columns::ipam_field(key) == Some(field));
    let Some((fields, reader)) = KINDS.into_iter().find(|(fields, _)| has(fields[0])) else {
        return Err(format!(
            "this looks like a NetBox export, but has no column IP Address, Prefix, Subnet or Start address; \
            {ENGLISH_ONLY}"
        ));
    };
    // Beside NetBox's Tenant, a column Customer is a custom field, which shows a prefix to be in use just as well.
    let has_tenant = table.keys.iter().any(|key| key == "tenant");
    let field_of = |key: &str| match key {
        "customer" if has_tenant => Some("owner").filter(|_| !has("owner")),
        key => columns::ipam_field(key),
    };
    let unused = table.bind(|key| field_of(key).filter(|field| fields.contains(field)), parsed);
    if let Some((column, _)) = unused.first() {
        let names: Vec<String> = unused.iter().map(|(_, header)| quote(header)).collect();
        let detail = format!("these columns are left out: {}", names.join(", "));
        parsed.notes.push(Message::at(table.header_line, *column, detail));
    }
    reader(table, hints, parsed);
    Ok(())
}

/// The row's tenant, unless that is the operator.
fn tenant<'a>(line: &Line<'a>, hints: &Hints) -> Option<&'a str> {
    let tenant = line.cell("customer").or(line.cell("owner"));
    tenant.filter(|name| !hints.own_tenants.iter().any(|own| columns::key(own) == columns::key(name)))
}

/// Says so if the row is in a VRF that is not known to face the internet.
fn other_vrf(line: &Line, hints: &Hints) -> Option<String> {
    let vrf = line.cell("vrf")?;
    // NetBox can show a VRF as `name (route distinguisher)`.
    let names = [vrf, vrf.split(" (").next().unwrap_or(vrf)];
    let mut public = ["global", "default"].into_iter().chain(hints.vrfs.iter().map(String::as_str));
    let is_public = public.any(|public| names.iter().any(|name| columns::key(name) == columns::key(public)));
    (!is_public)
        .then(|| format!("it is in the VRF {}; if that faces the internet, name it with --vrf", quote(vrf)))
}

/// The row's status in lower case. A row that has none is active.
fn status(line: &Line) -> String {
    columns::key(line.cell("status").unwrap_or("active"))
}

/// A deprecated address is not in use, but someone had a reason to keep it from being used again.
fn hold(line: &Line) -> Option<Status> {
    (status(line) == "deprecated").then_some(Status::Held)
}

/// What the row says of its addresses, as the note of their reservation or hold.
fn description(line: &Line) -> Option<Text> {
    let cells = ["customer", "owner", "machine", "virtual_machine", "note"].map(|field| line.cell(field));
    let parts: Vec<&str> =
        hold(line).map(|_| "deprecated").into_iter().chain(cells.into_iter().flatten()).collect();
    parts.join(", ").chars().take(900).collect::<String>().replace(char::is_control, " ").parse().ok()
}

/// The row that keeps the addresses from `first` to `last` from being handed out.
fn in_use(line: &Line, first: IpAddr, last: IpAddr) -> Row {
    Row {
        address: Some(first),
        last_address: Some(last),
        status: hold(line),
        note: description(line),
        foreign: true,
        ..Row::default()
    }
}
