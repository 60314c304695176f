//! The router, as the detector asks about it.

use std::{collections::HashMap, ops::Range};

use glacis_detect::{Limits, Load, Pool, Reading, Site};
use glacis_packet::{
    addr::Addr,
    ceiling::Rate,
    class::Class,
    maps::ROUTER_SLOT,
    owner::{AddressOwner, Kind},
};

use crate::{
    kernel::{host_run::HostRun, tables::Tables},
    sync::slots::Slots,
};

pub(crate) struct View<'a> {
    pub tables: &'a Tables,
    pub slots: &'a Slots,
    /// By slot: whether any peer is watching it, and the peers' loads added up.
    pub peer_loads: HashMap<u32, (bool, Load)>,
    pub now: u64,
}

impl Site for View<'_> {
    fn reading(&self, slot: u32) -> Reading {
        let mut reading = Reading::default();
        for counters in self.tables.counters_of(slot) {
            for (class, offered) in counters.classes.iter().enumerate() {
                reading.packets[class] = reading.packets[class].wrapping_add(offered.packets.get());
                reading.size[class] = reading.size[class].wrapping_add(offered.size.get());
            }
            reading.accepted = reading.accepted.wrapping_add(counters.accepted.get());
            reading.connected = reading.connected.wrapping_add(counters.connected.get());
        }
        reading
    }

    fn port_gbps(&self, slot: u32) -> u32 {
        self.tables.records.get(slot as usize).map_or(0, |record| record.port_gbps.get())
    }

    /// A ceiling in the kernel that is not the default is an operator's override, and moves the other limits with it.
    fn limits(&self, slot: u32, class: Class) -> Limits {
        let defaults = Limits::new(class, self.port_gbps(slot));
        let ceiling = (slot < self.tables.sizes.slots).then(|| self.tables.ceiling(slot, class));
        if !class.is_inbound() {
            let openings = ceiling.and_then(|ceiling| Rate(ceiling.alarmed.get()).packets_per_second());
            return openings.map_or(defaults, |openings| defaults.with_openings(openings));
        }
        match ceiling.map(|ceiling| Rate(ceiling.normal.get())) {
            Some(rate) if rate != defaults.ceiling.rate() => {
                defaults.with_ceiling(rate.packets_per_second(), rate.bits_per_second())
            }
            _ => defaults,
        }
    }

    fn pool_of(&self, address: u64) -> Option<Pool> {
        self.slots.pool_of(address)
    }

    fn lease_of(&self, address: u64) -> Option<u32> {
        let address = Addr { hi: address, lo: 0 };
        let owner =
            AddressOwner::of(&HostRun::new(self.tables), self.tables.global(), address, address.is_v6());
        owner.is(Kind::Lease).then(|| owner.slot())
    }

    fn alarm(&self, slot: u32, class: Class) -> Range<u64> {
        let ceiling = (slot < self.tables.sizes.slots).then(|| self.tables.ceiling(slot, class));
        ceiling.map_or(0..0, |ceiling| ceiling.alarm_since.get()..ceiling.alarm_until.get())
    }

    fn peer_load(&self, slot: u32) -> Option<Load> {
        self.peer_loads.get(&slot).map(|(_, load)| *load)
    }

    fn watched_by_peers(&self) -> impl Iterator<Item = u32> {
        self.peer_loads.iter().filter(|(_, (watched, _))| *watched).map(|(slot, _)| *slot)
    }

    fn lacks_flows(&self, slot: u32) -> bool {
        let settings = self.tables.settings();
        slot == ROUTER_SLOT || (settings.has_peers.get() != 0 && settings.peers_fresh_until.get() <= self.now)
    }
}
