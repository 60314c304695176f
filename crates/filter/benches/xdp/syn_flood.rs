//! How many new clients get in with their first retransmission, under SYN floods faster than one core can take.
//!
//! The kernel program judges every SYN. Its clock is held, and moved on by 10 ms for each hundredth of a second's SYNs.

use std::ops::Range;

use glacis_packet::{Role, reason::Reason};

use crate::{
    packets,
    router::Router,
    table::Table,
    traffic::{ENDLESS, End, Traffic},
};

const STEP_MS: u32 = 10;
/// Linux retransmits a SYN after a second, and up to a step of its timers later.
const RETRY_STEPS: u32 = 1_030 / STEP_MS;
/// The new clients of each machine in a step.
const CLIENTS: u32 = 20;
/// The steps whose clients are counted. By then the flood has filled the tables.
const COUNTED: Range<u32> = 160..210;
const TARGET: f64 = 0.95;

pub(crate) fn run(table: &mut Table, v6: bool) {
    for millions in [2, 20, 40] {
        let mut router = Router::new(2);
        let syns = |machine| Traffic {
            v6,
            packet: packets::syn,
            source: End::Remote,
            client: End::Remote,
            machines: machine..machine + 1,
            flows: ENDLESS,
            scattered: true,
            advances: true,
            only_remote: None,
            restores: false,
        };
        let feeds = [0, 1].map(|machine| {
            router.suffer(&syns(machine), &[Reason::SynRetry]);
            router.feed(Role::Uplink, &syns(machine))
        });
        // The first machine has the huge flood, and the second one of 20,000 SYNs a second.
        let each_step = [millions * 10_000, 200];
        let clients = |step: u32| (1 << 29) + step * CLIENTS..(1 << 29) + (step + 1) * CLIENTS;
        let mut got_in = [0; 2];
        for step in 0..COUNTED.end + RETRY_STEPS {
            router.hold_clock((step * STEP_MS).into());
            for (machine, (feed, flood)) in (0..).zip(feeds.iter().zip(each_step)) {
                // The clients come in the middle of a step, where they have no better chance than the flood.
                let first = (1 << 24) + step * flood;
                feed.send(first..first + flood / 2);
                if COUNTED.contains(&step) {
                    feed.send(clients(step));
                } else if let Some(sent) = step.checked_sub(RETRY_STEPS).filter(|sent| COUNTED.contains(sent))
                {
                    let before = router.totals(&(machine..machine + 1));
                    feed.send(clients(sent));
                    got_in[machine as usize] +=
                        router.totals(&(machine..machine + 1)).since(before).passed_in;
                }
                feed.send(first + flood / 2..first + flood);
            }
        }
        let [victim, other] = got_in.map(|count| count as f64 / f64::from(CLIENTS * COUNTED.len() as u32));
        let family = if v6 { "IPv6" } else { "IPv4" };
        println!("| {millions} | {family} | {:.1}% | {:.1}% |", victim * 100.0, other * 100.0);
        table.rows += 1;
        if other < TARGET || (millions <= 20 && victim < TARGET) {
            table.misses.push(format!(
                "MISSED: too few clients got in at {millions} million SYNs a second; {family}"
            ));
        }
    }
}
