//! PTRs, delegations and forward records.

use std::net::IpAddr;

use glacis_model::{names::HostName, net::Unit, rdata::Rdata};
use glacis_wire::{
    api::{
        import::Row,
        record::{Contents, MAX_RECORDS_PER_CUSTOMER, MAX_TXT_BYTES},
    },
    dns_state::OPERATOR,
};

use super::{
    addresses::Seen,
    history::Kind,
    plan::{Outcome, Planner},
    rows::{Checked, blame, remark},
    world::Edit,
};
use crate::{
    Result,
    delegations::check_delegation,
    ptrs::{InUse, check_room_for_ptr, refuse_unused},
    records::{Standing, check_record, check_size, last_label},
};

impl Planner<'_> {
    /// Checks a name that a leased or reserved address is to point to.
    fn check_target(&self, ip: IpAddr, name: &HostName) -> Result<()> {
        let unit = Unit::of(ip);
        let customer = self.world.holder(unit).map(|lease| lease.customer.as_str());
        if customer.is_none() && self.world.units.get(&unit).is_none_or(|row| row.new.reserved.is_none()) {
            return refuse_unused(unit);
        }
        let is_customers =
            name.label_below(&self.policy.dns.domain).is_some_and(|part| self.world.is_customer(part));
        InUse { ip, customer }.check_target(&self.policy.dns, "name", name, is_customers)
    }

    fn check_ptr(&mut self, ip: IpAddr, name: &HostName) -> Result<()> {
        self.check_target(ip, name)?;
        let (unit, is_delegated) = (Unit::of(ip), self.world.unit(Unit::of(ip)).new.nameservers.is_some());
        let others = self
            .world
            .ptrs
            .range(unit.address()..=unit.prefix().broadcast())
            .filter(|(other, _)| **other != ip);
        check_room_for_ptr(unit, is_delegated, others.count() as u64)
    }

    pub(super) fn ptr<'a>(
        &mut self,
        index: usize,
        row: &Row,
        ip: IpAddr,
        name: &'a HostName,
        seen: &mut Seen<'a>,
    ) -> Checked {
        if let Some(first) = seen.ptrs.get(&ip) {
            if *first != name {
                self.note(index, "ptr", format!("{ip} keeps its first PTR, {first}; {name} is left out"));
            }
            return Ok(());
        }
        let old = self.world.ptrs.get(&ip).map(|ptr| ptr.new.clone());
        if old.clone().or_else(|| self.policy.dns.default_name(ip)).as_deref() == Some(name) {
            seen.ptrs.insert(ip, name);
            self.count("ptrs", Outcome::Unchanged);
            return Ok(());
        }
        match self.check_ptr(ip, name).map_err(|why| blame(index, "name")(why).detail) {
            Ok(()) => {}
            // The address matters more than its name, and another system's data is not the operator's to edit here.
            Err(why) if row.foreign => {
                self.note(index, "ptr", format!("{name} is left out: {why}"));
                return Ok(());
            }
            Err(why) => return Err(remark(index, "ptr", why)),
        }
        seen.ptrs.insert(ip, name);
        if let Some(old) = &old {
            self.note(index, "ptr", format!("{name} replaces {old} for {ip}"));
        }
        self.replaces_in(
            Unit::of(ip),
            (index, "ptr"),
            Kind::Ptr,
            ip.to_string(),
            old.as_ref().map(|old| format!("the PTR of {ip} is {old}")),
        );
        self.count("ptrs", Outcome::of(old.as_deref(), name));
        self.world.ptrs.insert(ip, Edit { old, new: name.to_string() });
        Ok(())
    }

    pub(super) fn delegation<'a>(&mut self, index: usize, row: &'a Row, seen: &mut Seen<'a>) -> Checked {
        let Some((ip, servers)) = row.address.zip(row.nameservers.as_ref()) else { return Ok(()) };
        let unit = Unit::of(ip);
        match seen.nameservers.insert(unit, servers) {
            Some(earlier) if earlier == servers => return Ok(()),
            Some(_) => {
                return Err(remark(index, "nameservers", format!("an earlier row gives {unit} others")));
            }
            None => {}
        }
        let is_zone = self.world.zones.iter().any(|zone| zone.prefix == Some(unit.prefix()));
        let new = check_delegation(&self.policy.dns, unit, is_zone, servers)
            .map_err(blame(index, "nameservers"))?;
        for server in servers {
            self.check_target(ip, server)
                .map_err(|why| remark(index, "nameservers", blame(index, "name")(why).detail))?;
        }
        let old = self.world.unit(unit).new.nameservers.replace(new.clone());
        if old.as_ref() != Some(&new) {
            let present = old.as_ref().map(|old| format!("{unit} is delegated to {}", old.join(", ")));
            self.replaces_in(unit, (index, "nameservers"), Kind::Delegation, unit.to_string(), present);
        }
        self.count("delegations", Outcome::of(old, new));
        Ok(())
    }

    /// Adds the rows' records to those that the name has.
    pub(super) fn record(&mut self, (key, (index, added)): ((String, String), (usize, Contents))) -> Checked {
        let ((owner, label), old) = (&key, self.world.records.get(&key).map(|known| known.new.clone()));
        let (dns, field) = (&self.policy.dns, field_of(owner));
        let is_unused = |address: &IpAddr| {
            let row = self.world.units.get(&Unit::of(*address)).map(|row| &row.new);
            self.world.pool_around(*address).is_some()
                && row.is_none_or(|row| row.lease.is_none() && row.reserved.is_none())
        };
        let foreign = added.iter().filter_map(Rdata::address).find(is_unused);
        let contents = Contents::from_iter(added.into_iter().chain(old.iter().flatten().cloned()));
        check_record(dns, owner, label, &contents).map_err(blame(index, field))?;
        let names = self
            .world
            .records
            .range((owner.clone(), String::new())..)
            .take_while(|((other, _), _)| other == owner);
        let standing = Standing {
            foreign,
            has_lease: self.world.leaseholders.contains(owner),
            is_customers: self.world.is_customer(last_label(label)),
            other_names: names.filter(|((_, other), _)| other != label).count() as u64,
        };
        standing.check(dns, owner, label).map_err(blame(index, field))?;
        let (record, name) = (Edit { old, new: contents }, dns.record_name(owner, label));
        if record.is_changed() && self.world.customers.get(owner).is_none_or(|known| known.old.is_some()) {
            let present = record.old.as_ref().map(|_| format!("{name} has other records"));
            self.replaces(index, field, Kind::Record, name, present);
        }
        self.count("records", Outcome::of(record.old.as_ref(), &record.new));
        self.world.records.insert(key, record);
        Ok(())
    }
}

