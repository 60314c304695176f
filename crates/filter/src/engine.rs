//! All that the daemon decides, over any [`Tables`] and any clock.

use glacis_detect::{Detector, Reading, Site};
use glacis_model::{
    attack::AttackReport,
    filter_state::{Mode, Modes},
};
use glacis_packet::{
    addr::Addr,
    maps::{ROUTER_SLOT, Sample},
};
use tracing::error;

use crate::{
    Config, Counts, Desired, Error, Now, Tables,
    mitigate::{attacks::Attacks, mitigation::Mitigation, view::View},
    peers::PeerLoads,
    sync::{
        addresses,
        rule_table::RuleTable,
        rules,
        slot_config::{self, monitored_jobs},
        slots::{SlotHolder, Slots},
    },
};

pub struct Engine {
    pub(crate) tables: Tables,
    pub(crate) config: Config,
    pub(crate) slots: Slots,
    rule_table: RuleTable,
    pub(crate) detector: Detector,
    mitigation: Mitigation,
    pub(crate) attacks: Attacks,
    pub(crate) heard: PeerLoads,
    /// How many leases and pools, and how many rules, found no room in the maps.
    pub(crate) overflow: (usize, usize),
}

impl Engine {
    /// Picks up whatever the tables hold, and changes nothing in them.
    pub fn new(tables: Tables, config: &Config, now: Now) -> Self {
        let mut engine = Self {
            config: config.clone(),
            slots: Slots::load(&tables, now.ms),
            rule_table: RuleTable::load(&tables),
            detector: Detector::new(u64::from(config.stand_down_seconds) * 1000),
            mitigation: Mitigation::default(),
            attacks: Attacks::default(),
            heard: PeerLoads::default(),
            overflow: (0, 0),
            tables,
        };

        for mut attack in engine.mitigation.adopt(&engine.tables, now.ms) {
            engine.attacks.resume(&engine.tables, &mut attack);
            engine.detector.adopt(attack);
        }
        engine
    }

    /// Puts the router's own config into effect, as far as that needs no state from the API.
    pub(crate) fn configure(&mut self, config: &Config, now: Now) -> Result<(), Error> {
        self.config = config.clone();
        self.detector.set_hold(u64::from(config.stand_down_seconds) * 1000);
        self.tables.settings().has_peers.set((!self.config.peers.is_empty()).into());
        if !self.tables.has_site() {
            return self.apply(&Desired::default(), now);
        }
        if self.config.mode == Mode::Monitor {
            let jobs = monitored_jobs(self.config.mode, Modes::default());
            self.tables.machines.iter().for_each(|machine| machine.monitor.set(jobs));
        }
        Ok(())
    }

    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    pub fn into_tables(self) -> Tables {
        self.tables
    }

    /// Makes the maps say what `desired` does. A slot is set up before any address points to it.
    pub fn apply(&mut self, desired: &Desired, now: Now) -> Result<(), Error> {
        let has_site = &self.tables.settings().has_site;
        match &desired.site {
            Some(site) => {
                for (index, key) in self.tables.settings().flow_keys.iter().enumerate() {
                    key.set(flow_key(site.flow_salt, index as u64));
                }
            }
            None => has_site.set(0),
        }
        let keep_lease = |id: &str| desired.leases.contains_key(id);
        for slot in self.slots.evict(&self.tables, now.ms, keep_lease, |pool| desired.pools.contains(pool)) {
            for attack in self.detector.forget(slot) {
                self.attacks.end(&self.tables, &attack, now);
            }
            self.tables.record(slot).port_gbps.set(0);
        }
        let homeless = self.write_slots(desired);
        let unplaced = rules::write(&mut self.tables, &mut self.rule_table, desired, &self.slots, now)?;
        addresses::write(&mut self.tables, &self.config, desired, &self.slots)?;
        self.tables.settings().has_site.set(desired.site.is_some().into());

        self.mitigation.lifted_by_api =
            desired.lifts.iter().map(|(rule, until)| (rule.clone(), now.ms_at(*until))).collect();
        if (homeless, unplaced) != self.overflow && homeless + unplaced > 0 {
            error!(
                "the maps have no room for {homeless} leases or pools (raise max_machines) and {unplaced} rules"
            );
        }
        self.overflow = (homeless, unplaced);
        Ok(())
    }

