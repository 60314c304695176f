//! Customers' forward records.

use std::{collections::BTreeSet, net::IpAddr};

use glacis_model::{
    api::{
        Page, Paging,
        record::{ForwardRecord, MAX_ADDRESSES_PER_RECORD, MAX_RECORDS_PER_CUSTOMER},
    },
    dns_state::{DnsEntry, DnsKey, Record},
    names::Label,
    net::Unit,
    problem::{Code, Problem},
};
use serde_json::json;

use crate::{
    Change, Db, Feed, Result,
    sql::{Sql, page},
};

impl Db {
    pub async fn record(&mut self, customer: &str, label: &str) -> Result<ForwardRecord> {
        let record = self.record_or_empty(customer, label).await?;
        if record.addresses.is_empty() {
            return Err(Problem::not_found("record", record.name).into());
        }
        Ok(record)
    }

    pub async fn records(&mut self, customer: &str, paging: &Paging) -> Result<Page<ForwardRecord>> {
        let labels = sql!("SELECT DISTINCT label FROM records WHERE customer = $1", customer);
        let mut records = Vec::new();
        for label in
            self.all::<String>(labels.paged::<String>("label", paging)?, |row| row.get("label")).await?
        {
            records.push(self.record_or_empty(customer, &label).await?);
        }
        Ok(page(records, paging, |record| record.label.clone()))
    }

    async fn record_or_empty(&mut self, customer: &str, label: &str) -> Result<ForwardRecord> {
        let sql = sql!(
            "SELECT address FROM records WHERE customer = $1 AND label = $2 ORDER BY address",
            customer,
            label
        );
        let addresses = self.all(sql, |row| row.get("address")).await?;
        Ok(ForwardRecord { label: label.to_owned(), name: self.record_name(customer, label), addresses })
    }

    fn record_name(&self, customer: &str, label: &str) -> String {
        format!("{label}.{customer}.{}", self.policy().dns.domain)
    }
}

impl Change {
    /// Points a name at addresses that the customer holds.
    pub async fn set_record(
        &mut self,
        customer: &str,
        label: &Label,
        addresses: &[IpAddr],
    ) -> Result<ForwardRecord> {
        self.customer(customer).await?;
        let addresses: BTreeSet<IpAddr> = addresses.iter().map(IpAddr::to_canonical).collect();
        if !(1..=MAX_ADDRESSES_PER_RECORD).contains(&addresses.len()) {
            let detail = format!("addresses: a record has 1 to {MAX_ADDRESSES_PER_RECORD}");
            return Err(Code::Invalid.because(detail).into());
        }
        let name = self.record_name(customer, label);
        if name.len() > 253 {
            return Err(Code::Invalid.because(format!("{name} is longer than 253 characters")).into());
        }
        for address in &addresses {
            let held = "SELECT 1 FROM addresses a JOIN leases l ON l.id = a.lease WHERE a.unit = $1 AND l.customer = $2";
            if !self.exists(sql!(held, Unit::of(*address), customer)).await? {
                return Err(Code::ForeignAddress
                    .because(format!("{customer} does not hold {address}"))
                    .into());
            }
        }
        self.run(sql!("DELETE FROM records WHERE customer = $1 AND label = $2", customer, label)).await?;
        let others = sql!("SELECT COUNT(DISTINCT label) AS n FROM records WHERE customer = $1", customer);
        if self.count(others).await? >= MAX_RECORDS_PER_CUSTOMER {
            let detail = format!("{customer} has {MAX_RECORDS_PER_CUSTOMER} names, which is the limit");
            return Err(Code::RecordLimit.because(detail).into());
        }
        let rows =
            addresses.iter().map(|address| values![customer, label, address, Unit::of(*address)]).collect();
        self.insert("INSERT INTO records (customer, label, address, unit) VALUES", rows, "").await?;
        if self.publish_record(customer, label).await? {
            self.audit("record.set", &name, &json!({"customer": customer, "addresses": addresses})).await?;
        }
        self.record(customer, label).await
    }

    pub async fn delete_record(&mut self, customer: &str, label: &str) -> Result<()> {
        self.customer(customer).await?;
        self.run(sql!("DELETE FROM records WHERE customer = $1 AND label = $2", customer, label)).await?;
        if self.publish_record(customer, label).await? {
            let name = self.record_name(customer, label);
            self.audit("record.delete", &name, &json!({"customer": customer})).await?;
        }
        Ok(())
    }

    /// Takes a unit's addresses out of all records; one that is left with none goes.
    pub(crate) async fn withdraw_from_records(&mut self, unit: Unit) -> Result<()> {
        self.publish_records(sql!("DELETE FROM records WHERE unit = $1 RETURNING customer, label", unit))
            .await
    }

    /// Publishes the records whose `customer` and `label` a statement gives.
    pub(crate) async fn publish_records(&mut self, which: Sql) -> Result<()> {
        let names =
            self.all::<(String, String)>(which, |row| Ok((row.get("customer")?, row.get("label")?))).await?;
        for (customer, label) in BTreeSet::from_iter(names) {
            self.publish_record(&customer, &label).await?;
        }
        Ok(())
    }

    /// Tells the name servers what a name holds now, and whether that is news.
    async fn publish_record(&mut self, customer: &str, label: &str) -> Result<bool> {
        let ForwardRecord { name, addresses, .. } = self.record_or_empty(customer, label).await?;
        let changed = if addresses.is_empty() {
            self.retract(Feed::Dns, DnsKey::Record(name)).await?
        } else {
            self.publish(Feed::Dns, DnsEntry::Record(Record { name, addresses, txt: Vec::new() })).await?
        };
        if changed {
            self.touch_forward_zone();
        }
        Ok(changed)
    }
}
