//! Private networks: their VLAN ids, subnets and members.

use std::{collections::HashSet, net::Ipv4Addr};

use glacis_store::{Named, PortState, new_id};
use glacis_wire::{
    api::{
        lease::Lease,
        private_network::{Join, Member, MemberState, NewPrivateNetwork, PrivateNetwork},
        site::Site,
    },
    problem::{Code, Problem},
};
use ipnet::Ipv4Net;
use serde_json::json;

use crate::{Change, Result, customers::owned, error::refuse};

/// The most networks that one customer can have at one site.
const MAX_NETWORKS: usize = 8;
/// The default subnets are the 4,096 /22s from here on.
const FIRST_DEFAULT: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 0);

fn overlap(one: Ipv4Net, other: Ipv4Net) -> bool {
    one.contains(&other) || other.contains(&one)
}

/// A machine can be in all of its customer's networks, so their subnets must differ, and none may hide its gateway.
fn choose_subnet(
    wanted: Option<Ipv4Net>,
    vlan: u16,
    site: &Site,
    siblings: &[PrivateNetwork],
) -> Result<Ipv4Net> {
    let fault = |subnet: Ipv4Net| {
        if subnet != subnet.trunc() {
            Some(format!("{subnet} has host bits set; its network is {}", subnet.trunc()))
        } else if !subnet.network().is_private()
            || !subnet.broadcast().is_private()
            || subnet.prefix_len() > 30
        {
            Some("expected a /30 or larger within 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16".to_owned())
        } else if let Some(gateway) = site.gateway4.filter(|gateway| subnet.contains(gateway)) {
            Some(format!("{subnet} holds the site's gateway, {gateway}"))
        } else {
            let sibling = siblings.iter().find(|sibling| overlap(sibling.subnet, subnet))?;
            Some(format!("{subnet} overlaps {} of the network {}", sibling.subnet, sibling.id))
        }
    };
    let default =
        |index: u32| Ipv4Net::new_assert(Ipv4Addr::from_bits(FIRST_DEFAULT.to_bits() + (index << 10)), 22);
    let subnet = wanted.or_else(|| {
        (u32::from(vlan)..4096).chain(0..vlan.into()).map(default).find(|subnet| fault(*subnet).is_none())
    });
    let subnet = subnet.ok_or_else(|| Code::Invalid.because("subnet: no default one is free; give one"))?;
    fault(subnet).map_or(Ok(subnet), |why| refuse(Code::Invalid, format!("subnet: {why}")))
}

fn choose_address(network: &PrivateNetwork, lease: &str, wanted: Option<Ipv4Addr>) -> Result<Ipv4Addr> {
    let PrivateNetwork { subnet, members, .. } = network;
    let own = members.iter().find(|member| member.lease == lease).map(|member| member.address);
    let Some(address) = wanted.or(own) else {
        let taken = HashSet::<Ipv4Addr>::from_iter(members.iter().map(|member| member.address));
        let full = || Code::SubnetFull.because(format!("every address of {subnet} is taken")).into();
        return subnet.hosts().find(|address| !taken.contains(address)).ok_or_else(full);
    };
    if !(subnet.network() < address && address < subnet.broadcast()) {
        return refuse(Code::Invalid, format!("address: {address} is not a host's address in {subnet}"));
    }
    match members.iter().find(|member| member.address == address && member.lease != lease) {
        Some(other) => refuse(Code::InUse, format!("address: {} has {address}", other.machine)),
        None => Ok(address),
    }
}

fn members_of(lease: &Lease) -> impl Iterator<Item = &Member> {
    lease.network.iter().flat_map(|network| &network.private)
}

fn membership_detail(lease: &Lease, Member { address, vlan, .. }: &Member) -> serde_json::Value {
    json!({"customer": lease.customer, "lease": lease.id, "machine": lease.machine, "vlan": vlan, "address": address})
}

impl Change {
    pub async fn create_network(
        &mut self,
        customer: &str,
        new: &NewPrivateNetwork,
    ) -> Result<PrivateNetwork> {
        let customer = self.customer(customer).await?.id;
        let site = self.stored_id(Named::Site, &new.site).await?;
        let site = self.site(&site).await?;
        let siblings = self.all_networks(Some(&customer), Some(&site.id)).await?;
        if siblings.len() >= MAX_NETWORKS {
            return refuse(
                Code::NetworkLimit,
                format!("a customer can have {MAX_NETWORKS} private networks at a site"),
            );
        }
        let vlan = self.free_vlan(&site).await?;
        let network = PrivateNetwork {
            id: new_id("net", self.now),
            name: owned(new.name.as_ref()),
            subnet: choose_subnet(new.subnet, vlan, &site, &siblings)?,
            site: site.id,
            customer,
            vlan,
            members: Vec::new(),
            created_at: self.now,
        };
        self.insert_network(&network).await?;
        self.audit("network.create", &network.id, &network);
        Ok(network)
    }

