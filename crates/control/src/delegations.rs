//! Reverse zones of /64s that their holders serve themselves.

use std::{collections::BTreeSet, net::IpAddr};

use glacis_model::{
    names::HostName,
    net::{Family, Unit},
};
use glacis_store::Feed;
use glacis_wire::{
    api::record::{Delegation, MAX_NAMESERVERS},
    dns_state::{DnsEntry, DnsKey, Settings},
    problem::Code,
};
use ipnet::IpNet;
use serde_json::json;

use crate::{Change, Result, error::refuse, ptrs::InUse};

/// The name servers in order, if they can serve the unit's reverse zone. `is_zone` tells whether Glacis serves a zone for
/// just that unit. Each server must also pass [`InUse::check_target`].
pub(crate) fn check_delegation(
    dns: &Settings,
    unit: Unit,
    is_zone: bool,
    nameservers: &[HostName],
) -> Result<Vec<String>> {
    if unit.family() == Family::V4 {
        return refuse(Code::Invalid, "only the reverse zone of an IPv6 /64 can be delegated");
    }
    if is_zone {
        let detail = format!(
            "{unit} is a zone of its own, because its pool is smaller than a /60; only the parent of that zone can delegate it"
        );
        return refuse(Code::Invalid, detail);
    }
    let nameservers = BTreeSet::from_iter(nameservers.iter().map(ToString::to_string));
    if !(1..=MAX_NAMESERVERS).contains(&nameservers.len()) {
        return refuse(Code::Invalid, format!("nameservers: expected 1 to {MAX_NAMESERVERS} names"));
    }
    match nameservers.iter().find(|server| server.ends_with(".arpa") || dns.nameservers.contains(server)) {
        Some(server) => refuse(Code::Invalid, format!("nameservers: {server} cannot serve this zone")),
        None => Ok(nameservers.into_iter().collect()),
    }
}

impl Change {
    /// The /64's PTRs are kept, and are served again when the delegation ends.
    pub async fn set_delegation(&mut self, ip: IpAddr, nameservers: &[HostName]) -> Result<Delegation> {
        let (customer, unit) = (self.holder_of(ip).await?, Unit::of(ip));
        let is_zone = !self.zones_for(unit.prefix()).await?.is_empty();
        let servers = check_delegation(&self.policy.dns, unit, is_zone, nameservers)?;
        for server in BTreeSet::from_iter(nameservers) {
            self.check_target("nameservers", InUse { ip, customer: customer.as_deref() }, server).await?;
        }
        self.put_delegation(unit, servers, customer.as_deref()).await?;
        Ok(self.delegation(ip).await?)
    }

    pub(crate) async fn put_delegation(
        &mut self,
        unit: Unit,
        nameservers: Vec<String>,
        customer: Option<&str>,
    ) -> Result<()> {
        let IpNet::V6(prefix) = unit.prefix() else { return Ok(()) };
        self.save_delegation(unit, nameservers.clone()).await?;
        let detail = json!({"nameservers": nameservers, "customer": customer});
        if self.publish(Feed::Dns, DnsEntry::Delegation { prefix, nameservers }).await? {
            self.touch_reverse_zones(unit);
            self.audit("delegation.set", &unit.to_string(), &detail);
        }
        Ok(())
    }

    pub async fn delete_delegation(&mut self, ip: IpAddr) -> Result<()> {
        let (customer, unit) = (self.bare_address(ip).await?.customer, Unit::of(ip));
        if self.withdraw_delegation(unit).await? {
            self.audit("delegation.delete", &unit.to_string(), &json!({"customer": customer}));
        }
        Ok(())
    }

    /// Tells whether there was one.
    pub(crate) async fn withdraw_delegation(&mut self, unit: Unit) -> Result<bool> {
        let IpNet::V6(prefix) = unit.prefix() else { return Ok(false) };
        let was_there = self.remove_delegation(unit).await?;
        if was_there {
            self.touch_reverse_zones(unit);
            self.withdraw(Feed::Dns, DnsKey::Delegation(prefix));
        }
        Ok(was_there)
    }
}
