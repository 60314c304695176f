//! Machines with no registered VLAN or MAC address, which the routers find by their own routes and neighbours.

use std::net::{IpAddr, SocketAddr, SocketAddrV6, UdpSocket};

use anyhow::{Result, ensure};
use glacis_lab::{
    Api, Connection::Greeted, Control, Daemon, Greeter, Internet, Lab, Lease, Machine, Router, Site, Tenant,
    Wire, create_site, wait_until,
};
use serde_json::{Value, json};

use crate::smtp::syn;

const INFRASTRUCTURE: &str = "infrastructure = ['10.9.0.0/24', '2001:db8:9::/64']";

fn explain(daemon: &Daemon, lease: &Lease) -> Result<Value> {
    Ok(serde_json::from_str(&daemon.run(&format!("explain {} --json", lease.address4()))?.success()?)?)
}

/// How many frames the router has dropped as this lease's forgeries.
fn blamed(daemon: &Daemon, lease: &Lease) -> Result<u64> {
    let explanation = explain(daemon, lease)?;
    let mut drops = explanation["drops"].as_array().into_iter().flatten();
    Ok(drops
        .find(|drop| drop["reason"] == "spoofed_source")
        .and_then(|drop| drop["packets"].as_u64())
        .unwrap_or(0))
}

/// Connects over both families to a greeter on port 80, and waits until the router knows the machine by its NIC.
fn settle(daemon: &Daemon, machine: &Machine, lease: &Lease) -> Result<()> {
    lease.addresses().into_iter().try_for_each(|address| machine.wait_for_dial(address, 80, Greeted))?;
    let expected = json!({"mac": machine.port.mac()?.to_string(), "identifies": true, "shared": false});
    wait_until("the router to learn the machine's MAC address", || {
        Ok(explain(daemon, lease)?["learnt"]["macs"].as_array().is_some_and(|macs| macs.contains(&expected)))
    })
}

/// Whether a SYN from each source gets from the machine into the router.
fn passes(machine: &Machine, router: &Router, sources: [IpAddr; 2], port: u16) -> Result<[bool; 2]> {
    let wire = Wire::new(&machine.port, &router.customer_port)?;
    let [v4, v6] = sources.map(|source| wire.passes(&wire.ethernet.frame(&syn(source, port))));
    Ok([v4?, v6?])
}

fn addresses(v4: &str, v6: &str) -> Result<[IpAddr; 2]> {
    Ok([v4.parse()?, v6.parse()?])
}

/// Reserves an address of each family in the first site's pools.
fn reserve(operator: &Api) -> Result<[IpAddr; 2]> {
    let reserved = addresses("203.0.113.200", "2001:db8:100:c8::1")?;
    for address in reserved {
        operator.put(&format!("/v1/addresses/{address}/reservation"), json!({"reason": "a switch"}))?;
    }
    Ok(reserved)
}

/// A lab whose router has found two machines that were registered with no MAC address.
fn two_tenants() -> Result<(Lab, Greeter, [Tenant; 2])> {
    let lab = Lab::with_filter(&format!("{}\n{INFRASTRUCTURE}", Lab::PORTS))?;
    let greeter = Greeter::new(&lab.internet.host, 80)?;
    let tenant = |name, next_hop4| lab.tenant_with(name, json!({"macs": [], "next_hop4": next_hop4}));
    let tenants = [tenant("acme", "10.1.0.2")?, tenant("other", "10.1.0.3")?];
    tenants.iter().try_for_each(|tenant| settle(&lab.daemon, &tenant.machine, &tenant.lease))?;
    Ok((lab, greeter, tenants))
}

