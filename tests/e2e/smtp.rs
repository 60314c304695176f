//! Port 25, on a customer port that is a whole interface.

use std::net::IpAddr;

use anyhow::Result;
use glacis_lab::{
    Connection::{Greeted, Refused},
    Ethernet,
    Extension::{DestinationOptions, HopByHop, Routing},
    Greeter, Internet, Lab, Packet, Segment, Tenant, connect, wait_until,
};
use serde_json::json;

/// A SYN from `from` to a port of the internet.
pub(crate) fn syn(from: IpAddr, port: u16) -> Packet {
    Packet::syn((from, 40000).into(), (Internet::facing(from), port).into())
}

#[test]
#[ignore = "needs root"]
fn port_25_is_refused_except_while_the_operator_has_it_open() -> Result<()> {
    let lab = Lab::start()?;
    let (Tenant { machine, lease, api }, neighbour) = (lab.tenant("acme")?, lab.tenant("other")?);
    let extra = IpAddr::from(lab.operator.add_address(&lease)?);
    let lease = api.lease(&lease.id)?;
    lab.site.configure(&machine, &lease)?;
    lab.wait_for_filter(&lease)?;
    let internet = &lab.internet.host;
    let _servers =
        (Greeter::new(internet, 25)?, Greeter::new(internet, 587)?, Greeter::new(&machine.host, 25)?);

    let own = [lease.address4(), lease.address6(), extra];
    let only_open = |open: Option<IpAddr>| -> Result<()> {
        for address in own {
            let expected = if open == Some(address) { Greeted } else { Refused };
            assert_eq!(machine.dial(address, 25)?, expected, "from {address}, with {open:?} open");
            assert_eq!(machine.dial(address, 587)?, Greeted, "submission from {address}");
            let inbound = connect(internet, Internet::facing(address), (address, 25).into())?;
            assert_eq!(inbound, Greeted, "mail to {address}");
        }
        for address in neighbour.lease.addresses() {
            assert_eq!(neighbour.machine.dial(address, 25)?, Refused, "from the neighbour's {address}");
        }
        Ok(())
    };

    for address in own {
        let path = format!("/v1/addresses/{address}");
        api.post(&format!("{path}/smtp/request"), json!({"reason": "a mail server"}))?;
        api.request("PUT", &format!("{path}/smtp"), json!({"open": true, "reason": "I say so"}))?
            .problem(403)?;
        assert_eq!(api.get(&path)?["smtp"]["state"], "requested");
        only_open(None)?;

        lab.operator.set_smtp(address, true)?;
        machine.wait_for_dial(address, 25, Greeted)?;
        only_open(Some(address))?;

        lab.operator.set_smtp(address, false)?;
        machine.wait_for_dial(address, 25, Refused)?;
    }
    only_open(None)
}

/// A packet in the unusual forms that are valid, and so must pass when it is to any other port.
fn valid_disguises(ethernet: &Ethernet, packet: &Packet, ipv4: bool) -> Vec<(&'static str, Vec<u8>)> {
    let mut frames = vec![
        ("a priority tag", ethernet.tagged(0).frame(packet)),
        ("a tag", ethernet.tagged(7).frame(packet)),
        ("two tags", ethernet.service_tagged(7).tagged(8).frame(packet)),
        ("three tags", ethernet.tagged(0).tagged(0).tagged(0).frame(packet)),
        ("a first fragment", ethernet.frame(&packet.fragments(1, &[32])[0])),
    ];
    let packets = if ipv4 {
        vec![
            ("one word of options", packet.with_options(&[1; 4])),
            ("ten words", packet.with_options(&[1; 40])),
        ]
    } else {
        vec![
            ("hop-by-hop options", packet.behind(HopByHop, 8)),
            ("long destination options", packet.behind(DestinationOptions, 256)),
            ("three headers", packet.behind(DestinationOptions, 16).behind(Routing, 8).behind(HopByHop, 8)),
            ("an atomic fragment", packet.fragments(2, &[]).remove(0)),
        ]
    };
    frames.extend(packets.into_iter().map(|(name, packet)| (name, ethernet.frame(&packet))));
    frames
}

/// A packet in forms that have no use but to hide its port.
fn evasions(ethernet: &Ethernet, packet: &Packet, ipv4: bool) -> Vec<(&'static str, Vec<u8>)> {
    let mut frames = vec![
        ("twelve tags", (0..12).fold(ethernet.clone(), |ethernet, _| ethernet.tagged(0)).frame(packet)),
        ("a tiny first fragment", ethernet.frame(&packet.fragments(3, &[8])[0])),
    ];
    if !ipv4 {
        let chain = (0..40).fold(packet.clone(), |packet, _| packet.behind(DestinationOptions, 8));
        let late = packet.behind(DestinationOptions, 64).fragments(4, &[64]).remove(0);
        frames.extend([("forty headers", ethernet.frame(&chain)), ("a late port", ethernet.frame(&late))]);
    }
    frames
}

#[test]
#[ignore = "needs root"]
fn tags_options_headers_and_fragments_do_not_get_round_it() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { machine, lease, .. } = lab.tenant("acme")?;
    let wire = lab.outbound_wire(&machine)?;
    for from in lease.addresses() {
        for flags in [Segment::SYN, Segment::ACK] {
            let segment = Segment { payload: &[b'x'; 40], ..Segment::new(flags) };
            let to = |port| Packet::tcp((from, 40000).into(), (Internet::facing(from), port).into(), segment);
            for (form, frame) in valid_disguises(&wire.ethernet, &to(587), from.is_ipv4()) {
                assert!(wire.passes(&frame)?, "port 587 from {from} was dropped with {form}");
            }
            for forms in [valid_disguises, evasions] {
                for (form, frame) in forms(&wire.ethernet, &to(25), from.is_ipv4()) {
                    assert!(!wire.passes(&frame)?, "port 25 from {from} was reached with {form}");
                }
            }
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_borrowed_source_does_not_get_round_it() -> Result<()> {
    let lab = Lab::start()?;
    let (spammer, mailer) = (lab.tenant("acme")?, lab.tenant("mailer")?);
    let (thief, owner) = (lab.outbound_wire(&spammer.machine)?, lab.outbound_wire(&mailer.machine)?);
    for open in mailer.lease.addresses() {
        lab.operator.set_smtp(open, true)?;
        wait_until("port 25 to open", || owner.passes(&owner.ethernet.frame(&syn(open, 25))))?;
    }
    let unleased = ["203.0.113.250", "2001:db8:100:ff00::1", "198.51.100.9", "2001:db8:ffff::9"];
    for source in unleased
        .map(|address| address.parse().expect("an address"))
        .into_iter()
        .chain(mailer.lease.addresses())
    {
        for port in [25, 80] {
            assert!(
                !thief.passes(&thief.ethernet.frame(&syn(source, port)))?,
                "from {source} to port {port}"
            );
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_mail_servers_reply_reaches_only_an_open_address() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { lease, .. } = lab.tenant("acme")?;
    let wire = lab.inbound_wire()?;
    for address in lease.addresses() {
        let accept = Segment::new(Segment::SYN | Segment::ACK);
        let reply = Packet::tcp((Internet::facing(address), 25).into(), (address, 40000).into(), accept);
        let frame = wire.ethernet.frame(&reply);
        assert!(!wire.passes(&frame)?, "to {address}");
        lab.operator.set_smtp(address, true)?;
        wait_until("the reply to pass", || wire.passes(&frame))?;
    }
    Ok(())
}
