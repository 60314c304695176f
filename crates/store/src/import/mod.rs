//! Moving a running site in.
//!
//! An import is one change, made of the same steps that the API's routes take, so the same rules hold. What is
//! there already and agrees with the rows is left alone, which makes it repeatable. It never takes an address or a
//! machine from a lease, and deletes nothing.

mod addresses;
mod conflicts;
mod inventory;
mod leases;

use std::collections::{HashMap, HashSet};

use glacis_model::catalogue::Catalogue;
use glacis_wire::{
    api::{
        address::SmtpState,
        import::{Import, MAX_FAULTS, Remark, Report, Row, Serial, Status},
        machine::Machine,
    },
    problem::Code,
};

use self::conflicts::{Comparison, Links};
use crate::{Change, Error, Named, Result};

/// Why one step stopped.
enum Stop {
    Fault(Remark),
    Failure(Error),
}

type Step<T = ()> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failure(error)
    }
}

fn remark(row: usize, field: &str, detail: impl ToString) -> Remark {
    Remark { row, field: field.to_owned(), detail: detail.to_string() }
}

fn fault(row: usize, field: &str, detail: impl ToString) -> Stop {
    Stop::Fault(remark(row, field, detail))
}

/// Lays a refusal at a row's field.
fn blame(row: usize, field: &str) -> impl FnOnce(Error) -> Stop {
    move |error| match error {
        Error::Refused(problem) => {
            fault(row, field, problem.detail.strip_prefix(&format!("{field}: ")).unwrap_or(&problem.detail))
        }
        error => Stop::Failure(error),
    }
}

/// `None` in place of "no such thing".
fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Refused(problem)) if problem.is(Code::NotFound) => Ok(None),
        result => result.map(Some),
    }
}

#[derive(Clone, Copy)]
enum Outcome {
    Created,
    Changed,
    Unchanged,
}

impl Outcome {
    fn of<T: PartialEq>(old: Option<T>, new: T) -> Self {
        old.map_or(Self::Created, |old| if old == new { Self::Unchanged } else { Self::Changed })
    }
}

/// The rows, each with its index, that speak of one site, customer or machine.
struct Group<'a> {
    id: &'a str,
    rows: Vec<(usize, &'a Row)>,
}

impl<'a> Group<'a> {
    /// In the order of each one's first row.
    fn all(rows: &'a [Row], id: fn(&Row) -> Option<&str>) -> Vec<Self> {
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

    fn first(&self) -> usize {
        self.rows[0].0
    }

    /// The value that the rows agree on, if any has one, and the row to blame for it.
    fn value<T: Clone + PartialEq>(
        &self,
        field: &str,
        get: fn(&Row) -> &Option<T>,
    ) -> Step<(usize, Option<T>)> {
        let mut given = self.rows.iter().filter_map(|(index, row)| Some((*index, get(row).as_ref()?)));
        let Some((index, value)) = given.next() else { return Ok((self.first(), None)) };
        match given.find(|(_, other)| *other != value) {
            Some((other, _)) => {
                Err(fault(other, field, format!("an earlier row gives {} another value", self.id)))
            }
            None => Ok((index, Some(value.clone()))),
        }
    }
}

struct Run<'a> {
    change: &'a mut Change,
    catalogue: &'a Catalogue,
    report: Report,
    progress: &'a (dyn Fn(usize) + Sync),
    /// Each row is worked on for its machine, and again for its address.
    half_rows_done: usize,
    /// Those that are counted already.
    pools: HashSet<String>,
    /// The machines that are new, or have new next hops.
    rerouted: Vec<Machine>,
}

