//! Sockets: source addresses, the rate limit, and TCP's bounds.

use std::{
    io::{ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    thread,
    time::Duration,
};

use hickory_proto::{
    op::{Message, ResponseCode},
    rr::{
        RecordType::SOA,
        rdata::opt::{EdnsCode, EdnsOption},
    },
};
use socket2::{Domain, Socket, Type};

use crate::rig::{Rig, framed, query, read_framed, receive, with_edns};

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
        let mut rig = Rig::with(&format!("listen = ['{listen}']"));
        rig.address.set_ip(asked.parse().unwrap());
        assert_eq!((rig.udp(&soa()).answers.len(), rig.tcp(&soa()).answers.len()), (1, 1));
    }
}

#[test]
fn past_the_rate_limit_udp_is_truncated_and_tcp_is_not() {
    let (rig, question) = (Rig::with("rate_limit = 2"), soa().to_vec().unwrap());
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
    let rig = Rig::with("tcp_connections = 4\ntcp_timeout_seconds = 600");
    let mut idle: Vec<_> = (0..10).map(|_| rig.connect()).collect();
    assert_eq!(rig.tcp(&soa()).answers.len(), 1);
    assert!(idle[..7].iter_mut().all(is_closed));
    assert_eq!(rig.metric("tcp_evicted_total"), 7);
}

#[test]
fn a_trickle_does_not_keep_a_connection_open() {
    let rig = Rig::with("tcp_timeout_seconds = 1");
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
    let rig = Rig::with("tcp_timeout_seconds = 600");
    let mut stream = rig.connect();
    stream.write_all(&[&[0xff, 0xff], &soa().to_vec().unwrap()[..12]].concat()).unwrap();
    assert!(is_closed(&mut stream));
}

#[test]
fn a_crowd_from_one_network_does_not_push_out_another_client() {
    let rig = Rig::with("tcp_connections = 4\ntcp_timeout_seconds = 600");
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 9, 1], 0)).into()).unwrap();
    socket.connect(&rig.address.into()).unwrap();
    let mut crowd: Vec<_> = (0..20).map(|_| rig.connect()).collect();
    assert!(crowd[..17].iter_mut().all(is_closed));
    let mut patient = TcpStream::from(socket);
    patient.write_all(&framed(&soa())).unwrap();
    assert_eq!(read_framed(&mut patient).answers.len(), 1);
}

#[test]
fn a_client_that_never_reads_is_cut_off() {
    let rig = Rig::with("tcp_timeout_seconds = 1");
    let (mut stream, burst) = (rig.connect(), framed(&soa()).repeat(1000));
    socket2::SockRef::from(&stream).set_recv_buffer_size(4096).unwrap();
    assert!((0..10_000).any(|_| stream.write_all(&burst).is_err()));
    assert_eq!(rig.tcp(&soa()).answers.len(), 1);
}

#[test]
fn a_valid_cookie_lifts_the_rate_limit() {
    let rig = Rig::with("rate_limit = 1");
    let ask = |cookie: &[u8]| {
        let response = rig.udp(&with_edns(soa(), |edns| {
            edns.options_mut().insert(EdnsOption::Unknown(10, cookie.to_vec()));
            edns
        }));
        let cookie = response.edns.as_ref().unwrap().option(EdnsCode::Cookie);
        (response.metadata.response_code, response.answers.len(), cookie.map(|it| Vec::try_from(it).unwrap()))
    };
    let refusal =
        |cookie| (0..100).map(|_| ask(cookie)).find(|(rcode, ..)| *rcode == ResponseCode::BADCOOKIE);
    let (_, answers, Some(cookie)) = refusal(b"8 bytes!").unwrap() else { panic!("no cookie came back") };
    assert_eq!((answers, cookie.len(), &cookie[..8]), (0, 24, &b"8 bytes!"[..]));
    assert!((0..50).all(|_| ask(&cookie).1 == 1));

    let mut forged = cookie.clone();
    forged[23] ^= 1;
    assert!(refusal(&forged).is_some());
    assert_eq!(ask(&cookie[..12]), (ResponseCode::FormErr, 0, None));
}

#[test]
fn every_client_of_a_burst_gets_its_own_answers_from_the_address_that_it_asked() {
    let mut rig = Rig::with("listen = ['0.0.0.0:0']\nudp_threads = 3");
    let clients = Vec::from_iter((1..=20).map(|host| {
        rig.address.set_ip([127, 0, 0, host].into());
        (rig.socket(), [(); 5].map(|()| soa().to_vec().unwrap()))
    }));
    for round in 0..5 {
        for (socket, questions) in &clients {
            socket.send(b"scrap").and_then(|_| socket.send(&questions[round])).unwrap();
        }
    }
    for (socket, questions) in &clients {
        assert!(questions.iter().all(|question| receive(socket)[..2] == question[..2]));
    }
}
