//! The remedies for an address with a bad name: a hold by hand, a swap, and finding who had it.

use std::net::{IpAddr, Ipv6Addr};

use glacis_model::net::Unit;
use glacis_wire::api::{
    Page, Paging,
    address::{Address, Holder, HolderFilter},
};
use serde_json::json;

use crate::{Change, Db, Result, sql::page};

/// The address that stands in `unit` where `address` stood in its own.
fn moved(address: IpAddr, unit: Unit) -> IpAddr {
    match (address, unit.address()) {
        (IpAddr::V6(old), IpAddr::V6(new)) => {
            Ipv6Addr::from_bits(new.to_bits() | u128::from(old.to_bits() as u64)).into()
        }
        (_, new) => new,
    }
}

impl Db {
    /// Who has held an address, oldest first. This outlives its pool.
    pub async fn holders(
        &mut self,
        ip: IpAddr,
        filter: &HolderFilter,
        paging: &Paging,
    ) -> Result<Page<Holder>> {
        let sql =
            sql!("SELECT * FROM holdings h JOIN leases l ON l.id = h.lease WHERE h.unit = $1", Unit::of(ip))
                .and("h.since <=", filter.at)
                .and("COALESCE(h.until, 9223372036854775807) >", filter.at);
        let holders = self.all(sql.paged::<i64>("h.since", paging)?, |row| {
            Ok(read!(row => Holder { lease, customer, site, external_ref, since, until }))
        });
        Ok(page(holders.await?, paging, |holder| holder.since.as_millisecond().to_string()))
    }
}

impl Change {
    /// Keeps an address that is not leased out of the pool.
    pub async fn hold(&mut self, ip: IpAddr, reason: &str) -> Result<Address> {
        let unit = Unit::of(ip);
        self.unleased(ip).await?;
        self.run(sql!("UPDATE addresses SET hold = $2 WHERE unit = $1", unit, reason)).await?;
        self.because(reason);
        self.audit("address.hold", &unit.to_string(), &json!({})).await?;
        self.address(ip).await
    }

    /// Lifts a hold that was made by hand. A blocklist's hold stays.
    pub async fn lift_hold(&mut self, ip: IpAddr) -> Result<()> {
        let unit = Unit::of(self.address(ip).await?.address);
        if self
            .run(sql!("UPDATE addresses SET hold = NULL WHERE unit = $1 AND hold IS NOT NULL", unit))
            .await?
            > 0
        {
            self.audit("address.unhold", &unit.to_string(), &json!({})).await?;
        }
        Ok(())
    }

    /// Replaces a leased address or /64 with a clean one. Its PTRs and records follow; port 25 starts closed.
    pub async fn swap_address(&mut self, ip: IpAddr, hold: Option<&str>) -> Result<Address> {
        let ((address, lease), old) = (self.leased(ip).await?, Unit::of(ip));
        let new = self.choose(&address.site, old.family()).await?;
        let place = self.count(sql!("SELECT place AS n FROM addresses WHERE unit = $1", old)).await?;
        self.assign(new, &lease, place).await?;

        let ptrs = sql!("SELECT address, name FROM ptrs WHERE unit = $1", old);
        for (address, name) in
            self.all::<(IpAddr, String)>(ptrs, |row| Ok((row.get("address")?, row.get("name")?))).await?
        {
            if self.default_name(address).as_ref() != Some(&name) {
                self.put_ptr(moved(address, new), &name).await?;
            }
        }
        // The copies are published when the release withdraws the originals.
        let mut copies = Vec::new();
        for row in self.rows(sql!("SELECT * FROM records WHERE unit = $1", old)).await? {
            let (customer, label): (String, String) = (row.get("customer")?, row.get("label")?);
            copies.push(values![customer, label, moved(row.get("address")?, new), new]);
        }
        self.insert("INSERT INTO records (customer, label, address, unit) VALUES", copies, "").await?;

        self.release(old).await?;
        self.publish_lease(&lease).await?;
        let detail = json!({"lease": lease, "customer": address.customer, "new": new.to_string()});
        self.audit("address.swap", &old.to_string(), &detail).await?;
        if let Some(reason) = hold {
            self.hold(ip, reason).await?;
        }
        self.address(moved(ip, new)).await
    }
}
