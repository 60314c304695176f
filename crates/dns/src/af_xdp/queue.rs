//! One AF_XDP socket, on one receive queue of an interface.
//!
//! It is always in copy mode. In zero-copy mode the driver receives all of the queue's traffic into this process's
//! memory, so a stalled name server would make a router drop packets that have nothing to do with DNS.

#![allow(unsafe_code, reason = "the rings hand out frames of memory that is shared with the kernel")]

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
};

use nix::{
    errno::Errno,
    sys::socket::{MsgFlags, send},
};
use xdp::{
    CompletionRing, FillRing, RingConfigBuilder, RxRing, TxRing, Umem,
    nic::NicIndex,
    slab::{HeapSlab, Slab},
    socket::{XdpSocket, XdpSocketBuilder},
    umem::{FrameSize, UmemCfgBuilder},
};

/// Frames of 2 KiB. Each ring has room for all of them, so none is ever full.
const FRAMES: u32 = 2048;
/// The most queries that are taken at once.
pub(super) const BATCH: usize = 128;
/// How many frames the kernel sends for one system call.
const KERNEL_BATCH: usize = 32;

/// The fields are dropped in this order, so the memory of the frames goes last.
pub(super) struct Queue {
    queries: HeapSlab,
    responses: HeapSlab,
    fill: FillRing,
    receive: RxRing,
    transmit: TxRing,
    completion: CompletionRing,
    socket: XdpSocket,
    /// The responses that the kernel has not reported as sent.
    unsent: usize,
    umem: Umem,
}

impl Queue {
    pub(super) fn open(interface: u32, queue: u32) -> io::Result<Self> {
        let frames =
            UmemCfgBuilder { frame_size: FrameSize::TwoK, frame_count: FRAMES, ..Default::default() };
        let umem = Umem::map(frames.build().map_err(io::Error::other)?)?;
        let sizes = RingConfigBuilder {
            rx_count: FRAMES,
            tx_count: FRAMES,
            fill_count: FRAMES,
            completion_count: FRAMES,
        };
        let mut builder = XdpSocketBuilder::new().map_err(cause)?;
        let (rings, mut flags) =
            builder.build_rings(&umem, sizes.build().map_err(io::Error::other)?).map_err(cause)?;
        flags.force_copy();
        let mut queue = Self {
            queries: HeapSlab::with_capacity(BATCH),
            responses: HeapSlab::with_capacity(BATCH),
            fill: rings.fill_ring,
            receive: rings.rx_ring.expect("its size is not 0"),
            transmit: rings.tx_ring.expect("its size is not 0"),
            completion: rings.completion_ring,
            socket: builder.bind(NicIndex::new(interface), queue, flags).map_err(cause)?,
            unsent: 0,
            umem,
        };
        queue.refill();
        Ok(queue)
    }

    pub(super) fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open for as long as `self.socket` lives.
        unsafe { BorrowedFd::borrow_raw(self.socket.as_raw_fd()) }
    }

    pub(super) fn has_unsent(&self) -> bool {
        self.unsent > 0
    }

    /// Takes the frames that are waiting, and sends each one that `respond` writes and returns true for. Tells how many it
    /// took. It does not wait.
    pub(super) fn exchange(
        &mut self,
        scratch: &mut Vec<u8>,
        mut respond: impl FnMut(&[u8], &mut Vec<u8>) -> bool,
    ) -> usize {
        // SAFETY: the packets are of this queue's own memory, and none outlives it.
        let taken = unsafe { self.receive.recv(&self.umem, &mut self.queries) };
        while let Some(mut packet) = self.queries.pop_back() {
            let is_answered = respond(&packet, scratch);
            packet.clear();
            let unused = if is_answered && packet.append(scratch).is_ok() {
                self.responses.push_front(packet)
            } else {
                Some(packet)
            };
            unused.into_iter().for_each(|packet| self.umem.free_packet(packet));
        }
        // SAFETY: the packets are of this queue's own memory, which lives for as long as the ring.
        self.unsent += unsafe { self.transmit.send(&mut self.responses) };
        // EAGAIN means that the kernel has more to send. After any other error, the next exchange tries again.
        for _ in 0..self.unsent.div_ceil(KERNEL_BATCH) {
            if send(self.socket.as_raw_fd(), &[], MsgFlags::MSG_DONTWAIT) != Err(Errno::EAGAIN) {
                break;
            }
        }
        self.unsent -= self.completion.dequeue(&mut self.umem, self.unsent);
        self.refill();
        taken
    }

    /// Gives the kernel all the free frames to receive into.
    fn refill(&mut self) {
        // SAFETY: the frames are of this queue's own memory, which lives for as long as the ring.
        unsafe { self.fill.enqueue(&mut self.umem, FRAMES as usize) };
    }
}

/// The system's own error, since the crate's errors print as their debug form.
fn cause(error: xdp::socket::SocketError) -> io::Error {
    let system = std::error::Error::source(&error)
        .and_then(|source| source.downcast_ref::<io::Error>()?.raw_os_error());
    system.map_or_else(|| io::Error::other(error), io::Error::from_raw_os_error)
}
