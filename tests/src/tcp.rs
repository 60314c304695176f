//! Real TCP connections between lab hosts.

use std::{
    io::{ErrorKind, Read, Write},
    net::{IpAddr, Ipv6Addr, Shutdown, SocketAddr, TcpListener},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use socket2::{Domain, Socket, Type};

use crate::Host;

const GREETING: &[u8] = b"220 lab\r\n";

/// A server that sends one line to each client and hangs up, until it is dropped.
pub struct Greeter(Socket);

impl Greeter {
    /// Listens on every address of the host.
    pub fn new(host: &Host, port: u16) -> Result<Self> {
        host.require_isolation()?;
        let listener = host.enter(|| Ok(TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))?))?;
        let handle = listener.try_clone()?.into();
        thread::spawn(move || {
            while let Ok((mut client, _)) = listener.accept() {
                // A client that misses its greeting reports that itself.
                let _ = client.write_all(GREETING);
            }
        });
        Ok(Self(handle))
    }
}

impl Drop for Greeter {
    fn drop(&mut self) {
        // Fails the thread's accept.
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// How an attempt to reach a [`Greeter`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connection {
    Greeted,
    /// A reset answered the SYN.
    Refused,
    /// A reset came after the handshake, as when port 25 closes at that moment.
    Reset,
    /// Nothing came back.
    TimedOut,
}

/// Connects from one of the host's addresses to a [`Greeter`].
pub fn connect(host: &Host, from: IpAddr, to: SocketAddr) -> Result<Connection> {
    const PATIENCE: Duration = Duration::from_secs(5);
    host.require_isolation()?;
    let mut socket = host.enter(|| Ok(Socket::new(Domain::for_address(to), Type::STREAM, None)?))?;
    socket.bind(&SocketAddr::new(from, 0).into())?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let mut greeting = [0; GREETING.len()];
    match socket.connect_timeout(&to.into(), PATIENCE).and_then(|()| socket.read_exact(&mut greeting)) {
        Ok(()) => {
            ensure!(greeting == GREETING, "{to} sent {greeting:?}");
            Ok(Connection::Greeted)
        }
        Err(error) => match error.kind() {
            ErrorKind::ConnectionRefused => Ok(Connection::Refused),
            ErrorKind::ConnectionReset => Ok(Connection::Reset),
            ErrorKind::TimedOut | ErrorKind::WouldBlock => Ok(Connection::TimedOut),
            _ => Err(anyhow::Error::new(error).context(format!("could not connect from {from} to {to}"))),
        },
    }
}
