//! What the rows say of an address besides its lease: a reservation or a hold, and port 25.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
};

use glacis_model::{
    names::{HostName, MAX_TEXT},
    net::Unit,
};
use glacis_store::{LeaseRow, UnitRow};
use glacis_wire::{
    api::{
        address::SmtpState,
        import::{Row, Status},
        record::Contents,
    },
    dns_state::OPERATOR,
};

use super::{
    history::Kind,
    plan::{Outcome, Planner},
    rows::{Checked, differs, remark},
};

/// How the reason starts when only another system's word reserved an address. A later import may lease it.
pub(super) const IMPORTED: &str = "imported";

/// What earlier rows have said.
#[derive(Default)]
pub(super) struct Seen<'a> {
    pub(super) ptrs: HashMap<IpAddr, &'a HostName>,
    smtp: HashMap<Unit, SmtpState>,
    /// Whether each is held, or else reserved.
    unleased: HashMap<Unit, bool>,
    pub(super) nameservers: HashMap<Unit, &'a Vec<HostName>>,
    /// By owner and label, with the first row that has each.
    pub(super) records: BTreeMap<(String, String), (usize, Contents)>,
}

pub(super) fn is_foreign_hold(row: &Row) -> bool {
    row.foreign && row.status == Some(Status::Held)
}

impl Planner<'_> {
    pub(super) fn address<'a>(&mut self, index: usize, row: &'a Row, seen: &mut Seen<'a>) -> Checked {
        if row.domain_records.is_some() {
            return seen.add_records(index, row, OPERATOR);
        }
        let Some(ip) = row.address else {
            return row.customer.as_ref().map_or(Ok(()), |customer| seen.add_records(index, row, customer));
        };
        let (unit, is_held) = (Unit::of(ip), row.status == Some(Status::Held));
        match self.world.holder(unit).cloned() {
            // Another system keeps a status for each address, and a /64 that is leased can have a deprecated one.
            Some(lease) if row.foreign && row.status.is_some() => {
                self.note(
                    index,
                    "status",
                    format!("{unit} is leased to {}, so the status of {ip} is left out", lease.customer),
                );
                return Ok(());
            }
            Some(lease) if is_for_another(row, &lease) => {
                return Err(remark(index, "address", format!("{unit} is leased to {}", lease.customer)));
            }
            Some(lease) => seen.add_records(index, row, &lease.customer)?,
            None if row.customer.is_some() => {
                return Err(remark(index, "machine", "a customer's address needs its machine"));
            }
            None if row.records.is_some() => {
                return Err(remark(index, "records", format!("{unit} is not leased")));
            }
            // An IPv4 address that is held stays so. A /64 can have a deprecated address beside one that is in use.
            None if row.foreign && ip.is_ipv4() && self.world.unit(unit).new.hold.is_some() && !is_held => {
                row.ptr
                    .iter()
                    .for_each(|name| self.note(index, "ptr", format!("{ip} is held, so {name} is left out")));
                return Ok(());
            }
            None => match seen.unleased.insert(unit, is_held) {
                Some(earlier) if earlier == is_held => {}
                Some(_) if !row.foreign => {
                    return Err(remark(index, "status", format!("an earlier row gives {unit} another")));
                }
                _ => self.set_aside(row, unit),
            },
        }
        match &row.ptr {
            Some(name) if is_foreign_hold(row) => {
                self.note(index, "ptr", format!("{ip} is held, so {name} is left out"))
            }
            Some(name) => self.ptr(index, row, ip, name, seen)?,
            None => {}
        }
        let Some(state) = row.smtp else { return Ok(()) };
        match seen.smtp.insert(unit, state) {
            Some(earlier) if earlier != state => {
                Err(remark(index, "smtp", format!("an earlier row gives {unit} another state")))
            }
            Some(_) => Ok(()),
            None => self.smtp(index, row, unit, state),
        }
    }

    /// Sets aside those of a range's units that nothing else has.
    pub(super) fn range(&mut self, row: &Row, units: &[Unit]) -> Checked {
        for unit in units {
            let UnitRow { lease, hold, .. } = &self.world.unit(*unit).new;
            if lease.is_none() && hold.is_none() {
                self.set_aside(row, *unit);
            }
        }
        Ok(())
    }

    /// Reserves or holds a unit that no lease has.
    fn set_aside(&mut self, row: &Row, unit: Unit) {
        let reason = match (&row.note, row.status) {
            (Some(note), Some(Status::Reserved | Status::Held)) => note.to_string(),
            (Some(note), _) => format!("{IMPORTED}: {note}").chars().take(MAX_TEXT).collect(),
            (None, _) => IMPORTED.to_owned(),
        };
        let UnitRow { hold, reserved, .. } = &mut self.world.unit(unit).new;
        let (kind, present) =
            if row.status == Some(Status::Held) { ("holds", hold) } else { ("reservations", reserved) };
        let outcome = if present.is_some() { Outcome::Unchanged } else { Outcome::Created };
        present.get_or_insert(reason);
        self.count(kind, outcome);
    }

    fn smtp(&mut self, index: usize, row: &Row, unit: Unit, state: SmtpState) -> Checked {
        let UnitRow { lease, smtp: old, smtp_at, .. } = self.world.unit(unit).new.clone();
        if state == old {
            if state != SmtpState::Closed {
                self.count("smtp", Outcome::Unchanged);
            }
            return Ok(());
        }
        if lease.is_none() {
            return Err(remark(index, "smtp", format!("{unit} is not leased")));
        }
        self.world.unit(unit).new.smtp = state;
        self.world.port_reasons.insert(unit, row.note.as_deref().unwrap_or(IMPORTED).to_owned());
        if smtp_at.is_some() {
            self.note(index, "smtp", format!("{unit} was {old:?}, and is now {state:?}").to_lowercase());
            let present = format!("port 25 of {unit} is {old:?}").to_lowercase();
            self.replaces(index, "smtp", Kind::Port, unit.to_string(), Some(present));
        } else {
            self.replaces_in(unit, (index, "smtp"), Kind::Port, unit.to_string(), None);
        }
        self.count("smtp", if smtp_at.is_some() { Outcome::Changed } else { Outcome::Created });
        Ok(())
    }
}

/// Whether the row says that a leased address is the operator's, another customer's or another machine's.
fn is_for_another(row: &Row, lease: &LeaseRow) -> bool {
    matches!(row.status, Some(Status::Held | Status::Reserved))
        || differs(row.machine.as_deref(), Some(&lease.machine))
        || differs(row.customer.as_deref(), Some(&lease.customer))
}
