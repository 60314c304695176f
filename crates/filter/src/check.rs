//! Whether this host can run the filter as configured. Changes nothing.

use std::{fs, os::fd::AsRawFd, path::Path};

use aya::util::KernelVersion;
use glacis_packet::Role;
use netlink_packet_route::link::InfoKind;
use nix::sys::{
    socket::{AddressFamily, SockFlag, SockType, socket},
    statfs::{BPF_FS_MAGIC, statfs},
};
use xdp::nic::NicIndex;

use crate::{
    Config, Error,
    error::Doing,
    interface::{self, Roles},
    links,
    netlink::{self, Device},
};

/// An interface that the filter can go on.
pub(crate) struct Port {
    pub device: Device,
    pub roles: Roles,
    pub generic: bool,
    pub hides_tags: bool,
}

/// Returns warnings: what will work, but not as well as it could.
pub fn check(config: &Config) -> Result<Vec<String>, Error> {
    let mut warnings = Vec::new();
    for Port { device: Device { name, .. }, generic, hides_tags, .. } in survey(config)? {
        if generic {
            warnings.push(format!(
                "{name} has no native XDP, so the filter runs there in the slower generic mode"
            ));
        }
        if hides_tags {
            warnings.push(format!(
                "{name} strips VLAN tags before XDP can see them, so a machine's vlan is not checked there; \
                 ethtool -K {name} rxvlan off changes that"
            ));
        }
    }
    Ok(warnings)
}

pub(crate) fn survey(config: &Config) -> Result<Vec<Port>, Error> {
    config.validate()?;
    check_privileges()?;
    if let Some(old) = KernelVersion::current().ok().filter(|version| *version < KernelVersion::new(5, 18, 0))
    {
        return Err(Error::OldKernel(old.to_string()));
    }
    let devices = netlink::devices()?;
    let ports =
        interface::plan(config)?.into_iter().map(|(name, roles)| port(config, &devices, &name, roles));
    let ports = ports.collect::<Result<_, _>>()?;
    check_pin_dir(&config.pin_dir)?;
    Ok(ports)
}

pub fn check_privileges() -> Result<(), Error> {
    const SYS_ADMIN: u32 = 21;
    let status =
        fs::read_to_string("/proc/self/status").doing(|| "read this process's capabilities".to_owned())?;
    let effective =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    let has = |bit: u32| effective.unwrap_or(0) >> bit & 1 == 1;
    let needed = [
        ("CAP_BPF", has(39) || has(SYS_ADMIN)),
        ("CAP_NET_ADMIN", has(12)),
        // Without it the verifier allows no arithmetic on packet pointers.
        ("CAP_PERFMON", has(38) || has(SYS_ADMIN)),
    ];
    let missing: Vec<_> = needed.into_iter().filter(|(_, held)| !held).map(|(name, _)| name).collect();
    if missing.is_empty() { Ok(()) } else { Err(Error::Privileges(missing.join(" and "))) }
}

fn check_pin_dir(dir: &Path) -> Result<(), Error> {
    match dir.ancestors().find_map(|path| statfs(path).ok()) {
        Some(system) if system.filesystem_type() == BPF_FS_MAGIC => Ok(()),
        _ => Err(Error::NotBpffs { dir: dir.to_owned() }),
    }
}

fn port(config: &Config, devices: &[Device], name: &str, roles: Roles) -> Result<Port, Error> {
    let Some(device) = devices.iter().find(|device| device.name == name) else {
        let known: Vec<_> = devices.iter().take(20).map(|device| device.name.as_str()).collect();
        return Err(Error::NoInterface { name: name.to_owned(), known: known.join(", ") });
    };
    let is_bond = |device: &&Device| device.kind == Some(InfoKind::Bond);
    if let Some(bond) = devices.iter().filter(is_bond).find(|bond| Some(bond.index) == device.controller) {
        return Err(Error::BondMember { name: name.to_owned(), bond: bond.name.clone() });
    }
    if let Some(program) = device.program.filter(|id| Some(*id) != links::our_program(&config.pin_dir, name))
    {
        return Err(Error::Occupied { name: name.to_owned(), program });
    }
    // A bond hands the program to its members.
    let nics: Vec<&Device> = if is_bond(&device) {
        devices.iter().filter(|member| member.controller == Some(device.index)).collect()
    } else {
        vec![device]
    };
    // Before Linux 6.3 drivers do not say; attaching will tell.
    let lacks_xdp = |nic: &&&Device| {
        NicIndex::new(nic.index)
            .query_capabilities()
            .is_ok_and(|capabilities| !capabilities.xdp_features.basic())
    };
    let generic = match nics.iter().find(lacks_xdp) {
        Some(nic) if !config.generic_xdp => return Err(Error::NoNativeXdp(nic.name.clone())),
        nic => nic.is_some(),
    };
    // veth claims the offload, but leaves a tag that is in the frame where it is.
    let stripping = nics.iter().find(|nic| nic.kind != Some(InfoKind::Veth) && strips_tags(&nic.name));
    let hides_tags = match (&roles, stripping) {
        (Roles::ByVlan(_), Some(nic)) => return Err(Error::VlanOffload { device: nic.name.clone() }),
        (Roles::Whole(Role::Customer), Some(_)) => true,
        _ => false,
    };
    Ok(Port { device: device.clone(), roles, generic, hides_tags })
}

#[allow(unsafe_code, reason = "ethtool's ioctl has no safe wrapper")]
fn strips_tags(name: &str) -> bool {
    const ETHTOOL_GFLAGS: u32 = 0x25;
    const ETH_FLAG_RXVLAN: u32 = 1 << 8;
    let Ok(socket) = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None) else {
        return false;
    };
    let mut value = [ETHTOOL_GFLAGS, 0];
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_data: value.as_mut_ptr().cast() },
    };
    let name = name.bytes().take(libc::IFNAMSIZ - 1);
    request.ifr_name.iter_mut().zip(name).for_each(|(place, byte)| *place = byte as libc::c_char);
    // SAFETY: the request holds a terminated name, and points to the two words that this command reads and writes.
    let status = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) };
    status == 0 && value[1] & ETH_FLAG_RXVLAN != 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn vlan_offload_is_seen_as_ethtool_sets_it() {
        let in_a_namespace = || {
            nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET).unwrap();
            let run = |command: &str| {
                assert!(std::process::Command::new("sh").args(["-c", command]).status().unwrap().success())
            };
            run(
                "ip link add one type veth peer name two && ethtool -K one rxvlan on && ethtool -K two rxvlan off",
            );
            assert_eq!([strips_tags("one"), strips_tags("two")], [true, false]);

            // The same device, were it a NIC.
            let nic = Device { name: "one".to_owned(), ..Device::default() };
            let survey = |roles| port(&Config::offline("ams"), std::slice::from_ref(&nic), "one", roles);
            assert!(matches!(survey(Roles::ByVlan(Box::new([1; 4096]))), Err(Error::VlanOffload { .. })));
            assert!(survey(Roles::Whole(Role::Customer)).unwrap().hides_tags);
        };
        std::thread::spawn(in_a_namespace).join().unwrap();
    }
}
