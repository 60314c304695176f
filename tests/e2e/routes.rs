//! Routes that the router installs for its leases.

use std::net::UdpSocket;

use anyhow::Result;
use glacis_lab::{Connection, Greeter, Internet, Lab, Router, Tenant, wait_until};
use serde_json::json;

use crate::interfaces::wait_for_metric;

#[test]
#[ignore = "needs root"]
fn routes_follow_the_leases_and_no_other_route_is_touched() -> Result<()> {
    let lab = Lab::with_filter(&format!("{}\ninstall_routes = true", Lab::PORTS))?;
    let router = &lab.router().host;
    let routes = |selector: &str| -> Result<String> {
        Ok(router.run(&format!("ip -4 route show {selector}"))?
            + &router.run(&format!("ip -6 route show {selector}"))?)
    };
    router.ip("address add 10.1.0.1/24 dev cust0\nroute add 203.0.113.200 via 10.1.0.9 proto 199")?;
    let tenant = lab.tenant_with("acme", json!({"next_hop4": "10.1.0.2"}))?;
    let (lease, machine) = (&tenant.lease, &tenant.machine);
    machine.port.add_address("10.1.0.2/24")?;
    let expected = [
        format!("{} via 10.1.0.2 dev cust0", lease.ipv4[0]),
        format!("{} via {} dev cust0", lease.ipv6, machine.next_hop6),
    ];
    wait_until("the routes", || {
        Ok(expected.iter().all(|route| routes("proto 199 metric 1999").is_ok_and(|all| all.contains(route))))
    })?;

    // The lab's own routes to the machine are still there, and with them gone ours carry the traffic.
    router
        .ip(&format!("route delete {} proto boot\nroute delete {} proto boot", lease.ipv4[0], lease.ipv6))?;
    let _greeter = Greeter::new(&lab.internet.host, 80)?;
    for address in lease.addresses() {
        assert_eq!(machine.dial(address, 80)?, Connection::Greeted);
    }

    let moved = lab.machine("spare", json!({"next_hop4": "10.1.0.3"}))?;
    lab.operator.post(&format!("/v1/leases/{}/move", lease.id), json!({"machine": "spare"}))?;
    wait_until("the routes to move", || {
        let all = routes("proto 199 metric 1999")?;
        Ok(all.lines().count() == 2
            && all.contains("via 10.1.0.3")
            && all.contains(&format!("via {}", moved.next_hop6)))
    })?;
    let others = routes("proto boot")?;
    lab.operator.delete(&format!("/v1/leases/{}", lease.id))?;
    wait_until("the routes to go", || Ok(routes("proto 199 metric 1999")?.is_empty()))?;
    assert!(routes("proto 199")?.contains("203.0.113.200"));
    assert_eq!(routes("proto boot")?, others);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_lease_with_no_next_hop_is_routed_and_its_routes_outlive_the_link_going_down() -> Result<()> {
    let lab = Lab::with_filter(&format!("{}\ninstall_routes = true", Lab::PORTS))?;
    let Tenant { machine, lease, .. } = lab.tenant_with("acme", json!({"next_hop6": null}))?;
    let Router { host: router, customer_port, .. } = lab.router();
    let _greeter = Greeter::new(&lab.internet.host, 80)?;
    let first = lease.address6();
    let expected = [
        format!("{} dev cust0 scope link", lease.ipv4[0]),
        format!("{first} dev cust0"),
        format!("{} via {first} dev cust0", lease.ipv6),
    ];

    // That also removes the routes which the lab has set by hand, and the port's IPv6 address.
    customer_port.set("down")?;
    customer_port.set("up")?;
    customer_port.add_address(&format!("{}/64", lease.gateway6))?;
    wait_until("the routes to be back", || {
        let routes = router.run("ip -4 route show proto 199")? + &router.run("ip -6 route show proto 199")?;
        Ok(routes.lines().count() == 3 && expected.iter().all(|route| routes.contains(route)))
    })?;
    // The machine answers no neighbour solicitation for its last address, so that is reached only if it is routed.
    for address in [lease.address4(), first, lease.last_address6()] {
        machine.wait_for_dial(address, 80, Connection::Greeted)?;
    }

    lab.operator.delete(&format!("/v1/leases/{}", lease.id))?;
    wait_until("the routes to go", || {
        Ok((router.run("ip -4 route show proto 199")? + &router.run("ip -6 route show proto 199")?)
            .is_empty())
    })
}

#[test]
#[ignore = "needs root"]
fn a_route_that_cannot_be_installed_is_counted_until_it_can() -> Result<()> {
    let lab = Lab::with_filter(&format!("{}\ninstall_routes = true", Lab::PORTS))?;
    lab.tenant_with("acme", json!({"next_hop4": "10.1.0.2"}))?;
    wait_for_metric(&lab, r#"glacis_filter_routes{state="failed"} 1"#)?;
    assert!(lab.daemon.log().contains("its next hop 10.1.0.2 is on no link of this router"));

    lab.router().customer_port.add_address("10.1.0.1/24")?;
    wait_for_metric(&lab, r#"glacis_filter_routes{state="installed"} 2"#)?;
    lab.router().host.sysctl("ipv4/ip_forward", "0")?;
    wait_for_metric(&lab, r#"glacis_filter_forwarding{family="ipv4"} 0"#)
}

#[test]
#[ignore = "needs root"]
fn a_machine_with_its_neighbours_address_does_not_get_that_neighbours_traffic() -> Result<()> {
    let lab = Lab::start()?;
    let (holder, neighbour) = (lab.tenant("acme")?, lab.tenant("stale")?);
    let router = &lab.router().host;
    let _greeter = Greeter::new(&lab.internet.host, 80)?;
    router.ip(&format!("route add {} dev cust0", holder.lease.address6()))?;
    let (own_mac, other_mac) = (holder.machine.port.mac()?, neighbour.machine.port.mac()?);
    for address in [holder.lease.address4(), holder.lease.address6()] {
        neighbour.machine.port.add_address(&address.to_string())?;
        let entry = || router.run(&format!("ip neighbour show {address} dev cust0"));

        // With the holder unplugged, only the neighbour answers the router.
        holder.machine.switch_port.set("down")?;
        router.ip(&format!("neighbour flush to {address} dev cust0"))?;
        lab.internet.host.enter(|| {
            let socket = UdpSocket::bind((Internet::facing(address), 0))?;
            Ok(socket.send_to(b"hello", (address, 9))?)
        })?;
        wait_until("the router to give up, or to take the answer", || {
            Ok(["FAILED", "lladdr"].iter().any(|word| entry().is_ok_and(|entry| entry.contains(word))))
        })?;
        assert!(!entry()?.contains(&other_mac.to_string()), "{}", entry()?);

        holder.machine.switch_port.set("up")?;
        holder.machine.wait_for_dial(address, 80, Connection::Greeted)?;
        assert!(entry()?.contains(&own_mac.to_string()), "{}", entry()?);
    }
    wait_until("the drops to show on the neighbour", || {
        Ok(lab.explain(neighbour.lease.address4())?["drops"][0]["reason"] == "spoofed_source")
    })
}

#[test]
#[ignore = "needs root"]
fn a_link_local_gateway_counts_only_on_the_link_of_the_lease() -> Result<()> {
    let lab = Lab::with_filter(&format!("{}\ninstall_routes = true", Lab::PORTS))?;
    let (lease, router) = (lab.tenant("acme")?.lease, &lab.router().host);
    let wait_for_routing = |state: &str, words: &str| {
        wait_until(&format!("the routing to be {state}"), || {
            let routing =
                lab.operator.get(&format!("/v1/leases/{}", lease.id))?["effective"]["routing"].take();
            Ok(routing["state"] == state && routing["reasons"].to_string().contains(words))
        })
    };
    wait_for_routing("routed", "")?;
    let gateway = lease.gateway6;
    router.ip(&format!("address add {gateway}/64 dev up0 nodad\naddress delete {gateway}/64 dev cust0"))?;
    wait_for_routing("failed", &format!("no router has the site's gateway {gateway} on the machine's link"))?;
    router.ip(&format!("address add {gateway}/64 dev cust0 nodad"))?;
    wait_for_routing("routed", "")
}
