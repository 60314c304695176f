//! Reverse zones of /64s that their holders serve themselves.

use std::{collections::BTreeSet, net::IpAddr};

use glacis_model::{
    names::HostName,
    net::{Unit, reverse_zones},
};
use glacis_wire::{
    api::record::{Delegation, MAX_NAMESERVERS},
    dns_state::{DnsEntry, DnsKey},
    problem::{Code, Problem},
};
use ipnet::IpNet;
use serde_json::json;

use crate::{Change, Db, Feed, Result};

impl Db {
    pub async fn delegation(&mut self, ip: IpAddr) -> Result<Delegation> {
        let unit = Unit::of(ip);
        let row = self.row(sql!("SELECT * FROM delegations WHERE unit = $1", unit)).await?;
        let row = row.ok_or_else(|| Problem::not_found("delegation of", unit))?;
        let (zone, prefix) = reverse_zones(unit.prefix()).swap_remove(0);
        Ok(read!(row => Delegation { nameservers; prefix, zone }))
    }

    pub(crate) async fn is_delegated(&mut self, unit: Unit) -> Result<bool> {
        self.exists(sql!("SELECT 1 FROM delegations WHERE unit = $1", unit)).await
    }
}

impl Change {
    /// The /64's PTRs are kept, and are served again when the delegation ends.
    pub async fn set_delegation(&mut self, ip: IpAddr, nameservers: &[HostName]) -> Result<Delegation> {
        let (address, unit) = (self.address_in_use(ip).await?, Unit::of(ip));
        let IpNet::V6(prefix) = unit.prefix() else {
            return Err(Code::Invalid
                .because("only the reverse zone of an IPv6 /64 can be delegated")
                .into());
        };
        if self.exists(sql!("SELECT 1 FROM zones WHERE served = 1 AND prefix = $1", unit.prefix())).await? {
            let detail = format!(
                "{unit} is a zone of its own, because its pool is smaller than a /60; only the parent of that zone can delegate it"
            );
            return Err(Code::Invalid.because(detail).into());
        }
        let nameservers = BTreeSet::from_iter(nameservers);
        if !(1..=MAX_NAMESERVERS).contains(&nameservers.len()) {
            return Err(Code::Invalid
                .because(format!("nameservers: expected 1 to {MAX_NAMESERVERS} names"))
                .into());
        }
        for server in &nameservers {
            if server.ends_with(".arpa") || self.policy().dns.nameservers.contains(&server.to_string()) {
                return Err(Code::Invalid
                    .because(format!("nameservers: {server} cannot serve this zone"))
                    .into());
            }
            self.check_target("nameservers", &address, server).await?;
        }
        let nameservers = Vec::from_iter(nameservers.iter().map(ToString::to_string));
        let put = "INSERT INTO delegations VALUES ($1, $2) ON CONFLICT (unit) DO UPDATE SET nameservers = $2";
        self.run(sql!(put, unit, nameservers)).await?;
        let detail = json!({"nameservers": nameservers, "customer": address.customer});
        if self.publish(Feed::Dns, DnsEntry::Delegation { prefix, nameservers }).await? {
            self.touch_reverse_zone(ip).await?;
            self.audit("delegation.set", &unit.to_string(), &detail).await?;
        }
        self.delegation(ip).await
    }

    pub async fn delete_delegation(&mut self, ip: IpAddr) -> Result<()> {
        let (customer, unit) = (self.address(ip).await?.customer, Unit::of(ip));
        if self.withdraw_delegation(unit).await? {
            self.audit("delegation.delete", &unit.to_string(), &json!({"customer": customer})).await?;
        }
        Ok(())
    }

    /// Tells whether there was one.
    pub(crate) async fn withdraw_delegation(&mut self, unit: Unit) -> Result<bool> {
        let IpNet::V6(prefix) = unit.prefix() else { return Ok(false) };
        if self.run(sql!("DELETE FROM delegations WHERE unit = $1", unit)).await? == 0 {
            return Ok(false);
        }
        self.touch_reverse_zone(unit.address()).await?;
        self.retract(Feed::Dns, DnsKey::Delegation(prefix)).await
    }
}
