//! Upgrading a working router from the last release's own binary, whose pinned maps are of format 1.

use std::{
    io::{Read, Write},
    net::{IpAddr, TcpListener, TcpStream, UdpSocket},
};

use anyhow::{Context, Result};
use glacis_lab::{
    Api, Counter, DEADLINE, Daemon, Host, Internet, Lab, Lease, Packet, Router, Segment, Site, Tenant,
    Version, Wire, includes, wait_until,
};
use serde_json::{Value, json};

use crate::restart::{wait_for_more, while_sending_mail};

const CONNECTIONS_PER_FAMILY: usize = 8;
/// Each of the machine's sockets talks to each of the internet's. With both families that makes 392 flows, more than
/// a machine's own table holds, so some must go to the shared one.
const UDP_SOCKETS_PER_FAMILY: usize = 14;
const ETHERNET_HEADER: u64 = 14;

/// Real TCP connections and UDP flows that a machine has opened over both families, and that send nothing by themselves.
pub(crate) struct IdleFlows {
    /// The machine's end, and the internet's.
    tcp: Vec<(TcpStream, TcpStream)>,
    /// For each family, the machine's sockets and the internet's.
    udp: Vec<(Vec<UdpSocket>, Vec<UdpSocket>)>,
}

impl IdleFlows {
    pub(crate) fn open(internet: &Internet, Tenant { machine, lease, .. }: &Tenant) -> Result<Self> {
        let mut flows = Self { tcp: Vec::new(), udp: Vec::new() };
        for own in lease.addresses() {
            let far = Internet::facing(own);
            let listener = internet.host.enter(|| Ok(TcpListener::bind((far, 0))?))?;
            for _ in 0..CONNECTIONS_PER_FAMILY {
                let client = machine.host.enter(|| Ok(TcpStream::connect(listener.local_addr()?)?))?;
                client.set_read_timeout(Some(DEADLINE))?;
                flows.tcp.push((client, listener.accept()?.0));
            }
            flows.udp.push((udp_sockets(&machine.host, own)?, udp_sockets(&internet.host, far)?));
        }
        for (client, server) in flows.udp_pairs() {
            // A flow is established once the machine has sent again after a reply.
            for (from, to) in [(client, server), (server, client), (client, server)] {
                deliver(from, to)?;
            }
        }
        Ok(flows)
    }

    fn udp_pairs(&self) -> impl Iterator<Item = (&UdpSocket, &UdpSocket)> {
        self.udp.iter().flat_map(|(clients, servers)| {
            clients.iter().flat_map(move |client| servers.iter().map(move |server| (client, server)))
        })
    }

    /// Asserts that the router, under [`drop_strangers`], passes the next inbound packet of every flow, and drops
    /// packets that differ from those in one port.
    pub(crate) fn assert_known(&mut self, router: &Router) -> Result<()> {
        let dropped = router.uplink.xdp_counts()?.dropped;
        for (client, server) in &mut self.tcp {
            server.write_all(b"hello")?;
            client.read_exact(&mut [0; 5]).with_context(|| format!("nothing came over {client:?}"))?;
        }
        self.udp_pairs().try_for_each(|(client, server)| deliver(server, client))?;
        assert_eq!(router.uplink.xdp_counts()?.dropped, dropped, "packets of known flows were dropped");

        let wire = Wire::new(&router.carrier, &router.uplink)?;
        for (client, server) in self.tcp.iter().step_by(CONNECTIONS_PER_FAMILY) {
            let (from, to) = ((server.local_addr()?.ip(), 444).into(), client.local_addr()?);
            for stranger in
                [Packet::tcp(from, to, Segment::new(Segment::ACK)), Packet::udp(from, to, b"hello")]
            {
                assert!(!wire.passes(&wire.ethernet.frame(&stranger))?, "a stranger reached {to}");
            }
        }
        Ok(())
    }
}

fn udp_sockets(host: &Host, address: IpAddr) -> Result<Vec<UdpSocket>> {
    let bind = |_| {
        let socket = UdpSocket::bind((address, 0))?;
        socket.set_read_timeout(Some(DEADLINE))?;
        Ok(socket)
    };
    host.enter(|| (0..UDP_SOCKETS_PER_FAMILY).map(bind).collect())
}

fn deliver(from: &UdpSocket, to: &UdpSocket) -> Result<()> {
    from.send_to(b"hello", to.local_addr()?)?;
    to.recv(&mut [0; 5]).map(drop).with_context(|| format!("nothing came from {from:?} to {to:?}"))
}

/// Adds rules that let only the TCP and UDP of known flows reach the lease.
pub(crate) fn drop_strangers(operator: &Api, lease: &Lease) -> Result<()> {
    [6, 17].into_iter().try_for_each(|protocol| {
        let rule = json!({"action": "drop", "protocol": protocol});
        operator.post(&format!("/v1/leases/{}/rules", lease.id), rule).map(drop)
    })
}

