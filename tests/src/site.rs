//! The lab's topology and addresses.
//!
//! ```text
//! internet ── up0 router cust0 ── switch ── eth0 machine
//! ```
//!
//! An internet takes up to eight sites, and a site up to four routers, all on its one switch.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::Path,
    sync::atomic::{AtomicU8, Ordering},
};

use anyhow::{Context, Result, ensure};
use ipnet::{Ipv4Net, Ipv6Net};

use crate::{Host, Lease, Link};

/// Everything outside the sites. It holds all of 198.51.100.0/24 and 2001:db8:ffff::/64, and what is sent
/// to any other address ends there.
pub struct Internet {
    pub host: Host,
}

impl Internet {
    pub const V4: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 1);
    pub const V6: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0xffff, 0, 0, 0, 0, 1);

    pub fn new() -> Result<Self> {
        let host = Host::new("internet")?;
        forward(&host)?;
        host.ip(&format!(
            "address add {}/24 dev lo
             address add {}/128 dev lo
             -6 route add local 2001:db8:ffff::/64 dev lo
             -4 route add blackhole default
             -6 route add blackhole default",
            Self::V4,
            Self::V6
        ))?;
        Ok(Self { host })
    }

    /// The internet's address in the family of `other`.
    pub fn facing(other: IpAddr) -> IpAddr {
        Self::server(other, 0)
    }

    /// One of the internet's further addresses, in the family of `other`.
    pub fn server(other: IpAddr, number: u8) -> IpAddr {
        match other {
            IpAddr::V4(_) => Ipv4Addr::from_bits(Self::V4.to_bits() + u32::from(number)).into(),
            IpAddr::V6(_) => Ipv6Addr::from_bits(Self::V6.to_bits() + u128::from(number)).into(),
        }
    }
}

pub struct Site {
    /// Its id in the API.
    pub id: String,
    pub pool4: Ipv4Net,
    pub pool6: Ipv6Net,
    pub routers: Vec<Router>,
    switch: Host,
    machines: AtomicU8,
}

pub struct Router {
    pub host: Host,
    pub uplink: Link,
    /// The internet's end of the uplink.
    pub carrier: Link,
    pub customer_port: Link,
    /// The switch's end of the customer port.
    pub switch_port: Link,
    /// The addresses of the uplink.
    pub address4: Ipv4Addr,
    pub address6: Ipv6Addr,
    /// The addresses of the customer port.
    pub gateway4: Ipv4Addr,
    pub gateway6: Ipv6Addr,
}

pub struct Machine {
    pub host: Host,
    pub port: Link,
    /// The switch's end of the port: shape this one to limit what the machine receives.
    pub switch_port: Link,
    /// Where the routers send the machine's /64.
    pub next_hop6: Ipv6Addr,
}

impl Site {
    /// Builds site `number` of the internet. Its pools are routed through its first router.
    pub fn new(internet: &Internet, id: &str, number: u8, routers: u8) -> Result<Self> {
        ensure!(number < 8 && (1..=4).contains(&routers), "a lab has up to 8 sites, each of 1 to 4 routers");
        let switch = Host::new(&format!("{id}-switch"))?;
        // Snooping and br_netfilter would inspect the malformed frames that are meant for the filter.
        switch.ip("link add name bridge type bridge mcast_snooping 0\nlink set dev bridge up")?;
        if Path::new("/proc/sys/net/bridge").exists() {
            switch.sysctl("bridge/bridge-nf-call-iptables", "0")?;
            switch.sysctl("bridge/bridge-nf-call-ip6tables", "0")?;
        }
        let network4 = if number == 0 { [203, 0, 113, 0] } else { [198, 18, number, 0] };
        let mut site = Self {
            id: id.to_owned(),
            pool4: Ipv4Net::new(network4.into(), 24)?,
            pool6: format!("2001:db8:10{number}::/48").parse()?,
            routers: Vec::new(),
            switch,
            machines: AtomicU8::new(0),
        };
        for index in 0..routers {
            site.routers.push(site.build_router(internet, number, index)?);
        }
        site.route_inbound(&site.routers[0])?;
        Ok(site)
    }

