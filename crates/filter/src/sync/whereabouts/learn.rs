//! Puts what the routes and neighbours say into the maps.

use std::net::IpAddr;

use glacis_packet::reason::Reason;

use super::{
    FRESH_MS,
    locate::{Located, Subject, locate},
    neighbourhood::Neighbourhood,
    record::{Learnt, write_bindings},
};
use crate::{clock::Now, engine::Engine, error::Error, sync::desired::Desired};

/// A machine counts as blamed for this many seconds after the reporter has read new drops of its frames.
const BLAMED_SECONDS: i64 = 15;

impl Engine {
    /// `desired` must be the state that is in the maps. Returns the neighbours that the kernel should ask for, each
    /// with the index of its device.
    pub fn learn(
        &mut self,
        desired: &Desired,
        neighbourhood: &Neighbourhood,
        now: Now,
    ) -> Result<Vec<(u32, IpAddr)>, Error> {
        let Self { tables, slots, config, written: Some(written), .. } = self else { return Ok(Vec::new()) };
        let subjects = Vec::from_iter(desired.leases.values().map(|lease| match slots.lease(&lease.id) {
            Some(slot) => {
                let record = tables.record(slot);
                let blamed_at = i64::from(record.last_counted[Reason::SpoofedSource as usize].get());
                Subject {
                    lease,
                    before: Learnt::read(tables, slot),
                    heard: record.whereabouts.heard.get(),
                    is_blamed: now.wall.as_second() - blamed_at < BLAMED_SECONDS,
                }
            }
            // Nothing is kept for a lease without a slot, but a MAC address that it shares stands for no machine.
            None => Subject { lease, before: Learnt::default(), heard: 0, is_blamed: false },
        }));
        let Located { learnt, doubts } = locate(&subjects, neighbourhood, config, desired);
        for (Subject { lease, before, .. }, learnt) in subjects.iter().zip(learnt) {
            if let Some(slot) = slots.lease(&lease.id).filter(|_| learnt != *before) {
                learnt.write(tables, slot);
                write_bindings(tables, slot, lease);
                written.addresses.set_lease(tables, lease, Some(slot));
            }
        }
        written.addresses.write(tables)?;
        tables.settings().neighbours_fresh_until.set(now.ms + FRESH_MS);
        Ok(doubts)
    }
}
