//! Frames, through the kernel program's code.
//!
//! An input is a conversation: frames with [`SEPARATOR`] between them. The byte before each frame says which side it
//! comes from and how long after the last.

use std::{cell::RefCell, net::IpAddr};

use etherparse::{NetSlice, SlicedPacket, TransportSlice};
use glacis_filter::{HostRun, Outcome};
use glacis_lab::{Extension, Packet, Segment};
use glacis_packet::{Captured, Link, Role, Verdict};

use crate::{
    router::{MACHINES, Router},
    site::{ethernet, machine, stranger},
};

const SEPARATOR: &[u8; 4] = b"NEXT";
const FROM_MACHINE: u8 = 1;
/// In milliseconds, by the next three bits.
const PAUSES: [u64; 8] = [0, 1, 300, 1_100, 9_000, 70_000, 200_000, 800_000];

thread_local! {
    /// One with the fast path, and one without.
    static ROUTERS: RefCell<[Router; 2]> = RefCell::new([Router::new(), Router::new()]);
}

pub(crate) fn run(input: &[u8]) -> usize {
    ROUTERS.with_borrow_mut(|routers| {
        // The clock runs through years here. An entry in the fast path's cache of connections that nothing has replaced
        // holds again for two minutes after 99 days, so a difference counts only if new routers show it too.
        let judged = judge_all(routers, input).or_else(|_| {
            *routers = [Router::new(), Router::new()];
            judge_all(routers, input)
        });
        judged.unwrap_or_else(|difference| panic!("the fast and the general path differ: {difference}"))
    })
}

/// Returns how many frames have an Ethernet header, or the first difference between the two paths.
fn judge_all(routers: &mut [Router; 2], input: &[u8]) -> Result<usize, String> {
    routers.iter_mut().for_each(Router::start_input);
    let steps = split(input).filter_map(<[u8]>::split_first);
    steps.map(|(how, frame)| judge(routers, *how, frame).map(usize::from)).sum()
}

