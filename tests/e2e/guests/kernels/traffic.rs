//! Traffic through native XDP on a bond of virtio-net NICs, split by VLAN.

use std::{
    iter,
    net::{IpAddr, SocketAddr, UdpSocket},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use glacis_lab::{
    Connection::Greeted, Counter, DEADLINE, Download, Driver::Virtio, Greeter, Internet, Kernel, Link, Pace,
    Packet, Segment, Wire, in_guest, wait_for, wait_until,
};
use serde_json::json;

use super::{
    on_both_kernels,
    trunk::{Ends, Trunk},
};

on_both_kernels!(downloads_pass_and_mail_and_floods_do_not);

fn downloads_pass_and_mail_and_floods_do_not(kernel: Kernel) -> Result<()> {
    in_guest(kernel, [Virtio; 2], |[first, second]| {
        let ends = Ends::bond(1500)?;
        let members = [ends.join(first, "nic0")?, ends.join(second, "nic1")?];
        let trunk = Trunk::start(ends, "")?;
        assert!(trunk.ends.router.xdp_program()?.is_some(), "the bond has no program in native mode");
        download(&trunk, &members)?;
        trunk.try_port_25()?;
        trunk.lease.addresses().into_iter().try_for_each(|address| flood(&trunk, &members, address))
    })
}

#[test]
#[ignore = "needs root and GLACIS_TEST_GUESTS"]
fn jumbo_frames_are_filtered_also_on_a_member_that_joins_late() -> Result<()> {
    in_guest(Kernel::Linux6_12, [Virtio; 2], |[first, second]| {
        let ends = Ends::bond(9000)?;
        let first = ends.join(first, "nic0")?;
        let trunk = Trunk::start(ends, "")?;
        jumbo_frames(&trunk, &first)?;

        let late = trunk.ends.join(second, "nic1")?;
        first.set("nomaster")?;
        trunk.ends.switch.host.link("nic0").set("nomaster")?;
        trunk.wait_until_connected()?;
        let members = [late];
        download(&trunk, &members)?;
        jumbo_frames(&trunk, &members[0])?;
        trunk.try_port_25()?;
        flood(&trunk, &members, trunk.lease.address4())
    })
}

/// The frames that the members' drivers have given to XDP, and those of them that it dropped.
fn xdp_counts(members: &[Link]) -> Result<(u64, u64)> {
    members.iter().try_fold((0, 0), |(seen, dropped), member| {
        let counts = member.xdp_counts()?;
        Ok((seen + counts.seen, dropped + counts.dropped))
    })
}

fn download(trunk: &Trunk, members: &[Link]) -> Result<()> {
    for address in trunk.lease.addresses() {
        let (seen, dropped) = xdp_counts(members)?;
        let received =
            Download::start(&trunk.internet, 5201, &trunk.machine, address, "--bytes 4M")?.finish()?;
        assert!(received.bytes >= 4_000_000, "{received:?}");
        let after = xdp_counts(members)?;
        assert!(after.0 - seen >= received.bytes / 9000, "the download to {address} went round the filter");
        assert_eq!(after.1, dropped, "the filter dropped some of the download to {address}");
    }
    Ok(())
}

/// NTP replies at 45 Mbit/s, of which the class's ceiling alone would let 20 through.
fn flood(trunk: &Trunk, members: &[Link], target: IpAddr) -> Result<()> {
    let wire = Wire::new(&trunk.carrier, &trunk.uplink)?;
    let reply = Packet::udp((Internet::facing(target), 123).into(), (target, 4000).into(), &[0xd7; 1350]);
    let (frame, stop) = (wire.ethernet.frame(&reply), AtomicBool::new(false));
    let pace = Pace { packets_per_second: 4000, duration: DEADLINE };
    let arrived = Counter::inbound(&trunk.machine.port, "udp sport 123")?;
    let _server = Greeter::new(&trunk.internet.host, 80)?;

    let mitigation = || {
        let mut last = (0, xdp_counts(members)?.1);
        wait_until(&format!("a thousand of the flood at {target} to be dropped with none passing"), || {
            let now = (arrived.read()?.packets, xdp_counts(members)?.1);
            if now.0 > last.0 {
                last = now;
            }
            Ok(now.1 - last.1 >= 1000)
        })?;
        assert!(last.0 > 0, "the flood at {target} never had a way to the machine");
        assert_eq!(trunk.machine.dial(target, 80)?, Greeted, "under the flood at {target}");
        Ok(())
    };
    thread::scope(|scope| {
        let frames = iter::repeat(&frame).take_while(|_| !stop.load(Ordering::Relaxed));
        let flood = scope.spawn(|| wire.flood(pace, frames));
        let mitigated = mitigation();
        stop.store(true, Ordering::Relaxed);
        flood.join().expect("the flood does not panic").and(mitigated)
    })?;

    wait_until(&format!("the flood at {target} to be reported"), || {
        let attacks = trunk.operator.get(&format!("/v1/leases/{}/attacks", trunk.lease.id))?;
        let (attack, source) = (&attacks["items"][0], format!("from {} port 123", Internet::facing(target)));
        Ok(attack["vectors"] == json!(["ntp_reflection"]) && attack["rules"].to_string().contains(&source))
    })
}

/// Frames of 9,000 bytes pass both ways and are counted whole, unless they are for port 25.
fn jumbo_frames(trunk: &Trunk, member: &Link) -> Result<()> {
    const PAYLOAD: [u8; 8900] = [7; 8900];
    const DATAGRAMS: u64 = 100;
    let Trunk { machine, lease, operator, .. } = trunk;
    let counted = || -> Result<[u64; 2]> {
        let totals = &operator.traffic(lease)?["totals"];
        let bytes = |name| totals[name].as_u64().with_context(|| format!("the totals are {totals}"));
        Ok([bytes("in_bytes")?, bytes("out_bytes")?])
    };
    let before = counted()?;
    let (whole, mail) = (Counter::inbound(&machine.port, "udp sport 5000 meta length > 8900")?, |port| {
        Counter::inbound(&trunk.carrier, &format!("tcp dport {port} meta length > 8900"))
    });
    let outbound = Wire::new(&machine.port, &trunk.ends.router)?;

    for address in lease.addresses() {
        let (own, far) =
            (SocketAddr::new(address, 40000), |port| SocketAddr::new(Internet::facing(address), port));
        let client = machine.host.enter(|| Ok(UdpSocket::bind(own)?))?;
        let server = trunk.internet.host.enter(|| Ok(UdpSocket::bind(far(5000))?))?;
        let dropped = member.xdp_counts()?.dropped;
        for (from, to) in (0..DATAGRAMS).flat_map(|_| [(&client, &server), (&server, &client)]) {
            let mut buffer = [0; 9000];
            to.set_read_timeout(Some(Duration::from_secs(2)))?;
            // The emulated link can lose a frame. The driver's count shows that the filter lost none.
            let size = wait_for("a jumbo frame", || {
                from.send_to(&PAYLOAD, to.local_addr()?)?;
                Ok(to.recv(&mut buffer).inspect_err(|error| eprintln!("{from:?} to {to:?}: {error}")).ok())
            })?;
            assert!(buffer[..size] == PAYLOAD, "a jumbo frame came changed");
        }
        assert_eq!(member.xdp_counts()?.dropped, dropped, "XDP dropped jumbo frames of {address}");

        let (smtp, submission) = (mail(25)?, mail(587)?);
        for (flags, port) in [(Segment::SYN, 25), (Segment::ACK, 25), (Segment::ACK, 587)] {
            let packet = Packet::tcp(own, far(port), Segment { payload: &PAYLOAD, ..Segment::new(flags) });
            outbound.send(&outbound.ethernet.frame(&packet))?;
        }
        // One cable keeps the frames in order, so those for port 25 would have come first.
        wait_until("the jumbo frame for port 587", || Ok(submission.read()?.packets == 1))?;
        assert_eq!(smtp.read()?.packets, 0, "from {address}");
    }
    assert!(whole.read()?.packets >= 2 * DATAGRAMS, "the datagrams were fragmented");
    wait_until("the jumbo frames to be counted whole", || {
        Ok(iter::zip(before, counted()?)
            .all(|(before, now)| now - before >= 2 * DATAGRAMS * PAYLOAD.len() as u64))
    })
}
