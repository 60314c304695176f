//! Routes that the router installs for its leases.

use anyhow::Result;
use glacis_lab::{Connection, Greeter, Lab, wait_until};
use serde_json::json;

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
