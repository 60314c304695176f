//! The usual lab: one site, whose one router runs the API, the name server and the filter.

use std::{
    env,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    thread,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    Api, Connection, Daemon, Dig, Internet, Lease, Machine, Router, Site, Version, Wire, api::merged,
    connect, wait_until,
};

/// The domain of the lab's default names and customers' records.
pub const DOMAIN: &str = "gpu.example.net";

/// An `[api]` section for the lab's domain.
pub fn api_config(listen: SocketAddr) -> String {
    format!(
        "[api]\nlisten = \"{listen}\"\ndomain = \"{DOMAIN}\"\n\
         nameservers = [\"ns1.example.net\", \"ns2.example.net\"]\n"
    )
}

/// Creates a site with these gateways and pools.
pub fn create_site(operator: &Api, id: &str, gateways: (IpAddr, IpAddr), pools: &[String]) -> Result<()> {
    let (gateway4, gateway6) = gateways;
    let site =
        json!({"id": id, "country": "NL", "city": "Amsterdam", "gateway4": gateway4, "gateway6": gateway6});
    operator.post("/v1/sites", site)?;
    pools
        .iter()
        .try_for_each(|pool| operator.post("/v1/pools", json!({"site": id, "prefix": pool})).map(drop))
}

pub struct Lab {
    pub daemon: Daemon,
    pub operator: Api,
    /// Asks the router's name server from the internet.
    pub dig: Dig,
    pub internet: Internet,
    pub site: Site,
}

/// A leased machine that is on the network.
pub struct Tenant {
    pub machine: Machine,
    pub lease: Lease,
    /// Calls the API as the customer.
    pub api: Api,
}

