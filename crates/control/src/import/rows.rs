//! An import's rows, and what can be wrong with one by itself.

use std::collections::HashMap;

use glacis_model::rdata::Rdata;
use glacis_wire::api::{
    address::SmtpState,
    import::{Remark, Row, Status},
};

use crate::{Error, Result};

/// What is wrong with a row, if anything.
pub(super) type Checked<T = ()> = Result<T, Remark>;

pub(super) fn remark(row: usize, field: &str, detail: impl ToString) -> Remark {
    Remark { row, field: field.to_owned(), detail: detail.to_string() }
}

/// Lays a refusal at a row's field.
pub(super) fn blame(row: usize, field: &str) -> impl FnOnce(Error) -> Remark {
    move |error| {
        let detail = error.to_string();
        remark(row, field, detail.strip_prefix(&format!("{field}: ")).unwrap_or(&detail))
    }
}

/// Whether a value is given, and is not the one that is there.
pub(super) fn differs<T: PartialEq>(given: Option<T>, present: Option<T>) -> bool {
    given.is_some() && given != present
}

/// The rows, each with its index, that speak of one site, customer or machine.
pub(super) struct Group<'a> {
    pub(super) id: &'a str,
    pub(super) rows: Vec<(usize, &'a Row)>,
}

impl<'a> Group<'a> {
    /// In the order of each one's first row.
    pub(super) fn all(rows: &'a [Row], id: fn(&Row) -> Option<&str>) -> Vec<Self> {
        let (mut groups, mut places) = (Vec::new(), HashMap::new());
        for (index, row) in rows.iter().enumerate() {
            let Some(id) = id(row) else { continue };
            let place = *places.entry(id).or_insert(groups.len());
            if place == groups.len() {
                groups.push(Self { id, rows: Vec::new() });
            }
            groups[place].rows.push((index, row));
        }
        groups
    }

    pub(super) fn first(&self) -> usize {
        self.rows[0].0
    }

    /// The value that the rows agree on, if any has one, and the row to blame for it.
    pub(super) fn value<T: Clone + PartialEq>(
        &self,
        field: &str,
        get: fn(&Row) -> &Option<T>,
    ) -> Checked<(usize, Option<T>)> {
        let mut given = self.rows.iter().filter_map(|(index, row)| Some((*index, get(row).as_ref()?)));
        let Some((index, value)) = given.next() else { return Ok((self.first(), None)) };
        match given.find(|(_, other)| *other != value) {
            Some((other, _)) => {
                Err(remark(other, field, format!("an earlier row gives {} another value", self.id)))
            }
            None => Ok((index, Some(value.clone()))),
        }
    }
}

/// Refuses a field that would be dropped for lack of what it belongs to.
pub(super) fn check_row(index: usize, row: &Row) -> Checked {
    let site = [
        row.country.is_some(),
        row.city.is_some(),
        row.site_region.is_some(),
        row.uplink_gbps.is_some(),
        row.gateway4.is_some(),
        row.gateway6.is_some(),
    ];
    let machine = [
        row.sku.is_some(),
        row.port_gbps.is_some(),
        row.vlan.is_some(),
        row.macs.is_some(),
        row.next_hop4.is_some(),
        row.next_hop6.is_some(),
        row.status == Some(Status::Conflicting),
        row.lease_start.is_some(),
        row.lease_ref.is_some(),
    ];
    let (has_data, is_operators) = (row.txt.is_some() || row.rdata.is_some(), row.domain_records.is_some());
    let customer = [row.customer_name.is_some(), row.customer_ref.is_some(), has_data && !is_operators];
    let address = [
        row.last_address.is_some(),
        row.ptr.is_some(),
        row.records.is_some() && !has_data,
        row.nameservers.is_some(),
        row.smtp.is_some_and(|smtp| smtp != SmtpState::Closed),
        matches!(row.status, Some(Status::Reserved | Status::Held)),
    ];
    let subjects: [(&str, bool, &[bool]); 6] = [
        ("site", row.site.is_some(), &site),
        ("pool", row.pool.is_some(), &[row.status == Some(Status::Draining), row.reverse_zone.is_some()]),
        ("records", row.records.is_some() || is_operators, &[has_data]),
        ("machine", row.machine.is_some(), &machine),
        ("customer", row.customer.is_some(), &customer),
        ("address", row.address.is_some(), &address),
    ];
    match subjects.iter().find(|(_, named, details)| !named && details.contains(&true)) {
        Some((subject, ..)) => Err(remark(index, subject, "none is named, but the row has details of one")),
        None => check_record_data(index, row).and_then(|()| check_range(index, row)),
    }
}

fn check_record_data(index: usize, row: &Row) -> Checked {
    let is_operators = row.domain_records.is_some();
    let (field, detail) = match &row.rdata {
        _ if is_operators && (row.customer.is_some() || row.records.is_some() || row.address.is_some()) => (
            "domain_records",
            "these names are the operator's, so their row has no customer, records or address",
        ),
        None if is_operators && row.txt.is_none() => {
            ("domain_records", "the row has no txt or rdata for these names")
        }
        Some(Rdata::Txt(_)) => ("rdata", "a text goes into the column txt, with no quotes around it"),
        Some(Rdata::Address(_)) if !is_operators => {
            ("rdata", "a customer's address goes into the column address")
        }
        _ => return Ok(()),
    };
    Err(remark(index, field, detail))
}

fn check_range(index: usize, row: &Row) -> Checked {
    let Some((first, last)) = row.address.zip(row.last_address) else { return Ok(()) };
    if first.is_ipv4() != last.is_ipv4() || first > last {
        return Err(remark(
            index,
            "last_address",
            format!("{last} does not end a range that begins with {first}"),
        ));
    }
    let of_one = [
        row.machine.is_some(),
        row.customer.is_some(),
        row.ptr.is_some(),
        row.records.is_some(),
        row.nameservers.is_some(),
        row.smtp.is_some(),
    ];
    if of_one.contains(&true) {
        return Err(remark(
            index,
            "last_address",
            "a range takes only a status and a note; give each leased address a row",
        ));
    }
    Ok(())
}
