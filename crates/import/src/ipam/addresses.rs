//! Exports of single addresses and of ranges. Every address in them is in use.

use glacis_model::names::{CustomerId, Label};
use glacis_wire::api::import::{Row, slug};
use icu_normalizer::ComposingNormalizerBorrowed;
use ipnet::IpNet;

use super::{description, hold, in_use, other_vrf, tenant};
use crate::{
    Hints, Parsed, cells, quote,
    table::{Line, Table},
};

pub(super) const FIELDS: [&str; 9] =
    ["address", "status", "vrf", "customer", "owner", "machine", "virtual_machine", "ptr", "note"];
pub(super) const RANGE_FIELDS: [&str; 5] = ["first_address", "last_address", "status", "customer", "note"];

pub(super) fn read(table: &Table, hints: &Hints, parsed: &mut Parsed) {
    table.rows(parsed, |line, parsed| {
        if let Some(heading) = line.only_cell().filter(|cell| is_heading(cell)) {
            return parsed
                .notes
                .push(line.say("address", format!("the heading {} is left out", quote(heading))));
        }
        let Some(address) = line.required("address", cells::interface) else { return };
        if let Some(why) = other_vrf(line, hints) {
            // The same address can have another holder and another name in the global table.
            parsed.notes.push(line.say("vrf", format!("{address} gets no lease and no PTR: {why}")));
            return parsed.push(in_use(line, address, address), line.number);
        }
        let mut row = Row {
            address: Some(address),
            status: hold(line),
            note: description(line),
            foreign: true,
            ..Row::default()
        };
        match line.cell("ptr").map(cells::ptr).transpose() {
            Ok(ptr) => row.ptr = ptr,
            Err(why) => parsed.notes.push(line.say("ptr", format!("{address} gets no PTR: {why}"))),
        }
        if row.status.is_none()
            && let Err(why) = add_lease(&mut row, line, hints)
        {
            parsed.notes.push(line.say("customer", format!("{address} gets no lease: {why}")));
        }
        parsed.push(row, line.number);
    });
}

/// phpIPAM's dump of a whole section has these lines between the subnets.
fn is_heading(cell: &str) -> bool {
    cell.eq_ignore_ascii_case("no hosts")
        || cell.split_once(" -").is_some_and(|(subnet, _)| subnet.parse::<IpNet>().is_ok())
}

fn add_lease(row: &mut Row, line: &Line, hints: &Hints) -> Result<(), String> {
    let Some(device) = line.cell("machine").or(line.cell("virtual_machine")) else { return Ok(()) };
    row.machine = device.parse().ok();
    let Some(tenant) = tenant(line, hints) else { return Ok(()) };
    if row.machine.is_none() {
        return Err(format!("no machine can be called {}", quote(device)));
    }
    // An umlaut can be saved as one character or as two, and both must give the same customer.
    let tenant = &*ComposingNormalizerBorrowed::new_nfc().normalize(tenant);
    let id = slug(tenant).parse::<Label>().and_then(|label| label.parse::<CustomerId>());
    let id = id.map_err(|_| format!("no customer id can be made of {}", quote(tenant)))?;
    row.customer_name = Some(tenant).filter(|name| *name != &*id).and_then(|name| name.parse().ok());
    row.customer = Some(id);
    Ok(())
}

pub(super) fn read_ranges(table: &Table, _: &Hints, parsed: &mut Parsed) {
    table.rows(parsed, |line, parsed| {
        let ends = ["first_address", "last_address"].map(|field| line.required(field, cells::interface));
        match ends {
            [Some(first), Some(last)] if first.is_ipv4() == last.is_ipv4() && first <= last => {
                parsed.push(in_use(line, first, last), line.number)
            }
            [Some(first), Some(last)] => {
                line.fault("last_address", format!("{first} to {last} is not a range"))
            }
            _ => {}
        }
    });
}
