//! A NIC's driver and its receive offloads, through the ioctl that `ethtool` uses.

use std::os::fd::AsRawFd;

use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

const GET_DRIVER_INFO: u32 = 0x03;
const GET_STRINGS: u32 = 0x1b;
const GET_STRING_COUNT: u32 = 0x37;
const GET_FEATURES: u32 = 0x3a;
const SET_FEATURES: u32 = 0x3b;
/// The set of strings that names the features.
const FEATURE_NAMES: u32 = 4;
const NAME_BYTES: usize = 32;

/// A receive offload that gets in XDP's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Offload {
    /// Moves an 802.1Q tag out of the frame, to where XDP cannot see it.
    Vlan,
    /// Moves an 802.1ad tag out of the frame.
    ServiceVlan,
    /// Merges TCP segments. Drivers such as mlx5 refuse XDP while it is on.
    Lro,
    HardwareGro,
}

impl Offload {
    const ALL: [Self; 4] = [Self::Vlan, Self::ServiceVlan, Self::Lro, Self::HardwareGro];

    pub(crate) fn strips_tags(self) -> bool {
        matches!(self, Self::Vlan | Self::ServiceVlan)
    }

    /// The kernel's name for it, and the one that people give to `ethtool -K`.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Vlan => ("rx-vlan-hw-parse", "rxvlan"),
            Self::ServiceVlan => ("rx-vlan-stag-hw-parse", "rx-vlan-stag-hw-parse"),
            Self::Lro => ("rx-lro", "lro"),
            Self::HardwareGro => ("rx-gro-hw", "rx-gro-hw"),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.names().1
    }
}

/// An offload that is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Active {
    pub offload: Offload,
    /// The driver does not let it be turned off, or has kept it on against such a request.
    pub fixed: bool,
    /// Its place among the kernel's features, which differs between versions.
    bit: usize,
}

impl Active {
    #[cfg(test)]
    pub(crate) fn new(offload: Offload, fixed: bool) -> Self {
        Self { offload, fixed, bit: 0 }
    }
}

pub(crate) fn active_offloads(nic: &str) -> nix::Result<Vec<Active>> {
    let count = feature_count(nic)?;
    let names = call(nic, &[GET_STRINGS, FEATURE_NAMES, count as u32], count * NAME_BYTES / 4)?;
    let names: Vec<_> = names.chunks(NAME_BYTES / 4).map(text).collect();
    // For each 32 features: which can be changed, are requested, are active, and never change.
    let blocks = call(nic, &[GET_FEATURES, count.div_ceil(32) as u32], count.div_ceil(32) * 4)?;
    let active = Offload::ALL.into_iter().filter_map(|offload| {
        let bit = names.iter().position(|name| name == offload.names().0)?;
        let [changeable, requested, active] =
            [0, 1, 2].map(|word| blocks[bit / 32 * 4 + word] >> (bit % 32) & 1 != 0);
        active.then_some(Active { offload, fixed: !(changeable && requested), bit })
    });
    Ok(active.collect())
}

pub(crate) fn turn_off(nic: &str, offloads: &[Active]) -> nix::Result<()> {
    let blocks = feature_count(nic)?.div_ceil(32);
    // For each 32 features: which to change, and their new values.
    let mut request = [vec![SET_FEATURES, blocks as u32], vec![0; blocks * 2]].concat();
    offloads.iter().for_each(|Active { bit, .. }| request[2 + bit / 32 * 2] |= 1 << (bit % 32));
    call(nic, &request, 0).map(drop)
}

pub(crate) fn driver(nic: &str) -> nix::Result<String> {
    const DRIVER_INFO_WORDS: usize = 48;
    Ok(text(&call(nic, &[GET_DRIVER_INFO], DRIVER_INFO_WORDS)?))
}

fn feature_count(nic: &str) -> nix::Result<usize> {
    let [low, high]: [u32; 2] = bytemuck::cast(1u64 << FEATURE_NAMES);
    Ok(call(nic, &[GET_STRING_COUNT, 0, low, high], 1)?[0] as usize)
}

fn text(words: &[u32]) -> String {
    let bytes: &[u8] = bytemuck::cast_slice(words);
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

/// Sends a command, and returns the `answer_words` that the kernel writes behind it.
#[allow(unsafe_code, reason = "ethtool's ioctl has no safe wrapper")]
fn call(nic: &str, command: &[u32], answer_words: usize) -> nix::Result<Vec<u32>> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let mut buffer = [command, &vec![0; answer_words]].concat();
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_data: buffer.as_mut_ptr().cast() },
    };
    let name = nic.bytes().take(libc::IFNAMSIZ - 1);
    request.ifr_name.iter_mut().zip(name).for_each(|(place, byte)| *place = byte as libc::c_char);
    // SAFETY: the request holds a terminated name. Each caller in this file gives the size that its command's answer
    // has, which depends only on the number of features, a constant of the running kernel.
    nix::Error::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) })?;
    Ok(buffer.split_off(command.len()))
}