impl Change {
    /// Applies the rows and reports on them, telling `progress` how many are done. The caller commits only if
    /// the report says `applied`.
    pub async fn import(
        &mut self,
        import: Import,
        catalogue: &Catalogue,
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Report> {
        let Import { mut rows, serials, dry_run, .. } = import;
        self.respell_ids(&mut rows).await?;
        let mut run = Run {
            change: self,
            catalogue,
            report: Report::default(),
            progress,
            half_rows_done: 0,
            pools: HashSet::new(),
            rerouted: Vec::new(),
        };
        run.all(&mut rows).await?;
        let mut report = run.report;
        report.faults.truncate(MAX_FAULTS);
        report.faults.sort_by_key(|fault| fault.row);
        report.notes.sort_by_key(|note| note.row);
        if !report.faults.is_empty() {
            return Ok(Report { faults: report.faults, ..Report::default() });
        }
        for serial in serials {
            self.pass_serial(serial).await?;
        }
        report.applied = !dry_run;
        Ok(report)
    }

    /// Gives each site and machine the spelling that is stored or, for a new one, that of its first row.
    async fn respell_ids(&mut self, rows: &mut [Row]) -> Result<()> {
        let mut sites = self.all_spellings(Named::Site).await?;
        let mut machines = self.all_spellings(Named::Machine).await?;
        for row in rows {
            // Another system's name for a site is not an id, and is matched later.
            if let Some(site) = row.site.as_mut().filter(|_| !row.foreign)
                && let Ok(stored) = sites.settle(site).parse()
            {
                *site = stored;
            }
            if let Some(machine) = &mut row.machine
                && let Ok(stored) = machines.settle(machine).parse()
            {
                *machine = stored;
            }
        }
        Ok(())
    }

    /// Makes secondaries that hold the old server's zone take ours for newer.
    async fn pass_serial(&mut self, Serial { prefix, serial }: Serial) -> Result<()> {
        let raise = sql!(
            "UPDATE zones SET serial = $3 WHERE served = 1 AND low <= $2 AND high >= $1 AND serial <= $3 RETURNING name",
            prefix.network(),
            prefix.broadcast(),
            serial
        );
        let names = self.all::<String>(raise, |row| row.get("name")).await?;
        self.touched_zones.extend(names);
        Ok(())
    }
}

/// Takes a step for each item, keeping its fault. A stage with faults is the last, since the next would only
/// repeat them.
macro_rules! stage {
    ($run:ident, $item:pat in $items:expr => $step:expr) => {
        for $item in $items {
            match $step {
                Ok(()) => {}
                Err(Stop::Failure(error)) => return Err(error),
                Err(Stop::Fault(fault)) => $run.report.faults.push(fault),
            }
            if $run.report.faults.len() >= MAX_FAULTS {
                break;
            }
        }
        if !$run.report.faults.is_empty() {
            return Ok(());
        }
    };
}

impl Run<'_> {
    async fn all(&mut self, rows: &mut [Row]) -> Result<()> {
        stage!(self, (index, row) in rows.iter().enumerate() => check(index, row));
        stage!(self, group in Group::all(rows, |row| row.site.as_deref().filter(|_| !row.foreign)) => self.site(&group).await);
        stage!(self, (index, row) in rows.iter().enumerate() => self.pool(index, row).await);
        let had_addresses = rows.iter().position(|row| row.address.is_some());
        let known = Group::all(rows, |row| row.machine.as_deref().filter(|_| row.sku.is_some()));
        let known = known.into_iter().map(|group| group.id.to_owned()).collect();
        stage!(self, (index, row) in rows.iter_mut().enumerate() => self.sift(index, row, &known).await);
        if let Some(first) = had_addresses.filter(|_| rows.iter().all(|row| row.address.is_none())) {
            let detail =
                "no pool holds any of these addresses; create the pool first, with `glacis pool create`";
            self.report.faults.push(remark(first, "address", detail));
            return Ok(());
        }
        let rows = &*rows;
        stage!(self, group in Group::all(rows, |row| row.customer.as_deref()) => self.customer(&group).await);
        self.advance(rows.iter().filter(|row| row.machine.is_none()).count());
        let machines = Group::all(rows, |row| row.machine.as_deref());
        let before = Links::load(self.change, &machines).await?;
        stage!(self, group in &machines => self.machine_and_lease(group).await);
        let after = Links::load(self.change, &machines).await?;
        let comparison = Comparison::new(&before, &after, &machines);
        stage!(self, machine in &after.machines => self.check_conflicts(machine, &comparison));
        let mut seen = addresses::Seen::default();
        stage!(self, (index, row) in rows.iter().enumerate() => self.address(index, row, &mut seen).await);
        // After the PTRs, which a delegated /64 keeps but does not take.
        stage!(self, (index, row) in rows.iter().enumerate() => self.delegation(index, row, &mut seen).await);
        stage!(self, record in seen.records => self.record(record).await);
        for machine in &self.rerouted {
            self.change.reserve_next_hops(machine).await?;
        }
        Ok(())
    }

    fn advance(&mut self, half_rows: usize) {
        self.half_rows_done += half_rows;
        (self.progress)(self.half_rows_done / 2);
    }

    fn count(&mut self, kind: &str, outcome: Outcome) {
        let counts = self.report.counts.entry(kind.to_owned()).or_default();
        *match outcome {
            Outcome::Created => &mut counts.created,
            Outcome::Changed => &mut counts.changed,
            Outcome::Unchanged => &mut counts.unchanged,
        } += 1;
    }

    fn note(&mut self, row: usize, field: &str, detail: impl ToString) {
        self.report.notes.push(remark(row, field, detail));
    }
}

/// Refuses a field that would be dropped for lack of what it belongs to.
fn check(index: usize, row: &Row) -> Step {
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
    let customer = [row.customer_name.is_some(), row.customer_ref.is_some(), row.txt.is_some()];
    let address = [
        row.ptr.is_some(),
        row.records.is_some() && row.txt.is_none(),
        row.nameservers.is_some(),
        row.smtp.is_some_and(|smtp| smtp != SmtpState::Closed),
        matches!(row.status, Some(Status::Reserved | Status::Held)),
    ];
    let subjects: [(&str, bool, &[bool]); 6] = [
        ("site", row.site.is_some(), &site),
        ("pool", row.pool.is_some(), &[row.status == Some(Status::Draining), row.reverse_zone.is_some()]),
        ("records", row.records.is_some(), &[row.txt.is_some()]),
        ("machine", row.machine.is_some(), &machine),
        ("customer", row.customer.is_some(), &customer),
        ("address", row.address.is_some(), &address),
    ];
    match subjects.iter().find(|(_, named, details)| !named && details.contains(&true)) {
        Some((subject, ..)) => Err(fault(index, subject, "none is named, but the row has details of one")),
        None => Ok(()),
    }
}
