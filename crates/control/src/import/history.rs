//! Keeps an old file from undoing what has happened since it was written.
//!
//! A file may replace what an earlier import set, since that is how an import is corrected. What was set or deleted in any
//! other way is newer than the file for all that is known, and so is the end of a lease.

use std::collections::HashMap;

use glacis_model::net::Unit;
use glacis_store::{Db, LeaseRow, PastHolding};
use glacis_wire::api::import::{MAX_FAULTS, Remark};
use jiff::Timestamp;

use super::{
    plan::Planner,
    rows::{Checked, remark},
};
use crate::Result;

const REMEDY: &str = "mend the row, or give --overwrite";

/// What can have been changed since a file was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Ptr,
    Port,
    Delegation,
    Record,
    Lease,
    Customer,
    Machine,
}

impl Kind {
    const ALL: [Self; 7] =
        [Self::Ptr, Self::Port, Self::Delegation, Self::Record, Self::Lease, Self::Customer, Self::Machine];

    /// The audit log's actions that change it.
    fn actions(self) -> &'static [&'static str] {
        match self {
            Self::Ptr => &["ptr.set", "ptr.delete"],
            Self::Port => &["smtp.open", "smtp.close", "smtp.request", "smtp.refuse"],
            Self::Delegation => &["delegation.set", "delegation.delete"],
            Self::Record => &["record.set", "record.delete"],
            Self::Lease => &["lease.start", "lease.update", "lease.move"],
            Self::Customer => &["customer.update"],
            Self::Machine => &["machine.update"],
        }
    }
}

/// A row's value that differs from the stored one.
pub(super) struct Replacement {
    row: usize,
    field: &'static str,
    kind: Kind,
    /// As in the audit log.
    subject: String,
    /// What is there now, in words. `None` if there is nothing, which may be because it was deleted.
    present: Option<String>,
    /// A deletion before this time was an earlier holder's.
    since: Timestamp,
    /// For a row that does not say whose its address is: when the address was last given back.
    given_back: Option<Timestamp>,
}

impl Planner<'_> {
    pub(super) fn replaces(
        &mut self,
        row: usize,
        field: &'static str,
        kind: Kind,
        subject: String,
        present: Option<String>,
    ) {
        self.replacements.push(Replacement {
            row,
            field,
            kind,
            subject,
            present,
            since: Timestamp::MIN,
            given_back: None,
        });
    }

    /// The same for something that belongs to a unit. One that was never in use has nothing that could have been deleted.
    pub(super) fn replaces_in(
        &mut self,
        unit: Unit,
        (row, field): (usize, &'static str),
        kind: Kind,
        subject: String,
        present: Option<String>,
    ) {
        let past = self.world.past.get(&unit).filter(|_| !self.rows_with_holder.contains(&row));
        let given_back = past.into_iter().flatten().map(|holding| holding.until).max();
        let since = match self
            .world
            .unit(unit)
            .old
            .clone()
            .filter(|old| old.lease.is_some() || old.reserved.is_some())
        {
            Some(old) => old.lease.map_or(Timestamp::MIN, |lease| self.world.leases[&lease].new.started_at),
            None if given_back.is_some() => Timestamp::MAX,
            None => return,
        };
        self.replacements.push(Replacement { row, field, kind, subject, present, since, given_back });
    }

    /// Refuses to give a unit back to a customer who has returned it, unless the rows start a lease after that.
    pub(super) fn check_not_given_back(
        &self,
        index: usize,
        unit: Unit,
        lease: &LeaseRow,
        start: Option<Timestamp>,
    ) -> Checked {
        let own = self
            .world
            .past
            .get(&unit)
            .into_iter()
            .flatten()
            .filter(|holding| holding.customer == lease.customer);
        match own
            .max_by_key(|holding| holding.until)
            .filter(|last| !self.overwrite && start.is_none_or(|start| start < last.until))
        {
            Some(PastHolding { lease, customer, until }) => {
                let detail = format!(
                    "conflict: {customer} had {unit} until {until:.0}, on lease {lease}, which ended or gave it back; {REMEDY}"
                );
                Err(remark(index, "address", detail))
            }
            None => Ok(()),
        }
    }

    /// A fault for each row that would replace something newer.
    pub(super) async fn outdated_rows(&self, db: &mut Db) -> Result<Vec<Remark>> {
        let mut faults = Vec::new();
        for kind in Kind::ALL.into_iter().filter(|_| !self.overwrite) {
            let replacements =
                Vec::from_iter(self.replacements.iter().filter(|replacement| replacement.kind == kind));
            let subjects =
                Vec::from_iter(replacements.iter().map(|replacement| replacement.subject.as_str()));
            let entries = db.last_entries(kind.actions(), &subjects).await?;
            let entries = HashMap::<_, _>::from_iter(entries.iter().map(|entry| (&entry.subject, entry)));
            for Replacement { row, field, subject, present, since, given_back, .. } in replacements {
                let what = match (present, entries.get(subject)) {
                    (Some(_), Some(last)) if last.detail["imported"] == true => continue,
                    (Some(present), Some(last)) => {
                        format!("{present}, as it was set in Glacis at {:.0}", last.at)
                    }
                    (Some(_), None) if matches!(kind, Kind::Customer | Kind::Machine) => continue,
                    (Some(present), None) => format!("{present}, as it was set in Glacis"),
                    (None, Some(last)) if last.action.ends_with(".delete") && last.at >= *since => {
                        format!("it was deleted for {subject} at {:.0}", last.at)
                    }
                    (None, Some(last)) if Some(last.at) <= *given_back => {
                        format!(
                            "{subject} has been given back since its {field} was last set, so the row may be about an earlier holder"
                        )
                    }
                    (None, _) => continue,
                };
                faults.push(remark(*row, field, format!("conflict: {what}; {REMEDY}")));
            }
        }
        faults.sort_by_key(|fault| fault.row);
        faults.truncate(MAX_FAULTS);
        Ok(faults)
    }
}
