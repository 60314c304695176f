//! Customers' forward records.

use std::{collections::BTreeSet, net::IpAddr};

use glacis_model::{
    names::{HostName, RecordLabel},
    net::Unit,
};
use glacis_wire::{
    api::{
        Page, Paging,
        record::{
            ForwardRecord, MAX_ADDRESSES_PER_RECORD, MAX_RECORDS_PER_CUSTOMER, MAX_TXT_BYTES,
            MAX_TXT_PER_RECORD, SetRecord,
        },
    },
    dns_state::{DnsEntry, DnsKey, Record},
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
        if record.addresses.is_empty() && record.txt.is_empty() {
            return Err(Problem::not_found("record", record.name).into());
        }
        Ok(record)
    }

    pub async fn records(&mut self, customer: &str, paging: &Paging) -> Result<Page<ForwardRecord>> {
        let labels = sql!("SELECT label FROM forward_names WHERE customer = $1", customer);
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
        let txt = sql!("SELECT txt FROM texts WHERE customer = $1 AND label = $2", customer, label);
        let txt = self.all(txt, |row| row.get("txt")).await?.pop().unwrap_or_default();
        Ok(ForwardRecord { label: label.to_owned(), name: self.record_name(customer, label), addresses, txt })
    }

    fn record_name(&self, customer: &str, label: &str) -> String {
        format!("{label}.{customer}.{}", self.policy().dns.domain)
    }
}

/// What a customer holds; the query ends in its `WHERE`.
const HELD: &str =
    "SELECT 1 FROM addresses a JOIN leases l ON l.id = a.lease WHERE l.ended_at IS NULL AND l.customer = $1";

/// Why a name cannot have these records, whoever asks.
fn fault(name: &str, label: &str, set: &SetRecord) -> Option<String> {
    Some(if name.len() > 253 {
        "label: the whole name is longer than 253 characters".to_owned()
    } else if set.addresses.is_empty() && (set.txt.is_empty() || set.ptr) {
        "addresses: a record needs at least one, unless it has txt and no ptr".to_owned()
    } else if set.addresses.len() > MAX_ADDRESSES_PER_RECORD {
        format!("addresses: a record has at most {MAX_ADDRESSES_PER_RECORD}")
    } else if !set.addresses.is_empty() && label.contains(['.', '_']) {
        format!("label: {label} has a dot or an underscore, so it can have txt but no addresses")
    } else if set.txt.len() > MAX_TXT_PER_RECORD
        || set.txt.iter().map(String::len).sum::<usize>() > MAX_TXT_BYTES
    {
        format!("txt: a record has at most {MAX_TXT_PER_RECORD}, of {MAX_TXT_BYTES} bytes in all")
    } else if set.txt.iter().any(|text| text.is_empty() || text.contains(char::is_control)) {
        "txt: a text is empty, or has a line break or another control character".to_owned()
    } else {
        return None;
    })
}

impl Change {
    /// Replaces all that a name has. Its addresses must be the customer's.
    pub async fn set_record(
        &mut self,
        customer: &str,
        label: &RecordLabel,
        set: &SetRecord,
    ) -> Result<ForwardRecord> {
        self.customer(customer).await?;
        let (name, label) = (self.record_name(customer, label), &**label);
        if let Some(detail) = fault(&name, label, set) {
            return Err(Code::Invalid.because(detail).into());
        }
        let addresses: BTreeSet<IpAddr> = set.addresses.iter().map(IpAddr::to_canonical).collect();
        for address in &addresses {
            if !self.exists(sql!(HELD, customer).bind("AND a.unit =", Unit::of(*address))).await? {
                return Err(Code::ForeignAddress
                    .because(format!("{customer} does not hold {address}"))
                    .into());
            }
        }
        if !self.exists(sql!(HELD, customer)).await? {
            return Err(Code::NotLeased
                .because(format!("{customer} has no running lease, so it has no names"))
                .into());
        }
        self.clear_record(customer, label).await?;
        let others = sql!("SELECT COUNT(*) AS n FROM forward_names WHERE customer = $1", customer);
        if self.count(others).await? >= MAX_RECORDS_PER_CUSTOMER {
            let detail = format!("{customer} has {MAX_RECORDS_PER_CUSTOMER} names, which is the limit");
            return Err(Code::RecordLimit.because(detail).into());
        }

        let rows =
            addresses.iter().map(|address| values![customer, label, address, Unit::of(*address)]).collect();
        self.insert("INSERT INTO records (customer, label, address, unit) VALUES", rows, "").await?;
        let txt = Vec::from_iter(BTreeSet::from_iter(set.txt.iter().cloned()));
        if !txt.is_empty() {
            self.run(sql!("INSERT INTO texts VALUES ($1, $2, $3)", customer, label, txt)).await?;
        }
        if self.publish_record(customer, label).await? {
            self.audit(
                "record.set",
                &name,
                &json!({"customer": customer, "addresses": addresses, "txt": txt}),
            )
            .await?;
        }
        if set.ptr {
            let host: HostName =
                name.parse().map_err(|why| Code::Invalid.because(format!("label: {why}")))?;
            for address in addresses {
                self.set_ptr(address, &host).await?;
            }
        }
        self.record(customer, label).await
    }

    pub async fn delete_record(&mut self, customer: &str, label: &str) -> Result<()> {
        self.customer(customer).await?;
        self.clear_record(customer, label).await?;
        if self.publish_record(customer, label).await? {
            let name = self.record_name(customer, label);
            self.audit("record.delete", &name, &json!({"customer": customer})).await?;
        }
        Ok(())
    }

    async fn clear_record(&mut self, customer: &str, label: &str) -> Result<()> {
        self.run(sql!("DELETE FROM records WHERE customer = $1 AND label = $2", customer, label)).await?;
        self.run(sql!("DELETE FROM texts WHERE customer = $1 AND label = $2", customer, label))
            .await
            .map(drop)
    }

    /// Takes a unit's addresses out of all records. A name that is left with none goes, with its TXT records.
    pub(crate) async fn withdraw_from_records(&mut self, unit: Unit) -> Result<()> {
        let texts = "DELETE FROM texts WHERE (customer, label) IN (SELECT customer, label FROM records WHERE unit = $1)
            AND NOT EXISTS (SELECT 1 FROM records r WHERE r.customer = texts.customer AND r.label = texts.label AND r.unit <> $1)";
        self.run(sql!(texts, unit)).await?;
        self.publish_records(sql!("DELETE FROM records WHERE unit = $1 RETURNING customer, label", unit))
            .await
    }

    /// Names with only TXT records belong to no one lease, so they go with the customer's last.
    pub(crate) async fn withdraw_texts_if_no_lease(&mut self, customer: &str) -> Result<()> {
        if self.exists(sql!(HELD, customer)).await? {
            return Ok(());
        }
        self.publish_records(sql!(
            "DELETE FROM texts WHERE customer = $1 RETURNING customer, label",
            customer
        ))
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
        let ForwardRecord { name, addresses, txt, .. } = self.record_or_empty(customer, label).await?;
        let changed = if addresses.is_empty() && txt.is_empty() {
            self.retract(Feed::Dns, DnsKey::Record(name)).await?
        } else {
            self.publish(Feed::Dns, DnsEntry::Record(Record { name, addresses, txt })).await?
        };
        if changed {
            self.touch_forward_zone();
        }
        Ok(changed)
    }
}
