//! Keeps machines' own addresses on the link from being handed out.
//!
//! Older data can have a next hop that is leased. It stays with its lease, and is reserved when that gives it back.

use glacis_wire::api::{address::AddressState, machine::Machine};
use ipnet::IpNet;

use crate::{Change, Result};

/// Why a next hop's address is reserved.
pub(crate) fn next_hop_note(machine: &str) -> String {
    format!("the next hop of {machine}")
}

impl Change {
    pub(crate) async fn reserve_next_hops(&mut self, machine: &Machine) -> Result<()> {
        for hop in machine.next_hops() {
            if self.pool_around(hop).await?.is_some()
                && !matches!(
                    self.bare_address(hop).await?.state,
                    AddressState::Leased | AddressState::Reserved
                )
            {
                self.reserve(hop, &next_hop_note(&machine.id)).await?;
            }
        }
        Ok(())
    }

    /// For addresses that have just joined a pool, or come back to one.
    pub(crate) async fn reserve_next_hops_in(&mut self, prefix: IpNet) -> Result<()> {
        for machine in self.machines_routed_through(prefix).await? {
            self.reserve_next_hops(&machine).await?;
        }
        Ok(())
    }
}
