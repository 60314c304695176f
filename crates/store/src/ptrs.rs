//! Reverse records.

use std::net::IpAddr;

use glacis_model::{names::HostName, net::Unit};
use glacis_wire::{
    api::{
        Page, Paging,
        address::Address,
        record::{Confirmation, MAX_PTRS_PER_PREFIX, Ptr},
    },
    dns_state::{DnsEntry, DnsKey},
    problem::Code,
};
use serde_json::json;

use crate::{Change, Db, Feed, Result, sql::page};

impl Db {
    /// The PTRs that were set in the unit of `ip`.
    pub async fn ptrs(&mut self, ip: IpAddr, paging: &Paging) -> Result<Page<Ptr>> {
        let sql =
            sql!("SELECT * FROM ptrs WHERE unit = $1", Unit::of(ip)).paged::<IpAddr>("address", paging)?;
        let mut ptrs = Vec::new();
        for row in self.rows(sql).await? {
            ptrs.push(self.judged_ptr(row.get("address")?, row.get("name")?).await?);
        }
        Ok(page(ptrs, paging, |ptr| ptr.address.to_string()))
    }

    /// A PTR with its confirmation, which is known here for any name inside the domain.
    pub async fn judged_ptr(&mut self, address: IpAddr, name: String) -> Result<Ptr> {
        let dns = &self.policy().dns;
        let is_operators = self.default_name(address).as_ref() == Some(&name)
            || dns.glue.get(&name).is_some_and(|addresses| addresses.contains(&address));
        let confirmation = match format!(".{name}").strip_suffix(&format!(".{}", dns.domain)) {
            None => Confirmation::Unknown,
            Some(front) => {
                let (label, customer) = front.trim_start_matches('.').rsplit_once('.').unwrap_or_default();
                let record = "SELECT 1 FROM records WHERE customer = $1 AND label = $2 AND address = $3";
                (is_operators || self.exists(sql!(record, customer, label, address)).await?).into()
            }
        };
        Ok(Ptr { address, name, confirmation })
    }

    /// The address without its reputation, if it is leased or reserved.
    pub(crate) async fn address_in_use(&mut self, ip: IpAddr) -> Result<Address> {
        let address = self.bare_address(ip).await?;
        if address.lease.is_none() && !self.is_reserved(ip).await? {
            return Err(Code::NotLeased
                .because(format!("{} is neither leased nor reserved", Unit::of(ip)))
                .into());
        }
        Ok(address)
    }

    /// Inside the domain, a name must be in the holder's own part, or the address's default name.
    pub(crate) async fn check_target(
        &mut self,
        field: &str,
        address: &Address,
        name: &HostName,
    ) -> Result<()> {
        if !name.contains('.') {
            let detail = format!("{field}: {name} is not a full host name such as mail.example.org");
            return Err(Code::Invalid.because(detail).into());
        }
        let domain = self.policy().dns.domain.clone();
        let Some(part) = name.label_below(&domain) else { return Ok(()) };
        let detail = match &address.customer {
            _ if self.default_name(address.address).as_deref() == Some(name) => return Ok(()),
            Some(customer) if customer == part => return Ok(()),
            Some(customer) => {
                format!("inside {domain}, a name for this address must be under {customer}.{domain}")
            }
            None if self.exists(sql!("SELECT 1 FROM customers WHERE id = $1", part)).await? => {
                format!("{name} is in a customer's part of {domain}")
            }
            None => return Ok(()),
        };
        Err(Code::ForeignName.because(detail).into())
    }
}

impl Change {
    /// Sets the PTR of a leased or reserved address.
    pub async fn set_ptr(&mut self, ip: IpAddr, name: &HostName) -> Result<Ptr> {
        let address = self.address_in_use(ip).await?;
        self.check_target("name", &address, name).await?;
        if ip.is_ipv6() {
            self.check_room_for_ptr(ip).await?;
        }
        if self.put_ptr(ip, name).await? {
            self.audit("ptr.set", &ip.to_string(), &json!({"name": name, "customer": address.customer}))
                .await?;
        }
        self.judged_ptr(ip, name.to_string()).await
    }

    /// A /64 takes no PTR while it is delegated, and only so many otherwise.
    async fn check_room_for_ptr(&mut self, ip: IpAddr) -> Result<()> {
        let unit = Unit::of(ip);
        if self.is_delegated(unit).await? {
            let detail =
                format!("other name servers answer for {unit}; set the PTR there, or end the delegation");
            return Err(Code::Delegated.because(detail).into());
        }
        let others = sql!("SELECT COUNT(*) AS n FROM ptrs WHERE unit = $1 AND address <> $2", unit, ip);
        if self.count(others).await? >= MAX_PTRS_PER_PREFIX {
            let detail = format!("{unit} has {MAX_PTRS_PER_PREFIX} PTRs, which is the limit");
            return Err(Code::RecordLimit.because(detail).into());
        }
        Ok(())
    }

    /// Writes and publishes a PTR with no checks, and tells whether that changed it.
    pub(crate) async fn put_ptr(&mut self, ip: IpAddr, name: &str) -> Result<bool> {
        let put = "INSERT INTO ptrs (address, unit, name) VALUES ($1, $2, $3) ON CONFLICT (address) DO UPDATE SET name = $3";
        self.run(sql!(put, ip, Unit::of(ip), name)).await?;
        let changed = self.publish(Feed::Dns, DnsEntry::Ptr { address: ip, name: name.to_owned() }).await?;
        if changed {
            self.touch_reverse_zone(ip).await?;
        }
        Ok(changed)
    }

    pub async fn delete_ptr(&mut self, ip: IpAddr) -> Result<()> {
        let customer = self.bare_address(ip).await?.customer;
        if self.run(sql!("DELETE FROM ptrs WHERE address = $1", ip)).await? > 0 {
            self.retract(Feed::Dns, DnsKey::Ptr(ip)).await?;
            self.touch_reverse_zone(ip).await?;
            self.audit("ptr.delete", &ip.to_string(), &json!({"customer": customer})).await?;
        }
        Ok(())
    }

    /// Leaves the unit with nothing in reverse DNS but its default name.
    pub(crate) async fn withdraw_ptrs(&mut self, unit: Unit) -> Result<()> {
        self.withdraw_delegation(unit).await?;
        let delete = sql!("DELETE FROM ptrs WHERE unit = $1 RETURNING address", unit);
        let addresses: Vec<IpAddr> = self.all(delete, |row| row.get("address")).await?;
        if !addresses.is_empty() {
            self.touch_reverse_zone(unit.address()).await?;
        }
        for address in addresses {
            self.retract(Feed::Dns, DnsKey::Ptr(address)).await?;
        }
        Ok(())
    }
}
