//! Sending and watching raw frames. Both work only on the lab's own interfaces.

use std::{
    io::{ErrorKind, IoSlice, Read},
    os::fd::AsRawFd,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{
    errno::Errno,
    libc::ETH_P_ALL,
    sched::sched_getcpu,
    sys::socket::{LinkAddr, MsgFlags, MultiHeaders, bind, sendmmsg, setsockopt, sockopt::RcvBufForce},
};
use socket2::{Domain, Protocol, Socket, Type};

use crate::{DEADLINE, Ethernet, Link, Mac, cores};

/// A quarter of a veth's ring, so that a batch does not overflow it.
const BATCH: usize = 64;

/// Sends frames from one interface to a neighbour.
pub struct Wire {
    socket: Socket,
    /// The header that takes a frame to the neighbour.
    pub ethernet: Ethernet,
    /// `None` for a guest's NIC, which the lab cannot watch.
    neighbour: Option<Link>,
}

/// The bounds of a flood: it ends after `packets_per_second` × `duration` packets, or a computer that cannot
/// keep up has had twice the time.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub packets_per_second: u32,
    pub duration: Duration,
}

/// What a flood really offered.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub packets: u64,
    pub elapsed: Duration,
}

impl Wire {
    pub fn new(from: &Link, neighbour: &Link) -> Result<Self> {
        Ok(Self { neighbour: Some(neighbour.clone()), ..Self::to_mac(from, neighbour.mac()?)? })
    }

    /// For a neighbour that is a guest.
    pub fn to_mac(from: &Link, neighbour: Mac) -> Result<Self> {
        let ethernet = Ethernet::new(from.mac()?, neighbour);
        Ok(Self { socket: packet_socket(from, 0)?, ethernet, neighbour: None })
    }

    pub fn send(&self, frame: &[u8]) -> Result<()> {
        self.socket.send(frame).map(drop).context("could not send a frame")
    }

    /// Sends a frame, and says whether it got past the neighbour's XDP program.
    pub fn passes(&self, frame: &[u8]) -> Result<bool> {
        // A frame of an experimental type follows, so that a drop is known without waiting for a timeout.
        let last = self.ethernet.raw(0x88b5, b"the last frame");
        let neighbour = self.neighbour.as_ref().context("the neighbour is no interface of the lab")?;
        let tap = Tap::new(neighbour)?;
        neighbour.host.enter(|| {
            // Frames stay in order only on one CPU's queues.
            cores::keep_to(&[sched_getcpu()?])?;
            self.send(frame).and_then(|()| self.send(&last))
        })?;
        let mut passed = false;
        tap.find(|seen| {
            passed |= untagged(seen) == untagged(frame);
            (seen == last).then_some(passed)
        })
    }

    /// Sends frames at an even pace, until they or the pace's bounds run out.
    pub fn flood<F: AsRef<[u8]>>(&self, pace: Pace, frames: impl IntoIterator<Item = F>) -> Result<Sent> {
        ensure!(pace.duration <= Duration::from_secs(600), "a flood lasts ten minutes at most");
        let rate = f64::from(pace.packets_per_second);
        let mut frames = frames.into_iter().take((rate * pace.duration.as_secs_f64()) as usize);
        // A batch is at most a millisecond of traffic.
        let batch_size = ((rate / 1000.0) as usize).clamp(1, BATCH);
        let mut headers = MultiHeaders::<LinkAddr>::preallocate(BATCH, None);
        let (start, mut offered, mut packets) = (Instant::now(), 0, 0);
        while start.elapsed() < pace.duration * 2 {
            let batch: Vec<F> = frames.by_ref().take(batch_size).collect();
            if batch.is_empty() {
                break;
            }
            thread::sleep(Duration::from_secs_f64(offered as f64 / rate).saturating_sub(start.elapsed()));
            offered += batch.len();
            let slices: Vec<_> = batch.iter().map(|frame| [IoSlice::new(frame.as_ref())]).collect();
            let socket = self.socket.as_raw_fd();
            match sendmmsg(socket, &mut headers, &slices, [None; BATCH], [], MsgFlags::empty()) {
                Ok(sent) => packets += sent.count() as u64,
                // The peer's ring is full, as a real port's would be.
                Err(Errno::ENOBUFS) => {}
                Err(error) => return Err(error).context("could not send a flood"),
            }
        }
        Ok(Sent { packets, elapsed: start.elapsed() })
    }
}

/// Watches the frames of one interface, both ways, after XDP. The kernel takes off a frame's outer tag.
pub struct Tap(Socket);

impl Tap {
    pub fn new(link: &Link) -> Result<Self> {
        let socket = packet_socket(link, ETH_P_ALL.try_into()?)?;
        setsockopt(&socket, RcvBufForce, &(16 << 20))?;
        socket.set_read_timeout(Some(Duration::from_secs(1)))?;
        Ok(Self(socket))
    }

    /// Reads frames until `pick` makes something of one.
    pub fn find<T>(&self, mut pick: impl FnMut(&[u8]) -> Option<T>) -> Result<T> {
        let (start, mut frame) = (Instant::now(), vec![0; 1 << 16]);
        loop {
            ensure!(start.elapsed() < DEADLINE, "waited {DEADLINE:?} for a frame");
            match (&self.0).read(&mut frame) {
                Ok(size) => {
                    if let Some(found) = pick(&frame[..size]) {
                        return Ok(found);
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error).context("could not read a frame"),
            }
        }
    }
}

/// A socket on `link` that receives frames of `ether_type`, or none for 0.
pub(crate) fn packet_socket(link: &Link, ether_type: u16) -> Result<Socket> {
    link.host.require_isolation()?;
    let protocol = Protocol::from(i32::from(ether_type.to_be()));
    let socket = link.host.enter(|| Ok(Socket::new(Domain::PACKET, Type::RAW, Some(protocol))?))?;
    bind(socket.as_raw_fd(), &link.packet_address()?)?;
    Ok(socket)
}

fn untagged(frame: &[u8]) -> Vec<u8> {
    let (addresses, mut rest) = frame.split_at(frame.len().min(12));
    while let [0x81, 0x00, _, _, inner @ ..] | [0x88, 0xa8, _, _, inner @ ..] = rest {
        rest = inner;
    }
    [addresses, rest].concat()
}