    fn build_router(&self, internet: &Internet, site: u8, index: u8) -> Result<Router> {
        let name = format!("{}-r{index}", self.id);
        let host = Host::new(&name)?;
        forward(&host)?;
        let uplink = site * 4 + index;
        let end4 = |end| Ipv4Addr::new(192, 0, 2, uplink * 4 + end);
        let end6 = |end| Ipv6Addr::new(0x2001, 0xdb8, 0, uplink.into(), 0, 0, 0, end);
        let router = Router {
            uplink: host.link("up0"),
            carrier: internet.host.link(&name),
            customer_port: host.link("cust0"),
            switch_port: self.switch.link(&name),
            address4: end4(2),
            address6: end6(2),
            gateway4: Ipv4Addr::new(192, 0, 2, 129 + uplink),
            gateway6: Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, u16::from(index) + 1),
            host,
        };
        router.uplink.cable(&router.carrier)?;
        self.plug(&router.customer_port, &router.switch_port)?;
        for (link, end) in [(&router.carrier, 1), (&router.uplink, 2)] {
            link.add_address(&format!("{}/30", end4(end)))?;
            link.add_address(&format!("{}/64", end6(end.into())))?;
        }
        router.customer_port.add_address(&format!("{}/32", router.gateway4))?;
        router.customer_port.add_address(&format!("{}/64", router.gateway6))?;
        // On veth, a frame sent back with XDP_TX vanishes unless the peer has GRO on.
        router.switch_port.features("gro on")?;
        router.host.ip(&format!(
            "route add default via {}
             route add default via {}
             route add blackhole {}
             route add blackhole {}",
            end4(1),
            end6(1),
            self.pool4,
            self.pool6
        ))?;
        Ok(router)
    }

    fn plug(&self, link: &Link, switch_port: &Link) -> Result<()> {
        link.cable(switch_port)?;
        switch_port.set("master bridge")
    }

    /// Has the internet send the site's pools to `router`.
    pub fn route_inbound(&self, router: &Router) -> Result<()> {
        router.carrier.host.ip(&format!(
            "route replace {} via {} src {}
             route replace {} via {} src {}",
            self.pool4,
            router.address4,
            Internet::V4,
            self.pool6,
            router.address6,
            Internet::V6
        ))
    }

    /// Plugs in a machine that has no address yet.
    pub fn machine(&self, id: &str) -> Result<Machine> {
        let number = self.machines.fetch_add(1, Ordering::Relaxed);
        let host = Host::new(id)?;
        let machine = Machine {
            port: host.link("eth0"),
            switch_port: self.switch.link(&format!("port{number}")),
            next_hop6: Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 1, number.into()),
            host,
        };
        self.plug(&machine.port, &machine.switch_port)?;
        machine.port.add_address(&format!("{}/64", machine.next_hop6))?;
        Ok(machine)
    }

    /// Gives the machine the lease's addresses, and routes them to it on every router.
    pub fn configure(&self, machine: &Machine, lease: &Lease) -> Result<()> {
        for address in &lease.ipv4 {
            machine.port.add_address(&format!("{address}/32"))?;
        }
        machine.port.add_address(&format!("{}/128", lease.address6()))?;
        machine.host.ip(&format!("-6 route replace local {} dev lo", lease.ipv6))?;
        machine.set_gateways(lease.gateway4, lease.gateway6)?;
        for Router { host, .. } in &self.routers {
            for address in &lease.ipv4 {
                host.ip(&format!("route replace {address} dev cust0"))?;
            }
            host.ip(&format!("route replace {} via {} dev cust0", lease.ipv6, machine.next_hop6))?;
            // After a move, the router still has the last machine's MAC address.
            host.ip("-4 neighbour flush dev cust0")?;
        }
        Ok(())
    }

    /// Sets the MTU of every link between the internet and these machines.
    pub fn set_mtu(&self, machines: &[&Machine], mtu: u32) -> Result<()> {
        self.links(machines).try_for_each(|link| link.set(&format!("mtu {mtu}")))
    }

    /// Switches the offloads of every link between the internet and these machines. While they are off,
    /// the filter's resets do not arrive.
    pub fn set_offloads(&self, machines: &[&Machine], on: bool) -> Result<()> {
        self.links(machines).try_for_each(|link| link.set_offloads(on))
    }

    fn links<'a>(&'a self, machines: &'a [&Machine]) -> impl Iterator<Item = &'a Link> {
        let routers = self.routers.iter();
        routers
            .flat_map(|router| [&router.carrier, &router.uplink, &router.customer_port, &router.switch_port])
            .chain(machines.iter().flat_map(|machine| [&machine.switch_port, &machine.port]))
    }
}

impl Router {
    /// The paths of all that is pinned in the router's bpffs, one a line.
    pub fn pins(&self) -> Result<String> {
        self.host.run("find /sys/fs/bpf -type f ! -name *.debug")
    }

    /// The folders of pinned maps. Each one's name starts with `v` and the number of its format.
    pub fn map_folders(&self) -> Result<Vec<String>> {
        Ok(self.host.run("find /sys/fs/bpf -type d -name v[0-9]*")?.lines().map(str::to_owned).collect())
    }

    /// Renames the pinned maps so that they pass for those of a later release, whose format is unknown.
    pub fn relabel_maps_as_later_format(&self) -> Result<()> {
        let folder = self.map_folders()?.pop().context("no maps are pinned")?;
        let (pin_dir, name) = folder.rsplit_once('/').context("the maps' folder has no parent")?;
        let (_, sizes) = name.split_once('-').context("the maps' folder names no sizes")?;
        self.host.run(&format!("mv {folder} {pin_dir}/v99-{sizes}")).map(drop)
    }
}

impl Machine {
    /// Has the machine send through `router`, whichever its lease names.
    pub fn route_outbound(&self, router: &Router) -> Result<()> {
        self.set_gateways(router.gateway4, router.gateway6)
    }

    fn set_gateways(&self, gateway4: Ipv4Addr, gateway6: Ipv6Addr) -> Result<()> {
        self.host.ip(&format!(
            "route replace default via {gateway4} dev eth0 onlink
             route replace default via {gateway6} dev eth0"
        ))
    }
}

fn forward(host: &Host) -> Result<()> {
    [
        ("ipv4/ip_forward", "1"),
        ("ipv6/conf/all/forwarding", "1"),
        ("ipv4/conf/all/send_redirects", "0"),
        ("ipv4/conf/default/send_redirects", "0"),
    ]
    .into_iter()
    .try_for_each(|(key, value)| host.sysctl(key, value))
}
