//! Reverse records.

use std::net::IpAddr;

use glacis_model::{
    names::{APEX, HostName},
    net::Unit,
    rdata::Rdata,
};
use glacis_store::{Db, Feed};
use glacis_wire::{
    api::{
        Page, Paging,
        record::{Confirmation, MAX_PTRS_PER_PREFIX, Ptr},
        token::Role,
    },
    dns_state::{DnsEntry, DnsKey, OPERATOR, Settings},
    problem::{Code, Problem},
};
use serde_json::json;

use crate::{Change, Control, Result, error::refuse, records::last_label};

/// A PTR with its confirmation, which is known here for a name inside the domain unless that is an alias.
async fn judge_ptr(db: &mut Db, dns: &Settings, address: IpAddr, name: String) -> Result<Ptr> {
    let is_built_in = dns.default_name(address).as_ref() == Some(&name)
        || dns.glue.get(&name).is_some_and(|addresses| addresses.contains(&address));
    let confirmation = match dns.label_of(OPERATOR, &name) {
        None => Confirmation::Unknown,
        Some(_) if is_built_in => Confirmation::Confirmed,
        Some(in_domain) => {
            let part = last_label(in_domain);
            let owner = if db.customer_rows(&[part]).await?.is_empty() { OPERATOR } else { part };
            resolves_to(db, owner, dns.label_of(owner, &name).unwrap_or(APEX), address).await?
        }
    };
    Ok(Ptr { address, name, confirmation })
}

/// Whether the name servers answer for this label with `address`, from its own records or from a wildcard's.
async fn resolves_to(db: &mut Db, owner: &str, label: &str, address: IpAddr) -> Result<Confirmation> {
    let contents = db.contents(owner, label).await?;
    if let Some(Rdata::Cname(_)) = contents.first() {
        return Ok(Confirmation::Unknown);
    }
    if !contents.is_empty() || label == APEX {
        return Ok(contents.contains(&Rdata::Address(address)).into());
    }
    for wildcard in db.wildcards_at(owner, address).await? {
        // A wildcard answers unless the name's ancestor at the wildcard's own depth exists (RFC 4592, 3.3.1).
        let parent = &wildcard[1..];
        if let Some(front) = label.strip_suffix(parent)
            && !db.has_names_from(owner, &format!("{}{parent}", last_label(front))).await?
        {
            return Ok(Confirmation::Confirmed);
        }
    }
    Ok(Confirmation::Unconfirmed)
}

impl Control {
    /// What [`Change::set_ptr`] would answer for this name.
    pub async fn judged_ptr(&self, db: &mut Db, address: IpAddr, name: String) -> Result<Ptr> {
        judge_ptr(db, &self.policy.dns, address, name).await
    }

    /// The PTRs that are set in an address's unit.
    pub async fn ptrs(&self, db: &mut Db, ip: IpAddr, paging: &Paging) -> Result<Page<Ptr>> {
        let (Page { items: names, next_cursor }, mut items) =
            (db.ptr_page(Unit::of(ip), paging).await?, Vec::new());
        for (address, name) in names {
            items.push(self.judged_ptr(db, address, name).await?);
        }
        Ok(Page { items, next_cursor })
    }
}

/// An address that is leased to `customer` or, with none, is reserved.
#[derive(Clone, Copy)]
pub(crate) struct InUse<'a> {
    pub(crate) ip: IpAddr,
    pub(crate) customer: Option<&'a str>,
}

impl InUse<'_> {
    /// Inside the domain, a name must be in the holder's own part, or be the address's default name. `is_customers` tells
    /// whether the part that the name is in is, or was, some customer's.
    pub(crate) fn check_target(
        self,
        dns: &Settings,
        field: &str,
        name: &HostName,
        is_customers: bool,
    ) -> Result<()> {
        if !name.contains('.') {
            return refuse(
                Code::Invalid,
                format!("{field}: {name} is not a full host name such as mail.example.org"),
            );
        }
        let domain = &dns.domain;
        let Some(part) = name.label_below(domain) else { return Ok(()) };
        let detail = match self.customer {
            _ if dns.default_name(self.ip).as_deref() == Some(name) => return Ok(()),
            Some(customer) if customer == part => return Ok(()),
            Some(customer) => {
                format!("inside {domain}, a name for this address must be under {customer}.{domain}")
            }
            None if is_customers => format!("{name} is in a customer's part of {domain}"),
            None => return Ok(()),
        };
        refuse(Code::ForeignName, detail)
    }
}

