//! Machines.

use std::net::IpAddr;

use glacis_model::net::Unit;
use glacis_wire::{
    api::{
        Page, Paging,
        machine::{Machine, MachineFilter},
    },
    filter_state::MAX_MACS,
    link_conflicts::LinkAddress,
};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{
    Change, Db, Error, Named, Result, Subject,
    sql::{Row, page},
};

pub(crate) const MACHINES: &str = "SELECT m.*, l.id AS lease, COALESCE(l.port_gbps, m.sku_gbps) AS port_gbps
    FROM machines m LEFT JOIN leases l ON l.machine = m.id AND l.ended_at IS NULL WHERE TRUE";

/// Each place in the JSON of `macs`, spelled as in the indexes `machines_by_mac1` to `machines_by_mac4`.
const MAC_PLACES: [&str; MAX_MACS] = [
    "AND substr(m.macs, 3, 17) IN",
    "AND substr(m.macs, 23, 17) IN",
    "AND substr(m.macs, 43, 17) IN",
    "AND substr(m.macs, 63, 17) IN",
];

/// A machine, with the port speeds that its SKU had when it was given that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineRow {
    pub machine: Machine,
    pub sku_gbps: u32,
    pub upgrade_gbps: Option<u32>,
}

/// It lacks the machine's verdict, which takes a query of its own.
pub(crate) fn read_machine(row: &Row) -> Result<Machine> {
    Ok(
        read!(row => Machine { id, site, sku, port_gbps, vlan, macs, next_hop4, next_hop6, lease, created_at; attestation: None }),
    )
}

fn read_machine_row(row: &Row) -> Result<MachineRow> {
    Ok(read!(row => MachineRow { sku_gbps, upgrade_gbps; machine: read_machine(row)? }))
}

impl Db {
    pub async fn machine(&mut self, id: &str) -> Result<Machine> {
        let mut machine = self.machine_row(id).await?.machine;
        self.add_verdicts(std::slice::from_mut(&mut machine)).await.map(|()| machine)
    }

    pub async fn machine_row(&mut self, id: &str) -> Result<MachineRow> {
        let found = self.first(sql!(MACHINES).bind("AND m.id =", id), read_machine_row).await?;
        found.ok_or_else(|| Error::missing("machine", id))
    }

    pub async fn machines(&mut self, filter: &MachineFilter, paging: &Paging) -> Result<Page<Machine>> {
        let site = self.stored_id_if(Named::Site, filter.site.as_deref()).await?;
        let sql = sql!(MACHINES)
            .and("m.site =", site)
            .and("m.sku =", filter.sku.as_ref())
            .and("CASE WHEN l.id IS NULL THEN 0 ELSE 1 END =", filter.leased)
            .holding_words("m.id || ' ' || m.site || ' ' || m.sku || ' ' || m.macs", filter.q.as_deref());
        let mut machines = self.all(sql.paged::<String>("m.id", paging)?, read_machine).await?;
        self.add_verdicts(&mut machines).await?;
        Ok(page(machines, paging, |machine| machine.id.clone()))
    }

    pub async fn all_machines(&mut self) -> Result<Vec<Machine>> {
        self.all(sql!(MACHINES).push("ORDER BY m.id"), read_machine).await
    }

    /// The machines whose ids, in lower case, are among these.
    pub async fn machines_named(&mut self, lower_ids: &[String]) -> Result<Vec<MachineRow>> {
        self.rows_among(sql!(MACHINES).push("AND lower(m.id) IN"), lower_ids, read_machine_row).await
    }

    /// The machines that have any of these MAC addresses or next hops, in the order of their ids.
    pub async fn machines_with(&mut self, addresses: &[LinkAddress]) -> Result<Vec<Machine>> {
        let (mut macs, mut hops, mut found) = (Vec::new(), Vec::new(), Vec::new());
        for address in addresses {
            match address {
                LinkAddress::Mac(mac) => macs.push(mac.to_string()),
                LinkAddress::NextHop(hop) => hops.push(*hop),
            }
        }
        for place in MAC_PLACES {
            found.extend(self.rows_among(sql!(MACHINES).push(place), &macs, read_machine).await?);
        }
        let (hops4, hops6): (Vec<_>, Vec<_>) = hops.into_iter().partition(IpAddr::is_ipv4);
        for (column, hops) in [("AND m.next_hop4 IN", hops4), ("AND m.next_hop6 IN", hops6)] {
            found.extend(self.rows_among(sql!(MACHINES).push(column), &hops, read_machine).await?);
        }
        found.sort_by(|one, other| one.id.cmp(&other.id));
        found.dedup_by(|one, other| one.id == other.id);
        Ok(found)
    }

    /// The machines that have a next hop within `prefix`, in the order of those.
    pub async fn machines_routed_through(&mut self, prefix: IpNet) -> Result<Vec<Machine>> {
        let within = match prefix {
            IpNet::V4(_) => "AND m.next_hop4 BETWEEN $1 AND $2 ORDER BY m.next_hop4, m.id",
            IpNet::V6(_) => "AND m.next_hop6 BETWEEN $1 AND $2 ORDER BY m.next_hop6, m.id",
        };
        self.all(sql!(MACHINES, prefix.network(), prefix.broadcast()).push(within), read_machine).await
    }
}

impl Change {
    /// Inserts each machine or, if it exists, saves its SKU and its link.
    pub async fn save_machines(&mut self, machines: &[MachineRow]) -> Result<()> {
        let mut rows = Vec::new();
        for MachineRow { machine, sku_gbps, upgrade_gbps } in machines {
            let Machine { id, site, sku, vlan, macs, next_hop4, next_hop6, created_at, .. } = machine;
            self.touch([Subject::machine(id)]);
            self.touch(LinkAddress::all_of(machine).map(Subject::link));
            self.touch(machine.next_hops().map(|hop| Subject::unit(Unit::of(hop))));
            rows.push(values![
                id,
                site,
                sku,
                sku_gbps,
                upgrade_gbps,
                vlan,
                macs,
                next_hop4,
                next_hop6,
                created_at
            ]);
        }
        let insert = "INSERT INTO machines (id, site, sku, sku_gbps, upgrade_gbps, vlan, macs, next_hop4, next_hop6, created_at) VALUES";
        let update = "ON CONFLICT (id) DO UPDATE SET sku = excluded.sku, sku_gbps = excluded.sku_gbps,
            upgrade_gbps = excluded.upgrade_gbps, vlan = excluded.vlan, macs = excluded.macs,
            next_hop4 = excluded.next_hop4, next_hop6 = excluded.next_hop6";
        self.insert(insert, rows, update).await
    }

    pub async fn remove_machine(&mut self, id: &str) -> Result<()> {
        self.touch([Subject::machine(id)]);
        self.run(sql!("DELETE FROM machines WHERE id = $1", id)).await.map(drop)
    }
}