#[test]
#[ignore = "needs root"]
fn a_machine_sends_only_from_its_own_addresses_with_nothing_configured() -> Result<()> {
    let (mut lab, _greeter, [acme, other]) = two_tenants()?;
    let (_mail, reserved) = (Greeter::new(&lab.internet.host, 25)?, reserve(&lab.operator)?);
    for address in other.lease.addresses() {
        lab.operator.set_smtp(address, true)?;
        other.machine.wait_for_dial(address, 25, Greeted)?;
    }
    let (router, infrastructure) = (&lab.site.routers[0], addresses("10.9.0.5", "2001:db8:9::5")?);
    let (neighbours, last) = (other.lease.addresses(), other.lease.last_address6());
    for (sources, port) in
        [(neighbours, 25), (["10.1.0.3".parse()?, last], 80), (infrastructure, 80), (reserved, 80)]
    {
        assert_eq!(passes(&acme.machine, router, sources, port)?, [false; 2], "{sources:?}");
    }
    assert_eq!([blamed(&lab.daemon, &acme.lease)?, blamed(&lab.daemon, &other.lease)?], [8, 0]);
    assert_eq!(
        passes(&acme.machine, router, ["10.1.0.2".parse()?, acme.lease.last_address6()], 80)?,
        [true; 2]
    );
    assert_eq!(passes(&lab.site.machine("operators")?, router, infrastructure, 80)?, [true; 2]);

    // With its neighbour unplugged, the machine is the only one to answer for that neighbour's address and next hop.
    other.machine.switch_port.set("down")?;
    for address in [other.lease.address4(), other.machine.next_hop6.into()] {
        let before = blamed(&lab.daemon, &acme.lease)?;
        acme.machine.port.add_address(&address.to_string())?;
        acme.machine.host.ip("neighbour flush dev eth0")?;
        let gateway = if address.is_ipv4() { router.gateway4.into() } else { IpAddr::from(router.gateway6) };
        wait_until("the machine's claim to be dropped", || {
            acme.machine.host.enter(|| solicit(address, gateway))?;
            Ok(blamed(&lab.daemon, &acme.lease)? > before)
        })?;
        let entry = router.host.run(&format!("ip neighbour show {address} dev cust0"))?;
        assert!(entry.contains(&other.machine.port.mac()?.to_string()), "{entry}");
    }

    lab.daemon.kill()?;
    assert_eq!(passes(&acme.machine, router, neighbours, 25)?, [false; 2]);
    // The kernel's tables move on without the daemon: the machine now routes for its neighbour and for the operator.
    for (v4, v6) in [
        (neighbours[0].to_string(), other.lease.ipv6.to_string()),
        ("10.9.0.5".into(), "2001:db8:9::/64".into()),
    ] {
        let (own, hop) = (acme.lease.address4(), acme.machine.next_hop6);
        router.host.ip(&format!(
            "route replace {v4} via {own} dev cust0 onlink\nroute replace {v6} via {hop} dev cust0"
        ))?;
    }
    for sources in [neighbours, infrastructure] {
        assert_eq!(passes(&acme.machine, router, sources, 80)?, [true; 2], "{sources:?}");
    }
    Ok(())
}

/// Sends a datagram from an address to a neighbour on `eth0`, so that the host asks for that neighbour under it.
fn solicit(from: IpAddr, neighbour: IpAddr) -> Result<()> {
    let scope = nix::net::if_::if_nametoindex("eth0")?;
    let scoped = |address, port| match address {
        IpAddr::V4(address) => SocketAddr::from((address, port)),
        IpAddr::V6(address) => SocketAddrV6::new(address, port, 0, scope).into(),
    };
    UdpSocket::bind(scoped(from, 0))?.send_to(b"hello", scoped(neighbour, 9))?;
    Ok(())
}

/// Gives a machine another MAC address, which it announces as a bond does when it fails over.
fn change_mac(machine: &Machine, mac: &str) -> Result<()> {
    machine.host.sysctl("ipv4/conf/eth0/arp_notify", "1")?;
    machine.host.sysctl("ipv6/conf/eth0/ndisc_notify", "1")?;
    machine.port.set(&format!("address {mac}"))
}