fn upgrade(end: fn(&mut Daemon) -> Result<()>) -> Result<()> {
    let internet = Internet::new()?;
    let site = Site::new(&internet, "ams", 0, 1)?;
    let mut lab = Lab::running(Version::LastRelease, internet, site, Lab::PORTS)?;
    // The slot of an ended lease comes before the tenant's, so the tenant has another slot in the new maps.
    let gone = lab.tenant("gone")?.lease;
    let (tenant, neighbour) = (lab.tenant("acme")?, lab.tenant("neighbour")?);
    lab.operator.delete(&format!("/v1/leases/{}", gone.id))?;
    let Tenant { lease, api, .. } = &tenant;
    let [ipv4, ipv6] = lease.addresses();
    let (uplink, port) = (lab.router().uplink.clone(), lab.router().customer_port.clone());
    let count = |link, own: &str, far: &str| -> Result<[Counter; 2]> {
        Ok([
            Counter::inbound(link, &format!("ip {own} {ipv4} ip {far} {}", Internet::V4))?,
            Counter::inbound(link, &format!("ip6 {own} {ipv6} ip6 {far} {}", Internet::V6))?,
        ])
    };
    let counters = [("in", count(&uplink, "daddr", "saddr")?), ("out", count(&port, "saddr", "daddr")?)];

    api.set_ptr(ipv4, "four.example.org")?;
    let mut flows = [IdleFlows::open(&lab.internet, &tenant)?, IdleFlows::open(&lab.internet, &neighbour)?];
    drop_strangers(&lab.operator, lease)?;
    drop_strangers(&lab.operator, &neighbour.lease)?;
    wait_until("the router to have every change", || {
        Ok(lab.operator.get("/v1/changes/latest?wait=5")?["reached"] == true)
    })?;
    let rules = format!("leases/{}/rules", lease.id);
    let lists = ["sites", "pools", "machines", "customers", "leases", "events", &rules];
    let read = |lab: &Lab| -> Result<Vec<Value>> {
        lists.iter().map(|list| Ok(lab.operator.get(&format!("/v1/{list}"))?["items"].take())).collect()
    };
    let (stored, old_folders) = (read(&lab)?, lab.router().map_folders()?);
    assert!(matches!(&old_folders[..], [folder] if folder.contains("/v1-")), "{old_folders:?}");
    let programs = [uplink.xdp_program()?, port.xdp_program()?];

    while_sending_mail(&mut lab, &tenant, |lab, web| {
        wait_until("a first report", || Ok(api.traffic(lease)?["totals"]["out_packets"].as_u64() > Some(0)))?;
        end(&mut lab.daemon)?;
        // No report has what passes and is dropped from now on, so it must be read from the old maps.
        wait_for_more(web)?;
        flows[0].assert_known(lab.router())?;
        lab.daemon.version = Version::Current;
        lab.restart()
    })?;
    assert!(uplink.xdp_program()? != programs[0] && port.xdp_program()? != programs[1]);
    let folders = lab.router().map_folders()?;
    assert!(folders.len() == 1 && folders != old_folders, "{folders:?}");

    flows[0].assert_known(lab.router())?;
    let strangers = uplink.xdp_counts()?.dropped;
    flows[1].assert_known(lab.router())?;
    assert_eq!(
        port.xdp_counts()?.dropped,
        0,
        "every SYN is answered with a reset, and nothing else is stopped"
    );
    assert_eq!(lab.explain(ipv4)?["flows"]["unplaced"], 0);

    let (mut expected, mut reported) = (Value::Null, Value::Null);
    wait_until("the API's counts to equal those of nftables and the drivers", || {
        let resets = port.xdp_sent_back()?;
        let mut totals = json!({"filtered_packets": strangers + resets});
        for (way, [ipv4, ipv6]) in &counters {
            let (ipv4, ipv6) = (ipv4.read()?, ipv6.read()?);
            let packets = ipv4.packets + ipv6.packets;
            totals[format!("{way}_packets")] = packets.into();
            totals[format!("{way}_bytes")] = (ipv4.bytes + ipv6.bytes + ETHERNET_HEADER * packets).into();
        }
        expected = json!({"totals": totals, "drops": {"operator_rule": strangers, "smtp": resets}});
        let traffic = api.traffic(lease)?;
        reported = json!({"totals": traffic["totals"], "drops": traffic["drops"]});
        Ok(includes(&reported, &expected))
    })
    .with_context(|| format!("the router counted {expected}, and the API reports {reported}"))?;

    for ((list, new), old) in lists.iter().zip(read(&lab)?).zip(stored) {
        assert!(old[0].is_object() && includes(&new, &old), "/v1/{list} was {old}, and is {new}");
    }
    lab.dig.wait_for_ptr(ipv4, "four.example.org")?;
    // The migrated database takes changes too, and they reach the new maps.
    lab.tenant("later").map(drop)
}

#[test]
#[ignore = "needs root and GLACIS_TEST_LAST_RELEASE"]
fn an_upgrade_has_no_gap_and_keeps_flows_counts_and_the_database() -> Result<()> {
    upgrade(Daemon::stop)
}

#[test]
#[ignore = "needs root and GLACIS_TEST_LAST_RELEASE"]
fn an_upgrade_after_kill_9_has_no_gap_and_keeps_flows_counts_and_the_database() -> Result<()> {
    upgrade(Daemon::kill)
}
