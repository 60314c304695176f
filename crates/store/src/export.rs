//! The rows that an import would turn into the same state.

use std::{
    collections::{BTreeMap, HashSet},
    net::IpAddr,
    str::FromStr,
};

use glacis_model::{
    mac::Mac,
    names::{HostName, RecordLabel},
    net::Unit,
    rdata::Rdata,
};
use glacis_wire::{
    api::{
        address::SmtpState,
        import::{Row as Line, Status},
        record::Contents,
    },
    dns_state::OPERATOR,
};

use crate::{Db, Error, Result, sql::Row};

const MACHINES: &str = "SELECT m.*, l.id AS lease, l.customer, l.port_gbps, l.started_at, l.external_ref
    FROM machines m LEFT JOIN leases l ON l.machine = m.id AND l.ended_at IS NULL";
const ADDRESSES: &str = "SELECT unit, lease, reserved, hold, smtp, smtp_reason, nameservers
    FROM addresses LEFT JOIN delegations USING (unit)
    WHERE lease IS NOT NULL OR reserved IS NOT NULL OR hold IS NOT NULL ORDER BY family, COALESCE(place, 0), unit";

/// A column of text, as the checked type that it was written from.
fn checked<T: FromStr>(row: &Row, column: &str) -> Result<Option<T>> {
    row.get::<Option<String>>(column)?.map(|text| parsed(&text, column)).transpose()
}

fn parsed<T: FromStr>(text: &str, column: &str) -> Result<T> {
    text.parse().map_err(|_| Error::Unreadable(column.to_owned()))
}

/// The PTR and the forward labels of each address that has any.
type Names = BTreeMap<IpAddr, (Option<HostName>, Vec<RecordLabel>)>;

impl Db {
    /// Sites, pools, customers, each machine with its addresses, the operator's own addresses, and the
    /// forward records that no leased address's row has.
    /// The `conflicting` machines are marked so.
    pub async fn export_rows(&mut self, conflicting: &HashSet<String>) -> Result<Vec<Line>> {
        let mut lines = self.sorted("SELECT * FROM sites", "id", site).await?;
        lines.extend(self.all(sql!("SELECT * FROM pools ORDER BY low"), pool).await?);
        lines.extend(self.sorted("SELECT * FROM customers WHERE deleted_at IS NULL", "id", customer).await?);
        let records = self.all_records().await?;
        let names = self.names(&records).await?;
        let mut by_lease: BTreeMap<Option<String>, Vec<Row>> = BTreeMap::new();
        for row in self.rows(sql!(ADDRESSES)).await? {
            by_lease.entry(row.get("lease")?).or_default().push(row);
        }
        let machines =
            self.sorted(MACHINES, "id", |row| Ok((machine(row)?, row.get::<Option<String>>("lease")?)));
        for (mut machine, lease) in machines.await? {
            // An import refuses a conflict that is not marked, and this one is in the data already.
            machine.status = machine
                .machine
                .as_deref()
                .filter(|id| conflicting.contains(*id))
                .map(|_| Status::Conflicting);
            match lease.and_then(|lease| by_lease.remove(&Some(lease))) {
                Some(held) => held.iter().try_for_each(|row| addresses(row, &machine, &names, &mut lines))?,
                None => lines.push(machine),
            }
        }
        for row in by_lease.get(&None).into_iter().flatten() {
            addresses(row, &Line::default(), &names, &mut lines)?;
        }
        for ((owner, label), contents) in records {
            lines.extend(record_lines(&owner, &label, contents)?);
        }
        Ok(lines)
    }

    /// Sorted here, since the order of text in PostgreSQL depends on its locale.
    async fn sorted<T>(
        &mut self,
        query: &'static str,
        by: &str,
        read: fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.rows(sql!(query)).await?;
        let keyed = rows.iter().map(|row| Ok((row.get::<String>(by)?, read(row)?)));
        Ok(keyed.collect::<Result<BTreeMap<_, _>>>()?.into_values().collect())
    }

