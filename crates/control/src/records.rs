//! Forward records. A name's `owner` is a customer's id, or [`OPERATOR`].

use std::{collections::BTreeSet, net::IpAddr};

use glacis_model::{
    names::{APEX, HostName, RecordLabel, default_label_address},
    net::Unit,
    rdata::Rdata,
};
use glacis_store::Feed;
use glacis_wire::{
    api::record::{
        Contents, ForwardRecord, MAX_ADDRESSES_PER_RECORD, MAX_RECORDS_PER_CUSTOMER, MAX_RRSET,
        MAX_TXT_BYTES, MAX_TXT_PER_RECORD, SetRecord,
    },
    dns_state::{DnsEntry, DnsKey, OPERATOR, Record, Settings},
    problem::Code,
};
use ipnet::IpNet;
use serde_json::json;

use crate::{Change, Result, error::refuse};

/// What an owner has that bears on a record.
pub(crate) struct Standing {
    /// One of the record's addresses that the owner may not use.
    pub(crate) foreign: Option<IpAddr>,
    /// For a customer, whether it has a running lease.
    pub(crate) has_lease: bool,
    /// For the operator, whether the name lies in a part of the domain that is or was a customer's.
    pub(crate) is_customers: bool,
    pub(crate) other_names: u64,
}

impl Standing {
    pub(crate) fn check(&self, dns: &Settings, owner: &str, label: &str) -> Result<()> {
        let who = if owner == OPERATOR { "the operator" } else { owner };
        match self.foreign {
            Some(address) if owner == OPERATOR => {
                refuse(Code::NotLeased, format!("{address} is free to be leased to anyone; reserve it first"))
            }
            Some(address) => refuse(Code::ForeignAddress, format!("{owner} does not hold {address}")),
            None if owner == OPERATOR && self.is_customers => {
                let name = dns.record_name(owner, label);
                refuse(Code::ForeignName, format!("{name} is in a customer's part of {}", dns.domain))
            }
            None if owner != OPERATOR && !self.has_lease => {
                refuse(Code::NotLeased, format!("{owner} has no running lease, so it has no names"))
            }
            None if self.other_names >= MAX_RECORDS_PER_CUSTOMER => refuse(
                Code::RecordLimit,
                format!("{who} has {MAX_RECORDS_PER_CUSTOMER} names, which is the limit"),
            ),
            None => Ok(()),
        }
    }
}

/// The last label of a name's own. For a name of the operator's, it is the one directly below the domain.
pub(crate) fn last_label(label: &str) -> &str {
    label.rsplit('.').next().unwrap_or(label)
}

/// Refuses more records than one name can have.
pub(crate) fn check_size<'a>(records: impl Iterator<Item = &'a Rdata> + Clone) -> Result<()> {
    let count = |kinds: &[&str]| records.clone().filter(|rdata| kinds.contains(&rdata.kind())).count();
    let text_bytes = records.clone().map(|rdata| if let Rdata::Txt(text) = rdata { text.len() } else { 0 });
    let detail = if count(&["A", "AAAA"]) > MAX_ADDRESSES_PER_RECORD {
        format!("addresses: a record has at most {MAX_ADDRESSES_PER_RECORD}")
    } else if count(&["TXT"]) > MAX_TXT_PER_RECORD || text_bytes.sum::<usize>() > MAX_TXT_BYTES {
        format!("txt: a record has at most {MAX_TXT_PER_RECORD}, of {MAX_TXT_BYTES} bytes in all")
    } else if let Some(kind) = ["MX", "SRV", "CAA"].into_iter().find(|kind| count(&[kind]) > MAX_RRSET) {
        format!("{}: a record has at most {MAX_RRSET}", kind.to_ascii_lowercase())
    } else {
        return Ok(());
    };
    refuse(Code::Invalid, detail)
}

