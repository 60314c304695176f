//! Private networks and their members.

use std::collections::HashMap;

use glacis_wire::api::{
    Page, Paging,
    private_network::{Member, MemberState, PrivateNetwork, PrivateNetworkFilter},
};

use crate::{
    Change, Db, Error, Named, PortState, Result,
    sql::{Row, Sql, page},
};

const MEMBERS: &str = "SELECT m.*, l.machine, n.vlan, n.subnet, p.state FROM network_members m
    JOIN leases l ON l.id = m.lease JOIN networks n ON n.id = m.network
    JOIN port_vlans p ON p.machine = l.machine AND p.vlan = n.vlan WHERE";

fn read_member(row: &Row) -> Result<Member> {
    let is_applied = row.get::<PortState>("state")? == PortState::Applied;
    let state = if is_applied { MemberState::Active } else { MemberState::Pending };
    Ok(read!(row => Member { network, lease, machine, vlan, subnet, address; state }))
}

impl Db {
    pub async fn network(&mut self, id: &str) -> Result<PrivateNetwork> {
        let mut found = self.load_networks(sql!("SELECT * FROM networks WHERE id = $1", id)).await?;
        found.pop().ok_or_else(|| Error::missing("network", id))
    }

    pub async fn networks(
        &mut self,
        filter: &PrivateNetworkFilter,
        paging: &Paging,
    ) -> Result<Page<PrivateNetwork>> {
        let site = self.stored_id_if(Named::Site, filter.site.as_deref()).await?;
        let sql = sql!("SELECT * FROM networks WHERE TRUE")
            .and("site =", site)
            .and("customer =", filter.customer.as_ref());
        Ok(page(self.load_networks(sql.paged::<String>("id", paging)?).await?, paging, |network| {
            network.id.clone()
        }))
    }

    pub async fn all_networks(
        &mut self,
        customer: Option<&str>,
        site: Option<&str>,
    ) -> Result<Vec<PrivateNetwork>> {
        self.load_networks(
            sql!("SELECT * FROM networks WHERE TRUE").and("site =", site).and("customer =", customer),
        )
        .await
    }

    async fn load_networks(&mut self, select: Sql) -> Result<Vec<PrivateNetwork>> {
        let read = |row: &Row| {
            Ok(
                read!(row => PrivateNetwork { id, customer, site, name, vlan, subnet, created_at; members: Vec::new() }),
            )
        };
        let mut networks = self.all(select, read).await?;
        let ids = Vec::from_iter(networks.iter().map(|network| network.id.as_str()));
        let mut members = self.rows_among(sql!(MEMBERS).push("m.network IN"), &ids, read_member).await?;
        members.sort_by_key(|member| member.address);
        let mut by_network = HashMap::<_, Vec<_>>::new();
        members
            .into_iter()
            .for_each(|member| by_network.entry(member.network.clone()).or_default().push(member));
        for network in &mut networks {
            network.members = by_network.remove(&network.id).unwrap_or_default();
        }
        Ok(networks)
    }

    /// The memberships of these leases, in the order of their VLANs.
    pub(crate) async fn memberships(&mut self, leases: &[&str]) -> Result<Vec<Member>> {
        let mut members = self.rows_among(sql!(MEMBERS).push("m.lease IN"), leases, read_member).await?;
        members.sort_by_key(|member| member.vlan);
        Ok(members)
    }

    /// The VLAN ids that a network has, or that a switch port may still have.
    pub async fn taken_vlans(&mut self, site: &str) -> Result<Vec<u16>> {
        let taken = "SELECT vlan FROM networks WHERE site = $1 UNION SELECT vlan FROM port_vlans WHERE site = $1 AND vlan > 0 ORDER BY vlan";
        self.all(sql!(taken, site), |row| row.get("vlan")).await
    }
}

impl Change {
    pub async fn insert_network(&mut self, network: &PrivateNetwork) -> Result<()> {
        let PrivateNetwork { id, customer, site, name, vlan, subnet, created_at, .. } = network;
        let row = values![id, customer, site, name, vlan, subnet, created_at];
        self.run(sql!("INSERT INTO networks VALUES").tuple(row)).await.map(drop)
    }

    pub async fn remove_network(&mut self, id: &str) -> Result<()> {
        self.run(sql!("DELETE FROM networks WHERE id = $1", id)).await.map(drop)
    }

    /// Inserts the member or, if it is one, saves its address.
    pub async fn save_member(&mut self, member: &Member) -> Result<()> {
        let save = "INSERT INTO network_members VALUES ($1, $2, $3) ON CONFLICT (lease, network) DO UPDATE SET address = $3";
        self.run(sql!(save, member.network, member.lease, member.address)).await.map(drop)
    }

    pub async fn remove_member(&mut self, member: &Member) -> Result<()> {
        let remove = sql!(
            "DELETE FROM network_members WHERE network = $1 AND lease = $2",
            member.network,
            member.lease
        );
        self.run(remove).await.map(drop)
    }
}
