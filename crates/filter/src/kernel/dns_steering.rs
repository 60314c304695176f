//! Has XDP take the name server's plain queries to its AF_XDP sockets.
//!
//! An interface takes one XDP program. Where the filter is on it, the filter's own program steers what it lets pass, and the
//! two maps are pinned so that a restart keeps that program. Elsewhere a small program does it, and goes with the process.

use std::{
    collections::HashSet,
    fs,
    net::{IpAddr, SocketAddr},
    os::fd::BorrowedFd,
    path::{Path, PathBuf},
};

use aya::{
    EbpfLoader,
    maps::{HashMap, MapData, XskMap},
    programs::{XdpMode, xdp::XdpLink},
};
use glacis_packet::dns::{Listener, listener};
use xdp::nic::NicIndex;

use crate::{
    config::Config,
    error::{Doing, Error},
    kernel::{
        check::missing_capabilities,
        devices::{Device, own_addresses},
        links::{self, pin_name},
        object::Program,
        survey::{Interface, NativeXdp, native_xdp},
    },
};

/// Under `pin_dir`.
pub(crate) const FOLDER: &str = "dns";
const SOCKETS: &str = "DNS_SOCKETS";
const LISTENERS: &str = "DNS_LISTENERS";
/// Queries on further queues, and to further addresses, go to the ordinary sockets.
const MAX_QUEUES: u32 = 256;
const MAX_LISTENERS: u32 = 1024;
/// The largest response is 1,232 bytes, and is never fragmented.
const MIN_MTU: u32 = 1280;

/// The folder of an interface's two maps.
pub(crate) fn pins(pin_dir: &Path, interface: &str) -> PathBuf {
    pin_dir.join(FOLDER).join(pin_name(interface))
}

/// Gives the two maps their sizes. With `pins`, they are those that are pinned there, or are made and pinned there.
pub(crate) fn prepare_maps(loader: &mut EbpfLoader<'_>, pins: Option<&Path>) -> Result<(), Error> {
    for (name, entries) in [(SOCKETS, MAX_QUEUES), (LISTENERS, MAX_LISTENERS)] {
        loader.map_max_entries(name, entries);
        if let Some(folder) = pins {
            fs::create_dir_all(folder).doing(|| format!("create {}", folder.display()))?;
            loader.map_pin_path(name, folder.join(name));
        }
    }
    Ok(())
}

/// An interface, and how many of its receive queues need a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReceiveQueues {
    pub interface_index: u32,
    pub count: u32,
}

/// The steering on one interface.
pub struct DnsSteering {
    name: String,
    /// The filter's `pin_dir`, if the filter is on this interface.
    filter_pins: Option<PathBuf>,
    sockets: XskMap<MapData>,
    listeners: HashMap<MapData, Listener, u8>,
    object: Program,
    /// Holds the small program on the interface.
    own_link: Option<XdpLink>,
}

impl DnsSteering {
    /// Finds what rules AF_XDP out on an interface, and changes nothing. `filter` is the one in this process.
    pub fn preflight(name: &str, filter: Option<&Config>) -> Result<(), Error> {
        let obstacle = |why: String| Err(Error::NoAfXdp { name: name.to_owned(), why });
        let missing = missing_capabilities(&[
            "CAP_BPF",
            "CAP_NET_ADMIN",
            "CAP_PERFMON",
            "CAP_NET_RAW",
            "CAP_IPC_LOCK",
        ])?;
        if !missing.is_empty() {
            return obstacle(format!("this process lacks {missing}"));
        }
        let Interface { device, nics } = survey(name)?;
        match device.program {
            Some((id, _)) if filter.is_none() && !is_steering_program(id) => obstacle(occupied(id)),
            None if filter_pins(name, filter)?.is_none() && native_xdp(&nics[0])? == NativeXdp::None => {
                obstacle("its driver has no native XDP".to_owned())
            }
            _ => Ok(()),
        }
    }

    /// Opens the maps. Nothing is steered before [`refresh`](Self::refresh) and [`register`](Self::register).
    pub fn open(name: &str, filter: Option<&Config>) -> Result<Self, Error> {
        let filter_pins = filter_pins(name, filter)?;
        let mut object =
            Program::for_dns(filter_pins.as_ref().map(|pin_dir| pins(pin_dir, name)).as_deref())?;
        let (sockets, listeners) = (object.take_map(SOCKETS)?, object.take_map(LISTENERS)?);
        Ok(Self { name: name.to_owned(), filter_pins, sockets, listeners, object, own_link: None })
    }

    /// Looks at the interface again, and steers the queries for `listen`, which may have wildcard addresses. After an error
    /// none is steered.
    pub fn refresh(&mut self, listen: &[SocketAddr]) -> Result<ReceiveQueues, Error> {
        let planned =
            self.attach().and_then(|device| Ok((listeners_on(&device, listen)?, queues_of(&device)?)));
        let action = || format!("write the map {LISTENERS}");
        let wanted = planned.as_ref().map(|(listeners, _)| listeners.clone()).unwrap_or_default();
        let present = self.listeners.keys().collect::<Result<HashSet<_>, _>>().doing(action)?;
        present.difference(&wanted).try_for_each(|gone| self.listeners.remove(gone)).doing(action)?;
        wanted.difference(&present).try_for_each(|new| self.listeners.insert(new, 1, 0)).doing(action)?;
        planned.map(|(_, queues)| queues)
    }

