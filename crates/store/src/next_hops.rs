//! Keeps machines' own addresses on the link from being handed out.
//!
//! Older data can have a next hop that is leased. It stays with its lease, and is reserved when that gives it back.

use std::net::IpAddr;

use glacis_wire::api::{address::AddressState, machine::Machine};
use ipnet::IpNet;

use crate::{Change, Db, Result};

/// The note of such a reservation.
pub(crate) fn note(machine: &str) -> String {
    format!("the next hop of {machine}")
}

impl Db {
    /// Each next hop within `prefix`, after the id of its machine.
    pub(crate) async fn next_hops_in(&mut self, prefix: IpNet) -> Result<Vec<(String, IpAddr)>> {
        let hops = "SELECT id, next_hop4 AS hop FROM machines WHERE next_hop4 BETWEEN $1 AND $2
            UNION ALL SELECT id, next_hop6 FROM machines WHERE next_hop6 BETWEEN $1 AND $2 ORDER BY hop, id";
        self.all(sql!(hops, prefix.network(), prefix.broadcast()), |row| {
            Ok((row.get("id")?, row.get("hop")?))
        })
        .await
    }
}

impl Change {
    pub async fn reserve_next_hops(&mut self, machine: &Machine) -> Result<()> {
        for hop in machine.next_hops() {
            self.reserve_next_hop(&machine.id, hop).await?;
        }
        Ok(())
    }

    /// For addresses that have just joined a pool, or come back to one.
    pub(crate) async fn reserve_next_hops_in(&mut self, prefix: IpNet) -> Result<()> {
        for (machine, hop) in self.next_hops_in(prefix).await? {
            self.reserve_next_hop(&machine, hop).await?;
        }
        Ok(())
    }

    async fn reserve_next_hop(&mut self, machine: &str, hop: IpAddr) -> Result<()> {
        if self.pool_around(hop).await?.is_some()
            && !matches!(self.address(hop).await?.state, AddressState::Leased | AddressState::Reserved)
        {
            // The rest of the change keeps its own reason in the audit log.
            let reason = self.actor.reason.take();
            self.reserve(hop, &note(machine)).await?;
            self.actor.reason = reason;
        }
        Ok(())
    }
}
