//! Sockets between chosen addresses and ports of lab hosts.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream, UdpSocket},
    time::Duration,
};

use anyhow::{Context, Result};
use nix::sys::socket::{setsockopt, sockopt::RcvBufForce};
use socket2::{Domain, Socket, Type};

use crate::Host;

/// The longest that a healthy exchange takes.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// How often a thread that waits for a datagram looks up.
pub(super) const TICK: Duration = Duration::from_millis(200);

/// A host, and an address of it.
pub(super) type End<'a> = (&'a Host, SocketAddr);

/// A socket that shares its port with others.
pub(super) fn bound((host, address): End<'_>, kind: Type, patience: Duration) -> Result<Socket> {
    let socket = host.enter(|| Ok(Socket::new(Domain::for_address(address), kind, None)?))?;
    socket.set_reuse_address(true)?;
    socket.set_read_timeout(Some(patience))?;
    socket.set_write_timeout(Some(patience))?;
    socket.bind(&address.into()).with_context(|| format!("could not bind {address} on {}", host.name()))?;
    Ok(socket)
}

/// A UDP socket, which hears only `peer` if there is one.
pub(super) fn udp(end: End<'_>, peer: Option<SocketAddr>) -> Result<UdpSocket> {
    let socket = UdpSocket::from(bound(end, Type::DGRAM, TICK)?);
    setsockopt(&socket, RcvBufForce, &(16 << 20))?;
    peer.into_iter().try_for_each(|peer| socket.connect(peer))?;
    Ok(socket)
}

/// Both ends of a new TCP connection, the client's first.
pub(super) fn tcp(client: End<'_>, server: End<'_>) -> Result<(TcpStream, TcpStream)> {
    let listener = bound(server, Type::STREAM, PATIENCE)?;
    listener.listen(1)?;
    let socket = bound(client, Type::STREAM, PATIENCE)?;
    let connected = socket.connect_timeout(&server.1.into(), PATIENCE).and_then(|()| listener.accept());
    let (accepted, _) =
        connected.with_context(|| format!("could not connect from {} to {}", client.1, server.1))?;
    Ok((socket.into(), accepted.into()))
}

/// Carries `bytes`, which fit in the sockets' buffers, from one end of a connection to the other.
pub(super) fn carry(mut from: &TcpStream, mut to: &TcpStream, bytes: usize) -> Result<()> {
    let mut buffer = vec![0; bytes];
    from.write_all(&buffer)?;
    Ok(to.read_exact(&mut buffer)?)
}
