//! Carries connections from this computer's loopback to a lab host's, so that no link joins the two.

use std::{
    io,
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use glacis_lab::Host;

pub(crate) fn tcp(door: SocketAddr, host: &Host, server: SocketAddr) -> Result<()> {
    let listener = TcpListener::bind(door).with_context(|| format!("could not listen on {door}"))?;
    let host = host.clone();
    thread::spawn(move || {
        for outside in listener.incoming().flatten() {
            let host = host.clone();
            // A client learns of a failure when its connection closes.
            thread::spawn(move || -> Result<()> {
                let inside = host.enter(|| Ok(TcpStream::connect(server)?))?;
                thread::scope(|scope| {
                    scope.spawn(|| copy(&outside, &inside));
                    Ok(copy(&inside, &outside)?)
                })
            });
        }
    });
    Ok(())
}

fn copy(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let copied = io::copy(&mut from, &mut to);
    to.shutdown(Shutdown::Write).and(copied.map(drop))
}

/// Relays one question and its answer at a time.
pub(crate) fn udp(door: SocketAddr, host: &Host, server: SocketAddr) -> Result<()> {
    let outside = UdpSocket::bind(door).with_context(|| format!("could not listen on {door}"))?;
    let host = host.clone();
    thread::spawn(move || {
        let mut message = vec![0; 1 << 16];
        while let Ok((size, client)) = outside.recv_from(&mut message) {
            // A client learns of a failure by its own timeout.
            let _ = host.enter(|| {
                let inside = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
                inside.set_read_timeout(Some(Duration::from_millis(500)))?;
                inside.send_to(&message[..size], server)?;
                let size = inside.recv(&mut message)?;
                Ok(outside.send_to(&message[..size], client)?)
            });
        }
    });
    Ok(())
}
