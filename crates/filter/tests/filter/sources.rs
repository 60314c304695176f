//! The source check for machines that have no registered VLAN or MAC address, and for the operator's addresses.

use std::net::IpAddr;

use glacis_filter::{Engine, Neighbour, Neighbourhood, Path};
use glacis_lab::{Ethernet, Mac, Packet};
use glacis_model::rule::LeasePolicy;
use glacis_packet::{Role, reason::Reason};
use glacis_wire::filter_state::{FilterEntry, LeaseState, Mode};
use nix::sched::{CloneFlags, unshare};
use serde_json::json;

use crate::{
    flows::connect,
    neighbours::claims,
    rig::{ACK, Ends, FAMILIES, Router},
    site::{lease, machine, site, stranger},
};

const SPOOFED: Option<Reason> = Some(Reason::SpoofedSource);
/// The untagged customer link. The device of each VLAN has the VLAN's id as its index.
const LINK: u32 = 1;
/// Machine `n` has the MAC address that ends in `n`. These are some others.
const NEW_NIC: u8 = 70;
const SWITCH: u8 = 80;

fn mac(last: u8) -> Mac {
    Mac([2, 0, 0, 0, 1, last])
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn infrastructure(v6: bool) -> IpAddr {
    ip(if v6 { "2001:db8:9::1" } else { "192.0.2.0" })
}

fn syn(source: IpAddr, port: u16) -> Packet {
    Packet::syn((source, 40_000).into(), (stranger(1, source.is_ipv6()), port).into())
}

/// A router, and the routes and neighbours that its kernel would have.
struct Site {
    router: Router,
    kernel: Neighbourhood,
}

impl Site {
    fn new(machines: u32) -> Self {
        let prefixes = ["192.0.2.0/28", "2001:db8:9::/64"];
        let config = json!({"site": "ams", "max_machines": 9, "infrastructure_smtp": prefixes});
        let router = Router::with(serde_json::from_value(config).unwrap(), site(machines));
        let vlans = [(LINK, 0), (100, 100), (101, 101)].into();
        Self { router, kernel: Neighbourhood { vlans, ..Default::default() } }
    }

    /// The first `count` machines have sent, and are in the neighbour table.
    fn settled(mut self, count: u8) -> Self {
        (0..count).for_each(|number| self.arrive(number.into(), number));
        self
    }

    fn route(&mut self, address: IpAddr, link: u32, via: Option<IpAddr>, at: Option<u8>) {
        self.kernel.routes.insert(address, vec![Path { link, via }]);
        let key = (link, via.unwrap_or(address));
        self.kernel.neighbours.remove(&key);
        if let Some(at) = at {
            let mac = mac(at).to_string().parse().unwrap();
            self.kernel.neighbours.insert(key, Neighbour { mac, is_static: false, is_stale: false });
        }
    }

    fn learn(&mut self) -> Vec<(u32, IpAddr)> {
        self.router.learn(&self.kernel)
    }

    /// The neighbour table comes to have a lease's addresses at this MAC address, or at none.
    fn place(&mut self, number: u32, at: Option<u8>) {
        FAMILIES.into_iter().for_each(|v6| self.route(machine(number, v6), LINK, None, at));
        self.learn();
    }

    /// A lease's address is announced from a MAC address, and the kernel takes note.
    fn arrive(&mut self, number: u32, at: u8) {
        self.assert_claim(at, machine(number, false), None);
        self.place(number, Some(at));
    }

    fn send_on(&mut self, vlan: u16, from: u8, packet: &Packet) -> Option<Reason> {
        let link = Ethernet::new(mac(from), Mac([2; 6]));
        let link = if vlan == 0 { link } else { link.tagged(vlan) };
        self.router.reason(Role::Customer, &link.frame(packet))
    }

    fn send(&mut self, from: u8, source: IpAddr) -> Option<Reason> {
        self.send_on(0, from, &syn(source, 80))
    }

    #[track_caller]
    fn assert_sends(&mut self, from: u8, number: u32, expected: Option<Reason>) {
        assert_eq!(FAMILIES.map(|v6| self.send(from, machine(number, v6))), [expected; 2]);
    }

    #[track_caller]
    fn assert_claim(&mut self, from: u8, address: IpAddr, expected: Option<Reason>) {
        for frame in claims(from, address) {
            assert_eq!(self.router.reason(Role::Customer, &frame), expected, "{from} claims {address}");
        }
    }

    fn blamed(&self, number: u32) -> u64 {
        self.router.engine.counts(Some(&format!("l{number}"))).unwrap().dropped
            [Reason::SpoofedSource as usize]
    }

    fn change(&mut self, number: u32, change: impl FnOnce(&mut LeaseState)) {
        let mut lease = lease(number);
        change(&mut lease);
        self.router.put(FilterEntry::Lease(lease));
    }
}

fn a_neighbours_address_is_refused(mut site: Site) -> Site {
    site.change(1, |lease| lease.addresses.iter_mut().for_each(|held| held.smtp_open = true));
    let mut site = site.settled(2);
    for v6 in FAMILIES {
        let mail = syn(machine(1, v6), 25);
        assert_eq!([0, 1].map(|from| site.send_on(0, from, &mail)), [SPOOFED, None]);
        assert_eq!(site.send(0, stranger(5, v6)), SPOOFED);
        assert_eq!(site.send(0, infrastructure(v6)), SPOOFED);
        assert_eq!(site.send(NEW_NIC, infrastructure(v6)), None);
    }
    assert_eq!([0, 1].map(|number| site.blamed(number)), [6, 0]);
    for v6 in FAMILIES {
        site.assert_claim(0, machine(1, v6), SPOOFED);
        site.assert_claim(0, infrastructure(v6), SPOOFED);
    }
    site.assert_sends(0, 0, None);
    // The router knows nothing of the third lease.
    site.assert_sends(0, 2, None);
    site
}

#[test]
fn a_machine_cannot_use_its_neighbours_or_the_operators_address() {
    let site = a_neighbours_address_is_refused(Site::new(3));
    let text = site.router.explain(machine(1, true)).to_string();
    assert!(text.contains("reaches it at 02:00:00:00:01:01, and frames from there count as"), "{text}");
    assert!(!text.contains("must send from"), "{text}");
}

#[test]
#[ignore = "needs root"]
fn the_kernel_judges_learnt_sources_as_the_host_does() {
    // The kernel program asks the routes of this thread's network namespace, and a new one has none.
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    let Site { router, kernel } = Site::new(3);
    a_neighbours_address_is_refused(Site { router: router.twinned(), kernel })
        .router
        .assert_twins_counted_alike(3);
}

#[test]
fn the_fast_path_does_not_let_a_neighbour_into_a_connection() {
    let mut site = Site::new(2).settled(2);
    for ends in FAMILIES.map(|v6| Ends::new(0, v6)) {
        connect(&mut site.router, ends);
        let segment = ends.sent(ACK, 1, 1, b"x");
        assert_eq!(
            [0, 0, 1, NEW_NIC].map(|from| site.send_on(0, from, &segment)),
            [None, None, SPOOFED, None]
        );
    }
}

#[test]
fn a_machine_may_have_any_number_of_mac_addresses_and_change_them() {
    let mut site = Site::new(2).settled(2);
    for nic in NEW_NIC..NEW_NIC + 20 {
        site.assert_sends(nic, 0, None);
        site.arrive(0, nic);
        [0, nic - 1, nic].into_iter().for_each(|from| site.assert_sends(from, 0, None));
        site.assert_sends(nic, 1, SPOOFED);
        site.assert_sends(1, 0, SPOOFED);
    }
}

#[test]
fn a_nic_can_go_to_another_machine() {
    let mut site = Site::new(2).settled(2);
    site.place(0, None);
    site.arrive(1, 0);
    site.assert_sends(0, 1, None);
}

#[test]
fn the_machine_that_a_lease_has_left_can_serve_another_at_once() {
    let mut site = Site::new(2).settled(2);
    site.change(0, |lease| lease.machine = "spare".into());
    site.change(1, |lease| lease.machine = "n0".into());
    // The machines still have their old configs, and the router its old entries.
    (0..2).for_each(|number| site.arrive(number.into(), number));
    site.arrive(0, NEW_NIC);
    site.arrive(1, 0);
    site.assert_sends(0, 1, None);
    site.assert_sends(0, 0, SPOOFED);
}

#[test]
fn poisoning_the_neighbour_table_does_not_cut_the_victim_off() {
    let mut site = Site::new(2).settled(2);
    // Machine 0 forges the frames' sources too. It moves its neighbour away, and then takes the neighbour's place.
    (NEW_NIC..NEW_NIC + 20).for_each(|nowhere| site.arrive(1, nowhere));
    site.arrive(0, 1);
    site.assert_sends(1, 1, None);
    FAMILIES.into_iter().for_each(|v6| site.assert_claim(1, machine(1, v6), None));
    assert_eq!(site.blamed(1), 0);
}

#[test]
fn announcing_a_mac_address_does_not_make_it_the_announcers() {
    // The router has never heard from machine 1. Machine 0 announces MAC addresses that its frames do not come from.
    let mut site = Site::new(2).settled(1);
    for (number, announced) in [(1, NEW_NIC), (0, 1)] {
        site.assert_claim(0, machine(number, false), None);
        site.place(number, Some(announced));
    }
    site.assert_sends(1, 1, None);
    site.arrive(1, 1);
}

#[test]
fn a_machine_cannot_take_the_mac_address_of_an_operators_host() {
    let mut site = Site::new(1).settled(1);
    site.route(infrastructure(false), LINK, None, None);
    site.route(ip("192.0.2.7"), LINK, None, Some(NEW_NIC));
    site.arrive(0, NEW_NIC);
    assert_eq!(site.send_on(0, NEW_NIC, &syn(ip("192.0.2.7"), 25)), None);
    site.assert_claim(NEW_NIC, ip("192.0.2.7"), None);
}

#[test]
fn a_machine_that_answered_for_an_absent_neighbour_loses_the_address_when_that_is_back() {
    let mut site = Site::new(2).settled(1);
    site.arrive(1, 0);
    site.learn();
    site.arrive(1, 1);
    site.assert_sends(0, 1, SPOOFED);
}

#[test]
fn a_switch_in_front_of_machines_is_none_of_them() {
    let (gateway, mut site) = (ip("10.0.0.1"), Site::new(4).settled(1));
    let route_behind = |site: &mut Site, number, via| {
        site.assert_sends(SWITCH, number, None);
        site.route(machine(number, false), LINK, Some(via), Some(SWITCH));
        site.learn();
        // Lease 0 has no business behind the switch, but the switch is not one machine to blame for it.
        site.assert_sends(SWITCH, 0, None);
        assert_eq!(site.send_on(0, SWITCH, &syn(infrastructure(false), 25)), None);
        assert_eq!(site.send(0, machine(number, false)), SPOOFED);
    };
    route_behind(&mut site, 1, gateway);
    // Leases whose registered next hops are the switch's own addresses.
    for (number, hop) in [(2, "10.0.2.1"), (3, "10.0.3.1")] {
        site.change(number, |lease| lease.next_hop4 = hop.parse().ok());
        route_behind(&mut site, number, ip(hop));
    }
}

#[test]
fn a_switch_with_one_lease_behind_it_still_carries_the_operators_traffic_and_the_next_leases() {
    let ([hop, other_hop, gateway], mut site) = (["10.0.0.1", "10.0.1.1", "10.0.2.1"].map(ip), Site::new(2));
    site.change(0, |lease| lease.next_hop4 = "10.0.0.1".parse().ok());
    site.change(1, |lease| lease.next_hop4 = "10.0.1.1".parse().ok());
    site.assert_sends(SWITCH, 0, None);
    site.route(machine(0, false), LINK, Some(hop), Some(SWITCH));
    site.route(infrastructure(false), LINK, Some(gateway), None);
    assert_eq!(site.learn(), [(LINK, gateway)]);
    site.assert_claim(SWITCH, other_hop, None);
    site.assert_sends(SWITCH, 1, None);

    site.route(infrastructure(false), LINK, Some(gateway), Some(SWITCH));
    assert_eq!(site.learn(), []);
    assert_eq!(site.send_on(0, SWITCH, &syn(infrastructure(false), 25)), None);
}

#[test]
fn a_machine_may_send_from_its_own_next_hop_and_no_other() {
    let mut site = Site::new(2);
    let hops = |number| [format!("10.0.0.{number}"), format!("2001:db8:8::{number}")];
    for number in 0..2 {
        let [v4, v6] = hops(number);
        site.change(number, |lease| (lease.next_hop4, lease.next_hop6) = (v4.parse().ok(), v6.parse().ok()));
    }
    let reserved = FAMILIES.map(|v6| machine(50, v6));
    reserved
        .into_iter()
        .for_each(|address| site.router.put(FilterEntry::Reserved { prefix: address.into() }));
    let mut site = site.settled(2);
    for (address, expected) in hops(0)
        .map(|hop| (ip(&hop), None))
        .into_iter()
        .chain(hops(1).map(|hop| ip(&hop)).into_iter().chain(reserved).map(|address| (address, SPOOFED)))
    {
        assert_eq!(site.send(0, address), expected, "{address}");
        site.assert_claim(0, address, expected);
    }
    site.router.put(FilterEntry::Policy(LeasePolicy {
        lease: "l0".into(),
        suspended: true,
        ..Default::default()
    }));
    assert_eq!(site.send(0, ip("10.0.0.0")), Some(Reason::Suspended));
}

#[test]
fn a_link_local_next_hop_is_guarded_on_its_own_link_alone() {
    let (hop, mut site) = (ip("fe80::b"), Site::new(2));
    site.change(1, |lease| lease.next_hop6 = "fe80::b".parse().ok());
    let mut site = site.settled(2);
    for (from, expected) in [(0, SPOOFED), (1, None), (NEW_NIC, None)] {
        site.assert_claim(from, hop, expected);
    }
    for mut frame in claims(0, hop) {
        frame.splice(12..12, [0x81, 0, 0, 100]);
        assert_eq!(site.router.reason(Role::Customer, &frame), None);
    }
}

#[test]
fn a_registered_mac_address_gives_its_machine_away_too() {
    let mut site = Site::new(2);
    site.change(0, |lease| lease.macs = vec![mac(0).to_string().parse().unwrap()]);
    assert_eq!(FAMILIES.map(|v6| site.send(0, infrastructure(v6))), [SPOOFED; 2]);
    let mut site = site.settled(2);
    site.assert_sends(0, 1, SPOOFED);
    site.assert_sends(1, 0, SPOOFED);
    assert_eq!([0, 1].map(|number| site.blamed(number)), [4, 2]);
}

#[test]
fn a_vlan_that_a_machine_has_to_itself_gives_it_away_whatever_its_mac_address() {
    for is_registered in [false, true] {
        let mut site = Site::new(3);
        site.change(0, |lease| lease.vlan = is_registered.then_some(100));
        for (number, link) in [(0, 100), (1, 101)] {
            site.route(machine(number.into(), false), link, None, Some(number));
        }
        site.learn();
        for v6 in FAMILIES {
            let forged = syn(machine(1, v6), 80);
            assert_eq!([1, NEW_NIC].map(|from| site.send_on(100, from, &forged)), [SPOOFED; 2]);
            assert_eq!(site.send_on(101, NEW_NIC, &forged), None);
            assert_eq!(site.send_on(100, NEW_NIC, &syn(machine(0, v6), 80)), None);
            // A VLAN that is only learnt may have the operator's hosts on it too.
            let mail = syn(infrastructure(v6), 25);
            assert_eq!(site.send_on(100, NEW_NIC, &mail), SPOOFED.filter(|_| is_registered));
        }
        assert_eq!(site.blamed(1), 0);

        site.route(machine(2, false), 100, None, Some(2));
        site.learn();
        assert_eq!(site.send_on(100, 2, &syn(machine(2, false), 80)), None);
    }
}

#[test]
fn a_lease_without_a_slot_keeps_its_addresses_to_itself() {
    let mut site = Site::new(300).settled(1);
    let number =
        (0..300).find(|number| site.router.engine.counts(Some(&format!("l{number}"))).is_none()).unwrap();
    site.arrive(number, NEW_NIC);
    site.assert_sends(NEW_NIC, number, None);
    site.assert_sends(0, number, SPOOFED);
}

#[test]
fn a_sender_in_monitor_mode_is_only_counted_and_gets_no_open_port() {
    let mut site = Site::new(2);
    site.change(0, |lease| lease.modes.source = Some(Mode::Monitor));
    site.change(1, |lease| lease.addresses[0].smtp_open = true);
    let mut site = site.settled(2);
    let verdicts = [80, 25].map(|port| site.send_on(0, 0, &syn(machine(1, false), port)));
    assert_eq!(verdicts, [None, Some(Reason::Smtp)]);
}

#[test]
fn what_was_learnt_outlasts_a_restart_and_larger_maps_but_alone_drops_nothing_for_long() {
    let mut site = Site::new(2).settled(2);
    let mut larger = site.router.config.clone();
    larger.max_machines *= 2;
    site.router.grow(&larger);
    site.assert_sends(0, 1, SPOOFED);

    let Router { engine, config, now, .. } = &mut site.router;
    let former = std::mem::replace(engine, Router::new(0).engine);
    *engine = Engine::new(former.into_tables(), config, *now);
    site.router.apply();
    site.assert_sends(0, 1, SPOOFED);

    // In memory there is no kernel to confirm where the lease is.
    site.router.skip(60_000);
    site.assert_sends(0, 1, None);
}
