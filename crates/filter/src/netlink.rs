//! Asks the kernel about network interfaces.

use std::{io, os::fd::AsRawFd};

use netlink_packet_core::{NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::{
    RouteNetlinkMessage,
    link::{InfoKind, LinkAttribute, LinkInfo, LinkMessage, LinkXdp},
};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

use crate::{Error, error::Doing};

/// Sends one request, and returns the answers that could be read.
pub(crate) fn ask(request: RouteNetlinkMessage, flags: u16) -> io::Result<Vec<RouteNetlinkMessage>> {
    let socket =
        socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;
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

#[derive(Clone, Debug, Default)]
pub(crate) struct Device {
    pub name: String,
    pub index: u32,
    pub kind: Option<InfoKind>,
    /// The bond or bridge that it is in.
    pub controller: Option<u32>,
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
            LinkAttribute::LinkInfo(infos) => {
                device.kind = infos.into_iter().find_map(|info| match info {
                    LinkInfo::Kind(kind) => Some(kind),
                    _ => None,
                });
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
