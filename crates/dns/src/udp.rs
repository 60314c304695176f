//! The UDP loop: one thread for each socket, and several sockets for each address.

use std::{
    io::{self, ErrorKind, IoSlice},
    net::{IpAddr, Shutdown, SocketAddr, UdpSocket},
    os::fd::AsRawFd,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use hickory_proto::op::ResponseCode;
use hickory_server::net::xfer::Protocol;
use nix::sys::socket::{ControlMessage, MsgFlags, SockaddrStorage, sendmsg, setsockopt, sockopt};
use socket2::{Domain, SockRef, Socket, Type};
use tracing::warn;

use crate::{
    counters::Event,
    fast,
    mmsg::{Batch, forbid_fragments},
    respond::{Core, LocalCore, Response, respond},
    wire,
};

/// Holds a burst of queries. The kernel caps it at `rmem_max`.
const RECEIVE_BUFFER: usize = 4 << 20;

/// Binds `count` sockets to one address, among which the kernel spreads the clients.
pub(crate) fn bind(address: SocketAddr, count: usize) -> io::Result<Vec<UdpSocket>> {
    // The first is shared only once it is bound, so that it fails on a port that another program shares.
    let first = open(address)?;
    first.bind(&address.into())?;
    first.set_reuse_port(count > 1)?;
    let bound = first.local_addr()?;
    let mut sockets = vec![first.into()];
    for _ in 1..count {
        let socket = open(address)?;
        socket.set_reuse_port(true)?;
        socket.bind(&bound)?;
        sockets.push(socket.into());
    }
    Ok(sockets)
}

fn open(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    let wildcard = address.ip().is_unspecified();
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
        setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &wildcard)?;
    } else {
        forbid_fragments(&socket)?;
        setsockopt(&socket, sockopt::Ipv4PacketInfo, &wildcard)?;
    }
    socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
    Ok(socket)
}

/// One socket and the flag that ends its loop.
pub(crate) struct Worker {
    socket: Arc<UdpSocket>,
    stopped: AtomicBool,
}

/// Ends a worker's loop when it is dropped.
pub(crate) struct Stop(pub Arc<Worker>);

impl Drop for Stop {
    fn drop(&mut self) {
        self.0.stopped.store(true, Ordering::SeqCst);
        // On a socket with no peer this reports an error, and wakes the thread all the same.
        let _ = SockRef::from(&self.0.socket).shutdown(Shutdown::Read);
    }
}

impl Worker {
    pub(crate) fn new(socket: Arc<UdpSocket>) -> Arc<Self> {
        Arc::new(Self { socket, stopped: AtomicBool::new(false) })
    }

    /// Blocks until it is stopped.
    pub(crate) fn serve(&self, core: &Arc<Core>) {
        let (mut batch, core) = (Batch::new(), LocalCore::of(core));
        while !self.stopped.load(Ordering::SeqCst) {
            let exchanged = batch.exchange(&self.socket, |query, client, source, out| {
                reply(&core, query, client, out, || {
                    Some(ReturnPath { socket: self.socket.clone(), client, source })
                })
            });
            if let Err(error) = exchanged
                && error.kind() != ErrorKind::Interrupted
                && !self.stopped.load(Ordering::SeqCst)
            {
                warn!("could not receive DNS queries: {error}");
                thread::sleep(Duration::from_millis(100));
            }
        }
    }
}

/// How a response that comes later reaches its client.
pub(crate) struct ReturnPath {
    pub socket: Arc<UdpSocket>,
    pub client: SocketAddr,
    /// The address that the client asked, unless the socket is bound to just that one.
    pub source: Option<IpAddr>,
}

impl ReturnPath {
    /// A response that the kernel has no room for is dropped, as any datagram can be.
    pub(crate) fn send(&self, response: &[u8]) {
        let (ipv4, ipv6);
        let source = match self.source {
            Some(IpAddr::V4(source)) => {
                let address = libc::in_addr { s_addr: u32::from_ne_bytes(source.octets()) };
                ipv4 = libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst: address, ipi_addr: address };
                Some(ControlMessage::Ipv4PacketInfo(&ipv4))
            }
            Some(IpAddr::V6(source)) => {
                ipv6 = libc::in6_pktinfo {
                    ipi6_addr: libc::in6_addr { s6_addr: source.octets() },
                    ipi6_ifindex: 0,
                };
                Some(ControlMessage::Ipv6PacketInfo(&ipv6))
            }
            None => None,
        };
        let (socket, client) = (self.socket.as_raw_fd(), SockaddrStorage::from(self.client));
        let _ = sendmsg(
            socket,
            &[IoSlice::new(response)],
            source.as_slice(),
            MsgFlags::MSG_DONTWAIT,
            Some(&client),
        );
    }
}

/// Answers one datagram, and tells whether `out` now holds a response to send. If the API has to give the response, it
/// goes by `return_path` later.
pub(crate) fn reply(
    core: &Arc<LocalCore>,
    query: &[u8],
    client: SocketAddr,
    out: &mut Vec<u8>,
    return_path: impl FnOnce() -> Option<ReturnPath>,
) -> bool {
    if !can_be_a_client(client) {
        core.counters.add(Event::Ignored);
        return false;
    }
    if let Some(rcode) = fast::respond(core, query, client.ip(), out) {
        core.counters.add_response(Protocol::Udp, rcode);
        return true;
    }
    match respond(core, query, client, Protocol::Udp) {
        Some(Response::Message(response)) => out.clone_from(&response),
        Some(Response::Relay(signed)) => {
            if return_path().is_some_and(|path| core.to_relay.try_send((signed, path)).is_ok()) {
                return false;
            }
            wire::begin_response(out, query, wire::first_question(query));
            out[2] |= wire::TC;
            core.counters.add(Event::RateLimited);
            core.counters.add_response(Protocol::Udp, ResponseCode::NoError);
        }
        Some(Response::Transfer(..)) | None => return false,
    }
    true
}

/// Echo, daytime, quote of the day, chargen and time answer anything, so a forged query would start a loop.
fn can_be_a_client(source: SocketAddr) -> bool {
    let broadcast = matches!(source.ip(), IpAddr::V4(address) if address.is_broadcast());
    let unicast = !source.ip().is_unspecified() && !source.ip().is_multicast() && !broadcast;
    unicast && !matches!(source.port(), 0 | 7 | 13 | 17 | 19 | 37)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_unicast_source_with_a_port_is_answered() {
        for source in [
            "192.0.2.1:0",
            "192.0.2.1:19",
            "0.0.0.0:53",
            "255.255.255.255:53",
            "224.0.0.1:53",
            "[::]:53",
            "[ff02::1]:53",
        ] {
            assert!(!can_be_a_client(source.parse().unwrap()), "{source}");
        }
        assert!(can_be_a_client("192.0.2.1:53".parse().unwrap()));
    }
}
