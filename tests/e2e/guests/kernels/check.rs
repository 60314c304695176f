//! What `glacis check` finds with a real verifier and real drivers.

use std::fs;

use anyhow::{Context, Result};
use glacis_lab::{
    Daemon,
    Driver::{E1000e, Virtio, Vmxnet3},
    Host, Kernel, Output, in_guest, report,
};

use super::on_both_kernels;

/// A quarter of the verifier's limit.
const BUDGET: u32 = 250_000;

/// Runs `glacis check` on a router's config with these keys in `[filter]`.
fn check(router: &Host, keys: &str) -> Result<Output> {
    let control = "[control]\nurls = ['http://127.0.0.1:8080']\ntoken_file = 'node.token'";
    let filter = "[filter]\nsite = 'ams'\nmax_machines = 16";
    let daemon = Daemon::new(router, &format!("{control}\n{filter}\n{keys}"))?;
    fs::write(daemon.folder().join("node.token"), "unused")?;
    daemon.run("check")
}

on_both_kernels!(the_program_loads_within_its_budget_in_every_role);

fn the_program_loads_within_its_budget_in_every_role(kernel: Kernel) -> Result<()> {
    const ROLES: [(&str, &str); 4] = [
        ("up0", "an uplink"),
        ("cust0", "a customer port"),
        ("bond0", "a customer port whose tags are hidden"),
        ("trunk0", "a trunk that is split by VLAN"),
    ];
    in_guest(kernel, [Virtio, Virtio, E1000e, Virtio], |cables| {
        let (router, switch) = (Host::new("router")?, Host::new("switch")?);
        for (cable, name) in cables.into_iter().zip(["up0", "cust0", "intel0", "trunk0"]) {
            cable.plug(&router.link(name), &switch.link(name))?;
        }
        // In generic mode, a frame has lost its tag by the time it reaches a bond.
        router.ip("link add bond0 type bond mode 802.3ad\nlink set intel0 master bond0")?;
        let ports = "uplinks = ['up0', 'trunk0:10']\ncustomer_ports = ['cust0', 'bond0', 'trunk0:100-199']";
        let output = check(&router, &format!("{ports}\ngeneric_xdp = true"))?;
        assert!(output.stderr.contains("lost their VLAN tags when XDP sees them on bond0"), "{output:?}");
        let said = output.success()?;
        for (name, role) in ROLES {
            let start = format!("The filter loads for {name}: the verifier went through ");
            let count =
                said.lines().find_map(|line| line.strip_prefix(&start)?.strip_suffix(" instructions."));
            let count: u32 = count.with_context(|| format!("no count for {name} in:\n{said}"))?.parse()?;
            report(&format!("the verifier went through {count} instructions for {role}"));
            assert!((1..=BUDGET).contains(&count), "{count} instructions for {role}");
            assert_eq!(router.link(name).xdp_program()?, None, "check has changed {name}");
        }
        Ok(())
    })
}

on_both_kernels!(each_obstacle_is_named_with_its_remedy);

fn each_obstacle_is_named_with_its_remedy(kernel: Kernel) -> Result<()> {
    in_guest(kernel, [Virtio, E1000e, Vmxnet3], |cables| {
        let (router, switch) = (Host::new("router")?, Host::new("switch")?);
        for (cable, name) in cables.into_iter().zip(["virtio0", "intel0", "vmware0"]) {
            cable.plug(&router.link(name), &switch.link(name))?;
        }
        let expect = |keys: &str, status: i32, words: &[&str]| -> Result<()> {
            let output = check(&router, keys)?;
            let said = format!("{}{}", output.stdout, output.stderr);
            let is_right =
                output.status.code() == Some(status) && words.iter().all(|word| said.contains(word));
            assert!(is_right, "expected status {status} and {words:?} for {keys}, got {output:?}");
            assert_eq!(said.contains("can run it"), status == 0, "{said}");
            Ok(())
        };
        let split = |name| format!("uplinks = ['{name}:10']\ncustomer_ports = ['{name}:100-199']");
        let generic = |name| split(name) + "\ngeneric_xdp = true";

        for mode in ["balance-alb", "balance-tlb", "broadcast", "balance-xor xmit_hash_policy vlan+srcmac"] {
            router
                .ip(&format!("link add bond0 type bond mode {mode}\nlink set virtio0 down master bond0"))?;
            expect(&split("bond0"), 1, &[mode.rsplit(' ').next().unwrap_or(mode), "802.3ad"])?;
            router.ip("link delete bond0")?;
        }
        router.ip("link add bond0 type bond mode 802.3ad")?;
        expect(&split("bond0"), 1, &["no members"])?;
        router.ip("link set intel0 master bond0")?;
        expect(&split("bond0"), 1, &["intel0"])?;
        expect(&generic("bond0"), 1, &["generic"])?;
        router.ip("link delete bond0\nlink add link virtio0 name vlan10 type vlan id 10")?;

        expect("uplinks = ['intel0']", 1, &["generic_xdp"])?;
        expect("uplinks = ['vlan10']", 1, &["generic_xdp"])?;

        match kernel {
            // For generic mode, the kernel turns LRO off itself.
            Kernel::Linux6_1 => expect(&generic("vmware0"), 0, &["ethtool -K vmware0", "rxvlan off"])?,
            Kernel::Linux6_12 => {
                expect(&split("vmware0"), 0, &["ethtool -K vmware0", "rxvlan off", "lro off"])?
            }
        }
        let features = router.run("ethtool -k vmware0")?;
        for feature in ["rx-vlan-offload: on", "large-receive-offload: on"] {
            assert!(features.contains(feature), "check has changed the NIC:\n{features}");
        }

        // virtio-net's XDP takes frames of several buffers from Linux 6.3 on.
        router.link("virtio0").set("mtu 9000")?;
        match kernel {
            Kernel::Linux6_1 => expect("uplinks = ['virtio0']", 1, &["MTU"]),
            Kernel::Linux6_12 => expect("uplinks = ['virtio0']", 0, &["The filter loads for virtio0"]),
        }
    })
}
