//! Requests to the kernel about interfaces and routes.

use std::{io, os::fd::AsRawFd};

use netlink_packet_core::{NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::{
    RouteNetlinkMessage,
    link::{InfoData, InfoKind, InfoVlan, LinkAttribute, LinkInfo, LinkMessage, LinkXdp},
};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

use crate::{Error, error::Doing};

/// Sends one request, and returns the answers that could be read.
pub(crate) fn ask(request: RouteNetlinkMessage, flags: u16) -> io::Result<Vec<RouteNetlinkMessage>> {
    let socket =
        socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;
    filter_in_kernel(&socket);
    let mut message = NetlinkMessage::from(request);
    message.header.flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    message.finalize();
    let mut buffer = vec![0; 1 << 16];
    message.serialize(&mut buffer[..message.buffer_len()]);
    send(socket.as_raw_fd(), &buffer[..message.buffer_len()], MsgFlags::empty())?;
    let mut answers = Vec::new();
    loop {
        let received = recv(socket.as_raw_fd(), &mut buffer, MsgFlags::empty())?;
        let mut rest = &buffer[..received];
        while let Some(length) = rest.first_chunk().map(|length| u32::from_ne_bytes(*length).max(16) as usize)
        {
            match NetlinkMessage::<RouteNetlinkMessage>::deserialize(rest).map(|message| message.payload) {
                Ok(NetlinkPayload::InnerMessage(answer)) => answers.push(answer),
                Ok(NetlinkPayload::Error(error)) if error.code.is_some() => return Err(error.to_io()),
                Ok(NetlinkPayload::Error(_) | NetlinkPayload::Done(_)) => return Ok(answers),
                // An exotic interface that the library cannot read is none of ours.
                _ => {}
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

/// Has a dump send only what its request names, which spares us a router's million other routes.
#[allow(unsafe_code, reason = "the option has no safe wrapper")]
fn filter_in_kernel(socket: &impl AsRawFd) {
    let (on, option) = (1i32, libc::NETLINK_GET_STRICT_CHK);
    // SAFETY: the value is an int that outlives the call. Should it fail, the dump is only longer.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_NETLINK, option, (&raw const on).cast(), 4) };
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Device {
    pub name: String,
    pub index: u32,
    pub kind: Option<InfoKind>,
    /// The bond or bridge that it is in.
    pub controller: Option<u32>,
    /// For a VLAN device: its id, and the interface under it.
    pub vlan: Option<u16>,
    pub parent: Option<u32>,
    /// The id of its XDP program.
    pub program: Option<u32>,
}

pub(crate) fn devices() -> Result<Vec<Device>, Error> {
    let answers = ask(RouteNetlinkMessage::GetLink(LinkMessage::default()), NLM_F_DUMP)
        .doing(|| "list the network interfaces".to_owned())?;
    let links = answers.into_iter().filter_map(|answer| match answer {
        RouteNetlinkMessage::NewLink(link) => Some(link),
        _ => None,
    });
    Ok(links.map(device).collect())
}

fn device(link: LinkMessage) -> Device {
    let mut device = Device { index: link.header.index, ..Device::default() };
    for attribute in link.attributes {
        match attribute {
            LinkAttribute::IfName(name) => device.name = name,
            LinkAttribute::Controller(index) => device.controller = Some(index),
            LinkAttribute::Link(index) => device.parent = Some(index),
            LinkAttribute::LinkInfo(infos) => {
                for info in infos {
                    match info {
                        LinkInfo::Kind(kind) => device.kind = Some(kind),
                        LinkInfo::Data(InfoData::Vlan(details)) => {
                            device.vlan = details.into_iter().find_map(|detail| match detail {
                                InfoVlan::Id(id) => Some(id),
                                _ => None,
                            });
                        }
                        _ => {}
                    }
                }
            }
            LinkAttribute::Xdp(details) => {
                device.program = details.into_iter().find_map(|detail| match detail {
                    LinkXdp::ProgId(id) | LinkXdp::DrvProgId(id) | LinkXdp::SkbProgId(id) => Some(id),
                    _ => None,
                });
            }
            _ => {}
        }
    }
    device
}