    async fn names(&mut self, records: &BTreeMap<(String, String), Contents>) -> Result<Names> {
        let mut names = Names::new();
        for row in self.rows(sql!("SELECT address, name FROM ptrs")).await? {
            names.entry(row.get("address")?).or_default().0 = checked(&row, "name")?;
        }
        for ((_, label), contents) in records.iter().filter(|((owner, _), _)| owner != OPERATOR) {
            for address in contents.iter().filter_map(Rdata::address) {
                names.entry(address).or_default().1.push(parsed(label, "label")?);
            }
        }
        Ok(names)
    }
}

fn site(row: &Row) -> Result<Line> {
    Ok(read!(row => Line {
        uplink_gbps, gateway4, gateway6;
        site: checked(row, "id")?, country: checked(row, "country")?, city: checked(row, "city")?,
        site_region: checked(row, "region")?, ..Line::default()
    }))
}

fn pool(row: &Row) -> Result<Line> {
    let status = row.get::<bool>("draining")?.then_some(Status::Draining);
    Ok(Line {
        site: checked(row, "site")?,
        pool: row.get("prefix")?,
        reverse_zone: checked(row, "reverse_zone")?,
        status,
        ..Line::default()
    })
}

fn customer(row: &Row) -> Result<Line> {
    let (customer_name, customer_ref) = (checked(row, "name")?, checked(row, "external_ref")?);
    Ok(Line { customer: checked(row, "id")?, customer_name, customer_ref, ..Line::default() })
}

/// A line for each record of a name, but for a customer's addresses.
fn record_lines(owner: &str, label: &str, contents: Contents) -> Result<Vec<Line>> {
    let labels = Some(vec![parsed(label, "label")?]);
    let name = match owner {
        OPERATOR => Line { domain_records: labels, ..Line::default() },
        customer => Line { customer: Some(parsed(customer, "owner")?), records: labels, ..Line::default() },
    };
    let lines = contents.into_iter().filter_map(|rdata| match rdata {
        Rdata::Address(_) if owner != OPERATOR => None,
        Rdata::Txt(text) => Some(Line { txt: Some(text), ..name.clone() }),
        other => Some(Line { rdata: Some(other), ..name.clone() }),
    });
    Ok(lines.collect())
}

fn machine(row: &Row) -> Result<Line> {
    Ok(read!(row => Line {
        port_gbps, vlan, next_hop4, next_hop6;
        site: checked(row, "site")?,
        machine: checked(row, "id")?,
        sku: checked(row, "sku")?,
        macs: Some(row.get::<Vec<Mac>>("macs")?).filter(|macs| !macs.is_empty()),
        customer: checked(row, "customer")?,
        lease_start: row.get("started_at")?,
        lease_ref: checked(row, "external_ref")?,
        ..Line::default()
    }))
}

/// A line for each address of the unit that has names, or else one for the unit.
fn addresses(row: &Row, machine: &Line, names: &Names, lines: &mut Vec<Line>) -> Result<()> {
    let unit: Unit = row.get("unit")?;
    let mut line = Line { address: Some(unit.address()), ..machine.clone() };
    let servers = row.get::<Option<Vec<String>>>("nameservers")?;
    line.nameservers =
        servers.map(|servers| servers.iter().filter_map(|server| server.parse().ok()).collect());
    if machine.machine.is_some() {
        line.smtp = Some(row.get("smtp")?);
        line.note = checked(row, "smtp_reason")?.filter(|_| line.smtp != Some(SmtpState::Closed));
    } else if let Some(reason) = checked(row, "reserved")? {
        (line.status, line.note) = (Some(Status::Reserved), Some(reason));
    } else {
        (line.status, line.note) = (Some(Status::Held), checked(row, "hold")?);
    }
    let before = lines.len();
    lines.extend(names.range(unit.address()..=unit.prefix().broadcast()).map(|(address, (ptr, labels))| {
        Line {
            address: Some(*address),
            ptr: ptr.clone(),
            records: Some(labels.clone()).filter(|labels| !labels.is_empty()),
            ..line.clone()
        }
    }));
    if lines.len() == before {
        lines.push(line);
    }
    Ok(())
}
