//! RAM, drives and ports, from a fake sysfs.

use std::fs;

use crate::{
    on,
    rig::{H100_SXM, Machine},
};

const CHECK: &str = "check --json --sku 8x-h100-sxm5";

#[test]
fn a_short_chassis_fails_unless_only_the_gpus_are_asked_about() {
    let machine = Machine::new();
    machine.write("sys/devices/system/node/node1/meminfo", "Node 1 MemTotal: 495000000 kB\n");
    machine.write("sys/block/nvme7n1/size", "3750748848\n");
    // None of these is another drive or a faster port.
    machine.write("sys/block/nvme0c0n1/size", "15002931888\n");
    machine.write("sys/block/nvme9n1/size", "15002931888\n");
    machine.write("sys/block/nvme9n1/device/nvme9/transport", "tcp\n");
    machine.write("sys/class/net/bond0/type", "1\n");
    machine.write("sys/class/net/bond0/speed", "50000\n");
    machine.nic("ib0", "400000");
    machine.write("sys/class/net/ib0/type", "32\n");
    machine.nic("eth0", "10000");
    machine.nic("eth1", "-1");
    let expected = ["ram: 976 GB usable", "nvme: 7 × 7.68 TB, 1 × 1.92 TB", "nic_speed: 10 Gbit/s on eth0"];
    assert_eq!(on(&machine, H100_SXM, CHECK).checks("fail"), expected);
    assert_eq!(on(&machine, H100_SXM, &format!("{CHECK} --gpus-only")).status, 0);
}

#[test]
fn the_namespaces_of_a_drive_add_up() {
    let machine = Machine::new();
    machine.write("sys/block/nvme7n1/size", "3750748848\n");
    machine.write("sys/block/nvme7n2/size", "3750748848\n");
    assert_eq!(on(&machine, H100_SXM, CHECK).status, 0);
}

#[test]
fn each_nic_is_shown_with_the_gpus_of_its_numa_node() {
    let text = on(&Machine::new(), H100_SXM, "show").stdout;
    assert!(text.contains("NIC   eth0  25000 Mbit/s  NUMA 1, with GPUs 4, 5, 6, 7\n"), "{text}");
}

#[test]
fn with_no_sysfs_the_chassis_is_unknown() {
    let machine = Machine::new();
    fs::remove_dir_all(machine.path("sys")).unwrap();
    let run = on(&machine, H100_SXM, CHECK);
    assert_eq!(run.checks("unknown"), ["ram: not seen", "nvme: not seen", "nic_speed: not seen"]);
    assert_eq!(run.status, 3);
}