    /// Returns how many leases and pools found no slot.
    fn write_slots(&mut self, desired: &Desired) -> usize {
        let (tables, slots) = (&self.tables, &mut self.slots);
        let site_modes = desired.site.as_ref().map(|site| site.modes).unwrap_or_default();
        let monitor = |slot, modes: Modes| {
            tables.machine(slot).monitor.set(monitored_jobs(self.config.mode, modes.or(site_modes)));
        };
        monitor(ROUTER_SLOT, Modes::default());
        let mut homeless = 0;
        for prefix in &desired.pools {
            let Some(slot) = slots.pool(prefix).or_else(|| slots.admit(tables, SlotHolder::Pool(*prefix)))
            else {
                homeless += 1;
                continue;
            };
            monitor(slot, Modes::default());
            slot_config::write_pool(tables.machine(slot));
        }
        self.mitigation.members.clear();
        for (id, lease) in &desired.leases {
            let Some(slot) = slots.lease(id).or_else(|| slots.admit(tables, SlotHolder::Lease(id.clone())))
            else {
                homeless += 1;
                continue;
            };
            monitor(slot, lease.modes);
            slot_config::write_lease(tables, slot, lease, desired.policies.get(id));
            for pool in
                lease.addresses.iter().filter_map(|held| slots.pool_of(Addr::from(held.prefix.network()).hi))
            {
                let members = self.mitigation.members.entry(pool.slot).or_default();
                if members.last() != Some(&slot) {
                    members.push(slot);
                }
            }
        }
        homeless
    }

    pub fn observe(&mut self, sample: &Sample) {
        self.detector.observe(sample);
    }

    /// Runs the detector, and puts what it decides into the maps. To be called about every 100 ms.
    pub fn tick(&mut self, now: Now) -> Result<(), Error> {
        let view = View {
            tables: &self.tables,
            slots: &self.slots,
            peer_loads: self.heard.loads(now.ms),
            now: now.ms,
        };
        for attack in self.detector.tick(now.ms, &view) {
            self.attacks.end(&self.tables, &attack, now);
        }
        let places =
            self.mitigation.write(&mut self.tables, &mut self.rule_table, self.detector.attacks(), now.ms)?;
        for attack in self.detector.attacks() {
            let places = places.get(&attack.slot).filter(|_| !attack.outbound);
            self.attacks.follow(&self.tables, attack, places.map_or(&[], Vec::as_slice), now);
        }
        Ok(())
    }

    /// The attacks that have ended and are yet to be delivered, and then those under way.
    pub fn attack_reports(&self, now: Now) -> Vec<AttackReport> {
        let ongoing =
            self.detector.attacks().filter_map(|attack| self.attacks.report(&self.tables, attack, now));
        self.attacks.ended().cloned().chain(ongoing).collect()
    }

    /// A lease's counters, or without one, those of what is no lease's and no pool's.
    pub fn counts(&self, lease: Option<&str>) -> Option<Counts> {
        Some(Counts::read(&self.tables, lease.map_or(Some(ROUTER_SLOT), |id| self.slots.lease(id))?))
    }

    /// What the detector reads of a lease: the unsolicited traffic that it was offered, by class.
    pub fn offered(&self, lease: &str) -> Option<Reading> {
        let view = View { tables: &self.tables, slots: &self.slots, peer_loads: Default::default(), now: 0 };
        Some(view.reading(self.slots.lease(lease)?))
    }
}

/// Stretches the salt with SplitMix64, so that every version makes the same keys.
fn flow_key(salt: [u32; 4], index: u64) -> u64 {
    salt.into_iter().fold(index, |state, word| {
        let mut mixed = (state ^ u64::from(word)).wrapping_add(0x9e37_79b9_7f4a_7c15);
        mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    })
}