/// Refuses what a name cannot have, whatever else is in the database.
pub(crate) fn check_record(dns: &Settings, owner: &str, label: &str, contents: &Contents) -> Result<()> {
    check_size(contents.iter())?;
    let (name, has) =
        (dns.record_name(owner, label), |test: &dyn Fn(&Rdata) -> bool| contents.iter().any(test));
    if owner == OPERATOR && default_label_address(last_label(label)).is_some() {
        return refuse(Code::ForeignName, format!("{name} is an address's default name, or lies below one"));
    }
    if dns.nameservers.contains(&name) {
        return refuse(
            Code::ForeignName,
            format!("{name} is a name server, whose addresses are glue in [api]"),
        );
    }
    let is_alias = has(&|rdata| matches!(rdata, Rdata::Cname(_)));
    let mail_servers = contents.iter().filter(|rdata| matches!(rdata, Rdata::Mx(_))).count();
    let detail = if name.len() > 253 {
        "label: the whole name is longer than 253 characters".to_owned()
    } else if label.contains('_') && has(&|rdata| rdata.address().is_some()) {
        format!("label: {label} has an underscore, so it is no host's name and cannot have addresses")
    } else if has(
        &|rdata| matches!(rdata, Rdata::Txt(text) if text.is_empty() || text.contains(char::is_control)),
    ) {
        "txt: a text is empty, or has a line break or another control character".to_owned()
    } else if is_alias && contents.len() > 1 {
        // RFC 2181, 10.1.
        format!("cname: an alias must be the only record of its name, and {name} would have others")
    } else if is_alias && owner == OPERATOR && label == APEX {
        format!("cname: {name} has the SOA and NS records, so it cannot be an alias")
    } else if has(&|rdata| matches!(rdata, Rdata::Cname(target) if **target == name)) {
        format!("cname: {name} cannot be an alias of itself")
    } else if mail_servers > 1 && has(&|rdata| matches!(rdata, Rdata::Mx(mx) if mx.exchange.is_none())) {
        // RFC 7505, 3.
        "mx: a lone dot refuses all mail, so it cannot stand beside a mail server".to_owned()
    } else {
        return Ok(());
    };
    refuse(Code::Invalid, detail)
}

impl Change {
    /// Replaces all that a name has.
    pub async fn set_record(
        &mut self,
        owner: &str,
        label: &RecordLabel,
        set: &SetRecord,
    ) -> Result<ForwardRecord> {
        self.check_owner(owner).await?;
        let records = set.records();
        check_size(records.iter())?;
        let contents = Contents::from_iter(records);
        if contents.is_empty() {
            return refuse(
                Code::Invalid,
                "addresses: a name needs an address, or a txt, mx, cname, srv or caa",
            );
        }
        if set.ptr && set.addresses.is_empty() {
            return refuse(Code::Invalid, "addresses: ptr needs at least one");
        }
        self.replace_record(owner, label, &contents).await?;
        if set.ptr {
            let host = self.policy.dns.record_name(owner, label).parse::<HostName>();
            let host = host.map_err(|why| Code::Invalid.because(format!("ptr: {why}")))?;
            for address in contents.iter().filter_map(Rdata::address) {
                self.set_ptr(address, &host).await?;
            }
        }
        Ok(self.record(owner, label).await?)
    }

    pub async fn delete_record(&mut self, owner: &str, label: &str) -> Result<()> {
        self.check_owner(owner).await?;
        self.replace_record(owner, label, &Contents::new()).await
    }

    async fn check_owner(&mut self, owner: &str) -> Result<()> {
        if owner != OPERATOR {
            self.customer(owner).await?;
        }
        Ok(())
    }

    /// Gives a name these records if the rules allow it. With none, it deletes the name.
    pub(crate) async fn replace_record(
        &mut self,
        owner: &str,
        label: &str,
        contents: &Contents,
    ) -> Result<()> {
        if !contents.is_empty() {
            check_record(&self.policy.dns, owner, label, contents)?;
            self.standing(owner, label, contents).await?.check(&self.policy.dns, owner, label)?;
        } else if self.contents(owner, label).await?.is_empty() {
            return Ok(());
        }
        self.put_record(owner, label, contents).await
    }

