//! What belongs to one address: its reservation or hold, its PTR, port 25, and the names that point at it.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
};

use glacis_model::{
    names::{HostName, RecordLabel},
    net::Unit,
};
use glacis_wire::api::{
    address::{Address, SmtpState},
    import::{Row, Status},
    record::SetRecord,
};

use super::{Outcome, Run, Step, blame, fault, if_found, inventory::differs};

/// How the reason starts when only another system's word reserved an address. A later import may lease it.
pub(super) const IMPORTED: &str = "imported";

/// A customer, and a label of its own.
type Name = (String, RecordLabel);

/// What earlier rows have said.
#[derive(Default)]
pub(super) struct Seen<'a> {
    ptrs: HashMap<IpAddr, &'a HostName>,
    smtp: HashMap<Unit, SmtpState>,
    unleased: HashMap<Unit, bool>,
    nameservers: HashMap<Unit, &'a Vec<HostName>>,
    /// With the first row that has each.
    pub(super) records: BTreeMap<Name, (usize, SetRecord)>,
}

impl Run<'_> {
    pub(super) async fn address<'a>(&mut self, index: usize, row: &'a Row, seen: &mut Seen<'a>) -> Step {
        self.advance(1);
        let Some(ip) = row.address else {
            if let Some(customer) = &row.customer {
                seen.add_records(index, row, customer);
            }
            return Ok(());
        };
        let (address, unit) = (self.change.bare_address(ip).await?, Unit::of(ip));
        let hold = row.status == Some(Status::Held);
        match &address.customer {
            Some(customer) if self.is_for_another(row, &address).await? => {
                return Err(fault(index, "address", format!("{unit} is leased to {customer}")));
            }
            Some(customer) => seen.add_records(index, row, customer),
            None if row.customer.is_some() => {
                return Err(fault(index, "machine", "a customer's address needs its machine"));
            }
            None if row.records.is_some() => {
                return Err(fault(index, "records", format!("{unit} is not leased")));
            }
            None => match seen.unleased.insert(unit, hold) {
                Some(earlier) if earlier != hold => {
                    return Err(fault(index, "status", format!("an earlier row gives {unit} another")));
                }
                Some(_) => {}
                None => self.set_aside(index, row, &address).await?,
            },
        }
        if let Some(name) = &row.ptr {
            match seen.ptrs.get(&ip) {
                Some(&first) if first == name => {}
                Some(first) => {
                    self.note(index, "ptr", format!("{ip} keeps its first PTR, {first}; {name} is left out"))
                }
                None => {
                    seen.ptrs.insert(ip, name);
                    self.ptr(index, ip, name).await?;
                }
            }
        }
        let Some(state) = row.smtp else { return Ok(()) };
        match seen.smtp.insert(unit, state) {
            Some(earlier) if earlier != state => {
                Err(fault(index, "smtp", format!("an earlier row gives {unit} another state")))
            }
            Some(_) => Ok(()),
            None => self.smtp(index, row, &address, state).await,
        }
    }

    /// Whether the row says that a leased address is the operator's, another customer's or another machine's.
    async fn is_for_another(&mut self, row: &Row, address: &Address) -> Step<bool> {
        if let Some(machine) = &row.machine
            && self.change.machine(machine).await?.lease != address.lease
        {
            return Ok(true);
        }
        Ok(matches!(row.status, Some(Status::Held | Status::Reserved))
            || differs(row.customer.as_deref(), address.customer.as_deref()))
    }

    /// Reserves or holds an address that no lease has.
    async fn set_aside(&mut self, index: usize, row: &Row, address: &Address) -> Step {
        let reason = match (&row.note, row.status) {
            (Some(note), Some(Status::Reserved | Status::Held)) => note.to_string(),
            (Some(note), _) => {
                format!("{IMPORTED}: {note}").chars().take(glacis_model::names::MAX_TEXT).collect()
            }
            (None, _) => IMPORTED.to_owned(),
        };
        let (ip, hold) = (address.address, row.status == Some(Status::Held));
        let done = if hold {
            "SELECT 1 FROM addresses WHERE hold IS NOT NULL"
        } else {
            "SELECT 1 FROM addresses WHERE reserved IS NOT NULL"
        };
        let kind = if hold { "holds" } else { "reservations" };
        if self.change.exists(sql!(done).bind("AND unit =", Unit::of(ip))).await? {
            self.count(kind, Outcome::Unchanged);
            return Ok(());
        }
        let usual = self.change.actor.reason.clone();
        let result =
            if hold { self.change.hold(ip, &reason).await } else { self.change.reserve(ip, &reason).await };
        self.change.actor.reason = usual;
        self.count(kind, Outcome::Created);
        result.map(drop).map_err(blame(index, "address"))
    }

    async fn ptr(&mut self, index: usize, ip: IpAddr, name: &HostName) -> Step {
        // A delegated /64 keeps PTRs that `address` does not show.
        let kept =
            self.change.all(sql!("SELECT name FROM ptrs WHERE address = $1", ip), |row| row.get("name"));
        let old: Option<String> = kept.await?.pop();
        let outcome = match &old {
            Some(old) if **name == **old => Outcome::Unchanged,
            None if self.change.default_name(ip).as_deref() == Some(name) => Outcome::Unchanged,
            Some(old) => {
                self.note(index, "ptr", format!("{name} replaces {old} for {ip}"));
                Outcome::Changed
            }
            None => Outcome::Created,
        };
        if !matches!(outcome, Outcome::Unchanged) {
            self.change.set_ptr(ip, name).await.map_err(blame(index, "ptr"))?;
        }
        self.count("ptrs", outcome);
        Ok(())
    }

    async fn smtp(&mut self, index: usize, row: &Row, address: &Address, state: SmtpState) -> Step {
        let (ip, old) = (address.address, address.smtp.state);
        if state == old {
            if state != SmtpState::Closed {
                self.count("smtp", Outcome::Unchanged);
            }
            return Ok(());
        }
        let (_, lease) = self.change.leased(ip).await.map_err(blame(index, "smtp"))?;
        let (usual, reason) = (self.change.actor.reason.clone(), row.note.as_deref().unwrap_or(IMPORTED));
        let action = match state {
            SmtpState::Open => "smtp.open",
            SmtpState::Closed => "smtp.close",
            SmtpState::Requested => "smtp.request",
            SmtpState::Refused => "smtp.refuse",
        };
        self.change.fence_if_open(Unit::of(ip)).await?;
        self.change.set_smtp(ip, &lease, state, action, Some(reason)).await?;
        self.change.actor.reason = usual;
        if address.smtp.changed_at.is_some() {
            self.note(
                index,
                "smtp",
                format!("{} was {old:?}, and is now {state:?}", Unit::of(ip)).to_lowercase(),
            );
        }
        self.count(
            "smtp",
            if address.smtp.changed_at.is_some() { Outcome::Changed } else { Outcome::Created },
        );
        Ok(())
    }

    pub(super) async fn delegation<'a>(&mut self, index: usize, row: &'a Row, seen: &mut Seen<'a>) -> Step {
        let Some((ip, servers)) = row.address.zip(row.nameservers.as_ref()) else { return Ok(()) };
        match seen.nameservers.insert(Unit::of(ip), servers) {
            Some(earlier) if earlier == servers => return Ok(()),
            Some(_) => {
                return Err(fault(
                    index,
                    "nameservers",
                    format!("an earlier row gives {} others", Unit::of(ip)),
                ));
            }
            None => {}
        }
        let old = if_found(self.change.delegation(ip).await)?;
        let new = self.change.set_delegation(ip, servers).await.map_err(blame(index, "nameservers"))?;
        self.count("delegations", Outcome::of(old, new));
        Ok(())
    }

    /// Adds the rows' addresses and texts to those that the name has.
    pub(super) async fn record(
        &mut self,
        ((customer, label), (index, mut set)): (Name, (usize, SetRecord)),
    ) -> Step {
        let old = if_found(self.change.record(&customer, &label).await)?;
        if let Some(old) = &old {
            set.addresses.retain(|ip| !old.addresses.contains(ip));
            set.addresses.extend(&old.addresses);
            set.txt.retain(|text| !old.txt.contains(text));
            set.txt.extend_from_slice(&old.txt);
        }
        let new = self.change.set_record(&customer, &label, &set).await.map_err(blame(index, "records"))?;
        self.count("records", Outcome::of(old, new));
        Ok(())
    }
}

impl Seen<'_> {
    /// Adds what the row has for each of its forward names.
    fn add_records(&mut self, index: usize, row: &Row, customer: &str) {
        for label in row.records.iter().flatten() {
            let entry = self.records.entry((customer.to_owned(), label.clone()));
            let (_, set) = entry.or_insert((index, SetRecord::default()));
            set.addresses.extend(row.address);
            set.txt.extend(row.txt.clone());
        }
    }
}