#[test]
#[ignore = "needs root"]
fn a_machine_with_a_new_mac_address_loses_nothing_whether_or_not_the_daemon_runs() -> Result<()> {
    let (mut lab, _greeter, [acme, other]) = two_tenants()?;
    change_mac(&acme.machine, "02:00:00:00:00:01")?;
    settle(&lab.daemon, &acme.machine, &acme.lease)?;
    assert_eq!(lab.dropped()?, 0);
    assert_eq!(passes(&acme.machine, lab.router(), other.lease.addresses(), 80)?, [false; 2]);

    lab.daemon.kill()?;
    change_mac(&other.machine, "02:00:00:00:00:02")?;
    for address in other.lease.addresses() {
        other.machine.wait_for_dial(address, 80, Greeted)?;
    }
    assert_eq!(lab.dropped()?, 2);
    lab.restart()?;
    settle(&lab.daemon, &other.machine, &other.lease)?;
    assert_eq!(passes(&other.machine, lab.router(), acme.lease.addresses(), 80)?, [false; 2]);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_nic_from_another_machine_works_though_the_router_sends_nothing_to_either() -> Result<()> {
    let (lab, _greeter, [acme, other]) = two_tenants()?;
    let (router, nic) = (lab.router(), acme.machine.port.mac()?);
    acme.machine.port.set("down")?;
    // Entries soon go stale and then stay, as on a router that only sees what the machines send.
    router.host.ip("ntable change name arp_cache dev cust0 delay_probe 100 retrans 100
                    ntable change name ndisc_cache dev cust0 delay_probe 100 retrans 100")?;
    for address in [acme.lease.address4(), acme.machine.next_hop6.into()] {
        router.host.ip(&format!("neighbour replace {address} dev cust0 lladdr {nic} nud stale"))?;
    }
    other.machine.port.set(&format!("address {nic}"))?;
    assert_eq!(passes(&other.machine, router, other.lease.addresses(), 80)?, [false; 2]);
    wait_until("the router to find that the NIC has left its machine", || {
        Ok(passes(&other.machine, router, other.lease.addresses(), 80)? == [true; 2])
    })
}

#[test]
#[ignore = "needs root"]
fn leases_and_infrastructure_behind_two_switches_may_send_through_either() -> Result<()> {
    let (lab, _greeter, [acme, other]) = two_tenants()?;
    let (router, switches) = (lab.router(), [lab.site.machine("s0")?, lab.site.machine("s1")?]);
    let mut paths = String::new();
    for Machine { port, next_hop6, .. } in &switches {
        router.host.ip(&format!("neighbour replace {next_hop6} dev cust0 lladdr {}", port.mac()?))?;
        paths += &format!(" nexthop via inet6 {next_hop6} dev cust0");
    }
    for prefix in [other.lease.address4().to_string(), other.lease.ipv6.to_string()] {
        router.host.ip(&format!("route replace {prefix}{paths}"))?;
    }
    wait_until("the router to learn of both switches", || {
        let macs = explain(&lab.daemon, &other.lease)?["learnt"]["macs"].take();
        Ok(macs[0]["shared"] == true && macs[1]["shared"] == true)
    })?;
    for switch in &switches {
        for sources in [other.lease.addresses(), addresses("10.9.0.5", "2001:db8:9::5")?] {
            assert_eq!(passes(switch, router, sources, 80)?, [true; 2], "{sources:?}");
        }
    }
    assert_eq!(passes(&acme.machine, router, other.lease.addresses(), 80)?, [false; 2]);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn each_of_two_routers_goes_by_what_it_has_seen_itself() -> Result<()> {
    let internet = Internet::new()?;
    let (site, control) = (Site::new(&internet, "ams", 0, 2)?, Control::start(&internet)?);
    let (operator, [first, second]) = (&control.operator.0[0], [&site.routers[0], &site.routers[1]]);
    let gateways = (first.gateway4.into(), first.gateway6.into());
    create_site(operator, "ams", gateways, &[site.pool4.to_string(), site.pool6.to_string()])?;
    let filter = format!("[filter]\nsite = 'ams'\n{}\nmax_machines = 10\n{INFRASTRUCTURE}", Lab::PORTS);
    let mut daemons = Vec::new();
    for Router { host, .. } in &site.routers {
        let mut daemon = control.node(host, host.name(), "ams", 0, &filter)?;
        daemon.start()?;
        daemons.push(daemon);
    }
    operator.create_customer("acme")?;
    let tenant = |id, next_hop4| -> Result<_> {
        let machine = site.register(operator, id, json!({"macs": [], "next_hop4": next_hop4}))?;
        let lease = operator.create_lease(id, "acme")?;
        site.configure(&machine, &lease).map(|()| (machine, lease))
    };
    let ((forger, forgers), (victim, victims)) = (tenant("n1", "10.1.0.2")?, tenant("n2", "10.1.0.3")?);
    let reserved = reserve(operator)?;
    victims.addresses().into_iter().try_for_each(|address| operator.set_smtp(address, true).map(drop))?;
    control.operator.wait_for_nodes(2)?;
    let _greeter = Greeter::new(&internet.host, 80)?;

    // Replies come in by the first router. The second has only the forger's outbound traffic, and none of the victim's.
    forger.route_outbound(second)?;
    settle(&daemons[0], &victim, &victims)?;
    daemons.iter().try_for_each(|daemon| settle(daemon, &forger, &forgers))?;
    ensure!(
        explain(&daemons[1], &victims)?["learnt"]["macs"] == json!([]),
        "the second router knows the victim"
    );
    assert_eq!(passes(&forger, first, victims.addresses(), 80)?, [false; 2]);
    assert_eq!(passes(&forger, second, victims.addresses(), 80)?, [true; 2]);

    victim.route_outbound(second)?;
    settle(&daemons[1], &victim, &victims)?;
    assert_eq!(passes(&forger, second, victims.addresses(), 80)?, [false; 2]);
    for (router, daemon) in site.routers.iter().zip(&daemons) {
        let (infrastructure, next_hop) = (addresses("10.9.0.5", "2001:db8:9::5")?, ["10.1.0.3".parse()?; 2]);
        for (sources, port) in
            [(infrastructure, 80), (reserved, 80), (next_hop, 80), (victims.addresses(), 25)]
        {
            assert_eq!(passes(&forger, router, sources, port)?, [false; 2], "{sources:?}");
        }
        assert_eq!([blamed(daemon, &forgers)?, blamed(daemon, &victims)?], [10, 0]);
    }
    Ok(())
}