pub(crate) fn refuse_unused<T>(unit: Unit) -> Result<T> {
    refuse(Code::NotLeased, format!("{unit} is neither leased nor reserved"))
}

/// A /64 takes no PTR while it is delegated, and only so many otherwise.
pub(crate) fn check_room_for_ptr(unit: Unit, is_delegated: bool, others: u64) -> Result<()> {
    if is_delegated {
        return refuse(
            Code::Delegated,
            format!("other name servers answer for {unit}; set the PTR there, or end the delegation"),
        );
    }
    if others >= MAX_PTRS_PER_PREFIX {
        return refuse(
            Code::RecordLimit,
            format!("{unit} has {MAX_PTRS_PER_PREFIX} PTRs, which is the limit"),
        );
    }
    Ok(())
}

impl Change {
    /// The customer that holds the address, or `None` if it is reserved. A customer is told of no address but its own.
    pub(crate) async fn holder_of(&mut self, ip: IpAddr) -> Result<Option<String>> {
        let customer = self.customer_with(ip).await?;
        if self.customer.is_some() && self.customer != customer {
            return Err(Problem::not_found("address", ip).into());
        }
        if customer.is_none() && !self.is_reserved(ip).await? {
            return refuse_unused(Unit::of(ip));
        }
        self.refuse_operators_own(ip, customer.is_some()).map(|()| customer)
    }

    /// The billing system acts for customers, and has no say over the names of the operator's routers.
    fn refuse_operators_own(&self, ip: IpAddr, is_leased: bool) -> Result<()> {
        if self.role == Role::Provisioner && !is_leased {
            return refuse(
                Code::Forbidden,
                format!("{ip} is not leased, so only an operator can change its names"),
            );
        }
        Ok(())
    }

    pub(crate) async fn check_target(
        &mut self,
        field: &str,
        address: InUse<'_>,
        name: &HostName,
    ) -> Result<()> {
        let part = name.label_below(&self.policy.dns.domain).filter(|_| address.customer.is_none());
        let is_customers = !self.rows.customer_rows(part.as_slice()).await?.is_empty();
        address.check_target(&self.policy.dns, field, name, is_customers)
    }

    /// Sets the PTR of a leased or reserved address.
    pub async fn set_ptr(&mut self, ip: IpAddr, name: &HostName) -> Result<Ptr> {
        let (customer, unit) = (self.holder_of(ip).await?, Unit::of(ip));
        self.check_target("name", InUse { ip, customer: customer.as_deref() }, name).await?;
        if ip.is_ipv6() {
            check_room_for_ptr(unit, self.is_delegated(unit).await?, self.count_ptrs_beside(ip).await?)?;
        }
        if self.put_ptr(ip, name).await? {
            self.audit_ptr(ip, name, customer.as_deref());
        }
        judge_ptr(&mut self.rows, &self.policy.dns, ip, name.to_string()).await
    }

    /// Writes and publishes a PTR with no checks, and tells whether that changed it.
    pub(crate) async fn put_ptr(&mut self, ip: IpAddr, name: &str) -> Result<bool> {
        let is_news = self.save_ptr(ip, name).await?;
        if is_news {
            self.announce_ptr(ip, name);
        }
        Ok(is_news)
    }

    pub(crate) fn announce_ptr(&mut self, address: IpAddr, name: &str) {
        self.announce(Feed::Dns, DnsEntry::Ptr { address, name: name.to_owned() });
        self.touch_reverse_zones(Unit::of(address));
    }

    pub(crate) fn audit_ptr(&mut self, ip: IpAddr, name: &str, customer: Option<&str>) {
        self.audit("ptr.set", &ip.to_string(), &json!({"name": name, "customer": customer, "address": ip}));
    }

    pub async fn delete_ptr(&mut self, ip: IpAddr) -> Result<()> {
        let customer = self.customer_with(ip).await?;
        self.refuse_operators_own(ip, customer.is_some())?;
        if self.remove_ptr(ip).await? {
            self.withdraw(Feed::Dns, DnsKey::Ptr(ip));
            self.touch_reverse_zones(Unit::of(ip));
            self.audit("ptr.delete", &ip.to_string(), &json!({"customer": customer, "address": ip}));
        }
        Ok(())
    }

    /// Leaves the unit with nothing in reverse DNS but its default name.
    pub(crate) async fn withdraw_ptrs(&mut self, unit: Unit) -> Result<()> {
        self.withdraw_delegation(unit).await?;
        for address in self.remove_ptrs_in(unit).await? {
            self.withdraw(Feed::Dns, DnsKey::Ptr(address));
            self.touch_reverse_zones(unit);
        }
        Ok(())
    }
}
