//! A lease from its start to its end.

use std::{collections::HashSet, net::IpAddr, sync::Barrier, thread};

use anyhow::Result;
use glacis_lab::{
    Connection::{Greeted, Refused},
    DOMAIN, Greeter, Internet, Lab, Lease, Packet, Tenant, connect, create_site, wait_for, wait_until,
};
use serde_json::{Value, json};

#[test]
#[ignore = "needs root"]
fn a_lease_gives_an_address_and_a_64_that_carry_traffic() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { machine, lease, .. } = lab.tenant("acme")?;
    assert!(lease.ipv4.len() == 1 && lab.site.pool4.contains(&lease.ipv4[0]), "{lease:?}");
    assert!(lease.ipv6.prefix_len() == 64 && lab.site.pool6.contains(&lease.ipv6), "{lease:?}");

    let _servers = (Greeter::new(&lab.internet.host, 80)?, Greeter::new(&machine.host, 80)?);
    for address in [lease.address4(), lease.address6(), lease.last_address6()] {
        assert_eq!(machine.dial(address, 80)?, Greeted, "from {address}");
        let inbound = connect(&lab.internet.host, Internet::facing(address), (address, 80).into())?;
        assert_eq!(inbound, Greeted, "to {address}");
    }
    assert_eq!(lab.dropped()?, 0);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn sixty_four_leases_at_once_get_different_addresses() -> Result<()> {
    let lab = Lab::start()?;
    let operator = &lab.operator;
    operator.create_customer("acme")?;
    let machines: Vec<String> = (0..64).map(|number| format!("n{number}")).collect();
    for machine in &machines {
        operator.create_machine(machine, "ams", json!({}))?;
    }

    let start = Barrier::new(machines.len());
    let lease = |machine| {
        start.wait();
        operator.create_lease(machine, "acme")
    };
    let leases: Vec<Lease> = thread::scope(|scope| {
        let callers: Vec<_> = machines.iter().map(|machine| scope.spawn(|| lease(machine))).collect();
        callers.into_iter().map(|caller| caller.join().expect("a caller panicked")).collect::<Result<_>>()
    })?;

    assert_eq!(leases.iter().flat_map(Lease::addresses).collect::<HashSet<_>>().len(), 2 * 64);
    leases.iter().step_by(21).try_for_each(|lease| lab.wait_for_filter(lease))
}

#[test]
#[ignore = "needs root"]
fn an_empty_pool_and_a_ninth_extra_address_are_conflicts() -> Result<()> {
    let lab = Lab::start()?;
    let operator = &lab.operator;
    let Tenant { lease, .. } = lab.tenant("acme")?;
    for _ in 0..8 {
        operator.add_address(&lease)?;
    }
    let ninth = operator.request("POST", &format!("/v1/leases/{}/addresses", lease.id), json!({}))?;
    let lease = operator.lease(&lease.id)?;
    assert_eq!(lease.ipv4.len(), 9);
    lab.wait_for_filter(&lease)?;

    let gateways = (lease.gateway4.into(), lease.gateway6.into());
    create_site(operator, "osl", gateways, &["198.18.1.8/31".into(), "2001:db8:101::/48".into()])?;
    for machine in ["o1", "o2", "o3"] {
        operator.create_machine(machine, "osl", json!({}))?;
    }
    let first = operator.create_lease("o1", "acme")?;
    operator.create_lease("o2", "acme")?;
    let third = operator.request("POST", "/v1/leases", json!({"machine": "o3", "customer": "acme"}))?;
    let extra = operator.request("POST", &format!("/v1/leases/{}/addresses", first.id), json!({}))?;

    assert_eq!(third.problem(409)?, extra.problem(409)?);
    assert_ne!(third.problem(409)?, ninth.problem(409)?);
    Ok(())
}

/// A tenant with an extra address, PTRs, a forward record, port 25 open, and traffic on the books.
fn settled_tenant(lab: &Lab) -> Result<Tenant> {
    let Tenant { machine, lease, api } = lab.tenant("acme")?;
    lab.operator.add_address(&lease)?;
    let lease = api.lease(&lease.id)?;
    lab.site.configure(&machine, &lease)?;
    api.put("/v1/customers/acme/records/www", json!({"addresses": lease.addresses()}))?;
    let _server = Greeter::new(&lab.internet.host, 25)?;
    for address in held(&lease) {
        api.set_ptr(address, "mail.example.org")?;
        lab.operator.set_smtp(address, true)?;
        lab.dig.wait_for_ptr(address, "mail.example.org")?;
        machine.wait_for_dial(address, 25, Greeted)?;
    }
    Ok(Tenant { machine, lease, api })
}

