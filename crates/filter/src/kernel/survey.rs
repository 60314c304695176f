//! Finds out what an interface and its NICs can do, and changes nothing.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use netlink_packet_route::{
    RouteNetlinkMessage,
    link::{LinkAttribute, LinkMessage, LinkXdp},
};
use xdp::nic::NicIndex;

use crate::{
    error::{Doing, Error},
    kernel::{
        devices::Device,
        ethtool::{self, Active},
        netlink::{self, Refusal},
        object::{Program, Variant},
    },
};

/// An interface that the config names.
#[derive(Debug, Default)]
pub(crate) struct Interface {
    pub device: Device,
    /// A bond's members, to which it hands its XDP program; for any other interface, the interface itself.
    pub nics: Vec<Nic>,
}

#[derive(Debug, Default)]
pub(crate) struct Nic {
    pub device: Device,
    pub offloads: Vec<Active>,
}

/// What a driver's own XDP can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NativeXdp {
    None,
    /// It takes only frames that fit into one page of memory.
    SingleBuffer,
    MultiBuffer,
}

impl Interface {
    pub(crate) fn survey(name: &str) -> Result<Self, Error> {
        let Some(device) = Device::named(name)? else {
            let known: Vec<_> = Device::all()?.into_iter().take(20).map(|device| device.name).collect();
            return Err(Error::NoInterface { name: name.to_owned(), known: known.join(", ") });
        };
        if let Some(controller) = device.controller
            && let Some(bond) =
                Device::all()?.into_iter().find(|other| other.index == controller && other.is_bond())
        {
            return Err(Error::BondMember { name: name.to_owned(), bond: bond.name });
        }
        let nics = if device.is_bond() { device.members()? } else { vec![device.clone()] };
        let nics = nics.into_iter().map(|device| {
            let offloads = ethtool::active_offloads(&device.name)
                .doing(|| format!("read the offloads of {}", device.name))?;
            Ok(Nic { device, offloads })
        });
        Ok(Self { nics: nics.collect::<Result<_, Error>>()?, device })
    }
}

/// Whether the kernel can say what the NIC's XDP does, as it can from Linux 6.3 on.
pub(crate) fn lists_xdp_features(nic: &Nic) -> bool {
    NicIndex::new(nic.device.index).query_capabilities().is_ok()
}

pub(crate) fn native_xdp(Nic { device: nic, offloads }: &Nic) -> Result<NativeXdp, Error> {
    /// `NETDEV_XDP_ACT_RX_SG`.
    const MULTI_BUFFER: u64 = 1 << 5;
    /// The drivers that had multi-buffer XDP before Linux 6.3, from when drivers list their XDP features.
    const EARLY_MULTI_BUFFER: [&str; 3] = ["bnxt_en", "mvneta", "veth"];

    let (native, multi_buffer) = match NicIndex::new(nic.index).query_capabilities() {
        // mlx5 lists no XDP feature while it merges segments, and lists them all once that is turned off.
        Ok(listed) if !listed.xdp_features.basic() && offloads.iter().any(|on| !on.offload.strips_tags()) => {
            (has_xdp_hook(nic)?, true)
        }
        Ok(listed) => (listed.xdp_features.basic(), listed.xdp_features.0 & MULTI_BUFFER != 0),
        Err(_) => {
            let driver = ethtool::driver(&nic.name).unwrap_or_default();
            (has_xdp_hook(nic)?, EARLY_MULTI_BUFFER.contains(&driver.as_str()))
        }
    };
    Ok(match (native, multi_buffer) {
        (false, _) => NativeXdp::None,
        (true, false) => NativeXdp::SingleBuffer,
        (true, true) => NativeXdp::MultiBuffer,
    })
}

/// Asks the NIC to run an ordinary program in its hardware, which none can. The kernel itself refuses that if the
/// driver has no XDP at all, and otherwise the driver does, so the refusal tells which and nothing changes.
fn has_xdp_hook(nic: &Device) -> Result<bool, Error> {
    const HARDWARE_MODE: u32 = 1 << 3;
    let mut object = Program::trial(&Variant::default())?;
    let program = object.loaded("empty")?.fd().doing(|| "load an empty XDP program".to_owned())?;
    let explanation =
        set_xdp(nic, Some(program.as_fd()), HARDWARE_MODE).err().and_then(|refusal| refusal.explanation);
    Ok(!explanation.is_some_and(|words| words.contains("Underlying driver does not support XDP")))
}

/// Attaches or removes a program as `ip link set` does. Only this way does a refusal come with the driver's words.
pub(crate) fn set_xdp(device: &Device, program: Option<BorrowedFd<'_>>, flags: u32) -> Result<(), Refusal> {
    let mut request = LinkMessage::default();
    request.header.index = device.index;
    let descriptor = program.map_or(-1, |program| program.as_raw_fd());
    request.attributes = vec![LinkAttribute::Xdp(vec![LinkXdp::Fd(descriptor), LinkXdp::Flags(flags)])];
    netlink::ask(RouteNetlinkMessage::SetLink(request), 0).map(drop)
}
