//! Customers' forward records.

use std::{collections::BTreeSet, net::IpAddr};

use glacis_model::{
    names::{HostName, RecordLabel},
    net::Unit,
};
use glacis_store::Feed;
use glacis_wire::{
    api::record::{
        ForwardRecord, MAX_ADDRESSES_PER_RECORD, MAX_RECORDS_PER_CUSTOMER, MAX_TXT_BYTES, MAX_TXT_PER_RECORD,
        SetRecord,
    },
    dns_state::{DnsEntry, DnsKey, Record},
    problem::Code,
};
use serde_json::json;

use crate::{Change, Result, error::refuse};

/// What a customer has that bears on a record.
pub(crate) struct Standing {
    /// One of the record's addresses that the customer does not hold.
    pub(crate) foreign: Option<IpAddr>,
    pub(crate) has_lease: bool,
    pub(crate) other_names: u64,
}

impl Standing {
    pub(crate) fn check(&self, customer: &str) -> Result<()> {
        if let Some(address) = self.foreign {
            return refuse(Code::ForeignAddress, format!("{customer} does not hold {address}"));
        }
        if !self.has_lease {
            return refuse(Code::NotLeased, format!("{customer} has no running lease, so it has no names"));
        }
        if self.other_names >= MAX_RECORDS_PER_CUSTOMER {
            return refuse(
                Code::RecordLimit,
                format!("{customer} has {MAX_RECORDS_PER_CUSTOMER} names, which is the limit"),
            );
        }
        Ok(())
    }
}

/// Refuses what a name cannot have, whoever asks.
pub(crate) fn check_record(name: &str, label: &str, set: &SetRecord) -> Result<()> {
    let detail = if name.len() > 253 {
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
        return Ok(());
    };
    refuse(Code::Invalid, detail)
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
        let name = self.policy.dns.record_name(customer, label);
        check_record(&name, label, set)?;
        let (addresses, mut foreign) =
            (BTreeSet::from_iter(set.addresses.iter().map(IpAddr::to_canonical)), None);
        for address in &addresses {
            if foreign.is_none() && !self.is_held_by(customer, Unit::of(*address)).await? {
                foreign = Some(*address);
            }
        }
        let has_lease = self.has_running_lease(customer).await?;
        Standing { foreign, has_lease, other_names: self.count_names_beside(customer, label).await? }
            .check(customer)?;
        self.put_record(customer, label, &addresses, &set.txt.iter().cloned().collect()).await?;
        if set.ptr {
            let host: HostName =
                name.parse().map_err(|why| Code::Invalid.because(format!("label: {why}")))?;
            for address in addresses {
                self.set_ptr(address, &host).await?;
            }
        }
        Ok(self.record(customer, label).await?)
    }

    pub(crate) async fn put_record(
        &mut self,
        customer: &str,
        label: &str,
        addresses: &BTreeSet<IpAddr>,
        txt: &BTreeSet<String>,
    ) -> Result<()> {
        self.save_record(customer, label, addresses, txt).await?;
        if self.publish_record(customer, label).await? {
            let name = self.policy.dns.record_name(customer, label);
            self.audit(
                "record.set",
                &name,
                &json!({"customer": customer, "addresses": addresses, "txt": txt}),
            );
        }
        Ok(())
    }

    pub async fn delete_record(&mut self, customer: &str, label: &str) -> Result<()> {
        self.customer(customer).await?;
        self.save_record(customer, label, &BTreeSet::new(), &BTreeSet::new()).await?;
        if self.publish_record(customer, label).await? {
            let name = self.policy.dns.record_name(customer, label);
            self.audit("record.delete", &name, &json!({"customer": customer}));
        }
        Ok(())
    }

    /// Takes a unit's addresses out of all records. A name that is left with none goes, with its TXT records.
    pub(crate) async fn withdraw_from_records(&mut self, unit: Unit) -> Result<()> {
        let names = self.remove_from_records(unit).await?;
        self.publish_records(names).await
    }

    /// Names with only TXT records belong to no one lease, so they go with the customer's last.
    pub(crate) async fn withdraw_texts_if_no_lease(&mut self, customer: &str) -> Result<()> {
        if self.has_running_lease(customer).await? {
            return Ok(());
        }
        let names = self.remove_texts_of(customer).await?;
        self.publish_records(names).await
    }

    /// Publishes the records of these customers and labels.
    pub(crate) async fn publish_records(&mut self, names: Vec<(String, String)>) -> Result<()> {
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
