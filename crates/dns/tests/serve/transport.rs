//! Sockets: source addresses, the rate limit, and TCP's bounds.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    num::NonZeroU16,
    thread,
    time::Duration,
};

use hickory_proto::{op::Message, rr::RecordType::SOA};

use crate::rig::{Rig, framed, query, read_framed};

fn soa() -> Message {
    query("gpu.example.net", SOA)
}

fn is_closed(stream: &mut TcpStream) -> bool {
    stream
        .read(&mut [0])
        .map_or_else(|error| error.kind() == ErrorKind::ConnectionReset, |length| length == 0)
}

#[test]
fn a_wildcard_bind_replies_from_the_address_that_was_asked() {
    // The client's socket is connected, so it hears no other source.
    for (listen, asked) in [("0.0.0.0:0", "127.0.0.77"), ("[::]:0", "::1")] {
        let mut rig = Rig::with(|config| config.listen = vec![listen.parse().unwrap()]);
        rig.address.set_ip(asked.parse().unwrap());
        assert_eq!((rig.udp(&soa()).answers.len(), rig.tcp(&soa()).answers.len()), (1, 1));
    }
}

#[test]
fn past_the_rate_limit_udp_is_truncated_and_tcp_is_not() {
    let (rig, question) = (Rig::with(|config| config.rate_limit = 2), soa().to_vec().unwrap());
    let responses: Vec<_> = (0..200).map(|_| rig.udp_bytes(&question)).collect();
    let is_truncated = |response: &&Vec<u8>| Message::from_vec(response).unwrap().metadata.truncation;
    let (truncated, full): (Vec<_>, Vec<_>) = responses.iter().partition(is_truncated);
    assert!(full.len() >= 2 && truncated.len() > 100, "{} were truncated", truncated.len());
    assert!(truncated.iter().all(|response| response.len() == question.len()));
    assert_eq!(rig.metric("rate_limited_total"), truncated.len() as u64);
    assert_eq!(rig.metric(r#"responses_total{transport="udp",rcode="noerror"}"#), 200);
    assert!((0..10).all(|_| rig.tcp(&soa()).answers.len() == 1));
}

#[test]
fn pipelined_queries_are_all_answered() {
    let (rig, questions) = (Rig::new(), [(); 50].map(|()| soa()));
    let mut stream = rig.connect();
    stream.write_all(&questions.iter().flat_map(framed).collect::<Vec<_>>()).unwrap();
    for question in questions {
        assert_eq!(read_framed(&mut stream).metadata.id, question.metadata.id);
    }
}

#[test]
fn idle_connections_make_room_for_new_ones() {
    let rig = Rig::with(|config| {
        (config.tcp_connections, config.tcp_timeout_seconds) = (NonZeroU16::new(4).unwrap(), NonZeroU16::MAX);
    });
    let mut idle: Vec<_> = (0..10).map(|_| rig.connect()).collect();
    assert_eq!(rig.tcp(&soa()).answers.len(), 1);
    assert!(idle[..7].iter_mut().all(is_closed));
    assert_eq!(rig.metric("tcp_evicted_total"), 7);
}

#[test]
fn a_trickle_does_not_keep_a_connection_open() {
    let rig = Rig::with(|config| config.tcp_timeout_seconds = NonZeroU16::MIN);
    let mut stream = rig.connect();
    stream.write_all(&4000u16.to_be_bytes()).unwrap();
    let refused = (0..1000).any(|_| {
        thread::sleep(Duration::from_millis(50));
        stream.write_all(&[0]).is_err()
    });
    assert!(refused);
}

#[test]
fn an_oversized_query_ends_its_connection() {
    let rig = Rig::with(|config| config.tcp_timeout_seconds = NonZeroU16::MAX);
    let mut stream = rig.connect();
    stream.write_all(&[0xff, 0xff]).unwrap();
    assert!(is_closed(&mut stream));
}
