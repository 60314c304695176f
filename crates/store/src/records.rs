//! Customers' forward records.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use glacis_model::net::Unit;
use glacis_wire::api::{Page, Paging, record::ForwardRecord};

use crate::{
    Change, Db, Error, Result, Subject,
    sql::{Row, page},
};

/// A customer, and a label in its part of the domain.
type Name = (String, String);

fn read_name(row: &Row) -> Result<Name> {
    Ok((row.get("customer")?, row.get("label")?))
}

impl Db {
    pub async fn record(&mut self, customer: &str, label: &str) -> Result<ForwardRecord> {
        let record = self.record_or_empty(customer, label).await?;
        if record.addresses.is_empty() && record.txt.is_empty() {
            return Err(Error::missing("record", record.name));
        }
        Ok(record)
    }

    pub async fn records(&mut self, customer: &str, paging: &Paging) -> Result<Page<ForwardRecord>> {
        let labels = sql!("SELECT label FROM forward_names WHERE customer = $1", customer)
            .paged::<String>("label", paging)?;
        let mut records = Vec::new();
        for label in self.all::<String>(labels, |row| row.get("label")).await? {
            records.push(self.record_or_empty(customer, &label).await?);
        }
        Ok(page(records, paging, |record| record.label.clone()))
    }

    pub async fn record_or_empty(&mut self, customer: &str, label: &str) -> Result<ForwardRecord> {
        let addresses = sql!(
            "SELECT address FROM records WHERE customer = $1 AND label = $2 ORDER BY address",
            customer,
            label
        );
        let addresses = self.all(addresses, |row| row.get("address")).await?;
        let txt = sql!("SELECT txt FROM texts WHERE customer = $1 AND label = $2", customer, label);
        let txt = self.first(txt, |row| row.get("txt")).await?.unwrap_or_default();
        Ok(ForwardRecord {
            label: label.to_owned(),
            name: self.policy().dns.record_name(customer, label),
            addresses,
            txt,
        })
    }

    /// The addresses and the texts of each name that these customers have.
    pub async fn records_of(
        &mut self,
        customers: &[&str],
    ) -> Result<BTreeMap<Name, (BTreeSet<IpAddr>, BTreeSet<String>)>> {
        let mut records = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
        let addresses = sql!("SELECT * FROM records WHERE customer IN");
        for (name, address) in
            self.rows_among(addresses, customers, |row| Ok((read_name(row)?, row.get("address")?))).await?
        {
            records.entry(name).or_default().0.insert(address);
        }
        let texts = sql!("SELECT * FROM texts WHERE customer IN");
        for (name, txt) in self
            .rows_among(texts, customers, |row| Ok((read_name(row)?, row.get::<Vec<String>>("txt")?)))
            .await?
        {
            records.entry(name).or_default().1.extend(txt);
        }
        Ok(records)
    }

    pub async fn all_forward_names(&mut self) -> Result<Vec<Name>> {
        self.all(sql!("SELECT customer, label FROM forward_names"), read_name).await
    }

    /// How many names the customer has besides `label`.
    pub async fn count_names_beside(&mut self, customer: &str, label: &str) -> Result<u64> {
        self.count(sql!(
            "SELECT COUNT(*) AS n FROM forward_names WHERE customer = $1 AND label <> $2",
            customer,
            label
        ))
        .await
    }

    pub async fn points_at(&mut self, customer: &str, label: &str, address: IpAddr) -> Result<bool> {
        let record = "SELECT 1 FROM records WHERE customer = $1 AND label = $2 AND address = $3";
        self.exists(sql!(record, customer, label, address)).await
    }

    pub async fn is_held_by(&mut self, customer: &str, unit: Unit) -> Result<bool> {
        let held =
            "SELECT 1 FROM addresses a JOIN leases l ON l.id = a.lease WHERE a.unit = $2 AND l.customer = $1";
        self.exists(sql!(held, customer, unit)).await
    }
}

impl Change {
    /// Replaces all that a name has. With no address and no text, that deletes it.
    pub async fn save_record(
        &mut self,
        customer: &str,
        label: &str,
        addresses: &BTreeSet<IpAddr>,
        txt: &BTreeSet<String>,
    ) -> Result<()> {
        self.touch([Subject::names(customer)]);
        self.run(sql!("DELETE FROM records WHERE customer = $1 AND label = $2", customer, label)).await?;
        self.run(sql!("DELETE FROM texts WHERE customer = $1 AND label = $2", customer, label)).await?;
        let rows =
            addresses.iter().map(|address| values![customer, label, address, Unit::of(*address)]).collect();
        self.insert("INSERT INTO records (customer, label, address, unit) VALUES", rows, "").await?;
        if !txt.is_empty() {
            let txt = Vec::from_iter(txt.iter().cloned());
            self.run(sql!("INSERT INTO texts VALUES ($1, $2, $3)", customer, label, txt)).await?;
        }
        Ok(())
    }

    /// Makes each name that points into `old` also point at the same place in `new`.
    pub async fn copy_records(&mut self, old: Unit, new: Unit) -> Result<()> {
        let records = sql!("SELECT * FROM records WHERE unit = $1", old);
        let records = self.all(records, |row| Ok((read_name(row)?, row.get("address")?))).await?;
        let copies = records
            .into_iter()
            .map(|((customer, label), address)| values![customer, label, new.counterpart(address), new]);
        self.insert("INSERT INTO records (customer, label, address, unit) VALUES", copies.collect(), "").await
    }

    /// Takes a unit's addresses out of all records, and gives their names. One that is left with no address goes, with its
    /// texts.
    pub async fn remove_from_records(&mut self, unit: Unit) -> Result<Vec<Name>> {
        let texts = "DELETE FROM texts WHERE (customer, label) IN (SELECT customer, label FROM records WHERE unit = $1)
            AND NOT EXISTS (SELECT 1 FROM records r WHERE r.customer = texts.customer AND r.label = texts.label AND r.unit <> $1)";
        self.run(sql!(texts, unit)).await?;
        self.all(sql!("DELETE FROM records WHERE unit = $1 RETURNING customer, label", unit), read_name).await
    }

    /// Gives the names that had any.
    pub async fn remove_texts_of(&mut self, customer: &str) -> Result<Vec<Name>> {
        self.touch([Subject::names(customer)]);
        self.all(sql!("DELETE FROM texts WHERE customer = $1 RETURNING customer, label", customer), read_name)
            .await
    }
}