    async fn free_vlan(&mut self, Site { id, private_vlans, .. }: &Site) -> Result<u16> {
        let Some(range) = private_vlans else {
            let detail = format!(
                "site {id} has no private networks; the operator gives it VLAN ids with `glacis site update {id} --private-vlans FIRST-LAST`"
            );
            return refuse(Code::NoVlan, detail);
        };
        if self.port_vlans_at(id).await?.iter().any(|port| port.vlan == 0) {
            let detail = format!(
                "the switches of {id} have not acknowledged all their ports since a restore, a failover, or a run with an old inventory"
            );
            return refuse(Code::SwitchPending, detail);
        }
        let taken = self.taken_vlans(id).await?;
        let free = (range.first..=range.last).find(|vlan| taken.binary_search(vlan).is_err());
        let detail =
            || format!("every private VLAN id of {id} is in use, or waits for a switch to give it up");
        free.ok_or_else(|| Code::NoVlan.because(detail()).into())
    }

    pub async fn delete_network(&mut self, id: &str) -> Result<()> {
        let PrivateNetwork { customer, site, vlan, members, .. } = self.network(id).await?;
        if let Some(member) = members.first() {
            return refuse(Code::InUse, format!("the network still has members, such as {}", member.machine));
        }
        self.remove_network(id).await?;
        self.audit("network.delete", id, &json!({"customer": customer, "site": site, "vlan": vlan}));
        Ok(())
    }

    /// Deletes the networks of a customer or a site that has no lease any more.
    pub(crate) async fn delete_networks(&mut self, customer: Option<&str>, site: Option<&str>) -> Result<()> {
        for network in self.all_networks(customer, site).await? {
            self.delete_network(&network.id).await?;
        }
        Ok(())
    }

    /// Makes the lease a member or, if it is one, gives it the address that is asked for.
    pub async fn join_network(&mut self, id: &str, lease: &str, join: &Join) -> Result<Member> {
        let (network, lease) = (self.network(id).await?, self.running_lease(lease).await?);
        if lease.customer != network.customer {
            return refuse(
                Code::Invalid,
                format!("lease: it is {}'s, and the network is {}'s", lease.customer, network.customer),
            );
        }
        if lease.site != network.site {
            return refuse(
                Code::OtherSite,
                format!("{} is at {}, and the network is at {}", lease.machine, lease.site, network.site),
            );
        }
        let known = members_of(&lease).find(|member| member.network == id);
        let member = Member {
            address: choose_address(&network, &lease.id, join.address)?,
            network: network.id,
            lease: lease.id.clone(),
            machine: lease.machine.clone(),
            vlan: network.vlan,
            subnet: network.subnet,
            state: known.map_or(MemberState::Pending, |known| known.state),
        };
        if known != Some(&member) {
            self.save_member(&member).await?;
            self.audit("network.join", id, &membership_detail(&lease, &member));
        }
        if known.is_none() {
            self.change_port(&lease, &lease.machine, &[member.vlan], PortState::Joining).await?;
        }
        Ok(member)
    }

    pub async fn leave_network(&mut self, id: &str, lease: &str) -> Result<()> {
        let lease = self.lease(lease).await?;
        let member = members_of(&lease).find(|member| member.network == id);
        self.leave(&lease, &[member.ok_or_else(|| Problem::not_found("member", &lease.machine))?]).await
    }

    /// Tells whether it was in any.
    pub(crate) async fn leave_all_networks(&mut self, lease: &Lease) -> Result<bool> {
        let members = Vec::from_iter(members_of(lease));
        self.leave(lease, &members).await.map(|()| !members.is_empty())
    }

    async fn leave(&mut self, lease: &Lease, members: &[&Member]) -> Result<()> {
        for member in members {
            self.remove_member(member).await?;
            self.audit("network.leave", &member.network, &membership_detail(lease, member));
        }
        let vlans = Vec::from_iter(members.iter().map(|member| member.vlan));
        self.change_port(lease, &lease.machine, &vlans, PortState::Leaving).await
    }

    /// Moves the lease's VLANs from its machine's port to that of `machine`.
    pub(crate) async fn move_memberships(&mut self, lease: &Lease, machine: &str) -> Result<()> {
        let vlans = Vec::from_iter(members_of(lease).map(|member| member.vlan));
        self.change_port(lease, &lease.machine, &vlans, PortState::Leaving).await?;
        self.change_port(lease, machine, &vlans, PortState::Joining).await
    }
}
