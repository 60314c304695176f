//! The few BGP messages that it takes to hand FlowSpec routes to BIRD (RFC 4271, 4760, 6793, 8955 and 8956). No I/O.

use ipnet::IpNet;

use super::route::{Kind, Route};

const MARKER: [u8; 16] = [0xff; 16];
const HEADER_BYTES: usize = 19;
const MOST_BYTES: usize = 4096;
const OPEN: u8 = 1;
const UPDATE: u8 = 2;
const NOTIFICATION: u8 = 3;
const KEEPALIVE: u8 = 4;

const CAPABILITIES: u8 = 2;
const MULTIPROTOCOL: u8 = 1;
const FOUR_BYTE_AS: u8 = 65;
const AS_TRANS: u16 = 23_456;
const SAFI_FLOWSPEC: u8 = 133;
/// It has only to differ from BIRD's, and no router takes its id from this range.
const ROUTER_ID: [u8; 4] = [169, 254, 0, 199];

/// BIRD withdraws the routes of a daemon that hangs for this many seconds.
pub(super) const HOLD_SECONDS: u16 = 30;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Message {
    Open {
        asn: u32,
        hold_seconds: u16,
    },
    Keepalive,
    /// What BIRD announces is of no use here.
    Other,
}

/// Takes the first message out of `received`, if it is whole. An error says why the session cannot go on.
pub(super) fn take_message(received: &mut Vec<u8>) -> Result<Option<Message>, String> {
    let Some(&[marker @ .., high, low, kind]) = received.first_chunk::<HEADER_BYTES>() else {
        return Ok(None);
    };
    let length = usize::from(u16::from_be_bytes([high, low]));
    if marker != MARKER || !(HEADER_BYTES..=MOST_BYTES).contains(&length) {
        return Err("what answers there does not speak BGP".to_owned());
    }
    let Some(body) = received.get(HEADER_BYTES..length) else { return Ok(None) };
    let message = match (kind, body) {
        (OPEN, _) => read_open(body)?,
        (NOTIFICATION, [code, subcode, ..]) => {
            return Err(format!(
                "it ended the session with BGP error {code}/{subcode}, which its log explains"
            ));
        }
        (KEEPALIVE, _) => Message::Keepalive,
        _ => Message::Other,
    };
    received.drain(..length);
    Ok(Some(message))
}

/// Items that each have a type, a length and a value, as far as they are whole.
fn items(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[kind, length], rest) = bytes.split_first_chunk()?;
        let (value, rest) = rest.split_at_checked(length.into())?;
        bytes = rest;
        Some((kind, value))
    })
}

fn read_open(body: &[u8]) -> Result<Message, String> {
    let [4, _, _, high, low, _, _, _, _, _, parameters @ ..] = body else {
        return Err("its OPEN is not of BGP 4".to_owned());
    };
    let lists = items(parameters).filter(|(kind, _)| *kind == CAPABILITIES);
    let capabilities = Vec::from_iter(lists.flat_map(|(_, list)| items(list)));
    for (afi, channel) in [(1, "flow4"), (2, "flow6")] {
        if !capabilities.contains(&(MULTIPROTOCOL, &[0, afi, 0, SAFI_FLOWSPEC][..])) {
            return Err(format!("its protocol for Glacis has no {channel} channel"));
        }
    }
    let asn =
        capabilities.iter().find(|(kind, _)| *kind == FOUR_BYTE_AS).and_then(|(_, asn)| asn.first_chunk());
    let asn = asn.ok_or("its protocol for Glacis has `enable as4` off")?;
    Ok(Message::Open { asn: u32::from_be_bytes(*asn), hold_seconds: u16::from_be_bytes([*high, *low]) })
}

fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&MARKER[..], &((HEADER_BYTES + body.len()) as u16).to_be_bytes(), &[kind], body].concat()
}

/// `head`, the length of `value` in one byte, and `value`.
fn item(head: &[u8], value: &[u8]) -> Vec<u8> {
    [head, &[value.len() as u8], value].concat()
}

/// It offers no graceful restart, so BIRD drops the routes as soon as the connection ends.
pub(super) fn open(asn: u32) -> Vec<u8> {
    let capabilities = [
        item(&[MULTIPROTOCOL], &[0, 1, 0, SAFI_FLOWSPEC]),
        item(&[MULTIPROTOCOL], &[0, 2, 0, SAFI_FLOWSPEC]),
        item(&[FOUR_BYTE_AS], &asn.to_be_bytes()),
    ];
    let short_asn = u16::try_from(asn).unwrap_or(AS_TRANS);
    let fixed = [&[4][..], &short_asn.to_be_bytes(), &HOLD_SECONDS.to_be_bytes(), &ROUTER_ID].concat();
    message(OPEN, &item(&fixed, &item(&[CAPABILITIES], &capabilities.concat())))
}

