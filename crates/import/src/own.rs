//! Our own CSV, read and written.

use std::net::IpAddr;

use glacis_model::cell::guarded;
use glacis_wire::api::{
    address::SmtpState,
    import::{MAX_ROWS, Row},
};
use serde_json::{Value, json};

use crate::{
    Hints, MAX_FILE_BYTES, Message, Parsed, cells, columns,
    dates::DateColumn,
    quote,
    table::{Line, Table},
};

/// About what one name in a list takes in memory besides its letters.
const ITEM_BYTES: usize = 48;

pub(crate) fn read(table: &Table, hints: &Hints, parsed: &mut Parsed) {
    for (column, header) in table.bind(columns::own_field, parsed) {
        let detail = format!("the column {} is not known, and is left out", quote(header));
        parsed.notes.push(Message::at(table.header_line, column, detail));
    }
    let mut dates = DateColumn::default();
    table.column("lease_start", parsed, |cell| dates.observe(cell));
    table.rows(parsed, |line, parsed| {
        let mut row = details(line, hints, &dates);
        let mut addresses =
            line.value("address", |text| cells::list(text, cells::address)).unwrap_or_default();
        if addresses.len() > 1
            && (row.ptr.is_some() || row.smtp.is_some_and(|smtp| smtp != SmtpState::Closed))
        {
            line.fault("address", "a PTR and port 25 belong to one address, so give each address a row");
        }
        addresses.extend(line.value("ipv6", cells::address));
        row.address = addresses.first().copied();
        if row.pool.is_some() && row.customer.is_some() && row.machine.is_none() && row.address.is_none() {
            line.fault("customer", "a pool is handed out to anyone; list a customer's own prefix as addresses, or give the customer a row of its own");
        }
        if row == Row::default() {
            let detail = "this row has nothing in the columns that are read, and is left out";
            return parsed.notes.extend((!line.has_faults()).then(|| Message::at(line.number, 1, detail)));
        }
        let [_, others @ ..] = &addresses[..] else { return parsed.push(row, line.number) };
        let shared =
            (!others.is_empty()).then(|| Row { ptr: None, smtp: None, nameservers: None, ..row.clone() });
        parsed.push(row, line.number);
        if let Some(shared) = shared {
            repeat(&shared, others, line, parsed);
        }
    });
}

/// Adds a copy of `shared` for each of `addresses`, unless the copies would take far more memory than the file does.
fn repeat(shared: &Row, addresses: &[IpAddr], line: &mut Line, parsed: &mut Parsed) {
    let items = shared.records.iter().chain(&shared.domain_records).map(Vec::len).sum::<usize>();
    let bytes = addresses.len().saturating_mul(json!(shared).to_string().len() + items * ITEM_BYTES);
    if parsed.repeated_bytes.saturating_add(bytes) > MAX_FILE_BYTES {
        let why = "repeating the other cells for each of these addresses would make the import too large; \
            give each address a row with only its own names";
        return line.fault("address", why);
    }
    parsed.repeated_bytes += bytes;
    for address in addresses.iter().take(MAX_ROWS) {
        parsed.push(Row { address: Some(*address), ..shared.clone() }, line.number);
    }
}

/// Everything that the line says besides its addresses.
fn details(line: &mut Line, hints: &Hints, dates: &DateColumn) -> Row {
    let mut row = Row {
        site: line.value("site", str::parse),
        country: line.value("country", str::parse),
        city: line.value("city", str::parse),
        site_region: line.value("site_region", str::parse),
        uplink_gbps: line.value("uplink_gbps", cells::gbps),
        gateway4: line.value("gateway4", str::parse),
        gateway6: line.value("gateway6", str::parse),
        pool: line.value("pool", str::parse),
        reverse_zone: line.value("reverse_zone", str::parse),
        machine: line.value("machine", str::parse),
        sku: line.value("sku", str::parse),
        port_gbps: line.value("port_gbps", cells::gbps),
        vlan: line.value("vlan", cells::vlan),
        macs: line.value("macs", |text| cells::list(text, str::parse)),
        next_hop4: line.value("next_hop4", str::parse),
        next_hop6: line.value("next_hop6", str::parse),
        customer: line.value("customer", |text| text.to_ascii_lowercase().parse()),
        customer_name: line.value("customer_name", str::parse),
        customer_ref: line.value("customer_ref", str::parse),
        lease_start: line.value("lease_start", |text| dates.time(text)),
        lease_ref: line.value("lease_ref", str::parse),
        address: None,
        last_address: None,
        ptr: line.value("ptr", str::parse),
        records: line.value("records", |text| cells::list(text, str::parse)),
        domain_records: line.value("domain_records", |text| cells::list(text, str::parse)),
        txt: line.cell("txt").map(str::to_owned),
        rdata: line.value("rdata", str::parse),
        nameservers: line.value("nameservers", |text| cells::list(text, str::parse)),
        smtp: line.value("smtp", cells::smtp),
        status: line.value("status", cells::status).flatten(),
        note: line.value("note", str::parse),
        foreign: false,
    };
    for hop in line.value("next_hops", |text| cells::list(text, cells::interface)).unwrap_or_default() {
        let again = match hop {
            IpAddr::V4(hop) => row.next_hop4.replace(hop).is_some(),
            IpAddr::V6(hop) => row.next_hop6.replace(hop).is_some(),
        };
        if again {
            line.fault("next_hops", "a machine has one next hop for IPv4 and one for IPv6");
        }
    }
    if row.site.is_some() || row.pool.is_some() || row.sku.is_some() {
        row.site = hints.site(row.site);
    }
    row
}

/// The rows as CSV that reads back the same.
pub fn write(rows: &[Row]) -> String {
    let fields = columns::OWN.map(|(field, _)| field);
    let lines = rows.iter().map(|row| {
        let row = json!(row);
        fields.map(|field| quoted(text(&row[field]))).join(",") + "\n"
    });
    [fields.join(",") + "\n"].into_iter().chain(lines).collect()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => guarded(text),
        Value::Array(items) => guarded(&Vec::from_iter(items.iter().filter_map(Value::as_str)).join(" ")),
        other => other.to_string(),
    }
}

/// A spreadsheet may split at semicolons or tabs too, and so start a cell with what follows one.
fn quoted(text: String) -> String {
    if text.contains([',', ';', '\t', '|', '"', '\n', '\r']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}