/// The field of a row that has the labels of this owner's names.
fn field_of(owner: &str) -> &'static str {
    if owner == OPERATOR { "domain_records" } else { "records" }
}

impl Seen<'_> {
    /// Adds what the row has for each of its forward names. The limits apply at once, since a few rows can name very many.
    pub(super) fn add_records(&mut self, index: usize, row: &Row, owner: &str) -> Checked {
        let (labels, field) = (row.records.as_ref().or(row.domain_records.as_ref()), field_of(owner));
        if labels.is_some_and(|labels| labels.len() as u64 > MAX_RECORDS_PER_CUSTOMER) {
            return Err(remark(
                index,
                field,
                format!("a customer can have {MAX_RECORDS_PER_CUSTOMER} names, and so can the operator"),
            ));
        }
        if row.txt.as_ref().is_some_and(|text| text.len() > MAX_TXT_BYTES) {
            return Err(remark(
                index,
                "txt",
                format!("a record's texts have at most {MAX_TXT_BYTES} bytes in all"),
            ));
        }
        for label in labels.into_iter().flatten() {
            let (_, contents) = self
                .records
                .entry((owner.to_owned(), label.to_string()))
                .or_insert((index, Contents::default()));
            contents.extend(row.address.map(Rdata::Address));
            contents.extend(row.txt.clone().map(Rdata::Txt));
            contents.extend(row.rdata.clone());
            check_size(contents.iter())
                .map_err(|why| remark(index, field, format!("{label} gets too many {why}")))?;
        }
        Ok(())
    }
}
