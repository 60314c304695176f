//! Receives and answers many datagrams with one system call each way.
//!
//! A reply leaves from the address that its query came to. On a wildcard bind the kernel would choose by
//! route instead, and the client would discard the reply.

#![allow(unsafe_code, reason = "no safe wrapper of sendmmsg takes a source address for each datagram")]

use std::{
    io, mem,
    net::{IpAddr, Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket},
    os::fd::AsRawFd,
    ptr,
};

use crate::wire::{MAX_QUERY, MAX_UDP_PAYLOAD};

const BATCH: usize = 64;

/// A `sockaddr_in` or `sockaddr_in6`, as bytes.
type Address = [u8; size_of::<libc::sockaddr_in6>()];

/// One control message: an `in_pktinfo` or `in6_pktinfo`, as bytes.
#[repr(C)]
struct Control {
    header: [usize; size_of::<libc::cmsghdr>() / size_of::<usize>()],
    info: [u8; size_of::<libc::in6_pktinfo>().next_multiple_of(size_of::<usize>())],
}

struct Slot {
    client: Address,
    control: Control,
    buffer: libc::iovec,
    response: Vec<u8>,
    query: [u8; MAX_QUERY],
}

pub(crate) struct Batch {
    slots: Vec<Slot>,
    headers: Vec<libc::mmsghdr>,
    /// How many slots the last round used. The others' headers are still ready to receive.
    used: usize,
}

impl Batch {
    pub(crate) fn new() -> Self {
        let slot = |_| Slot {
            client: Address::default(),
            control: Control { header: Default::default(), info: Default::default() },
            buffer: libc::iovec { iov_base: ptr::null_mut(), iov_len: 0 },
            response: Vec::with_capacity(MAX_UDP_PAYLOAD.into()),
            query: [0; MAX_QUERY],
        };
        // SAFETY: an mmsghdr is integers and raw pointers, for which zero is a value.
        let header = unsafe { mem::zeroed() };
        Self { slots: (0..BATCH).map(slot).collect(), headers: vec![header; BATCH], used: BATCH }
    }

    /// Waits for a datagram, takes those behind it too, and sends the responses that `respond` writes and
    /// returns true for. On a wildcard bind, `respond` also gets the address that a query came to. A response that the kernel has no room for is dropped: waiting would stall all.
    pub(crate) fn exchange(
        &mut self,
        socket: &UdpSocket,
        mut respond: impl FnMut(&[u8], SocketAddr, Option<IpAddr>, &mut Vec<u8>) -> bool,
    ) -> io::Result<()> {
        let slots = self.slots.as_mut_ptr();
        // SAFETY: each index is below BATCH, and each slot is borrowed by one caller at a time. Going through
        // one raw pointer leaves the pointers into the other slots valid.
        let slot = |index: usize| unsafe { &mut *slots.add(index) };
        for index in 0..self.used {
            let (header, slot) = (&mut self.headers[index].msg_hdr, slot(index));
            slot.buffer = libc::iovec { iov_base: slot.query.as_mut_ptr().cast(), iov_len: MAX_QUERY };
            slot.lend(header);
            (header.msg_namelen, header.msg_controllen) =
                (size_of::<Address>() as _, size_of::<Control>() as _);
        }
        let (fd, headers) = (socket.as_raw_fd(), self.headers.as_mut_ptr());
        // SAFETY: there are BATCH headers, and each points to buffers of the lengths that it gives, in a slot
        // of its own that has not moved.
        let received =
            unsafe { libc::recvmmsg(fd, headers, BATCH as _, libc::MSG_WAITFORONE as _, ptr::null_mut()) };
        self.used = usize::try_from(received).map_err(|_| io::Error::last_os_error())?;

        let mut replies = 0;
        for index in 0..self.used {
            let (mut header, slot) = (self.headers[index], slot(index));
            let client = slot.client();
            let destination =
                (header.msg_hdr.msg_controllen > 0).then(|| slot.control.destination(client.is_ipv4()));
            if respond(&slot.query[..header.msg_len as usize], client, destination, &mut slot.response) {
                slot.control.turn_around(client.is_ipv4());
                slot.buffer =
                    libc::iovec { iov_base: slot.response.as_mut_ptr().cast(), iov_len: slot.response.len() };
                slot.lend(&mut header.msg_hdr);
                self.headers[replies] = header;
                replies += 1;
            }
        }
        let mut unsent = &mut self.headers[..replies];
        while !unsent.is_empty() {
            // SAFETY: as above, and the kernel gave the lengths of the address and the control message.
            let sent = unsafe {
                libc::sendmmsg(fd, unsent.as_mut_ptr(), unsent.len() as _, libc::MSG_DONTWAIT as _)
            };
            // An error is about the first datagram alone, such as one to an address with no route.
            unsent = &mut unsent[sent.max(1) as usize..];
        }
        Ok(())
    }
}

impl Slot {
    fn lend(&mut self, header: &mut libc::msghdr) {
        header.msg_name = self.client.as_mut_ptr().cast();
        header.msg_control = (&raw mut self.control).cast();
        (header.msg_iov, header.msg_iovlen) = (&raw mut self.buffer, 1);
    }

    fn client(&self) -> SocketAddr {
        let [f0, f1, p0, p1, a, b, c, d, ipv6 @ .., s0, s1, s2, s3] = self.client;
        let port = u16::from_be_bytes([p0, p1]);
        if i32::from(u16::from_ne_bytes([f0, f1])) == libc::AF_INET {
            return ([a, b, c, d], port).into();
        }
        SocketAddrV6::new(ipv6.into(), port, 0, u32::from_ne_bytes([s0, s1, s2, s3])).into()
    }
}

impl Control {
    fn destination(&self, is_ipv4: bool) -> IpAddr {
        let [ipv6 @ .., _, _, _, _, _, _, _, _] = self.info;
        if is_ipv4 { [ipv6[8], ipv6[9], ipv6[10], ipv6[11]].into() } else { ipv6.into() }
    }

    /// Makes the query's destination the reply's source. Interface 0 leaves the way back to the routing
    /// table, since it need not be the way in.
    fn turn_around(&mut self, is_ipv4: bool) {
        if is_ipv4 {
            // The interface, the source to use, and the destination that was seen.
            self.info[..4].fill(0);
            self.info.copy_within(8..12, 4);
        } else if let Some((address, interface)) = self.info.split_first_chunk_mut::<16>()
            && !Ipv6Addr::from(*address).is_unicast_link_local()
        {
            interface.fill(0);
        }
    }
}

/// Ignores what ICMP says of the path's MTU and never fragments, so that a forged "too big" cannot split
/// responses into pieces that can be spoofed (RFC 9715, 3.1).
pub(crate) fn forbid_fragments(socket: &impl AsRawFd) -> io::Result<()> {
    let (mode, size) = (libc::IP_PMTUDISC_PROBE, size_of::<libc::c_int>() as libc::socklen_t);
    // SAFETY: the value is an int that outlives the call.
    let result = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_IP,
            libc::IP_MTU_DISCOVER,
            (&raw const mode).cast(),
            size,
        )
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
