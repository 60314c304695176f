//! The simplest flood: NTP replies that nobody asked for.

use std::{iter, net::IpAddr, time::Duration};

use anyhow::Result;

use crate::{Counter, Internet, Pace, Packet, Router, Sent, Wire};

/// What became of a reflection flood.
#[derive(Clone, Copy, Debug)]
pub struct Reflection {
    pub sent: Sent,
    /// The packets that got past the filter.
    pub passed: u64,
    /// The size of each.
    pub frame_bytes: usize,
}

impl Router {
    /// Sends 30,000 NTP replies a second, of `payload` bytes each, to `target` for one second.
    pub fn reflect(&self, target: IpAddr, payload: usize) -> Result<Reflection> {
        let wire = Wire::new(&self.carrier, &self.uplink)?;
        let counter = Counter::inbound(&self.uplink, "udp sport 123")?;
        let packet =
            Packet::udp((Internet::facing(target), 123).into(), (target, 4000).into(), &vec![0xd7; payload]);
        let frame = wire.ethernet.frame(&packet);
        let pace = Pace { packets_per_second: 30_000, duration: Duration::from_secs(1) };
        let sent = wire.flood(pace, iter::repeat(&frame))?;
        Ok(Reflection { sent, passed: counter.read()?.packets, frame_bytes: frame.len() })
    }
}
