//! The maps grow when the leases no longer fit.

use std::{
    io::{Read, Write},
    iter,
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use anyhow::Result;
use glacis_lab::{
    Counter, DEADLINE, Internet, Lab, Lease, Machine, Pace, Packet, Site, Tenant, Wire, text, wait_until,
};
use serde_json::{Value, json};

use crate::{interfaces::wait_for_metric, smtp::syn};

/// Maps for one machine have 255 slots to give out. Three pools and one tenant leave this many.
const FREE_SLOTS: u32 = 251;
const FILLER_NETWORK: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);

/// A lab whose maps have no slot left. It has a second customer port, `cust1`, that leads nowhere.
fn full_lab() -> Result<(Lab, Tenant)> {
    let internet = Internet::new()?;
    let site = Site::new(&internet, "ams", 0, 1)?;
    site.routers[0].host.ip("link add name cust1 type veth peer name far1")?;
    let lab =
        Lab::on(internet, site, "uplinks = ['up0']\ncustomer_ports = ['cust0', 'cust1']\nmax_machines = 1")?;
    let (tenant, program) = (lab.tenant("acme")?, lab.router().uplink.xdp_program()?);
    let leases = (0..FREE_SLOTS).map(|number| {
        let address = Ipv4Addr::from_bits(FILLER_NETWORK.to_bits() + 2 + number);
        json!({"site": "ams", "machine": format!("f{number}"), "sku": "1x-l40s", "customer": "filler", "address": address})
    });
    let pool = json!({"site": "ams", "pool": format!("{FILLER_NETWORK}/22")});
    lab.operator.post("/v1/import", json!({"rows": Vec::from_iter(iter::once(pool).chain(leases))}))?;
    wait_for_metric(&lab, &format!("glacis_filter_leases {}", FREE_SLOTS + 1))?;
    assert_eq!(lab.router().uplink.xdp_program()?, program, "the maps grew before they were full");
    Ok((lab, tenant))
}

/// Starts one more lease, and waits until the router has acknowledged it.
fn late_lease(lab: &Lab) -> Result<(Machine, Lease)> {
    let machine = lab.machine("late", json!({}))?;
    let lease = lab.operator.create_lease("late", "acme")?;
    lab.site.configure(&machine, &lease)?;
    wait_for_router(lab)?;
    Ok((machine, lease))
}

fn wait_for_router(lab: &Lab) -> Result<()> {
    wait_until("the router to have every change", || {
        Ok(lab.operator.get("/v1/changes/latest?wait=5")?["reached"] == true)
    })
}

fn suspend(lab: &Lab, lease: &Lease) -> Result<()> {
    lab.operator.put(&format!("/v1/leases/{}/suspension", lease.id), json!({"reason": "scanning"}))?;
    wait_for_router(lab)
}

/// Whether a SYN from the lease's address to this port gets through.
fn can_send(wire: &Wire, lease: &Lease, port: u16) -> Result<bool> {
    wire.passes(&wire.ethernet.frame(&syn(lease.address4(), port)))
}

fn sets_of_maps(lab: &Lab) -> Result<usize> {
    Ok(lab.router().pins()?.lines().filter(|pin| pin.ends_with("/GLOBAL")).count())
}

