//! What a peer router says, from where its message has been decrypted to the detector's next tick.
//!
//! An input is a message on each line.

use std::cell::RefCell;

use glacis_lab::{Packet, Segment};
use glacis_packet::{Role, class::Class};
use serde_json::json;

use crate::{
    router::Router,
    site::{lease, machine, stranger},
};

thread_local! {
    static ROUTER: RefCell<Router> = RefCell::new(Router::new());
}

pub(crate) fn run(input: &[u8]) -> usize {
    let (near, far) = ((machine(3, false), 40_000).into(), (stranger(1, false), 443).into());
    let segment =
        |flags, sequence, acknowledgement| Segment { sequence, acknowledgement, ..Segment::new(flags) };
    ROUTER.with_borrow_mut(|router| {
        router.start_input();
        router.judge(Role::Customer, &Packet::tcp(near, far, segment(Segment::SYN, 0, 0)));
        router.judge(Role::Uplink, &Packet::tcp(far, near, segment(Segment::SYN | Segment::ACK, 0, 1)));
        router.judge(Role::Customer, &Packet::tcp(near, far, segment(Segment::ACK, 1, 1)));

        let mut understood = 0;
        for line in input.split(|byte| *byte == b'\n') {
            if router.engine.hear_text("peer", line, router.now) {
                understood += 1;
                router.wait(100);
                router.engine.tick(router.now).unwrap();
            }
        }
        let reply = router.judge(Role::Uplink, &Packet::tcp(far, near, segment(Segment::ACK, 1, 1)));
        assert!(reply.known, "a peer's message cost a machine its connection");
        understood
    })
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let flows = |count: u64, copy| {
        let word = |number: u64| 240 << 32 | (number % 6 + 1) << 29 | ((number * 0x9e37_79b1) % (1 << 29));
        let (flows, tag_ends): (Vec<_>, Vec<_>) = (0..count).map(|number| (word(number), number + 1)).unzip();
        json!({"flows": {"lease": lease(3).id, "flows": flows, "tag_ends": tag_ends, "copy": copy}})
    };
    let loads = |class: Class, number| {
        json!({"loads": [{
            "lease": lease(number).id, "watched": true, "offered": [[class.name(), 250_000.5, 1e9]],
            "accepted": 10.0, "connected": 1.5,
        }]})
    };
    let mut seeds = vec![
        vec![json!({"hello": {"router": "ams-r2"}}), flows(6, true), flows(2, false)],
        vec![flows(40, false)],
        vec![json!({"flows": {"lease": lease(0).id, "flows": [1_033_476_505_607_u64], "copy": true}})],
        vec![json!({"notes": [7, u64::MAX]})],
    ];
    seeds.extend(Class::ALL.map(|class| vec![loads(class, class as u32 % 4); 3]));
    let lines = |messages: Vec<_>| Vec::from_iter(messages.iter().map(ToString::to_string)).join("\n");
    seeds.into_iter().map(|messages| lines(messages).into_bytes()).collect()
}
