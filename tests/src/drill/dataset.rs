//! A machine that downloads a dataset from its list of URLs: many short connections, and two look-ups for each.

use std::{
    net::IpAddr,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::scripted::{
    Direction::{Inbound, Outbound},
    Flow, Player, Step,
};
use crate::{
    Internet, Lab, Segment, Tenant,
    flood::{crowd_member, mix},
};

const MILLISECONDS: u64 = 5000;
/// The round trips of the five URLs that are begun in each millisecond, and of their look-ups.
const ROUND_TRIPS_MS: [u64; 5] = [20, 30, 45, 60, 90];
const LOOK_UPS_EACH: u64 = 2;
const RESOLVERS: u64 = 4;
/// Each file has this many full segments, which comes to 350 Mbit/s.
const SEGMENTS: u16 = 6;
const SEGMENT_BYTES: u16 = 1428;
const REQUEST_BYTES: u16 = 300;
/// An HTTP client keeps a connection for a while, in case another URL is on the same server.
const KEEP_ALIVE_MS: u64 = 2000;

/// Packets of a flow that go together, some round trips and some idle time after its first.
struct Burst {
    round_trips: u64,
    idle_ms: u64,
    steps: Vec<Step>,
}

fn after(round_trips: u64, idle_ms: u64, steps: impl IntoIterator<Item = Step>) -> Burst {
    Burst { round_trips, idle_ms, steps: steps.into_iter().collect() }
}

pub(super) fn download(lab: &Lab, tenant: &Tenant, address: IpAddr) -> Result<()> {
    let mut player = Player::new(lab, tenant, address)?;
    let look_up =
        [after(0, 0, [player.datagram(Outbound, 45)]), after(1, 0, [player.datagram(Inbound, 120)])];
    let fetch = fetch(&player);
    let flow = |number: u64, remote: IpAddr, port| {
        let random = mix(number);
        Flow {
            remote: (remote, port).into(),
            local_port: random as u16 | 0x8000,
            sequence: (random >> 16) as u16,
        }
    };

    let (start, longest) = (Instant::now(), ROUND_TRIPS_MS[4] * fetch.len() as u64 + KEEP_ALIVE_MS);
    for now in 0..MILLISECONDS + longest {
        thread::sleep(Duration::from_millis(now).saturating_sub(start.elapsed()));
        for (url, steps) in due(&look_up, now) {
            for number in url * LOOK_UPS_EACH..(url + 1) * LOOK_UPS_EACH {
                let resolver = Internet::server(address, (number % RESOLVERS) as u8);
                steps.iter().try_for_each(|step| player.send(step, flow(number, resolver, 53)))?;
            }
        }
        for (url, steps) in due(&fetch, now) {
            let flow = flow(url, crowd_member(address, url), 443);
            steps.iter().try_for_each(|step| player.send(step, flow))?;
        }
    }
    player.check()
}

/// The steps that fall in this millisecond, each with the number of its URL.
fn due(script: &[Burst], now: u64) -> impl Iterator<Item = (u64, &[Step])> {
    script.iter().flat_map(move |Burst { round_trips, idle_ms, steps }| {
        (0..).zip(ROUND_TRIPS_MS).filter_map(move |(place, round_trip)| {
            let begun =
                now.checked_sub(round_trips * round_trip + idle_ms).filter(|begun| *begun < MILLISECONDS)?;
            Some((begun * ROUND_TRIPS_MS.len() as u64 + place, &steps[..]))
        })
    })
}

/// The handshake and the request, then the file, and then the machine closes the connection.
fn fetch(player: &Player<'_>) -> [Burst; 5] {
    const ACK: u8 = Segment::ACK;
    const FIN: u8 = Segment::FIN | ACK;
    let (asked, received) = (1 + REQUEST_BYTES, 1 + SEGMENTS * SEGMENT_BYTES);
    let [syn, syn_ack, ack] = player.handshake(Outbound);
    let request = player.segment(Outbound, ACK, (1, 1), REQUEST_BYTES.into());
    let file = (0..SEGMENTS).map(|number| {
        player.segment(Inbound, ACK, (1 + number * SEGMENT_BYTES, asked), SEGMENT_BYTES.into())
    });
    let goodbye = [
        player.segment(Inbound, FIN, (received, asked + 1), 0),
        player.segment(Outbound, ACK, (asked + 1, received + 1), 0),
    ];
    [
        after(0, 0, [syn]),
        after(1, 0, [syn_ack, ack, request]),
        after(2, 0, file.chain([player.segment(Outbound, ACK, (asked, received), 0)])),
        after(2, KEEP_ALIVE_MS, [player.segment(Outbound, FIN, (asked, received), 0)]),
        after(3, KEEP_ALIVE_MS, goodbye),
    ]
}
