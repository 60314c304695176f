//! Real traffic passes whole, and is counted exactly.

use std::net::{SocketAddr, UdpSocket};

use anyhow::{Context, Result};
use glacis_lab::{Counter, DEADLINE, Download, Internet, Lab, Packet, Segment, Tenant, wait_until};
use serde_json::{Value, json};

const ETHERNET_HEADER: u64 = 14;

#[test]
#[ignore = "needs root"]
fn a_download_at_full_speed_loses_nothing_to_the_filter() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { machine, lease, .. } = lab.tenant("acme")?;
    for address in lease.addresses() {
        let received = Download::start(&lab.internet, 5201, &machine, address, "--time 2")?.finish()?;
        assert!(received.bytes > 10_000_000, "{received:?}");
    }
    assert!(lab.router().uplink.xdp_counts()?.seen > 10_000, "the download went round the filter");
    assert_eq!(lab.dropped()?, 0);
    Ok(())
}

/// Downloads over both families, and compares the API's totals with the machine's own count.
fn totals_are_exact(lab: &Lab, Tenant { machine, lease, api }: &Tenant) -> Result<()> {
    lab.site.set_offloads(&[machine], false)?;
    let [ipv4, ipv6] = lease.addresses();
    let both = |counter: fn(_, &str) -> Result<Counter>, own: &str, far: &str| -> Result<[Counter; 2]> {
        Ok([
            counter(&machine.port, &format!("ip {own} {ipv4} ip {far} {}", Internet::V4))?,
            counter(&machine.port, &format!("ip6 {own} {ipv6} ip6 {far} {}", Internet::V6))?,
        ])
    };
    let (inbound, outbound) =
        (both(Counter::inbound, "daddr", "saddr")?, both(Counter::outbound, "saddr", "daddr")?);
    for address in [ipv4, ipv6] {
        // This window fits in a veth's ring, so that no packet is lost between the two counts.
        Download::start(&lab.internet, 5201, machine, address, "--bytes 20M --window 128K")?.finish()?;
    }

    let mut expected = json!({"filtered_packets": 0, "filtered_bytes": 0});
    let mut reported = Value::Null;
    wait_until("the totals to equal the machine's count", || {
        for (way, [first, second]) in [("in", &inbound), ("out", &outbound)] {
            let (first, second) = (first.read()?, second.read()?);
            let packets = first.packets + second.packets;
            expected[format!("{way}_packets")] = packets.into();
            expected[format!("{way}_bytes")] =
                (first.bytes + second.bytes + ETHERNET_HEADER * packets).into();
        }
        reported = api.traffic(lease)?["totals"].take();
        Ok(expected.as_object().into_iter().flatten().all(|(name, count)| reported[name] == *count))
    })
    .with_context(|| format!("the machine counted {expected}, and the API reports {reported}"))?;
    assert!(reported["in_bytes"].as_u64() > Some(30_000_000), "{reported}");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn totals_equal_the_machines_own_count() -> Result<()> {
    let lab = Lab::start()?;
    totals_are_exact(&lab, &lab.tenant("acme")?)
}

#[test]
#[ignore = "needs root"]
fn jumbo_frames_are_passed_counted_and_filtered() -> Result<()> {
    let mut lab = Lab::start()?;
    let tenant = lab.tenant("acme")?;
    let Tenant { machine, lease, .. } = &tenant;
    // Attaching to an interface that has a large MTU already is what fails with other filters.
    lab.daemon.stop()?;
    lab.daemon.run("detach")?.success()?;
    lab.site.set_mtu(&[machine], 9100)?;
    lab.restart()?;
    lab.wait_for_filter(lease)?;
    totals_are_exact(&lab, &tenant)?;

    let (inbound, outbound) = (lab.inbound_wire()?, lab.outbound_wire(machine)?);
    let payload = [7; 9000];
    for address in lease.addresses() {
        let (own, far) = (SocketAddr::new(address, 40000), |port| (Internet::facing(address), port).into());
        let socket = machine.host.enter(|| Ok(UdpSocket::bind(own)?))?;
        socket.set_read_timeout(Some(DEADLINE))?;
        inbound.send(&inbound.ethernet.frame(&Packet::udp(far(5000), own, &payload)))?;
        assert_eq!(socket.recv(&mut [0; 9100])?, payload.len());

        for (flags, port) in [(Segment::ACK, 587), (Segment::ACK, 25), (Segment::SYN, 25)] {
            let packet = Packet::tcp(own, far(port), Segment { payload: &payload, ..Segment::new(flags) });
            assert_eq!(
                outbound.passes(&outbound.ethernet.frame(&packet))?,
                port != 25,
                "{own} to port {port}"
            );
        }
    }
    Ok(())
}