fn held(lease: &Lease) -> [IpAddr; 3] {
    [lease.address4(), lease.ipv4[1].into(), lease.address6()]
}

#[test]
#[ignore = "needs root"]
fn a_moved_lease_keeps_everything() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { machine: old, lease, api } = settled_tenant(&lab)?;
    let packets = || Ok::<_, anyhow::Error>(api.traffic(&lease)?["totals"]["out_packets"].as_u64());
    let before = wait_for("traffic to be reported", || Ok(packets()?.filter(|&count| count > 0)))?;

    let new = lab.machine("spare", json!({}))?;
    lab.operator.post(&format!("/v1/leases/{}/move", lease.id), json!({"machine": "spare"}))?;
    assert_eq!(api.lease(&lease.id)?, lease);
    assert!(packets()? >= Some(before));

    let wire = lab.outbound_wire(&old)?;
    for address in held(&lease) {
        let syn = Packet::syn((address, 40000).into(), (Internet::facing(address), 80).into());
        wait_until("the old machine to lose the address", || Ok(!wire.passes(&wire.ethernet.frame(&syn))?))?;
    }
    old.port.set("down")?;
    lab.site.configure(&new, &lease)?;
    let _server = Greeter::new(&lab.internet.host, 25)?;
    for address in held(&lease) {
        new.wait_for_dial(address, 25, Greeted)?;
        lab.dig.wait_for_ptr(address, "mail.example.org")?;
    }
    lab.dig.wait_for(&format!("www.acme.{DOMAIN} A"), &[&lease.address4().to_string()])?;
    wait_until("the new machine's traffic to add up with the old one's", || Ok(packets()? > Some(before)))
}

#[test]
#[ignore = "needs root"]
fn an_ended_lease_leaves_nothing_behind() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { machine, lease, api } = settled_tenant(&lab)?;
    lab.operator.delete(&format!("/v1/leases/{}", lease.id))?;

    let wire = lab.outbound_wire(&machine)?;
    for address in held(&lease) {
        let path = format!("/v1/addresses/{address}");
        api.request("GET", &path, Value::Null)?.problem(404)?;
        let seen = lab.operator.get(&path)?;
        assert_eq!((&seen["state"], &seen["smtp"]["state"]), (&json!("resting"), &json!("closed")), "{seen}");
        wait_until("the filter to forget the lease", || Ok(lab.explain(address)?["lease"].is_null()))?;
        for port in [25, 80] {
            let syn = Packet::syn((address, 40000).into(), (Internet::facing(address), port).into());
            assert!(!wire.passes(&wire.ethernet.frame(&syn))?, "from {address} to port {port}");
        }
    }
    for address in &lease.ipv4 {
        let default_name = format!("{}.{DOMAIN}", address.to_string().replace('.', "-"));
        lab.dig.wait_for_ptr((*address).into(), &default_name)?;
    }
    lab.dig.wait_for(&format!("-x {}", lease.address6()), &[])?;
    for kind in ["A", "AAAA"] {
        lab.dig.wait_for(&format!("www.acme.{DOMAIN} {kind}"), &[])?;
    }

    let next_customer = lab.operator.create_customer("next")?;
    let next = lab.operator.create_lease(machine.host.name(), "next")?;
    lab.site.configure(&machine, &next)?;
    lab.wait_for_filter(&next)?;
    let totals = &next_customer.traffic(&next)?["totals"];
    assert_eq!([&totals["in_packets"], &totals["out_packets"]], [0, 0], "{totals}");
    next_customer.request("GET", &format!("/v1/leases/{}", lease.id), Value::Null)?.problem(404)?;
    let _server = Greeter::new(&lab.internet.host, 25)?;
    for address in next.addresses() {
        assert_eq!(machine.dial(address, 25)?, Refused, "from {address}");
    }
    Ok(())
}
