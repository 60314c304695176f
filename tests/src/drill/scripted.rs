//! Both sides of a machine's flows, as frames built by hand: for more flows than sockets could hold.
//!
//! No host knows these flows, and each would answer them with resets. So the frames carry a mark that the filter
//! does not read, by which the router counts and discards them once they are past XDP.

use std::{
    io,
    net::{IpAddr, SocketAddr},
};

use anyhow::{Result, ensure};
use nix::libc::ENOBUFS;

use crate::{Counter, Lab, Packet, Segment, Tenant, Wire, flood::Stamp, wait_until};

/// AF21, which nothing else in the lab uses.
const MARK: u8 = 18;
/// Linux's options on a SYN, and on the segments that follow.
const SYN_OPTIONS: [u8; 20] = [2, 4, 5, 160, 4, 2, 8, 10, 0, 9, 8, 7, 0, 0, 0, 0, 1, 3, 3, 7];
const TIMESTAMPS: [u8; 12] = [1, 1, 8, 10, 0, 9, 8, 7, 0, 6, 5, 4];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Inbound,
    Outbound,
}

impl Direction {
    pub(super) fn reversed(self) -> Self {
        if self == Self::Inbound { Self::Outbound } else { Self::Inbound }
    }
}

/// What tells one flow of a machine from another.
#[derive(Clone, Copy)]
pub(super) struct Flow {
    pub remote: SocketAddr,
    pub local_port: u16,
    /// The upper half of both sides' initial sequence numbers.
    pub sequence: u16,
}

/// One packet of a script, ready to be sent in any flow.
pub(super) struct Step {
    direction: Direction,
    stamp: Stamp,
    is_tcp: bool,
}

/// Plays the flows of one address of a machine.
pub(super) struct Player<'a> {
    lab: &'a Lab,
    address: IpAddr,
    /// By [`Direction`], as are the next two.
    wires: [Wire; 2],
    passed: [Counter; 2],
    sent: [u64; 2],
}

impl<'a> Player<'a> {
    pub(super) fn new(lab: &'a Lab, tenant: &Tenant, address: IpAddr) -> Result<Self> {
        let ip = if address.is_ipv4() { "ip" } else { "ip6" };
        let sink = |link, end| Counter::sink(link, &format!("{ip} dscp {MARK} {ip} {end} {address}"));
        Ok(Self {
            lab,
            address,
            wires: [lab.inbound_wire()?, lab.outbound_wire(&tenant.machine)?],
            passed: [sink(&lab.router().uplink, "daddr")?, sink(&lab.router().customer_port, "saddr")?],
            sent: [0; 2],
        })
    }

    /// The three packets that open a connection, whose SYN goes in this direction.
    pub(super) fn handshake(&self, direction: Direction) -> [Step; 3] {
        [
            self.segment(direction, Segment::SYN, (0, 0), 0),
            self.segment(direction.reversed(), Segment::SYN | Segment::ACK, (0, 1), 0),
            self.segment(direction, Segment::ACK, (1, 1), 0),
        ]
    }

    /// A TCP segment of `size` bytes. Its sequence and acknowledgement numbers count from the initial ones.
    pub(super) fn segment(&self, direction: Direction, flags: u8, numbers: (u16, u16), size: usize) -> Step {
        let segment = Segment {
            sequence: numbers.0.into(),
            acknowledgement: numbers.1.into(),
            options: if flags & Segment::SYN == 0 { &TIMESTAMPS } else { &SYN_OPTIONS },
            payload: &vec![0x17; size],
            ..Segment::new(flags)
        };
        let own = (self.address, 0).into();
        self.step(direction, &Packet::tcp(own, own, segment), true)
    }

    pub(super) fn datagram(&self, direction: Direction, size: usize) -> Step {
        let own = (self.address, 0).into();
        self.step(direction, &Packet::udp(own, own, &vec![0x01; size]), false)
    }

    fn step(&self, direction: Direction, packet: &Packet, is_tcp: bool) -> Step {
        let mut stamp = Stamp::new(self.wires[direction as usize].ethernet.frame(packet));
        stamp.set_dscp(MARK);
        Step { direction, stamp, is_tcp }
    }

    pub(super) fn send(&mut self, step: &Step, flow: Flow) -> Result<()> {
        let mut stamp = step.stamp.clone();
        let remote = match flow.remote.ip() {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        };
        let (remote_port_at, local_port_at) = if step.direction == Direction::Inbound {
            stamp.set_source(remote);
            (0, 2)
        } else {
            stamp.set_destination(remote);
            (2, 0)
        };
        stamp.set_transport(remote_port_at, flow.remote.port());
        stamp.set_transport(local_port_at, flow.local_port);
        if step.is_tcp {
            stamp.set_transport(4, flow.sequence);
            stamp.set_transport(8, flow.sequence);
        }
        let (frame, wire) = (stamp.into_frame(), &self.wires[step.direction as usize]);
        self.sent[step.direction as usize] += 1;
        wait_until("room in the router's ring", || match wire.send(&frame) {
            Err(error) if error.downcast_ref().and_then(io::Error::raw_os_error) == Some(ENOBUFS) => {
                Ok(false)
            }
            sending => sending.map(|()| true),
        })
    }

    /// Fails unless every frame so far has got past the filter.
    pub(super) fn check(&self) -> Result<()> {
        let mut passed = [0; 2];
        wait_until("the router to have judged every frame", || {
            passed = [self.passed[0].read()?.packets, self.passed[1].read()?.packets];
            Ok(passed == self.sent || self.lab.dropped()? > 0)
        })?;
        let ([inbound, outbound], [sent_in, sent_out]) = (passed, self.sent);
        ensure!(
            passed == self.sent,
            "{inbound} of {sent_in} packets to {} passed, and {outbound} of {sent_out} from it",
            self.address
        );
        Ok(())
    }
}
