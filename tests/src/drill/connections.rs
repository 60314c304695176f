//! The many idle connections that a busy machine and its neighbour must keep through a flood.

use std::{
    net::IpAddr,
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    Family,
    arena::Arena,
    scripted::{Direction, Flow, Player},
};
use crate::{
    Segment, Tenant,
    flood::{crowd_member, mix},
    wait_until,
};

/// The remote ends, as members of the crowd, so that no prefix tells them from a flood's sources.
const VICTIMS: Range<u64> = 3_700_000..3_900_000;
const NEIGHBOURS: Range<u64> = 3_900_000..3_904_000;
/// Connections a second, at most.
const OPENING_RATE: u32 = 50_000;
const EXERCISE_RATE: u32 = 100_000;
/// This many handshakes are under way at once.
const BATCH: u32 = 500;

pub(super) struct Connections<'a> {
    victim: Holder<'a>,
    neighbour: Holder<'a>,
}

impl<'a> Connections<'a> {
    /// `ports` are the servers': the remote one where the machine connects, and its own where it accepts.
    pub(super) fn open(arena: &'a Arena, family: Family, ports: (u16, u16)) -> Result<Self> {
        let open = |tenant: &Tenant, members| {
            let address = family.of(&tenant.lease);
            let mut holder =
                Holder { player: Player::new(&arena.lab, tenant, address)?, address, ports, members };
            holder.open().context("the connections could not be opened")?;
            ensure!(arena.lab.alarms(tenant)? == 0, "opening the connections raised an alarm");
            Ok(holder)
        };
        // The neighbour's come first, so that the victim's have the chance to push them out.
        let neighbour = open(&arena.neighbour, NEIGHBOURS)?;
        lower_tcp_ceiling(arena, &arena.neighbour)?;
        Ok(Self { victim: open(&arena.victim, VICTIMS)?, neighbour })
    }

    /// Sends a segment to every connection, and fails unless all of them pass.
    pub(super) fn exercise(&mut self) -> Result<()> {
        self.victim.exercise().context("the victim lost connections")?;
        self.neighbour.exercise().context("the neighbour lost connections")
    }
}

/// Under the default ceiling and with no alarm, a forgotten connection's packets would pass unnoticed.
fn lower_tcp_ceiling(arena: &Arena, tenant: &Tenant) -> Result<()> {
    let ceilings = || Ok::<_, anyhow::Error>(arena.lab.explain(tenant.lease.address4())?["ceilings"].take());
    let defaults = ceilings()?;
    let path = format!("/v1/leases/{}/ceilings", tenant.lease.id);
    arena.lab.operator.put(&path, json!({"tcp": {"packets_per_second": 100}}))?;
    wait_until("the ceiling to change", || Ok(ceilings()? != defaults))
}

/// One machine's connections. It accepts those with even members of the crowd, and opens the others.
struct Holder<'a> {
    player: Player<'a>,
    address: IpAddr,
    ports: (u16, u16),
    members: Range<u64>,
}

impl Holder<'_> {
    fn flow(&self, member: u64) -> Flow {
        let random = mix(member);
        let ephemeral = random as u16 | 0x8000;
        let (remote_port, local_port) =
            if member.is_multiple_of(2) { (ephemeral, self.ports.1) } else { (self.ports.0, ephemeral) };
        let remote = (crowd_member(self.address, member), remote_port).into();
        Flow { remote, local_port, sequence: (random >> 16) as u16 }
    }

    fn open(&mut self) -> Result<()> {
        let [accepted, opened] =
            [Direction::Inbound, Direction::Outbound].map(|syn| self.player.handshake(syn));
        self.in_batches(OPENING_RATE, |player, flows| {
            for (accepted, opened) in accepted.iter().zip(&opened) {
                for pair in flows.chunks(2) {
                    player.send(accepted, pair[0])?;
                    player.send(opened, pair[1])?;
                }
            }
            Ok(())
        })
    }

    fn exercise(&mut self) -> Result<()> {
        let data = self.player.segment(Direction::Inbound, Segment::ACK, (1, 1), 100);
        self.in_batches(EXERCISE_RATE, |player, flows| {
            flows.iter().try_for_each(|flow| player.send(&data, *flow))
        })
    }

    /// Takes the connections through `play`, at most `rate` a second, and checks that all that it sent has passed.
    fn in_batches(&mut self, rate: u32, play: impl Fn(&mut Player<'_>, &[Flow]) -> Result<()>) -> Result<()> {
        for first in self.members.clone().step_by(BATCH as usize) {
            let start = Instant::now();
            let flows: Vec<_> = (first..first + u64::from(BATCH)).map(|member| self.flow(member)).collect();
            play(&mut self.player, &flows)?;
            thread::sleep((Duration::from_secs(1) * BATCH / rate).saturating_sub(start.elapsed()));
        }
        self.player.check()
    }
}