pub(super) fn keepalive() -> Vec<u8> {
    message(KEEPALIVE, &[])
}

pub(super) fn announce(route: &Route) -> Vec<u8> {
    // Each attribute begins with its flags and its type.
    update(&[
        // MP_REACH_NLRI, with no next hop
        item(&[0x80, 14], &[&family(route)[..], &[0, 0], &nlri(route)].concat()),
        // ORIGIN is IGP, AS_PATH is empty, and LOCAL_PREF is 100.
        item(&[0x40, 1], &[0]),
        item(&[0x40, 2], &[]),
        item(&[0x40, 5], &100u32.to_be_bytes()),
        // The extended community traffic-rate-bytes, whose rate of zero means to drop
        item(&[0xc0, 16], &[0x80, 0x06, 0, 0, 0, 0, 0, 0]),
    ])
}

pub(super) fn withdraw(route: &Route) -> Vec<u8> {
    // MP_UNREACH_NLRI
    update(&[item(&[0x80, 15], &[&family(route)[..], &nlri(route)].concat())])
}

fn update(attributes: &[Vec<u8>]) -> Vec<u8> {
    let attributes = attributes.concat();
    message(UPDATE, &[&[0, 0], &(attributes.len() as u16).to_be_bytes(), &attributes[..]].concat())
}

fn family(route: &Route) -> [u8; 3] {
    [0, if route.destination.addr().is_ipv6() { 2 } else { 1 }, SAFI_FLOWSPEC]
}

/// The components must be in the order of their types.
fn nlri(route: &Route) -> Vec<u8> {
    // The bits of an operator. The lowest means "equals" for a number, and "has all of" for a mask.
    const LAST: u8 = 0x80;
    const AND: u8 = 0x40;
    const TWO_BYTES: u8 = 0x10;
    const NOT: u8 = 0x02;
    const MATCH: u8 = 0x01;
    let prefix = |kind: u8, prefix: IpNet| {
        let (length, bytes) = (prefix.prefix_len(), usize::from(prefix.prefix_len().div_ceil(8)));
        match prefix {
            IpNet::V4(prefix) => [&[kind, length], &prefix.network().octets()[..bytes]].concat(),
            // IPv6 has an offset too.
            IpNet::V6(prefix) => [&[kind, length, 0], &prefix.network().octets()[..bytes]].concat(),
        }
    };
    let equals = |kind: u8, number: u16| match number.to_be_bytes() {
        [0, low] => vec![kind, LAST | MATCH, low],
        [high, low] => vec![kind, LAST | TWO_BYTES | MATCH, high, low],
    };
    let components = [
        Some(prefix(1, route.destination)),
        route.source.map(|source| prefix(2, source)),
        Some(equals(3, route.protocol().into())),
        route.destination_port.map(|port| equals(5, port)),
        route.source_port().map(|port| equals(6, port)),
        // SYN, and not ACK
        (route.kind == Kind::BareSyns).then(|| vec![9, MATCH, 0x02, LAST | AND | NOT, 0x10]),
        Some(equals(10, route.length)),
        (route.kind == Kind::DnsFragments).then(|| vec![12, LAST | MATCH, 0x04]),
        (route.kind == Kind::LaterFragments).then(|| vec![12, LAST | MATCH, 0x02]),
    ];
    item(&[], &Vec::from_iter(components.into_iter().flatten().flatten()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_message_is_taken_only_when_it_is_whole() {
        let (sent, mut received, mut taken) =
            ([open(4_200_000_000), keepalive()].concat(), Vec::new(), Vec::new());
        for byte in sent {
            received.push(byte);
            taken.extend(take_message(&mut received).unwrap());
        }
        assert_eq!(taken, [Message::Open { asn: 4_200_000_000, hold_seconds: 30 }, Message::Keepalive]);
    }

    #[test]
    fn what_ends_a_session_is_named() {
        let mut without_flow6 = open(64_496);
        without_flow6[HEADER_BYTES + 23] = 1;
        for (mut received, words) in [
            (b"HTTP/1.1 400 Bad Request\r\n".to_vec(), "does not speak BGP"),
            (message(NOTIFICATION, &[2, 2]), "BGP error 2/2"),
            (message(OPEN, &[4, 0]), "not of BGP 4"),
            (without_flow6, "no flow6 channel"),
        ] {
            let error = take_message(&mut received).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }

    proptest! {
        #[test]
        fn any_message_is_taken_whole_or_refused(kind in 0..6u8, body in prop::collection::vec(0..5u8, 0..60)) {
            let mut received = message(kind, &body);
            prop_assert!(take_message(&mut received).is_err() || received.is_empty());
        }
    }
}
