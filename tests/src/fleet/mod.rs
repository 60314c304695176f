//! The lab of a company: two sites, whose routers follow two API replicas on PostgreSQL.
//!
//! ```text
//!                               ┌─ ams-r0 ─┬─ switch ── machines
//! PostgreSQL, replicas, internet┼─ ams-r1 ─┘
//!                               └─ fra-r0 ─── switch ── machines
//! ```
//!
//! Each router runs the filter and a name server.

mod authority;
mod control;
mod drill;
mod fault;
mod ledger;
mod postgres;
mod watch;

use std::{
    net::IpAddr,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::json;

pub use self::{
    authority::Authority,
    control::{Control, Operator},
    drill::{Drill, Recovery, Summary},
    postgres::Postgres,
};
use crate::{Daemon, Dig, Internet, Lab, Packet, Router, Site, Tenant, Wire, create_site, wait_until};

pub struct Fleet {
    pub nodes: Vec<Node>,
    pub control: Control,
    /// One at each site. Their port 25 is closed.
    pub tenants: Vec<Tenant>,
    pub sites: [Site; 2],
    pub internet: Internet,
}

/// The daemon of a router.
pub struct Node {
    pub daemon: Daemon,
    pub dig: Dig,
    /// Indices of the fleet's sites, and of that site's routers.
    pub site: usize,
    pub router: usize,
}

impl Fleet {
    pub fn start() -> Result<Self> {
        let internet = Internet::new()?;
        let sites = [Site::new(&internet, "ams", 0, 2)?, Site::new(&internet, "fra", 1, 1)?];
        let (control, mut nodes) = (Control::start(&internet)?, Vec::new());
        for (index, site) in sites.iter().enumerate() {
            // Few addresses, so that they are soon leased again.
            let pools = [format!("{}/27", site.pool4.network()), site.pool6.to_string()];
            let gateways = (site.routers[0].gateway4.into(), site.routers[0].gateway6.into());
            create_site(&control.operator.0[0], &site.id, gateways, &pools)?;
            for (router, Router { host, address4, .. }) in site.routers.iter().enumerate() {
                let others = site.routers.iter().filter(|other| other.address4 != *address4);
                let peers = Vec::from_iter(others.map(|other| format!("{}:7946", other.address4)));
                let roles = format!(
                    "[dns]\nlisten = ['{address4}:53']\n[filter]\nsite = '{}'\nmax_machines = 100\npeers = {peers:?}\n{}",
                    site.id,
                    Lab::PORTS
                );
                let mut daemon = control.node(host, host.name(), &site.id, nodes.len() % 2, &roles)?;
                daemon.start()?;
                let dig = Dig::new(&internet.host, (*address4, 53).into());
                nodes.push(Node { daemon, dig, site: index, router });
            }
        }
        let mut fleet = Self { nodes, control, tenants: Vec::new(), sites, internet };
        fleet.tenants = fleet.lease_everywhere("acme")?;
        Ok(fleet)
    }

    /// Creates a customer, and leases it a machine at each site.
    fn lease_everywhere(&self, customer: &str) -> Result<Vec<Tenant>> {
        let operator = &self.control.operator.0[0];
        let api = operator.create_customer(customer)?;
        let lease = |site: &Site| {
            let machine = site.register(operator, &format!("{customer}-{}", site.id), json!({}))?;
            let lease = operator.create_lease(machine.host.name(), customer)?;
            site.configure(&machine, &lease)?;
            Ok(Tenant { machine, lease, api: api.clone() })
        };
        let tenants = self.sites.iter().map(lease).collect::<Result<_>>()?;
        self.settle().map(|()| tenants)
    }

    /// Waits until the API says that every name server and filter has every change.
    pub fn settle(&self) -> Result<()> {
        self.control.operator.wait_for_nodes(self.nodes.len() * 2)
    }

    pub fn router(&self, node: &Node) -> &Router {
        &self.sites[node.site].routers[node.router]
    }

    /// Whether a router lets a SYN to `port` through, from an address at its site's tenant's machine.
    pub fn passes(&self, node: &Node, from: IpAddr, port: u16) -> Result<bool> {
        let wire = Wire::new(&self.tenants[node.site].machine.port, &self.router(node).customer_port)?;
        let syn = Packet::syn((from, 40001).into(), (Internet::facing(from), port).into());
        wire.passes(&wire.ethernet.frame(&syn))
    }

    /// Opens or closes port 25 for every tenant's IPv4 address (`family` 0) or /64 (1).
    pub fn set_smtp(&self, family: usize, open: bool) -> Result<()> {
        self.tenants.iter().try_for_each(|tenant| {
            let path = format!("/v1/addresses/{}/smtp", tenant.lease.addresses()[family]);
            self.control
                .operator
                .call(family, "PUT", &path, &json!({"open": open, "reason": "mail"}))
                .map(drop)
        })
    }

    /// Waits until these routers treat port 25 so, and tells how long that took.
    fn wait_for_smtp<'a>(
        &self,
        nodes: impl IntoIterator<Item = &'a Node>,
        family: usize,
        open: bool,
    ) -> Result<Duration> {
        let start = Instant::now();
        for node in nodes {
            let (from, name) =
                (self.tenants[node.site].lease.addresses()[family], self.router(node).host.name());
            let what = format!("{name} to {} port 25 for {from}", if open { "open" } else { "close" });
            wait_until(&what, || Ok(self.passes(node, from, 25)? == open))?;
        }
        Ok(start.elapsed())
    }

    /// Changes a PTR and then port 25, and tells how long each took from its answer to the last node.
    pub fn time_changes(&self, round: usize) -> Result<[Duration; 2]> {
        let (family, open) = (round % 2, round % 4 < 2);
        let (address, name) =
            (self.tenants[0].lease.addresses()[family], format!("round{round}.example.org"));
        self.control.operator.0[family].set_ptr(address, &name)?;
        let start = Instant::now();
        self.nodes.iter().try_for_each(|node| node.dig.wait_for_ptr(address, &name))?;
        let ptr = start.elapsed();
        self.set_smtp(family, open)?;
        Ok([ptr, self.wait_for_smtp(&self.nodes, family, open)?])
    }

    /// What every daemon has written since its last start.
    pub fn logs(&self) -> String {
        let daemons = self.control.replicas.iter().chain(self.nodes.iter().map(|node| &node.daemon));
        daemons.map(Daemon::log).collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the replicas and nodes wrote:\n{}", self.logs());
        }
    }
}
