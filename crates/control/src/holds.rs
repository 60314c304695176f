//! Keeping addresses out of the pool: as the operator's own, or by a hold.

use std::net::IpAddr;

use glacis_model::net::Unit;
use glacis_store::Feed;
use glacis_wire::{
    api::address::Address,
    filter_state::{FilterEntry, FilterKey},
    problem::Code,
};
use serde_json::json;

use crate::{Change, Result, error::refuse};

impl Change {
    /// The address, which must not be leased.
    async fn unleased(&mut self, ip: IpAddr) -> Result<Address> {
        let address = self.bare_address(ip).await?;
        match &address.lease {
            Some(lease) => refuse(Code::InUse, format!("{} belongs to lease {lease}", Unit::of(ip))),
            None => Ok(address),
        }
    }

    /// Makes an address or /64 the operator's own.
    pub async fn reserve(&mut self, ip: IpAddr, reason: &str) -> Result<Address> {
        let (address, unit) = (self.unleased(ip).await?, Unit::of(ip));
        self.save_reservations(&[(unit, reason.to_owned())]).await?;
        self.publish(Feed::Site(&address.site), FilterEntry::Reserved { prefix: unit.prefix() }).await?;
        self.audit_because(Some(reason), "address.reserve", &unit.to_string(), &json!({}));
        Ok(self.address(ip).await?)
    }

    /// Gives a reserved address back to its pool, without its PTRs and the records that point at it.
    pub async fn unreserve(&mut self, ip: IpAddr) -> Result<()> {
        let (address, unit) = (self.bare_address(ip).await?, Unit::of(ip));
        if !self.is_reserved(ip).await? {
            return Ok(());
        }
        let site = self.site(&address.site).await?;
        if site.gateways().any(|gateway| Unit::of(gateway) == unit) {
            return refuse(Code::InUse, format!("{unit} holds the gateway of {}", site.id));
        }
        if let Some(machine) = self.machines_routed_through(unit.prefix()).await?.first() {
            return refuse(Code::InUse, format!("{unit} holds the next hop of machine {}", machine.id));
        }
        self.withdraw_from_records(unit).await?;
        self.drop_reservation(unit, &site.id).await?;
        self.audit("address.unreserve", &unit.to_string(), &json!({}));
        Ok(())
    }

    pub(crate) async fn drop_reservation(&mut self, unit: Unit, site: &str) -> Result<()> {
        self.withdraw_ptrs(unit).await?;
        // Routers let any machine send from the operator's addresses, so they must hear of this first.
        self.retract(Feed::Site(site), FilterKey::Reserved(unit.prefix())).await?;
        Ok(self.remove_reservation(unit).await?)
    }

    /// Keeps an address that is not leased out of the pool.
    pub async fn hold(&mut self, ip: IpAddr, reason: &str) -> Result<Address> {
        self.unleased(ip).await?;
        self.put_holds(&[(Unit::of(ip), reason.to_owned())]).await?;
        Ok(self.address(ip).await?)
    }

    /// Holds units of pools, each for a reason, whether or not they are leased.
    pub(crate) async fn put_holds(&mut self, holds: &[(Unit, String)]) -> Result<()> {
        self.save_holds(holds).await?;
        for (unit, reason) in holds {
            self.audit_because(Some(reason), "address.hold", &unit.to_string(), &json!({}));
        }
        Ok(())
    }

    /// Lifts a hold, unless it is a blocklist's.
    pub async fn lift_hold(&mut self, ip: IpAddr) -> Result<()> {
        let unit = Unit::of(self.bare_address(ip).await?.address);
        if self.remove_hold(unit).await? {
            self.audit("address.unhold", &unit.to_string(), &json!({}));
        }
        Ok(())
    }
}
