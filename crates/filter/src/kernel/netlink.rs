//! Requests to the kernel over rtnetlink, and its news of changes.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use netlink_packet_core::{
    ErrorMessage, NLM_F_ACK, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload, NlasIterator,
};
use netlink_packet_route::RouteNetlinkMessage;
use nix::sys::socket::{
    AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType, bind, recv, send, socket,
};
use tokio::io::{Interest, unix::AsyncFd};

const HEADER_BYTES: usize = 16;

/// A request that the kernel refused.
#[derive(Debug, thiserror::Error)]
#[error("{}", explanation.clone().unwrap_or_else(|| cause.to_string()))]
pub(crate) struct Refusal {
    pub cause: io::Error,
    /// The kernel's or the driver's own words, if it gave any.
    pub explanation: Option<String>,
}

impl From<nix::Error> for Refusal {
    fn from(errno: nix::Error) -> Self {
        Self { cause: errno.into(), explanation: None }
    }
}

impl From<ErrorMessage> for Refusal {
    fn from(error: ErrorMessage) -> Self {
        const NLMSGERR_ATTR_MSG: u16 = 1;
        // The attributes follow a copy of the request's header.
        let mut attributes =
            NlasIterator::new(error.header.get(HEADER_BYTES..).unwrap_or_default()).flatten();
        let explanation = attributes
            .find(|attribute| attribute.kind() == NLMSGERR_ATTR_MSG)
            .map(|text| String::from_utf8_lossy(text.value()).trim_end_matches('\0').to_owned());
        Self { cause: error.to_io(), explanation }
    }
}

fn open(flags: SockFlag) -> nix::Result<OwnedFd> {
    socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC | flags, SockProtocol::NetlinkRoute)
}

/// As [`Session::ask`], on a socket of its own.
pub(crate) fn ask(request: RouteNetlinkMessage, flags: u16) -> Result<Vec<RouteNetlinkMessage>, Refusal> {
    Session::open()?.ask(request, flags)
}

/// A socket for one request after another.
pub(crate) struct Session {
    socket: OwnedFd,
    buffer: Vec<u8>,
}

impl Session {
    pub(crate) fn open() -> Result<Self, Refusal> {
        let socket = open(SockFlag::empty())?;
        // Strict checking has a dump send only what its request names, which spares us a router's million other routes.
        // The other options have a refusal come with an explanation, and without a copy of the request.
        for option in [libc::NETLINK_GET_STRICT_CHK, libc::NETLINK_EXT_ACK, libc::NETLINK_CAP_ACK] {
            turn_on(&socket, option)?;
        }
        Ok(Self { socket, buffer: vec![0; 1 << 16] })
    }

    /// Sends one request, and returns the answers that could be read.
    pub(crate) fn ask(
        &mut self,
        request: RouteNetlinkMessage,
        flags: u16,
    ) -> Result<Vec<RouteNetlinkMessage>, Refusal> {
        let Self { socket, buffer } = self;
        let mut message = NetlinkMessage::from(request);
        message.header.flags = NLM_F_REQUEST | NLM_F_ACK | flags;
        message.finalize();
        message.serialize(&mut buffer[..message.buffer_len()]);
        send(socket.as_raw_fd(), &buffer[..message.buffer_len()], MsgFlags::empty())?;
        let mut answers = Vec::new();
        loop {
            let received = recv(socket.as_raw_fd(), buffer, MsgFlags::empty())?;
            let mut rest = &buffer[..received];
            while let Some(length) = rest.first_chunk().map(|length| u32::from_ne_bytes(*length) as usize) {
                match NetlinkMessage::<RouteNetlinkMessage>::deserialize(rest).map(|message| message.payload)
                {
                    Ok(NetlinkPayload::InnerMessage(answer)) => answers.push(answer),
                    Ok(NetlinkPayload::Error(error)) if error.code.is_some() => return Err(error.into()),
                    Ok(NetlinkPayload::Error(_) | NetlinkPayload::Done(_)) => return Ok(answers),
                    // An exotic interface that the library cannot read is none of ours.
                    _ => {}
                }
                rest = rest.get(length.max(HEADER_BYTES).next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
}

#[allow(unsafe_code, reason = "netlink's socket options have no safe wrapper")]
fn turn_on(socket: &impl AsRawFd, option: i32) -> nix::Result<()> {
    let on = 1i32;
    // SAFETY: the value is an int that outlives the call.
    let status =
        unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_NETLINK, option, (&raw const on).cast(), 4) };
    nix::Error::result(status).map(drop)
}

/// Tells when something has changed in the kernel, and not what: whoever waits on it reads the whole state again.
pub(crate) struct Changes(AsyncFd<OwnedFd>);

impl Changes {
    /// Listens to these `RTNLGRP_` groups.
    pub(crate) fn of(groups: &[u32]) -> io::Result<Self> {
        let socket = open(SockFlag::SOCK_NONBLOCK)?;
        bind(socket.as_raw_fd(), &NetlinkAddr::new(0, groups.iter().map(|group| 1 << (group - 1)).sum()))?;
        #[allow(unsafe_code, reason = "waiting on a netlink socket has no safe wrapper")]
        // SAFETY: an `OwnedFd` keeps its descriptor open and unchanged until it is dropped.
        let socket = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?;
        Ok(Self(socket))
    }

    /// Returns once anything has changed since the last call.
    pub(crate) async fn next(&self) {
        let Ok(mut ready) = self.0.readable().await else { return std::future::pending().await };
        // ENOBUFS means that notifications were lost, so something has changed then too.
        while matches!(
            recv(self.0.as_raw_fd(), &mut [0], MsgFlags::empty()),
            Ok(_) | Err(nix::Error::ENOBUFS)
        ) {}
        ready.clear_ready();
    }
}
