//! The private VLANs that each machine's switch port should have, or may still have.

use glacis_model::rule::Span;
use serde::{Deserialize, Serialize};

use crate::{Change, Db, Result, sql::Row};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PortState {
    /// The port should have the VLAN, and may not yet.
    Joining,
    Applied,
    /// The port should not have the VLAN, and may still.
    Leaving,
}

/// One private VLAN on one machine's port.
#[derive(Clone, Debug)]
pub struct PortVlan {
    pub machine: String,
    /// 0 stands for any VLAN that the port got from an old inventory, or in changes that the database has lost.
    pub vlan: u16,
    /// Whose network it is or was. Empty if that is not known.
    pub customer: String,
    pub state: PortState,
    /// It differs after each change, so that an acknowledgement of an earlier one does not count.
    pub stamp: u64,
}

fn read_port_vlan(row: &Row) -> Result<PortVlan> {
    Ok(read!(row => PortVlan { machine, vlan, customer, state, stamp }))
}

fn new_stamp() -> u64 {
    rand::random::<u64>() >> 1
}

impl Db {
    /// In the order of the VLANs.
    pub async fn port_vlans_at(&mut self, site: &str) -> Result<Vec<PortVlan>> {
        self.all(
            sql!("SELECT * FROM port_vlans WHERE site = $1 ORDER BY vlan, machine", site),
            read_port_vlan,
        )
        .await
    }

    pub async fn port_vlans_of(&mut self, machines: &[&str]) -> Result<Vec<PortVlan>> {
        self.rows_among(sql!("SELECT * FROM port_vlans WHERE machine IN"), machines, read_port_vlan).await
    }

    /// Each of the site's machines, with its public VLAN.
    pub async fn public_vlans(&mut self, site: &str) -> Result<Vec<(String, Option<u16>)>> {
        self.all(sql!("SELECT id, vlan FROM machines WHERE site = $1", site), |row| {
            Ok((row.get("id")?, row.get("vlan")?))
        })
        .await
    }

    /// A machine of the site whose public VLAN is within `range`.
    pub async fn machine_on_vlans(&mut self, site: &str, range: Span) -> Result<Option<(String, u16)>> {
        let find =
            "SELECT id, vlan FROM machines WHERE site = $1 AND vlan BETWEEN $2 AND $3 ORDER BY id LIMIT 1";
        self.first(sql!(find, site, range.first, range.last), |row| Ok((row.get("id")?, row.get("vlan")?)))
            .await
    }
}

impl Change {
    pub async fn save_port_vlan(
        &mut self,
        site: &str,
        machine: &str,
        vlan: u16,
        customer: &str,
        state: PortState,
    ) -> Result<()> {
        let save = "INSERT INTO port_vlans VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (machine, vlan) DO UPDATE SET state = $5, stamp = $6";
        self.run(sql!(save, machine, vlan, site, customer, state, new_stamp())).await.map(drop)
    }

    /// Records that these machines' ports are as they should be.
    pub async fn mark_ports_applied(&mut self, machines: &[&str]) -> Result<()> {
        self.run_among(sql!("DELETE FROM port_vlans WHERE state = 'leaving' AND machine IN"), machines)
            .await?;
        self.run_among(sql!("UPDATE port_vlans SET state = 'applied' WHERE machine IN"), machines).await
    }

    /// While a site's ports are in doubt, so are those of new machines, which the lost changes may have had too.
    pub async fn doubt_new_ports(&mut self, machines: &[&str]) -> Result<()> {
        let doubt = "INSERT INTO port_vlans SELECT m.id, 0, m.site, '', 'leaving', $1 FROM machines m
            WHERE EXISTS (SELECT 1 FROM port_vlans p WHERE p.site = m.site AND p.vlan = 0) AND m.id IN";
        self.run_among(sql!(doubt, new_stamp()), machines).await
    }

    /// Lost changes may have put any port of a site with private networks into any of them, or taken it out.
    pub(crate) async fn doubt_switch_ports(&mut self) -> Result<()> {
        let doubt = "UPDATE port_vlans SET stamp = $1, state = CASE WHEN state = 'applied' THEN 'joining' ELSE state END";
        self.run(sql!(doubt, new_stamp())).await?;
        let unknown = "INSERT INTO port_vlans SELECT m.id, 0, m.site, '', 'leaving', $1 FROM machines m
            JOIN sites s ON s.id = m.site WHERE s.private_vlans IS NOT NULL ON CONFLICT DO NOTHING";
        self.run(sql!(unknown, new_stamp())).await.map(drop)
    }
}
