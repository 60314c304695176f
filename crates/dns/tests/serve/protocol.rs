//! EDNS, truncation, and messages that are no ordinary query.

use hickory_proto::{
    op::{Message, OpCode, ResponseCode},
    rr::{
        DNSClass,
        RecordType::{A, AAAA, SOA},
        rdata::opt::{EdnsCode, EdnsOption},
    },
};
use proptest::{collection::vec, prelude::*};

use crate::{
    model::runner,
    rig::{Rig, delegation, query, receive, record, reverse, settings, text, with_edns},
};

#[test]
fn edns_is_answered_in_kind() {
    let (rig, plain) = (Rig::new(), query("gpu.example.net", SOA));
    assert!(rig.udp(&plain).edns.is_none());

    let response = rig.udp(&with_edns(plain.clone(), |edns| {
        edns.options_mut().insert(EdnsOption::Unknown(100, vec![1]));
        edns.flags_mut().z = 0x40;
        edns.set_max_payload(4096).set_dnssec_ok(true)
    }));
    let edns = response.edns.as_ref().unwrap();
    assert_eq!((edns.max_payload(), u16::from(*edns.flags()), response.answers.len()), (1232, 0x8000, 1));
    assert!(edns.options().as_ref().is_empty());

    let response = rig.udp(&with_edns(plain, |edns| edns.set_version(1)));
    assert_eq!(
        (u16::from(response.metadata.response_code), response.version(), response.answers.len()),
        (16, 0, 0)
    );
}

#[test]
fn what_does_not_fit_is_truncated_whole_and_comes_over_tcp() {
    let mut rig = Rig::new();
    for (count, offered, fits) in [
        (3, None, true),
        (30, None, false),
        (30, Some(1232), true),
        (30, Some(600), false),
        (60, Some(4096), false),
    ] {
        let addresses: Vec<_> = (0..count).map(|host| format!("2001:db8::{host}")).collect();
        let addresses: Vec<_> = addresses.iter().map(String::as_str).collect();
        rig.apply(false, [record("big.acme.gpu.example.net", &addresses)], []);
        let mut question = query("big.acme.gpu.example.net", AAAA);
        if let Some(size) = offered {
            question = with_edns(question, |edns| edns.set_max_payload(size));
        }
        let response = rig.udp(&question);
        assert_eq!(
            (response.metadata.truncation, response.answers.len()),
            (!fits, if fits { count } else { 0 })
        );
        assert_eq!((&response.queries, response.edns.is_some()), (&question.queries, offered.is_some()));
        assert_eq!(rig.tcp(&question).answers.len(), count);
    }
}

#[test]
fn other_opcodes_classes_and_question_counts_are_turned_away() {
    let rig = Rig::new();
    let rcode = |adjust: fn(&mut Message)| {
        let mut question = query("gpu.example.net", SOA);
        adjust(&mut question);
        let response = rig.udp(&question);
        assert_eq!(
            (response.metadata.id, response.metadata.op_code),
            (question.metadata.id, question.metadata.op_code)
        );
        assert!(response.answers.is_empty() && !response.metadata.recursion_available);
        response.metadata.response_code
    };
    assert_eq!(rcode(|query| query.metadata.op_code = OpCode::Update), ResponseCode::Refused);
    assert_eq!(rcode(|query| query.metadata.op_code = OpCode::Unknown(15)), ResponseCode::NotImp);
    assert_eq!(rcode(|query| query.queries[0].query_class = DNSClass::CH), ResponseCode::Refused);
    assert_eq!(rcode(|query| query.queries.clear()), ResponseCode::FormErr);
    assert_eq!(rcode(|query| query.queries.push(query.queries[0].clone())), ResponseCode::FormErr);
}

#[test]
fn rd_is_echoed_only_for_a_standard_query() {
    let (rig, mut question) = (Rig::new(), query("gpu.example.net", SOA).to_vec().unwrap());
    for opcode in 0..16 {
        question[2] = opcode << 3 | 1;
        for length in [12, question.len()] {
            assert_eq!(
                rig.udp_bytes(&question[..length])[2] & 0x79,
                opcode << 3 | u8::from(opcode == 0),
                "{opcode}"
            );
        }
    }
}