fn split(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = text.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        rest = end.map(|end| &text[end + SEPARATOR.len()..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

/// Holds one frame to the promises, and says whether it has an Ethernet header.
fn judge([fast, general]: &mut [Router; 2], how: u8, frame: &[u8]) -> Result<bool, String> {
    let role = if how & FROM_MACHINE == 0 { Role::Uplink } else { Role::Customer };
    let pause = PAUSES[usize::from(how >> 1) % PAUSES.len()];
    fast.wait(pause);
    general.wait(pause);
    let (mut ours, mut theirs) = (frame.to_vec(), frame.to_vec());
    let Outcome { verdict, reasons, sample, .. } =
        HostRun::judge(fast.engine.tables(), role, &mut Captured::whole(&mut ours));
    let other = HostRun::judge_in_general(general.engine.tables(), role, &mut Captured::whole(&mut theirs));
    sample.iter().for_each(|sample| fast.engine.observe(sample));

    let both = [(verdict, &reasons, &ours), (other.verdict, &other.reasons, &theirs)];
    if both[0] != both[1] {
        return Err(format!("{both:02x?}"));
    }
    assert!(verdict == Verdict::Pass || !reasons.is_empty(), "a drop has no reason");
    assert!(verdict == Verdict::Reset || ours == frame, "a frame was changed");
    assert!(role == Role::Uplink || verdict != Verdict::Pass || !is_mail(frame), "port 25 is open");
    Ok(Link::parse(&Captured::whole(&mut ours)).is_some())
}

/// Whether another parser finds TCP to port 25 that a router would forward.
fn is_mail(frame: &[u8]) -> bool {
    let Ok(packet) = SlicedPacket::from_ethernet(frame) else { return false };
    let is_routed = match &packet.net {
        Some(NetSlice::Ipv4(ip)) => {
            let to = ip.header().destination_addr();
            !(to.is_multicast() || to.is_broadcast() || to.is_link_local())
        }
        Some(NetSlice::Ipv6(ip)) => {
            let to = ip.header().destination_addr();
            !(to.is_multicast() || to.is_unicast_link_local())
        }
        _ => false,
    };
    is_routed && matches!(packet.transport, Some(TransportSlice::Tcp(tcp)) if tcp.destination_port() == 25)
}

/// Conversations between a machine and the internet. Each packet comes with whether the machine sends it.
pub(crate) fn conversations(near: IpAddr, far: IpAddr) -> Vec<Vec<(bool, Packet)>> {
    const SYN: u8 = Segment::SYN;
    const ACK: u8 = Segment::ACK;
    let ends = |sends: bool, port: u16| {
        let (near, far) = ((near, 40_000).into(), (far, port).into());
        if sends { (near, far) } else { (far, near) }
    };
    let tcp = |sends, port, flags, sequence, acknowledgement, payload| {
        let (from, to) = ends(sends, port);
        let options: &[u8] = if flags & SYN == 0 { &[] } else { &[2, 4, 5, 180] };
        let segment = Segment { sequence, acknowledgement, options, payload, ..Segment::new(flags) };
        (sends, Packet::tcp(from, to, segment))
    };
    let udp = |sends, port| {
        let (from, to) = ends(sends, port);
        (sends, Packet::udp(from, to, b"\xd7\0\x03\x2a\0\x06\0\x48 and some more bytes"))
    };
    let connection = |opens: bool| {
        vec![
            tcp(opens, 443, SYN, 0, 0, b""),
            tcp(!opens, 443, SYN | ACK, 500, 1, b""),
            tcp(opens, 443, ACK, 1, 501, b"a request"),
            tcp(!opens, 443, ACK | Segment::FIN, 501, 10, b"an answer"),
            tcp(opens, 443, Segment::RST, 10, 0, b""),
        ]
    };
    let in_fragments = |(sends, packet): (bool, Packet)| {
        packet.fragments(7, &[24]).into_iter().map(|part| (sends, part)).collect()
    };
    let with_extras = |(sends, packet): (bool, Packet)| match near {
        IpAddr::V4(_) => (sends, packet.with_options(&[1, 1, 1, 0])),
        IpAddr::V6(_) => (sends, packet.behind(Extension::Routing, 16).behind(Extension::HopByHop, 8)),
    };
    let (icmp, unreachable) = if near.is_ipv4() { (1, 3) } else { (58, 1) };
    let error = [&[unreachable, 0, 0, 0, 0, 0, 0, 0], &udp(true, 53).1.bytes()[..]].concat();
    let mail = || tcp(true, 25, SYN, 0, 0, b"HELO example.net");
    vec![
        connection(true),
        connection(false),
        vec![udp(true, 53), udp(false, 53), udp(true, 53), udp(false, 123)],
        vec![udp(true, 53), (false, Packet::new(far, near, icmp, error))],
        vec![(true, Packet::echo(near, far, b"ping")), (false, Packet::echo(far, near, b"ping"))],
        vec![with_extras(udp(true, 0)), with_extras(udp(false, 0))],
        vec![
            (false, Packet::new(far, near, 47, vec![0; 24])),
            (true, Packet::new(near, far, 47, vec![0; 24])),
        ],
        vec![mail(), with_extras(mail())],
        in_fragments(mail()),
        in_fragments(udp(false, 5000)),
    ]
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let step = |sends: bool, frame: Vec<u8>| [&[u8::from(sends)], &frame[..]].concat();
    let mut seeds = Vec::new();
    for number in 0..MACHINES {
        let link = match number {
            1 => ethernet().tagged(1),
            2 => ethernet().service_tagged(5).tagged(6),
            _ => ethernet(),
        };
        for v6 in [false, true] {
            for packets in conversations(machine(number, v6), stranger(number, v6)) {
                let steps = packets.iter().map(|(sends, packet)| step(*sends, link.frame(packet)));
                seeds.push(Vec::from_iter(steps).join(&SEPARATOR[..]));
            }
        }
        let (IpAddr::V4(own4), own6 @ IpAddr::V6(target)) = (machine(number, false), machine(number, true))
        else {
            continue;
        };
        let arp = [&[0, 1, 8, 0, 6, 4, 0, 2, 2, 0, 0, 0, 0, 1][..], &own4.octets(), &[0; 10]].concat();
        seeds.push(step(true, link.raw(0x0806, &arp)));
        let advertisement = [&[136, 0, 0, 0, 0x20, 0, 0, 0][..], &target.octets()].concat();
        seeds.push(step(true, link.frame(&Packet::new(own6, "ff02::1".parse().unwrap(), 58, advertisement))));
    }
    seeds
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{router::BETWEEN_INPUTS, site::frame};

    #[test]
    fn a_cached_connection_that_returns_after_99_days_is_no_finding() {
        let steps = conversations(machine(3, true), stranger(3, true)).swap_remove(0);
        let steps = Vec::from_iter(
            steps.iter().map(|(sends, packet)| [vec![u8::from(*sends)], frame(packet)].concat()),
        );
        let (near, far) = ((machine(3, true), 40_000).into(), (stranger(3, true), 443).into());
        let ack = [vec![0], frame(&Packet::tcp(far, near, Segment::new(Segment::ACK)))].concat();
        let acks = vec![ack; 20].join(&SEPARATOR[..]);
        let connect_and_wait = |routers: &mut [Router; 2]| {
            judge_all(routers, &[&steps[..3].join(&SEPARATOR[..]), &acks[..]].join(&SEPARATOR[..])).unwrap();
            for router in routers {
                // Other flows take the connection's place in the flow table, and leave the cache as it is.
                router.wait(BETWEEN_INPUTS);
                for number in 0..2000 {
                    router
                        .judge(Role::Customer, &Packet::udp(near, (stranger(number, true), 53).into(), b""));
                }
                router.wait((1 << 33) - 2 * BETWEEN_INPUTS);
            }
        };
        ROUTERS.with_borrow_mut(|routers| {
            connect_and_wait(routers);
            assert!(judge_all(routers, &acks).is_err());
            connect_and_wait(routers);
        });
        assert_eq!(run(&acks), 20);
    }
}
