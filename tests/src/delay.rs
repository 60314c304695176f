//! A long cable. The kernel that the tests run on may lack netem, so threads hold the frames back.

use std::{
    io::Read,
    sync::{Arc, Weak, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::libc::ETH_P_ALL;
use socket2::Socket;

use crate::{Host, Link, wire::packet_socket};

const IDLE_WAIT: Duration = Duration::from_millis(100);

/// It carries nothing once it is dropped.
pub struct DelayLine(#[expect(dead_code, reason = "its threads run for as long as this lives")] Arc<Host>);

impl DelayLine {
    /// Creates both interfaces, and joins them with this delay in each direction.
    pub fn between(one: &Link, other: &Link, delay: Duration) -> Result<Self> {
        let host = Arc::new(Host::new("fibre")?);
        let mut sockets = Vec::new();
        for (end, name) in [(one, "one"), (other, "other")] {
            end.cable(&host.link(name))?;
            // The frames are copied as they are, so they must have their checksums.
            end.set_offloads(false)?;
            end.features("tx off")?;
            sockets.push(packet_socket(&host.link(name), ETH_P_ALL.try_into()?)?);
        }
        for (from, to) in [(0, 1), (1, 0)] {
            let (from, to, host) =
                (sockets[from].try_clone()?, sockets[to].try_clone()?, Arc::downgrade(&host));
            from.set_read_timeout(Some(IDLE_WAIT))?;
            thread::spawn(move || relay(&from, to, delay, &host));
        }
        Ok(Self(host))
    }
}

fn relay(mut from: &Socket, to: Socket, delay: Duration, host: &Weak<Host>) {
    let (hold, held) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        for (due, frame) in held {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.send(&frame);
        }
    });
    let mut frame = vec![0; 1 << 16];
    while host.strong_count() > 0 {
        if let Ok(size) = from.read(&mut frame) {
            let _ = hold.send((Instant::now() + delay, frame[..size].to_vec()));
        }
    }
}
