//! The UDP loop.
//!
//! A reply leaves from the address that its query came to. On a wildcard bind the kernel would choose by
//! route instead, and the client would discard the reply.

use std::{
    io::{self, IoSlice, IoSliceMut},
    net::{IpAddr, Ipv6Addr, SocketAddr},
    os::fd::AsRawFd,
    sync::Arc,
    time::Duration,
};

use hickory_server::net::xfer::Protocol;
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt, sockopt,
};
use socket2::{Domain, Socket, Type};
use tokio::{io::Interest, net::UdpSocket, time::sleep};
use tracing::{debug, warn};

use crate::{
    handler::Handler,
    wire::{self, MAX_QUERY},
};

/// Holds the queries that arrive while a large batch is applied. The kernel caps it at `rmem_max`.
const RECEIVE_BUFFER: usize = 4 << 20;

pub(crate) fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
        setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?;
    } else {
        setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?;
    }
    socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
    socket.bind(&address.into())?;
    UdpSocket::from_std(socket.into())
}

/// The local end of a datagram.
enum Local {
    V4(libc::in_pktinfo),
    V6(libc::in6_pktinfo),
}

struct Datagram {
    length: usize,
    client: SocketAddr,
    local: Local,
}

pub(crate) async fn serve(socket: UdpSocket, handler: Arc<Handler>) {
    let mut buffer = vec![0; MAX_QUERY];
    let mut control = nix::cmsg_space!(libc::in6_pktinfo);
    loop {
        let datagram =
            match socket.async_io(Interest::READABLE, || receive(&socket, &mut buffer, &mut control)).await {
                Ok(Some(datagram)) => datagram,
                Ok(None) => {
                    handler.metrics.ignored.inc();
                    continue;
                }
                Err(error) => {
                    warn!("could not receive a DNS query: {error}");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
        let query = &buffer[..datagram.length];
        // A reply that the kernel has no room for is dropped: waiting would stall every other client.
        if let Some(response) = wire::respond(&handler, query, datagram.client, Protocol::Udp).await
            && let Err(error) = send(&socket, &response, &datagram)
        {
            debug!(client = %datagram.client, "could not send a DNS response: {error}");
        }
    }
}

/// The next datagram, or `None` if it is one that cannot be answered.
fn receive(socket: &UdpSocket, buffer: &mut [u8], control: &mut [u8]) -> io::Result<Option<Datagram>> {
    let mut parts = [IoSliceMut::new(buffer)];
    let message =
        recvmsg::<SockaddrStorage>(socket.as_raw_fd(), &mut parts, Some(control), MsgFlags::empty())?;
    let client = message.address.and_then(|address| match address.as_sockaddr_in() {
        Some(&v4) => Some(SocketAddr::from(v4)),
        None => address.as_sockaddr_in6().map(|&v6| v6.into()),
    });
    // Interface 0 leaves the way back to the routing table, since it need not be the way in.
    let local = message.cmsgs()?.find_map(|control| match control {
        ControlMessageOwned::Ipv4PacketInfo(info) => {
            Some(Local::V4(libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst: info.ipi_addr, ..info }))
        }
        ControlMessageOwned::Ipv6PacketInfo(info) => {
            let on_link = Ipv6Addr::from(info.ipi6_addr.s6_addr).is_unicast_link_local();
            Some(Local::V6(libc::in6_pktinfo {
                ipi6_ifindex: if on_link { info.ipi6_ifindex } else { 0 },
                ..info
            }))
        }
        _ => None,
    });
    let ends = client.filter(|&client| can_be_a_client(client)).zip(local);
    Ok(ends.map(|(client, local)| Datagram { length: message.bytes, client, local }))
}

fn can_be_a_client(source: SocketAddr) -> bool {
    let broadcast = matches!(source.ip(), IpAddr::V4(address) if address.is_broadcast());
    source.port() != 0 && !source.ip().is_unspecified() && !source.ip().is_multicast() && !broadcast
}

fn send(socket: &UdpSocket, response: &[u8], to: &Datagram) -> nix::Result<usize> {
    let source = match &to.local {
        Local::V4(info) => ControlMessage::Ipv4PacketInfo(info),
        Local::V6(info) => ControlMessage::Ipv6PacketInfo(info),
    };
    let client = SockaddrStorage::from(to.client);
    sendmsg(socket.as_raw_fd(), &[IoSlice::new(response)], &[source], MsgFlags::empty(), Some(&client))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_unicast_source_with_a_port_is_answered() {
        for source in
            ["192.0.2.1:0", "0.0.0.0:53", "255.255.255.255:53", "224.0.0.1:53", "[::]:53", "[ff02::1]:53"]
        {
            assert!(!can_be_a_client(source.parse().unwrap()), "{source}");
        }
        assert!(can_be_a_client("192.0.2.1:53".parse().unwrap()));
    }
}