impl Lab {
    /// Where the API listens, on the router.
    pub const API: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8080);
    /// The usual keys of `[filter]`, besides `site`.
    pub const PORTS: &str = "uplinks = [\"up0\"]\ncustomer_ports = [\"cust0\"]";

    /// Builds the lab, starts the daemon, and creates the site `ams` with its two pools.
    pub fn start() -> Result<Self> {
        Self::with_filter(Self::PORTS)
    }

    /// As [`start`](Self::start), with other keys in `[filter]`.
    pub fn with_filter(keys: &str) -> Result<Self> {
        let internet = Internet::new()?;
        let site = Site::new(&internet, "ams", 0, 1)?;
        Self::on(internet, site, keys)
    }

    /// As [`with_filter`](Self::with_filter), on a site `ams` that is built already.
    pub fn on(internet: Internet, site: Site, keys: &str) -> Result<Self> {
        Self::running(Version::Current, internet, site, keys)
    }

    /// As [`on`](Self::on), with this version of `glacis`.
    pub fn running(version: Version, internet: Internet, site: Site, keys: &str) -> Result<Self> {
        let router = &site.routers[0];
        let mut daemon = Daemon::new(&router.host, &Self::config(keys))?;
        daemon.version = version;
        daemon.start()?;
        let operator = daemon.operator(Self::API)?;
        let gateways = (router.gateway4.into(), router.gateway6.into());
        create_site(&operator, &site.id, gateways, &[site.pool4.to_string(), site.pool6.to_string()])?;
        let dig = Dig::new(&internet.host, (router.address4, 53).into());
        Ok(Self { daemon, operator, dig, internet, site })
    }

    /// The sections of the router's config, with these keys in `[filter]`.
    pub fn config(filter_keys: &str) -> String {
        let dns = "[dns]\nlisten = [\"0.0.0.0:53\", \"[::]:53\"]";
        // Maps of the default size would be most of a lab's memory and of its time to start.
        let size = if filter_keys.contains("max_machines") { "" } else { "max_machines = 128\n" };
        format!("{}\n{dns}\n\n[filter]\nsite = \"ams\"\n{size}{filter_keys}\n", api_config(Self::API))
    }

    pub fn router(&self) -> &Router {
        &self.site.routers[0]
    }

    /// Starts the daemon again after it was killed or stopped, and waits until it is ready.
    pub fn restart(&mut self) -> Result<()> {
        self.daemon.start()?;
        self.daemon.operator(Self::API).map(drop)
    }

    /// See [`Site::register`].
    pub fn machine(&self, id: &str, fields: Value) -> Result<Machine> {
        self.site.register(&self.operator, id, fields)
    }

    /// Creates a customer, and leases it a new one-GPU machine.
    pub fn tenant(&self, customer: &str) -> Result<Tenant> {
        self.tenant_with(customer, json!({}))
    }

    /// As [`tenant`](Self::tenant), with `fields` for the machine.
    pub fn tenant_with(&self, customer: &str, fields: Value) -> Result<Tenant> {
        let api = self.operator.create_customer(customer)?;
        let machine = self.machine(&format!("{customer}-1"), fields)?;
        let lease = self.operator.create_lease(machine.host.name(), customer)?;
        self.site.configure(&machine, &lease)?;
        self.wait_for_filter(&lease)?;
        Ok(Tenant { machine, lease, api })
    }

    /// What `glacis explain --json` says on the router.
    pub fn explain(&self, address: IpAddr) -> Result<Value> {
        Ok(serde_json::from_str(&self.daemon.run(&format!("explain {address} --json"))?.success()?)?)
    }

    /// How many alarms and rules the kernel has for the tenant, and how many attacks the API lists.
    pub fn alarms(&self, tenant: &Tenant) -> Result<usize> {
        let mut count = tenant.attacks()?;
        for address in tenant.lease.addresses() {
            let explanation = self.explain(address)?;
            count += length(&explanation["alarms"])? + length(&explanation["rules"])?;
        }
        Ok(count)
    }

    /// Waits until the kernel knows every address of the lease.
    pub fn wait_for_filter(&self, lease: &Lease) -> Result<()> {
        lease.ipv4.iter().map(|&address| address.into()).chain([lease.address6()]).try_for_each(|address| {
            wait_until(&format!("the filter to know {address}"), || {
                Ok(self.explain(address)?["lease"] == lease.id.as_str())
            })
        })
    }

    /// How many frames the filter has dropped, by the drivers' count.
    pub fn dropped(&self) -> Result<u64> {
        Ok(self.router().uplink.xdp_counts()?.dropped + self.router().customer_port.xdp_counts()?.dropped)
    }

    /// Sends frames from the internet to the router.
    pub fn inbound_wire(&self) -> Result<Wire> {
        Wire::new(&self.router().carrier, &self.router().uplink)
    }

    /// Sends frames from a machine to the router.
    pub fn outbound_wire(&self, machine: &Machine) -> Result<Wire> {
        Wire::new(&machine.port, &self.router().customer_port)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() || env::var_os("GLACIS_LAB_LOG").is_some() {
            eprintln!("glacis serve wrote:\n{}", self.daemon.log());
        }
    }
}

impl Site {
    /// Plugs in a machine, and registers it with its MAC address and next hop; `fields` overrides those.
    pub fn register(&self, operator: &Api, id: &str, fields: Value) -> Result<Machine> {
        let machine = self.machine(id)?;
        let described = json!({"macs": [machine.port.mac()?.to_string()], "next_hop6": machine.next_hop6});
        operator.create_machine(id, &self.id, merged(described, &fields))?;
        Ok(machine)
    }
}

impl Tenant {
    /// How many attacks on the lease the API lists.
    pub fn attacks(&self) -> Result<usize> {
        length(&self.api.get(&format!("/v1/leases/{}/attacks?direction=inbound", self.lease.id))?["items"])
    }
}

fn length(list: &Value) -> Result<usize> {
    list.as_array().map(Vec::len).with_context(|| format!("expected a list, found {list}"))
}

impl Machine {
    /// Connects from one of the machine's addresses to a port of the internet.
    pub fn dial(&self, from: IpAddr, port: u16) -> Result<Connection> {
        connect(&self.host, from, SocketAddr::new(Internet::facing(from), port))
    }

    /// Waits until such a connection ends as `expected`.
    pub fn wait_for_dial(&self, from: IpAddr, port: u16, expected: Connection) -> Result<()> {
        let what = format!("a connection from {from} to port {port} to be {expected:?}");
        wait_until(&what, || Ok(self.dial(from, port)? == expected))
    }
}
