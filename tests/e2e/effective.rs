//! What the API says is in effect, against a real router.

use std::fs;

use anyhow::Result;
use glacis_lab::{
    Api, Connection, Daemon, Greeter, Internet, Lab, Lease, Site, api_config, create_site, text, wait_until,
};
use serde_json::{Value, json};

const NODE: &str = "/v1/nodes/filter:ams:r1";

/// Waits until port 25 has these states on the site, on the lease and on its address.
fn wait_for_smtp(operator: &Api, lease: &Lease, expected: [&str; 3]) -> Result<()> {
    wait_until(&format!("the site, the lease and the address to read {expected:?}"), || {
        let states = [
            operator.get("/v1/sites/ams")?["effective"]["smtp"]["state"].take(),
            operator.get(&format!("/v1/leases/{}", lease.id))?["effective"]["smtp"]["state"].take(),
            operator.get(&format!("/v1/addresses/{}", lease.address4()))?["smtp"]["effective"]["state"]
                .take(),
        ];
        Ok(states == expected)
    })
}

#[test]
#[ignore = "needs root"]
fn port_25_reads_closed_only_while_a_router_is_seen_to_close_it() -> Result<()> {
    let internet = Internet::new()?;
    let site = Site::new(&internet, "ams", 0, 1)?;
    let (router, _server) = (&site.routers[0], Greeter::new(&internet.host, 25)?);
    // The API has a process of its own, so that it outlives the router's.
    let mut api = Daemon::new(&router.host, &api_config(Lab::API))?;
    api.start()?;
    let operator = api.operator(Lab::API)?;
    let gateways = (router.gateway4.into(), router.gateway6.into());
    create_site(&operator, "ams", gateways, &[site.pool4.to_string(), site.pool6.to_string()])?;
    operator.create_customer("acme")?;
    let machine = site.register(&operator, "n1", json!({}))?;
    let lease = operator.create_lease("n1", "acme")?;
    site.configure(&machine, &lease)?;
    wait_for_smtp(&operator, &lease, ["unknown"; 3])?;
    assert_eq!(machine.dial(lease.address4(), 25)?, Connection::Greeted);

    let config = |mode: &str| {
        format!(
            "node_name = 'r1'\n[control]\nurls = ['http://{}']\ntoken_file = 'node.token'\n\
             [filter]\nsite = 'ams'\nmax_machines = 128\nmode = '{mode}'\n{}",
            Lab::API,
            Lab::PORTS
        )
    };
    let mut filter = Daemon::new(&router.host, &config("monitor"))?;
    let token = operator.post("/v1/tokens", json!({"role": "node", "site": "ams"}))?;
    fs::write(filter.folder().join("node.token"), text(&token["token"])?)?;
    filter.start()?;
    wait_for_smtp(&operator, &lease, ["monitor"; 3])?;
    assert_eq!(machine.dial(lease.address4(), 25)?, Connection::Greeted);

    filter.stop()?;
    filter.configure(&config("enforce"))?;
    filter.start()?;
    wait_for_smtp(&operator, &lease, ["enforce", "enforce", "closed"])?;
    assert_eq!(machine.dial(lease.address4(), 25)?, Connection::Refused);
    operator.call("PATCH", "/v1/sites/ams/modes", json!({"smtp": "monitor"}))?;
    wait_for_smtp(&operator, &lease, ["monitor"; 3])?;
    assert_eq!(machine.dial(lease.address4(), 25)?, Connection::Greeted);
    operator.call("PATCH", &format!("/v1/leases/{}/modes", lease.id), json!({"smtp": "enforce"}))?;
    wait_for_smtp(&operator, &lease, ["monitor", "enforce", "closed"])?;
    assert_eq!(machine.dial(lease.address4(), 25)?, Connection::Refused);

    filter.kill()?;
    wait_for_smtp(&operator, &lease, ["unknown"; 3])?;
    assert_eq!(operator.get(NODE)?["health"], "silent");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_route_that_cannot_be_installed_shows_on_the_lease_and_the_node() -> Result<()> {
    let lab = Lab::with_filter(&format!("{}\ninstall_routes = true", Lab::PORTS))?;
    let tenant = lab.tenant("acme")?;
    let path = format!("/v1/leases/{}", tenant.lease.id);
    let routing = |api: &Api| -> Result<Value> { Ok(api.get(&path)?["effective"]["routing"].take()) };
    let wait_for_routing = |state: &str| {
        wait_until(&format!("the routing to be {state}"), || Ok(routing(&lab.operator)?["state"] == state))
    };
    let router = || -> Result<Value> {
        let nodes = lab.operator.get("/v1/nodes")?["items"].take();
        Ok(nodes
            .as_array()
            .into_iter()
            .flatten()
            .find(|node| node["site"] == "ams")
            .cloned()
            .unwrap_or_default())
    };
    wait_for_routing("routed")?;

    // The kernel takes no route through an address of the router itself.
    lab.router().host.ip("address add fd00:1::1/64 dev cust0 nodad")?;
    lab.operator.call("PATCH", "/v1/machines/acme-1", json!({"next_hop6": "fd00:1::1"}))?;
    wait_for_routing("failed")?;
    let (prefix, node) = (tenant.lease.ipv6.to_string(), router()?);
    let failure = &node["status"]["routes"]["failures"][0];
    assert_eq!([&failure["lease"], &failure["prefix"]], [&tenant.lease.id, &prefix]);
    for shown in [&node["problems"][0], &routing(&lab.operator)?["reasons"][0]] {
        assert!(
            text(shown)?.contains(&prefix) && text(shown)?.contains(text(&failure["reason"])?),
            "{shown}"
        );
    }
    assert_eq!(
        routing(&tenant.api)?["reasons"],
        json!([format!("a router could not install the route to {prefix}")])
    );

    lab.operator.call("PATCH", "/v1/machines/acme-1", json!({"next_hop6": null}))?;
    wait_for_routing("routed")?;
    assert_eq!(router()?["problems"], json!([]));
    // A change that touches no route must not leave the routing pending.
    lab.operator.set_smtp(tenant.lease.address4(), true)?;
    wait_for_routing("routed")
}