    /// Sends a receive queue's queries to this socket, until the socket is closed.
    pub fn register(&mut self, queue: u32, socket: BorrowedFd<'_>) -> Result<(), Error> {
        self.sockets.set(queue, socket, 0).doing(|| format!("write the map {SOCKETS}"))
    }

    /// Makes sure that a program which steers is on the interface.
    fn attach(&mut self) -> Result<Device, Error> {
        let (name, Interface { device, .. }) = (&self.name, survey(&self.name)?);
        let (attached, action) =
            (device.program.map(|(id, _)| id), || format!("attach an XDP program to {name}"));
        let why = match (&self.filter_pins, attached) {
            (Some(pin_dir), Some(id)) if links::program_on(pin_dir, name) == Some(id) => return Ok(device),
            (Some(_), _) => "the filter is not attached to it".to_owned(),
            (None, Some(id)) if self.object.loaded("dns")?.info().doing(action)?.id() == id => {
                return Ok(device);
            }
            (None, Some(id)) => occupied(id),
            (None, None) => {
                let program = self.object.loaded("dns")?;
                let link = program.attach_to_if_index(device.index, XdpMode::Driver).doing(action)?;
                self.own_link = Some(program.take_link(link).doing(action)?);
                return Ok(device);
            }
        };
        Err(Error::NoAfXdp { name: name.clone(), why })
    }
}

fn filter_pins(name: &str, filter: Option<&Config>) -> Result<Option<PathBuf>, Error> {
    let Some(filter) = filter else { return Ok(None) };
    Ok(filter.interfaces()?.contains_key(name).then(|| filter.pin_dir.clone()))
}

fn occupied(program: u32) -> String {
    format!(
        "another XDP program (id {program}) is attached to it. If that is the filter, put [dns] and [filter] into one config"
    )
}

/// Whether the program is that of a name server which is running, as when its config is checked before a restart. Without
/// CAP_SYS_ADMIN no program can be looked at, and the start itself then finds out.
fn is_steering_program(id: u32) -> bool {
    aya::programs::loaded_programs()
        .any(|info| info.map_or(true, |info| info.id() == id && info.name() == b"dns"))
}

/// The interface, unless a response could not go back the way that its query came.
fn survey(name: &str) -> Result<Interface, Error> {
    let obstacle = |why: &str| Err(Error::NoAfXdp { name: name.to_owned(), why: why.to_owned() });
    if Device::named(name)?.is_some_and(|device| device.is_stacked() || device.controller.is_some()) {
        return obstacle("it takes a NIC by itself, and no bond, bridge or VLAN device, nor a member of one");
    }
    let interface = Interface::survey(name)?;
    let Interface { device, nics } = &interface;
    if device.mtu < MIN_MTU {
        return obstacle(&format!("its MTU is below {MIN_MTU}"));
    }
    // A tagged query would look untagged, and its response would go out with no tag.
    let is_vlan_of_it = |other: &Device| other.vlan.is_some() && other.parent == Some(device.index);
    if nics[0].offloads.iter().any(|on| on.offload.strips_tags()) && Device::all()?.iter().any(is_vlan_of_it)
    {
        return obstacle(&format!(
            "it has VLAN devices and strips their tags; run ethtool -K {name} rxvlan off"
        ));
    }
    Ok(interface)
}

fn queues_of(device: &Device) -> Result<ReceiveQueues, Error> {
    let queues = NicIndex::new(device.index)
        .queue_counts()
        .doing(|| format!("count the queues of {}", device.name))?;
    Ok(ReceiveQueues { interface_index: device.index, count: queues.rx_count().clamp(1, MAX_QUEUES) })
}

/// The host's addresses that `listen` covers, those of the interface itself first.
fn listeners_on(device: &Device, listen: &[SocketAddr]) -> Result<HashSet<Listener>, Error> {
    let mut addresses = own_addresses()?;
    addresses.sort_by_key(|(_, index)| *index != device.index);
    let mut listeners = HashSet::new();
    for (address, _) in addresses {
        let covers = |bound: &&SocketAddr| {
            bound.ip() == address || bound.ip().is_unspecified() && bound.is_ipv4() == address.is_ipv4()
        };
        let mapped = match address {
            IpAddr::V4(address) if !address.is_loopback() => address.to_ipv6_mapped(),
            IpAddr::V6(address) if !address.is_loopback() && !address.is_unicast_link_local() => address,
            _ => continue,
        };
        let room = MAX_LISTENERS as usize - listeners.len();
        let keys = listen
            .iter()
            .filter(covers)
            .map(|bound| listener(device.mac, bound.port().to_be_bytes(), mapped.octets()));
        listeners.extend(keys.take(room));
    }
    Ok(listeners)
}
