//! `nic_speed`, on a fake sysfs and route table.

use std::fs;

use glacis_model::catalogue::Catalogue;

use crate::{cards::Healthy, on, rig::Machine};

/// A machine with two 1 Gbit/s ports, and a fast card on a private network.
fn machine() -> Machine {
    let machine = Machine::new();
    for (name, speed) in [("eth0", "1000"), ("eth1", "1000"), ("roce0", "400000")] {
        machine.nic(name, speed);
    }
    machine
}

/// Adds a VLAN, bridge or bond over other interfaces.
fn stack(machine: &Machine, name: &str, speed: &str, lower: &[&str]) {
    machine.write(&format!("sys/class/net/{name}/speed"), speed);
    for lower in lower {
        machine.write(&format!("sys/class/net/{name}/lower_{lower}"), "");
    }
    if name.starts_with("bond") && !name.contains('.') {
        machine.write(&format!("sys/class/net/{name}/bonding/slaves"), &lower.join(" "));
    }
}

/// The verdict and finding of `nic_speed`. Two GPUs are sold with 2 Gbit/s, and eight with 25.
fn judged(machine: &Machine, gpus: u32, options: &str) -> String {
    let sku = Catalogue::built_in().sku(&format!("{gpus}x-l40s")).unwrap();
    let settings = Healthy::all(sku)[0].settings();
    let report = on(machine, &settings, &format!("check --json --sku {}{options}", sku.name)).json();
    let check =
        report["checks"].as_array().unwrap().iter().find(|check| check["name"] == "nic_speed").unwrap();
    format!("{}: {}", check["verdict"].as_str().unwrap(), check["found"].as_str().unwrap())
}

#[test]
fn a_fast_private_card_does_not_stand_in_for_the_public_port() {
    let machine = machine();
    machine.default_routes(&[("roce0", 200), ("eth0", 100)]);
    assert_eq!(judged(&machine, 8, ""), "fail: 1 Gbit/s on eth0");
    assert_eq!(judged(&machine, 8, " --interface roce0"), "pass: 400 Gbit/s on roce0");
}

#[test]
fn a_bond_counts_the_members_that_can_send_even_under_a_vlan_and_a_bridge() {
    let machine = machine();
    stack(&machine, "bond0", "2000", &["eth0", "eth1"]);
    stack(&machine, "bond0.100", "2000", &["bond0"]);
    stack(&machine, "veth0", "10000", &[]);
    stack(&machine, "br0", "10000", &["bond0.100", "veth0"]);
    for interface in ["bond0", "bond0.100", "br0"] {
        machine.default_routes(&[(interface, 0)]);
        assert_eq!(judged(&machine, 2, ""), "pass: 2 Gbit/s on bond0 (eth0 + eth1)", "{interface}");
    }
    // The kernel gives one member's speed for an active-backup bond, and for a bond with a member down.
    machine.write("sys/class/net/bond0/speed", "1000");
    assert_eq!(judged(&machine, 2, ""), "fail: 1 Gbit/s on bond0 (eth0 + eth1)");
}

#[test]
fn the_ipv6_route_counts_where_ipv4_has_none() {
    let (machine, any) = (machine(), "0".repeat(32));
    machine.default_routes(&[]);
    let route = |metric, flags, name| {
        format!("{any} 00 {any} 00 {any} {metric} 00000001 00000000 {flags} {name:>8}\n")
    };
    machine.write(
        "proc/net/ipv6_route",
        &(route("00000001", "00200200", "lo") + &route("00000400", "00000003", "eth1")),
    );
    assert_eq!(judged(&machine, 8, ""), "fail: 1 Gbit/s on eth1");
}

#[test]
fn a_public_port_that_cannot_be_told_is_unknown() {
    let machine = machine();
    stack(&machine, "wg0", "-1", &[]);
    machine.nic("virtio0", "-1");
    for (routes, found) in [
        (&[][..], "there is no default route"),
        (&[("wg0", 0)], "wg0 leads to no physical port"),
        (&[("virtio0", 0)], "no speed on virtio0"),
        (&[("eth0", 0), ("roce0", 0)], "1 Gbit/s on eth0, 400 Gbit/s on roce0; name the one"),
    ] {
        machine.default_routes(routes);
        let judged = judged(&machine, 8, "");
        assert!(judged.starts_with(&format!("unknown: {found}")), "{judged}");
    }
    fs::remove_dir_all(machine.path("proc")).unwrap();
    assert!(judged(&machine, 8, "").starts_with("unknown: 1 Gbit/s on eth0, 1 Gbit/s on eth1, 400"));
}