#[test]
fn a_pointer_in_the_question_is_a_format_error() {
    let rig = Rig::new();
    for target in [12, 4] {
        let question = [0, 9, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0xc0, target, 0, 1, 0, 1];
        assert_eq!(rig.udp_bytes(&question), [0, 9, 0x81, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
    }
}

#[test]
fn responses_and_scraps_get_no_reply() {
    let (rig, question) = (Rig::new(), query("gpu.example.net", SOA).to_vec().unwrap());
    let (socket, mut response) = (rig.socket(), question.clone());
    response[0] ^= 1;
    response[2] |= 0x80;
    for message in [&response[..], &response[..14], &question[..11], &[], &question] {
        socket.send(message).unwrap();
    }
    // One loop serves the socket in order, so a reply to any of the others would come first.
    assert_eq!(receive(&socket)[..2], question[..2]);
    assert_eq!(rig.metric("ignored_total"), 4);
}

#[test]
fn every_damaged_query_gets_a_well_formed_response() {
    let rig = Rig::new();
    let whole = with_edns(query("www.acme.gpu.example.net", A), |edns| edns).to_vec().unwrap();
    let damage = (vec((0..whole.len(), any::<u8>()), 1..5), prop_oneof![12..whole.len(), Just(whole.len())]);
    let outcome = runner(2000).run(&damage, |(bytes, length)| {
        let mut question = whole.clone();
        bytes.into_iter().for_each(|(at, byte)| question[at] = byte);
        question[2] &= 0x7f;
        let response = rig.udp_bytes(&question[..length]);
        prop_assert_eq!(&response[..2], &question[..2]);
        prop_assert!(Message::from_vec(&response).is_ok());
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn nsid_goes_to_those_who_ask() {
    let (rig, plain) = (Rig::with("nsid = 'ams-1'"), query("gpu.example.net", SOA));
    let nsid = |question| {
        rig.udp(&question).edns.unwrap().option(EdnsCode::NSID).map(|it| Vec::try_from(it).unwrap())
    };
    assert_eq!(nsid(with_edns(plain.clone(), |edns| edns)), None);
    let asking = with_edns(plain, |edns| {
        edns.options_mut().insert(EdnsOption::Unknown(3, Vec::new()));
        edns
    });
    assert_eq!(nsid(asking), Some(b"ams-1".to_vec()));
}

/// Over TCP every query goes to the handler.
#[test]
fn the_fast_path_agrees_with_the_handler() {
    let mut rig = Rig::with("nsid = 'ams-1'");
    let glued = settings(&[("ns.gpu.example.net", &["192.0.2.53"])]);
    rig.apply(false, [glued, delegation("2001:db8:0:7::/64"), text("acme.gpu.example.net", &["a", ""])], []);
    let names =
        ["203.0.113.10", "203.0.113.11", "203.0.113.200", "2001:db8:0:7::1", "2001:db8::1"].map(reverse);
    let names =
        [&names[..], &["x.wWw.Acme.gpu.example.NET".into(), "203-0-113-9.gpu.example.net".into()]].concat();
    let kind = prop_oneof![prop::sample::select(vec![1, 2, 6, 12, 16, 28, 43, 255]), any::<u16>()];
    let options =
        vec(prop::sample::select(vec![(3, 0), (10, 8), (10, 3), (10, 24), (12, 5), (999, 1)]), 0..3);
    let edns = prop::option::of((any::<u16>(), any::<bool>(), options));
    let cases =
        (prop::sample::select(names), prop_oneof![0..3usize, 0..20usize], kind, any::<[bool; 3]>(), edns);
    let outcome = runner(2000).run(&cases, |(name, stripped, kind, [rd, ad, cd], edns)| {
        let mut question = query(name.splitn(stripped + 1, '.').last().unwrap(), kind.into());
        let flags = &mut question.metadata;
        (flags.recursion_desired, flags.authentic_data, flags.checking_disabled) = (rd, ad, cd);
        if let Some((payload, dnssec_ok, options)) = edns {
            question = with_edns(question, |edns| {
                for (code, length) in options {
                    edns.options_mut().insert(EdnsOption::Unknown(code, vec![7; length]));
                }
                edns.set_max_payload(payload).set_dnssec_ok(dnssec_ok)
            });
        }
        // A cookie holds the time, which can move on between the two.
        prop_assert!((0..3).any(|_| rig.udp(&question) == rig.tcp(&question)), "{}", rig.udp(&question));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn garbage_and_pointer_loops_leave_the_server_answering() {
    let rig = Rig::new();
    let (socket, probe) = (rig.socket(), query("gpu.example.net", SOA).to_vec().unwrap());
    // Mostly a plausible header, and then bytes that are often pointers, lengths and the types OPT and TSIG.
    let byte = prop_oneof![prop::sample::select(vec![0, 0, 0, 1, 12, 33, 41, 0xc0, 250, 255]), any::<u8>()];
    let cases = (0..3u8, 0..3u8, any::<bool>(), vec(byte, 0..120));
    let outcome = runner(5000).run(&cases, |(authorities, additionals, with_question, tail)| {
        let mut message = probe[..if with_question { probe.len() } else { 12 }].to_vec();
        (message[9], message[11]) = (authorities, additionals);
        socket.send(&[message, tail].concat()).unwrap();
        prop_assert!(Message::from_vec(&receive(&socket)).is_ok());
        Ok(())
    });
    outcome.unwrap();
    assert_eq!(rig.ask("www.acme.gpu.example.net", A), "203.0.113.11");
}
