//! A site of one router or two, with two machines. With two, the internet's packets come in by the first, and the
//! machines' leave by the second. Each router has a second uplink for floods, so that every drop on the first is of
//! real traffic.

use std::{
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Stop, join, outcome::Window};
use crate::{
    Api, Control, DEADLINE, Daemon, Internet, Link, Pace, Router, Site, Tenant, Wire, XdpCounts, create_site,
    wait_until,
};

pub(super) struct Routers {
    pub daemons: Vec<Daemon>,
    /// Each router's uplink for floods, and a wire to it.
    pub flooded: Vec<(Link, Wire)>,
    pub victim: Tenant,
    pub neighbour: Tenant,
    pub control: Control,
    pub site: Site,
    pub internet: Internet,
}

impl Routers {
    pub(super) fn start(count: u8) -> Result<Self> {
        let internet = Internet::new()?;
        let (site, control) = (Site::new(&internet, "ams", 0, count)?, Control::start(&internet)?);
        let (operator, gateway) = (&control.operator.0[0], &site.routers[usize::from(count) - 1]);
        let gateways = (gateway.gateway4.into(), gateway.gateway6.into());
        create_site(operator, "ams", gateways, &[site.pool4.to_string(), site.pool6.to_string()])?;
        if let [first, second] = &site.routers[..] {
            first.host.link("peer").cable(&second.host.link("peer"))?;
        }
        let (mut daemons, mut flooded) = (Vec::new(), Vec::new());
        for (index, router) in site.routers.iter().enumerate() {
            let mut filter = "[filter]\nsite = 'ams'\nuplinks = ['up0', 'up1']\ncustomer_ports = ['cust0']\n\
                              max_machines = 128\n"
                .to_owned();
            if count == 2 {
                router.host.link("peer").add_address(&format!("10.0.0.{index}/31"))?;
                filter += &format!("peers = ['10.0.0.{}:7946']", 1 - index);
            }
            let (uplink, carrier) = (router.host.link("up1"), internet.host.link(&format!("flood{index}")));
            uplink.cable(&carrier)?;
            daemons.push(control.node(&router.host, router.host.name(), "ams", 0, &filter)?);
            daemons[index].start()?;
            flooded.push((uplink.clone(), Wire::new(&carrier, &uplink)?));
        }
        let tenant = |name: &str| -> Result<Tenant> {
            let (api, machine) = (operator.create_customer(name)?, site.register(operator, name, json!({}))?);
            let lease = operator.create_lease(name, name)?;
            site.configure(&machine, &lease)?;
            Ok(Tenant { machine, lease, api })
        };
        let (victim, neighbour) = (tenant("victim")?, tenant("neighbour")?);
        control.operator.wait_for_nodes(count.into())?;
        let routers = Self { daemons, flooded, victim, neighbour, control, site, internet };
        for router in 0..count.into() {
            wait_until("the routers to hear each other", || {
                Ok(routers.explain(router)?["hears_peers"] != false)
            })?;
        }
        Ok(routers)
    }

    pub(super) fn operator(&self) -> &Api {
        &self.control.operator.0[0]
    }

    /// The router that the machines send through.
    pub(super) fn gateway(&self) -> &Router {
        &self.site.routers[self.site.routers.len() - 1]
    }

    /// What `glacis explain` says of the victim on one of the routers.
    pub(super) fn explain(&self, router: usize) -> Result<Value> {
        let command = format!("explain {} --json", self.victim.lease.address4());
        Ok(serde_json::from_str(&self.daemons[router].run(&command)?.success()?)?)
    }

    /// Leases more machines, which are not plugged in, and returns an address of each.
    pub(super) fn lease_more(&self, count: usize, family: super::Family) -> Result<Vec<IpAddr>> {
        let lease = |number| {
            let machine = format!("idle-{number}");
            self.operator().create_machine(&machine, "ams", json!({}))?;
            Ok(family.of(&self.operator().create_lease(&machine, "neighbour")?))
        };
        let addresses = (0..count).map(lease).collect::<Result<_>>()?;
        self.control.operator.wait_for_nodes(self.daemons.len()).map(|()| addresses)
    }

    /// Waits until the operator has a report of which this holds.
    pub(super) fn wait_for_report(&self, what: &str, is_it: impl Fn(&Value) -> bool) -> Result<()> {
        wait_until(what, || {
            Ok(self.operator().get("/v1/attacks")?["items"]
                .as_array()
                .is_some_and(|items| items.iter().any(&is_it)))
        })
    }

    /// How many frames the filter has dropped on the first uplinks and the customer ports.
    pub(super) fn real_drops(&self) -> Result<u64> {
        let links = self.site.routers.iter().flat_map(|router| [&router.uplink, &router.customer_port]);
        Ok(counts(links)?.dropped)
    }
}

fn counts<'a>(links: impl IntoIterator<Item = &'a Link>) -> Result<XdpCounts> {
    links.into_iter().try_fold(XdpCounts::default(), |sum, link| {
        let XdpCounts { seen, dropped } = link.xdp_counts()?;
        Ok(XdpCounts { seen: sum.seen + seen, dropped: sum.dropped + dropped })
    })
}

/// What the filter makes of a second of these links' frames, by the drivers' counts.
pub(super) fn watch(links: &[&Link]) -> Result<Window> {
    let (start, before) = (Instant::now(), counts(links.iter().copied())?);
    thread::sleep(Duration::from_secs(1));
    let after = counts(links.iter().copied())?;
    let offered = after.seen - before.seen;
    let passed = offered.saturating_sub(after.dropped - before.dropped);
    Ok(Window { offered, passed, seconds: start.elapsed().as_secs_f64() })
}

/// Runs `during` while the wires share `rate` frames a second, each made from its wire's index and its number.
pub(super) fn flood<T>(
    wires: &[&Wire],
    rate: u32,
    frame: impl Fn(usize, u64) -> Vec<u8> + Sync,
    during: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let (done, frame) = (&AtomicBool::new(false), &frame);
    let pace = Pace { packets_per_second: rate / wires.len() as u32, duration: DEADLINE * 2 };
    thread::scope(|scope| {
        let stop = Stop(done);
        let send = |(index, wire): (usize, &&Wire)| {
            let (wire, numbers) = (*wire, (index as u64..).step_by(wires.len()));
            let frames = numbers.take_while(|_| !done.load(Relaxed)).map(move |number| frame(index, number));
            wire.flood(pace, frames)
        };
        let senders: Vec<_> = wires.iter().enumerate().map(|wire| scope.spawn(move || send(wire))).collect();
        let outcome = during();
        drop(stop);
        senders.into_iter().try_for_each(|sender| join(sender).map(drop))?;
        outcome
    })
}
