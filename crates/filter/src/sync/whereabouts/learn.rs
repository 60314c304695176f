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
        let subjects = self.subjects(desired, now);
        let Located { learnt, doubts } = locate(&subjects, neighbourhood, &self.config, desired);
        self.write_learnt(&subjects, &learnt, now).map(|()| doubts)
    }

    pub(super) fn subjects<'a>(&self, desired: &'a Desired, now: Now) -> Vec<Subject<'a>> {
        Vec::from_iter(desired.leases.values().map(|lease| match self.slots.lease(&lease.id) {
            Some(slot) => {
                let record = self.tables.record(slot);
                let blamed_at = i64::from(record.last_counted[Reason::SpoofedSource as usize].get());
                Subject {
                    lease,
                    before: Learnt::read(&self.tables, slot),
                    heard: record.whereabouts.heard.get(),
                    is_blamed: now.wall.as_second() - blamed_at < BLAMED_SECONDS,
                }
            }
            // Nothing is kept for a lease without a slot, but a MAC address that it shares stands for no machine.
            None => Subject { lease, before: Learnt::default(), heard: 0, is_blamed: false },
        }))
    }

    /// Writes what has changed for each subject.
    pub(super) fn write_learnt(
        &mut self,
        subjects: &[Subject<'_>],
        learnt: &[Learnt],
        now: Now,
    ) -> Result<(), Error> {
        let Self { tables, slots, written: Some(written), .. } = self else { return Ok(()) };
        let changed = subjects.iter().zip(learnt).filter(|(subject, learnt)| subject.before != **learnt);
        for (Subject { lease, .. }, learnt) in changed {
            if let Some(slot) = slots.lease(&lease.id) {
                learnt.write(tables, slot);
                write_bindings(tables, slot, lease);
                written.addresses.set_lease(tables, lease, Some(slot));
            }
        }
        written.addresses.write(tables)?;
        tables.settings().neighbours_fresh_until.set(now.ms + FRESH_MS);
        Ok(())
    }
}