    async fn standing(&mut self, owner: &str, label: &str, contents: &Contents) -> Result<Standing> {
        let mut foreign = None;
        for address in Vec::from_iter(contents.iter().filter_map(Rdata::address)) {
            if foreign.is_none() && !self.may_point_at(owner, address).await? {
                foreign = Some(address);
            }
        }
        Ok(Standing {
            foreign,
            has_lease: self.has_running_lease(owner).await?,
            is_customers: owner == OPERATOR && !self.customer_rows(&[last_label(label)]).await?.is_empty(),
            other_names: self.count_names_beside(owner, label).await?,
        })
    }

    /// No name may point at an unused address of a pool, since the address's next holder would get the name with it.
    async fn may_point_at(&mut self, owner: &str, address: IpAddr) -> Result<bool> {
        if owner != OPERATOR {
            return Ok(self.is_held_by(owner, Unit::of(address)).await?);
        }
        Ok(self.pool_around(address).await?.is_none()
            || self.is_reserved(address).await?
            || self.customer_with(address).await?.is_some())
    }

    /// Writes, publishes and logs a name's records, with no checks.
    pub(crate) async fn put_record(&mut self, owner: &str, label: &str, contents: &Contents) -> Result<()> {
        self.save_record(owner, label, contents).await?;
        if !self.publish_record(owner, label, contents.clone()).await? {
            return Ok(());
        }
        let (name, customer) =
            (self.policy.dns.record_name(owner, label), Some(owner).filter(|id| *id != OPERATOR));
        if contents.is_empty() {
            self.audit("record.delete", &name, &json!({"customer": customer}));
        } else {
            let ForwardRecord { addresses, txt, mx, cname, srv, caa, .. } =
                ForwardRecord::new(String::new(), String::new(), contents.clone());
            let detail = json!({
                "customer": customer, "addresses": addresses, "txt": txt, "mx": mx, "cname": cname, "srv": srv, "caa": caa
            });
            self.audit("record.set", &name, &detail);
        }
        Ok(())
    }

    /// Reserves the addresses of a new pool that the operator's names point at already.
    pub(crate) async fn reserve_named_in(&mut self, prefix: IpNet) -> Result<()> {
        for (label, address) in self.addresses_named_in(OPERATOR, prefix).await? {
            if !self.is_reserved(address).await? && self.customer_with(address).await?.is_none() {
                self.reserve(
                    address,
                    &format!("the address of {}", self.policy.dns.record_name(OPERATOR, &label)),
                )
                .await?;
            }
        }
        Ok(())
    }

    /// Takes a unit's addresses out of all records.
    pub(crate) async fn withdraw_from_records(&mut self, unit: Unit) -> Result<()> {
        let names = self.remove_from_records(unit).await?;
        self.publish_records(names).await
    }

    /// Names with no address belong to no one lease, so they go with the customer's last.
    pub(crate) async fn withdraw_names_if_no_lease(&mut self, customer: &str) -> Result<()> {
        if self.has_running_lease(customer).await? {
            return Ok(());
        }
        let names = self.remove_names_of(customer).await?;
        self.publish_records(names).await
    }

    /// Publishes the stored records of these owners and labels.
    pub(crate) async fn publish_records(&mut self, names: Vec<(String, String)>) -> Result<()> {
        for (owner, label) in BTreeSet::from_iter(names) {
            let contents = self.contents(&owner, &label).await?;
            self.publish_record(&owner, &label, contents).await?;
        }
        Ok(())
    }

    /// Tells the name servers what a name holds now, and whether that is news.
    async fn publish_record(&mut self, owner: &str, label: &str, contents: Contents) -> Result<bool> {
        let name = self.policy.dns.record_name(owner, label);
        let changed = if contents.is_empty() {
            self.retract(Feed::Dns, DnsKey::Record(name)).await?
        } else {
            self.publish(Feed::Dns, DnsEntry::Record(Record::new(name, contents))).await?
        };
        if changed {
            self.touch_forward_zone();
        }
        Ok(changed)
    }
}
