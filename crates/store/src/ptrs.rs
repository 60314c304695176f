//! Reverse records.

use std::net::IpAddr;

use glacis_model::{
    api::{
        Page, Paging,
        address::Address,
        record::{MAX_PTRS_PER_PREFIX, Ptr},
    },
    dns_state::{DnsEntry, DnsKey},
    names::HostName,
    net::Unit,
    problem::Code,
};
use serde_json::json;

use crate::{Change, Db, Feed, Result, sql::page};

impl Db {
    /// The PTRs that were set in the unit of `ip`.
    pub async fn ptrs(&mut self, ip: IpAddr, paging: &Paging) -> Result<Page<Ptr>> {
        let sql =
            sql!("SELECT * FROM ptrs WHERE unit = $1", Unit::of(ip)).paged::<IpAddr>("address", paging)?;
        let ptrs = self.all(sql, |row| Ok(read!(row => Ptr { address, name }))).await?;
        Ok(page(ptrs, paging, |ptr| ptr.address.to_string()))
    }

    /// Inside the domain, a name must be in the holder's own part, or the address's default name.
    async fn check_ptr_name(&mut self, address: &Address, name: &HostName) -> Result<()> {
        if !name.contains('.') {
            let detail = format!("name: {name} is not a full host name such as mail.example.org");
            return Err(Code::Invalid.because(detail).into());
        }
        let domain = self.policy().dns.domain.clone();
        let Some(part) = name.label_below(&domain) else { return Ok(()) };
        let detail = match &address.customer {
            _ if self.default_name(address.address).as_deref() == Some(name) => return Ok(()),
            Some(customer) if customer == part => return Ok(()),
            Some(customer) => {
                format!("inside {domain}, a PTR of this address must point under {customer}.{domain}")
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
        let (address, unit) = (self.address(ip).await?, Unit::of(ip));
        if address.lease.is_none() && !self.is_reserved(ip).await? {
            return Err(Code::NotLeased.because(format!("{unit} is neither leased nor reserved")).into());
        }
        self.check_ptr_name(&address, name).await?;
        let others = sql!("SELECT COUNT(*) AS n FROM ptrs WHERE unit = $1 AND address <> $2", unit, ip);
        if self.count(others).await? >= MAX_PTRS_PER_PREFIX {
            let detail = format!("{unit} has {MAX_PTRS_PER_PREFIX} PTRs, which is the limit");
            return Err(Code::RecordLimit.because(detail).into());
        }
        if self.put_ptr(ip, name).await? {
            self.audit("ptr.set", &ip.to_string(), &json!({"name": name, "customer": address.customer}))
                .await?;
        }
        Ok(Ptr { address: ip, name: name.to_string() })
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
        let customer = self.address(ip).await?.customer;
        if self.run(sql!("DELETE FROM ptrs WHERE address = $1", ip)).await? > 0 {
            self.retract(Feed::Dns, DnsKey::Ptr(ip)).await?;
            self.touch_reverse_zone(ip).await?;
            self.audit("ptr.delete", &ip.to_string(), &json!({"customer": customer})).await?;
        }
        Ok(())
    }

    pub(crate) async fn withdraw_ptrs(&mut self, unit: Unit) -> Result<()> {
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
