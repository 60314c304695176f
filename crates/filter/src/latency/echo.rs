//! Sends ICMP echo requests at an even pace, and times the replies.

use std::{
    collections::HashMap,
    io::{self, IoSliceMut},
    net::{IpAddr, SocketAddr},
    os::fd::{AsFd, AsRawFd, OwnedFd},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use etherparse::{IcmpEchoHeader, Icmpv4Header, Icmpv4Type};
use glacis_wire::api::latency::{LONGEST_ROUND_TRIP_MICROS, PROBES_PER_REPORT, ProbePlan, ProbeResult};
use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::{
        socket::{
            AddressFamily, ControlMessageOwned, MsgFlags, SockFlag, SockProtocol, SockType, SockaddrStorage,
            recvmsg, sendto, setsockopt, socket, sockopt::ReceiveTimestampns,
        },
        time::TimeSpec,
    },
};
use tokio_util::sync::CancellationToken;

const TIMEOUT: Duration = Duration::from_micros(LONGEST_ROUND_TRIP_MICROS as u64);
/// How soon, in milliseconds, it notices that it is to stop.
const LONGEST_WAIT: u8 = 100;
/// The most replies that are read before it looks at the clock again.
const READ_AT_ONCE: usize = 256;
const ECHO_REQUEST_V6: u8 = 128;
const ECHO_REPLY_V6: u8 = 129;
const ECHO_REPLY_V4: u8 = 0;

/// A probe's random payload. Only the host that got the probe can return it.
type Nonce = [u8; 16];

struct Pending {
    target: usize,
    sent: Instant,
}

/// `None` for a family that this kernel lacks.
fn open(family: AddressFamily, protocol: SockProtocol) -> io::Result<Option<OwnedFd>> {
    match socket(family, SockType::Raw, SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC, protocol) {
        Ok(socket) => Ok(setsockopt(&socket, ReceiveTimestampns, &true).map(|()| Some(socket))?),
        Err(nix::Error::EAFNOSUPPORT) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn request(to: IpAddr, nonce: &Nonce) -> Vec<u8> {
    // Each probe has an id of its own, so that the probes sample all of the paths that share the load.
    let echo = IcmpEchoHeader { id: rand::random(), seq: 1 };
    let mut packet = Icmpv4Header::with_checksum(Icmpv4Type::EchoRequest(echo), nonce).to_bytes().to_vec();
    if to.is_ipv6() {
        // The layout is the same, and for ICMPv6 the kernel writes the checksum.
        packet[0] = ECHO_REQUEST_V6;
    }
    packet.extend(nonce);
    packet
}

/// Reads one packet. If that is an echo reply, it gives its nonce and when it arrived.
fn receive(socket: &OwnedFd) -> nix::Result<Option<(Nonce, Instant)>> {
    let (mut packet, mut control) = ([0; 128], nix::cmsg_space!(TimeSpec));
    let mut slices = [IoSliceMut::new(&mut packet)];
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut slices, Some(&mut control), MsgFlags::empty())?;
    // The kernel's stamp leaves out the time that this thread took to wake, which is long on a busy router.
    let waited = message.cmsgs()?.find_map(|control| match control {
        ControlMessageOwned::ScmTimestampns(at) => {
            SystemTime::now().duration_since(UNIX_EPOCH + Duration::from(at)).ok()
        }
        _ => None,
    });
    let (arrived, length) = (Instant::now().checked_sub(waited.unwrap_or_default()), message.bytes);
    // An IPv4 socket gives the IP header too, so the message is found from the end.
    let Some((before, nonce)) = packet[..length].split_last_chunk::<16>() else { return Ok(None) };
    let is_reply = matches!(before.last_chunk::<8>(), Some([ECHO_REPLY_V4 | ECHO_REPLY_V6, 0, ..]));
    Ok(arrived.filter(|_| is_reply).map(|arrived| (*nonce, arrived)))
}

/// Probes each target as often as a report takes. It blocks until then, or until `stop`.
pub(super) fn probe(plan: &ProbePlan, stop: &CancellationToken) -> io::Result<Vec<ProbeResult>> {
    let sockets =
        [open(AddressFamily::Inet, SockProtocol::Icmp)?, open(AddressFamily::Inet6, SockProtocol::IcmpV6)?];
    let results =
        plan.targets.iter().map(|target| ProbeResult { target: target.clone(), lost: 0, micros: Vec::new() });
    let (mut results, mut pending) = (Vec::from_iter(results), HashMap::<Nonce, Pending>::new());
    let gap = Duration::from_millis(plan.interval_ms.into()) / results.len().max(1) as u32;
    let mut turns = (0..PROBES_PER_REPORT).flat_map(|_| 0..plan.targets.len()).peekable();
    let mut due = Instant::now();
    while !stop.is_cancelled() {
        if let Some(target) = turns.next_if(|_| Instant::now() >= due) {
            let (to, nonce) = (plan.targets[target].address, rand::random());
            let (packet, address) = (request(to, &nonce), SockaddrStorage::from(SocketAddr::new(to, 0)));
            let sent = Instant::now();
            // A probe that cannot be sent, as for lack of a route, stays lost.
            results[target].lost += 1;
            if let Some(socket) = &sockets[usize::from(to.is_ipv6())]
                && sendto(socket.as_raw_fd(), &packet, &address, MsgFlags::empty()).is_ok()
            {
                pending.insert(nonce, Pending { target, sent });
            }
            due = sent + gap;
        }
        let now = Instant::now();
        let mut waiting = Vec::from_iter(
            sockets.iter().flatten().map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN)),
        );
        let until_due = due.checked_duration_since(now).map(|left| left.as_millis() + 1);
        let wait =
            until_due.unwrap_or(if turns.peek().is_some() { 0 } else { u128::MAX }).min(LONGEST_WAIT.into());
        let _ = poll(&mut waiting, wait as u8);
        let replies =
            sockets.iter().flatten().flat_map(|socket| (0..READ_AT_ONCE).map_while(|_| receive(socket).ok()));
        for (nonce, arrived) in replies.flatten() {
            let Some(Pending { target, sent }) = pending.remove(&nonce) else { continue };
            if let Some(round_trip) = arrived.checked_duration_since(sent).filter(|time| *time <= TIMEOUT) {
                results[target].lost -= 1;
                results[target].micros.push(round_trip.as_micros() as u32);
            }
        }
        pending.retain(|_, probe| now < probe.sent + TIMEOUT);
        if turns.peek().is_none() && pending.is_empty() && now >= due {
            break;
        }
    }
    Ok(results)
}
