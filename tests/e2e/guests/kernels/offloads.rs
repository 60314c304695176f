//! NICs that start with VLAN offload on, which would hide tags from the filter.

use anyhow::Result;
use glacis_lab::{
    Driver::{E1000e, Virtio, Vmxnet3},
    Kernel, Link, in_guest, wait_until,
};

use super::{
    on_both_kernels,
    trunk::{Ends, Trunk},
};

fn strips_tags(nic: &Link) -> Result<bool> {
    Ok(nic.host.run(&format!("ethtool -k {}", nic.name))?.contains("rx-vlan-offload: on"))
}

on_both_kernels!(an_e1000e_is_split_by_vlan_in_generic_mode);

fn an_e1000e_is_split_by_vlan_in_generic_mode(kernel: Kernel) -> Result<()> {
    in_guest(kernel, [E1000e], |[cable]| {
        let ends = Ends::single(cable)?;
        assert!(strips_tags(&ends.router)?);
        let trunk = Trunk::start(ends, "generic_xdp = true")?;
        let nic = &trunk.ends.router;
        assert!(!strips_tags(nic)?);
        let link = nic.host.run("ip link show trunk")?;
        assert!(link.contains("xdpgeneric"), "{link}");
        trunk.try_port_25()
    })
}

#[test]
#[ignore = "needs root and GLACIS_TEST_GUESTS"]
fn a_member_that_joins_late_has_its_vlan_offload_turned_off() -> Result<()> {
    in_guest(Kernel::Linux6_12, [Virtio, Vmxnet3], |[first, second]| {
        let ends = Ends::bond(1500)?;
        ends.join(first, "nic0")?;
        let trunk = Trunk::start(ends, "")?;
        let late = trunk.ends.router.host.link("nic1");
        second.plug(&late, &trunk.ends.switch.host.link("nic1"))?;
        assert!(strips_tags(&late)?);
        late.set("master trunk")?;
        // No traffic follows, because tagged frames do not arrive through QEMU's vmxnet3.
        wait_until("VLAN offload to go off", || Ok(!strips_tags(&late)?))
    })
}