#[test]
#[ignore = "needs root"]
fn the_maps_grow_with_no_gap_in_port_25_and_count_each_packet_once() -> Result<()> {
    let (lab, Tenant { machine, lease, api }) = full_lab()?;
    let port = lab.router().customer_port.clone();
    let (mail, web) = (Counter::inbound(&port, "tcp dport 25")?, Counter::inbound(&port, "udp dport 443")?);
    let (wire, from, program) = (lab.outbound_wire(&machine)?, lease.address4(), port.xdp_program()?);
    let datagram = Packet::udp((from, 40000).into(), (Internet::V4, 443).into(), &[0; 20]);
    let frames = [syn(from, 25), datagram].map(|packet| wire.ethernet.frame(&packet));

    let done = AtomicBool::new(false);
    let stream = iter::repeat(&frames).take_while(|_| !done.load(Relaxed)).flatten();
    let more_traffic = || {
        let before = web.read()?.packets;
        wait_until("more traffic", || Ok(web.read()?.packets > before + 100))
    };
    let (late_machine, late) = thread::scope(|scope| {
        let sender =
            scope.spawn(|| wire.flood(Pace { packets_per_second: 2000, duration: DEADLINE * 4 }, stream));
        let grown = (|| {
            wait_until("a first report", || {
                Ok(api.traffic(&lease)?["totals"]["out_packets"].as_u64() > Some(0))
            })?;
            let (machine, late) = late_lease(&lab)?;
            assert_eq!(lab.explain(late.address4())?["lease"], late.id.as_str(), "acknowledged too soon");
            more_traffic().map(|()| (machine, late))
        })();
        done.store(true, Relaxed);
        sender.join().expect("the sender panicked").and(grown)
    })?;
    assert_ne!(port.xdp_program()?, program);
    assert_eq!((mail.read()?.packets, lab.dropped()?, sets_of_maps(&lab)?), (0, 0, 1));
    let passed = web.read()?.packets;
    wait_until(&format!("the API to report {passed} packets"), || {
        Ok(api.traffic(&lease)?["totals"]["out_packets"] == passed)
    })?;
    wait_for_metric(
        &lab,
        &format!(r#"glacis_filter_passed_packets_total{{direction="outbound",family="ipv4"}} {passed}"#),
    )?;

    let own = lab.outbound_wire(&late_machine)?;
    assert_eq!(
        [can_send(&own, &late, 80)?, can_send(&own, &late, 25)?, can_send(&wire, &late, 80)?],
        [true, false, false]
    );
    suspend(&lab, &late)?;
    assert!(!can_send(&own, &late, 80)?);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn grown_maps_know_the_open_connections_and_serve_a_restart_a_reboot_and_a_missing_interface() -> Result<()> {
    let (mut lab, Tenant { machine, lease, .. }) = full_lab()?;
    // Only a known connection gets past this rule.
    lab.operator.post(&format!("/v1/leases/{}/rules", lease.id), json!({"action": "drop", "protocol": 6}))?;
    let listener = lab.internet.host.enter(|| Ok(TcpListener::bind((Internet::V4, 443))?))?;
    let mut client = machine.host.enter(|| Ok(TcpStream::connect((Internet::V4, 443))?))?;
    let (mut server, _) = listener.accept()?;
    client.set_read_timeout(Some(DEADLINE))?;
    let router = lab.router().host.clone();
    router.ip("link delete cust1")?;

    let program = lab.router().uplink.xdp_program()?;
    let (_machine, late) = late_lease(&lab)?;
    assert_ne!(lab.router().uplink.xdp_program()?, program);
    server.write_all(b"hello")?;
    client.read_exact(&mut [0; 5])?;
    assert_eq!(lab.dropped()?, 0);
    let inbound = lab.inbound_wire()?;
    let stranger = Packet::syn((Internet::V4, 444).into(), (lease.address4(), 80).into());
    assert!(!inbound.passes(&inbound.ethernet.frame(&stranger))?, "the rule is not in the grown maps");

    router.ip("link add name cust1 type veth peer name far1")?;
    let links = [lab.router().uplink.clone(), lab.router().customer_port.clone(), router.link("cust1")];
    wait_until("cust1 to be filtered again", || Ok(links[2].xdp_program()?.is_some()))?;
    let programs = || links.iter().map(|link| link.xdp_program()).collect::<Result<Vec<_>>>();
    let before = programs()?;
    lab.daemon.kill()?;
    lab.restart()?;
    assert_eq!((programs()?, sets_of_maps(&lab)?), (before, 1));

    // As after a reboot, the kernel has nothing, and the saved state is too large for `max_machines`.
    lab.daemon.stop()?;
    lab.daemon.run("detach")?.success()?;
    lab.restart()?;
    assert_eq!(sets_of_maps(&lab)?, 1);
    wait_for_metric(&lab, &format!("glacis_filter_leases {}", FREE_SLOTS + 2))?;
    lab.wait_for_filter(&late)
}

#[test]
#[ignore = "needs root"]
fn maps_that_cannot_grow_still_honour_port_25_and_a_suspension_and_grow_once_they_can() -> Result<()> {
    let (lab, tenant) = full_lab()?;
    // The router's BPF file system is the lab's own.
    let remount = |mode: &str| lab.router().host.run(&format!("mount -o remount,bind,{mode} /sys/fs/bpf"));
    remount("ro")?;
    let (machine, late) = late_lease(&lab)?;
    wait_for_metric(&lab, r#"glacis_filter_unplaced{kind="slot"} 1"#)?;
    assert!(lab.daemon.log().contains("the maps are full and cannot grow"));
    let wire = lab.outbound_wire(&machine)?;
    assert_eq!([can_send(&wire, &late, 80)?, can_send(&wire, &late, 25)?], [true, false]);
    let wait_for_effects = |lease: &Lease, expected: [&str; 3]| {
        wait_until(&format!("the lease's jobs to read {expected:?}"), || {
            let effects = lab.operator.get(&format!("/v1/leases/{}", lease.id))?["effective"].take();
            Ok(["ddos", "smtp", "source"].map(|job| effects[job]["state"].clone()) == expected)
        })
    };
    wait_for_effects(&late, ["unfiltered", "enforce", "unfiltered"])?;
    wait_for_effects(&tenant.lease, ["enforce"; 3])?;
    for address in late.addresses() {
        let said = lab.daemon.run(&format!("explain {address}"))?.success()?;
        assert!(said.contains("a lease that found no room"), "{said}");
    }
    suspend(&lab, &late)?;
    assert!(!can_send(&wire, &late, 80)?);
    let explanation = lab.explain(late.address4())?;
    assert_eq!((text(&explanation["holder"])?, &explanation["lease"]), ("lease", &Value::Null));

    remount("rw")?;
    lab.wait_for_filter(&late)?;
    wait_for_metric(&lab, r#"glacis_filter_unplaced{kind="slot"} 0"#)?;
    wait_for_effects(&late, ["enforce"; 3])?;
    assert!(!can_send(&wire, &late, 80)?);
    Ok(())
}
