//! Uplinks and customer ports as VLANs of one interface. The frames are built by hand, so the kernel needs no
//! VLAN devices.

use std::net::IpAddr;

use anyhow::Result;
use etherparse::{SlicedPacket, TransportSlice};
use glacis_lab::{Counter, Internet, Lab, Lease, Packet, Tap, Wire, wait_until};
use serde_json::json;

use crate::smtp::syn;

const UPLINK: u16 = 10;
const ACME: u16 = 100;
const OTHER: u16 = 199;

struct Trunk {
    lab: Lab,
    wire: Wire,
    acme: Lease,
    other: Lease,
}

impl Trunk {
    fn new() -> Result<Self> {
        let lab = Lab::with_filter("uplinks = [\"up0:10,20\"]\ncustomer_ports = [\"up0:100-199\"]")?;
        let lease = |customer, vlan| lab.tenant_with(customer, json!({"vlan": vlan, "macs": []}));
        let (acme, other) = (lease("acme", ACME)?.lease, lease("other", OTHER)?.lease);
        Ok(Self { wire: lab.inbound_wire()?, lab, acme, other })
    }

    fn passes(&self, vlan: u16, packet: &Packet) -> Result<bool> {
        self.wire.passes(&self.wire.ethernet.tagged(vlan).frame(packet))
    }
}

#[test]
#[ignore = "needs root"]
fn each_vlan_has_its_role() -> Result<()> {
    let trunk = Trunk::new()?;
    assert_eq!(trunk.lab.router().customer_port.xdp_program()?, None);
    for (own, neighbours) in trunk.acme.addresses().into_iter().zip(trunk.other.addresses()) {
        let inbound = |from: IpAddr| Packet::syn((from, 40000).into(), (own, 25).into());
        let (mail, forged) = (inbound(Internet::facing(own)), inbound(neighbours));
        for (what, vlan, packet, expected) in [
            ("submission", ACME, &syn(own, 587), true),
            ("outbound mail", ACME, &syn(own, 25), false),
            ("a neighbour's source", OTHER, &syn(own, 587), false),
            ("a vacant VLAN", 150, &syn(own, 587), false),
            ("the internet's source on a customer's VLAN", ACME, &mail, false),
            ("inbound mail", UPLINK, &mail, true),
            ("inbound mail on the second uplink", 20, &mail, true),
            ("the site's own source on an uplink", UPLINK, &forged, false),
            ("a VLAN just below the customers'", 99, &syn(own, 25), true),
            ("a VLAN just above them", 200, &syn(own, 25), true),
            ("a VLAN between the uplinks", 15, &forged, true),
        ] {
            assert_eq!(trunk.passes(vlan, packet)?, expected, "{what}, for {own}");
        }
        assert!(
            trunk.wire.passes(&trunk.wire.ethernet.frame(&forged))?,
            "untagged frames are in neither list"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn an_open_address_sends_mail_only_from_its_own_vlan() -> Result<()> {
    let trunk = Trunk::new()?;
    for address in trunk.acme.addresses() {
        trunk.lab.operator.set_smtp(address, true)?;
        let mail = syn(address, 25);
        wait_until("port 25 to open", || trunk.passes(ACME, &mail))?;
        assert!(!trunk.passes(OTHER, &mail)?, "from {address}");
        let buried = (0..4).fold(trunk.wire.ethernet.clone(), |link, _| link.tagged(0)).tagged(OTHER);
        assert!(!trunk.wire.passes(&buried.frame(&mail))?, "from {address}, under four priority tags");
        for inner in [ACME, UPLINK, 300] {
            let hop = trunk.wire.ethernet.tagged(OTHER).tagged(inner).frame(&mail);
            assert!(!trunk.wire.passes(&hop)?, "from {address}, with {inner} inside the neighbour's tag");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn the_reset_comes_back_on_the_customers_vlan() -> Result<()> {
    let trunk = Trunk::new()?;
    let far_end = &trunk.lab.router().carrier;
    // On veth, a frame sent back with XDP_TX vanishes unless the peer has GRO on.
    far_end.features("gro on")?;
    let (tap, tagged) =
        (Tap::new(far_end)?, Counter::inbound(far_end, &format!("vlan id {ACME} tcp sport 25"))?);
    for address in trunk.acme.addresses() {
        assert!(!trunk.passes(ACME, &syn(address, 25))?);
        let reset = tap.find(|frame| match SlicedPacket::from_ethernet(frame).ok()?.transport? {
            TransportSlice::Tcp(tcp) if tcp.rst() => Some(tcp.to_header()),
            _ => None,
        })?;
        assert_eq!(
            (reset.source_port, reset.destination_port, reset.acknowledgment_number),
            (25, 40000, 1001)
        );
    }
    wait_until("both resets to be seen with their tag", || Ok(tagged.read()?.packets == 2))
}
