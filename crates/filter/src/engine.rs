//! All that the daemon decides, over any [`Tables`] and any clock.

use glacis_detect::{Detector, Reading, Site};
use glacis_packet::{
    addr::Addr,
    maps::{ROUTER_SLOT, Sample},
};
use glacis_wire::{
    attack::AttackReport,
    filter_state::{Mode, Modes},
};
use tracing::error;

use crate::{
    clock::Now,
    config::Config,
    error::Error,
    kernel::tables::Tables,
    mitigate::{
        attacks::Attacks, flow_quota::FlowQuotas, mitigation::Mitigation, peer_loads::PeerLoads, view::View,
    },
    report::counters::Counts,
    sync::{
        changes::ChangedKeys,
        desired::Desired,
        rule_table::RuleTable,
        secret, slot_config,
        slots::{SlotHolder, Slots},
        whereabouts,
        writer::{Writer, Written},
    },
};

/// What has found no room in the maps.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Unplaced {
    /// Leases and pools without a slot.
    pub holders: usize,
    pub rules: usize,
}

pub struct Engine {
    pub(crate) tables: Tables,
    pub(crate) config: Config,
    pub(crate) slots: Slots,
    rule_table: RuleTable,
    /// `None` while it is not known what the tables hold: at first, after a failure, and under a new config.
    pub(crate) written: Option<Written>,
    pub(crate) detector: Detector,
    mitigation: Mitigation,
    pub(crate) attacks: Attacks,
    pub(crate) flow_quotas: FlowQuotas,
    /// What the site's other routers see of the slots that they watch.
    pub(crate) peer_loads: PeerLoads,
    pub(crate) unplaced: Unplaced,
    /// The site's state is known, and has no former secret.
    former_secret_is_gone: bool,
}

impl Engine {
    /// Picks up whatever the tables hold, and changes nothing in them.
    pub fn new(tables: Tables, config: &Config, now: Now) -> Self {
        let mut engine = Self {
            config: config.clone(),
            slots: Slots::load(&tables, now.ms),
            rule_table: RuleTable::load(&tables),
            written: None,
            detector: Detector::new(u64::from(config.stand_down_seconds) * 1000),
            mitigation: Mitigation::default(),
            attacks: Attacks::default(),
            flow_quotas: FlowQuotas::load(&tables),
            peer_loads: PeerLoads::default(),
            unplaced: Unplaced::default(),
            former_secret_is_gone: false,
            tables,
        };

        for mut attack in engine.mitigation.adopt(&engine.tables, now.ms) {
            engine.attacks.resume(&engine.tables, &mut attack);
            engine.detector.adopt(attack);
        }
        engine
    }

    /// Puts the router's own config into effect, as far as that needs no state from the API.
    pub fn configure(&mut self, config: &Config, now: Now) -> Result<(), Error> {
        if std::mem::replace(&mut self.config, config.clone()) != *config {
            self.written = None;
        }
        self.detector.set_hold(u64::from(config.stand_down_seconds) * 1000);
        self.tables.settings().has_peers.set((!self.config.peers.is_empty()).into());
        if !self.tables.has_site() {
            self.apply(&Desired::default(), now)?;
            self.written = None;
        } else if self.config.mode == Mode::Monitor {
            for slot in 0..self.tables.sizes.slots {
                slot_config::write_modes(&self.tables, slot, Mode::Monitor, Modes::default());
            }
        }
        Ok(())
    }

    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    pub fn into_tables(self) -> Tables {
        self.tables
    }

    /// Makes the maps say what `desired` does, whatever they held.
    pub fn apply(&mut self, desired: &Desired, now: Now) -> Result<(), Error> {
        self.update(desired, &ChangedKeys::whole_site(), now)
    }

    /// As [`apply`](Self::apply), for a state that differs from the last one only in the `changed` keys.
    pub fn update(&mut self, desired: &Desired, changed: &ChangedKeys, now: Now) -> Result<(), Error> {
        let written = self.written.take().filter(|_| !changed.whole_site && !self.slots.can_admit_waiting());
        let every_key = written.is_none().then(|| self.every_key(desired));
        let changed = every_key.as_ref().unwrap_or(changed);
        self.evict(desired, changed, now);
        self.former_secret_is_gone = desired.site.as_ref().is_some_and(|site| site.former_salt.is_none());

        let Self { tables, slots, rule_table, config, .. } = self;
        let mut writer = Writer { tables, slots, rule_table, config, desired, now };
        let mut written = written.unwrap_or_else(|| writer.start_over());
        writer.write(&mut written, changed)?;
        self.update_mitigation(desired, changed, now);

        let (holders, rules) = (self.slots.unplaced(), written.rules.unplaced());
        let unplaced = Unplaced { holders, rules };
        if unplaced != self.unplaced && holders + rules > 0 {
            error!("the maps have no room for {holders} leases or pools and {rules} rules");
        }
        (self.unplaced, self.written) = (unplaced, Some(written));
        Ok(())
    }

    /// The keys of `desired`, and of the leases and lifts that are in effect.
    fn every_key(&self, desired: &Desired) -> ChangedKeys {
        let held = self.slots.holders().filter_map(|holder| match holder {
            SlotHolder::Lease(id) => Some(id),
            SlotHolder::Pool(_) => None,
        });
        ChangedKeys {
            whole_site: true,
            leases: desired.leases.keys().cloned().chain(held).collect(),
            reserved: desired.reserved.clone(),
            rules: desired.rules.keys().cloned().collect(),
            lifts: desired.lifts.keys().chain(self.mitigation.lifted_by_api.keys()).cloned().collect(),
        }
    }

    /// Takes the slots of the leases and pools that are gone, and ends their attacks.
    fn evict(&mut self, desired: &Desired, changed: &ChangedKeys, now: Now) {
        let mut gone: Vec<_> = changed.leases.iter().cloned().map(SlotHolder::Lease).collect();
        if changed.whole_site {
            gone.extend(self.slots.holders().filter(|holder| matches!(holder, SlotHolder::Pool(_))));
        }
        gone.retain(|holder| !holder.is_in(desired));
        for holder in gone {
            if let Some(slot) = self.slots.evict(&self.tables, holder, now.ms) {
                self.mitigation.set_pools(slot, Vec::new());
                self.end_attacks(slot, now);
            }
        }
    }

    fn end_attacks(&mut self, slot: u32, now: Now) {
        for attack in self.detector.forget(slot) {
            self.attacks.end(&self.tables, &attack, now);
        }
    }

    fn update_mitigation(&mut self, desired: &Desired, changed: &ChangedKeys, now: Now) {
        for id in &changed.leases {
            if let Some((lease, slot)) = desired.leases.get(id).zip(self.slots.lease(id)) {
                let addresses = lease.addresses.iter().map(|held| Addr::from(held.prefix.network()).hi);
                let pools = addresses.filter_map(|address| self.slots.pool_of(address));
                self.mitigation.set_pools(slot, pools.map(|pool| pool.slot).collect());
            }
        }
        for rule in &changed.lifts {
            match desired.lifts.get(rule) {
                Some(until) => self.mitigation.lifted_by_api.insert(rule.clone(), now.ms_at(*until)),
                None => self.mitigation.lifted_by_api.remove(rule),
            };
        }
    }

    /// An engine over new and larger `tables`. Each lease and pool of `desired` keeps the slot that it has here, so
    /// what the detector and the peers know of a slot stays true.
    pub fn successor(&self, tables: Tables, desired: &Desired, now: Now) -> Self {
        for holder in self.slots.holders().filter(|holder| holder.is_in(desired)) {
            if let Some(slot) = self.slots.of(&holder) {
                holder.write(&tables, slot);
                whereabouts::record::copy(&self.tables, &tables, slot);
            }
        }
        tables.settings().has_peers.set((!self.config.peers.is_empty()).into());
        tables.settings().neighbours_fresh_until.set(self.tables.settings().neighbours_fresh_until.get());
        Self::new(tables, &self.config, now)
    }

    /// Gives a [successor](Self::successor)'s maps the alarms and rules of the floods that are under way, before
    /// they see a packet.
    pub fn copy_mitigation(&mut self, former: &Self, now: Now) -> Result<(), Error> {
        self.tables.settings().peers_fresh_until.set(former.tables.settings().peers_fresh_until.get());
        self.mitigation.copy_lifts(&former.mitigation);
        let attacks =
            Vec::from_iter(former.detector.attacks().filter(|attack| self.keeps(former, attack.slot)));
        self.mitigation.write(&mut self.tables, &mut self.rule_table, attacks.into_iter(), now.ms).map(drop)
    }

    /// Gives a [successor](Self::successor)'s maps the machines' quotas in the shared flow table, which hold until the
    /// table is next counted. The flows must have been copied first, since a quota would keep them out.
    pub fn copy_flow_quotas(&mut self, former: &Self) {
        for (_, slot) in former.slots.leases().filter(|(_, slot)| self.keeps(former, *slot)) {
            self.tables.record(slot).shared_flows.set(former.tables.record(slot).shared_flows.get());
            self.tables
                .slot_config(slot)
                .at_flow_quota
                .set(former.tables.slot_config(slot).at_flow_quota.get());
        }
        self.flow_quotas = FlowQuotas::load(&self.tables);
        self.flow_quotas.total = former.flow_quotas.total;
        self.flow_quotas.outgrown = former.flow_quotas.outgrown;
    }

    /// Takes the detector and the attacks' reports from the `former` engine, whose maps see no more packets.
    pub fn take_over(&mut self, former: &mut Self, now: Now) {
        for slot in ROUTER_SLOT + 1..former.tables.sizes.slots {
            if !self.keeps(former, slot) {
                former.end_attacks(slot, now);
            }
        }
        std::mem::swap(&mut self.detector, &mut former.detector);
        std::mem::swap(&mut self.attacks, &mut former.attacks);
        std::mem::swap(&mut self.peer_loads, &mut former.peer_loads);
        self.detector.forget_readings();
        self.attacks.change_maps(&former.tables, &self.tables);
    }

    /// Whether the slot has the same holder here as in the `former` engine.
    fn keeps(&self, former: &Self, slot: u32) -> bool {
        SlotHolder::of(&self.tables, slot) == SlotHolder::of(&former.tables, slot)
    }

    /// Lifts an automatic rule on this router, also if its flood returns before `until`.
    pub(crate) fn lift_here(&mut self, rule: &str, until: u64) {
        self.mitigation.lift_here(rule, until);
    }

    pub(crate) fn is_lifted(&self, rule: &str, now: u64) -> bool {
        self.mitigation.lifted_until(rule) > now
    }

    pub fn observe(&mut self, sample: &Sample) {
        self.detector.observe(sample);
    }

    /// Runs the detector, and puts what it decides into the maps. To be called about every 100 ms.
    pub fn tick(&mut self, now: Now) -> Result<(), Error> {
        if self.former_secret_is_gone {
            secret::forget_unneeded(&self.tables, now);
        }
        self.flow_quotas.advance(&self.tables, glacis_packet::flow::tick(now.ms));
        let view = View {
            tables: &self.tables,
            slots: &self.slots,
            peer_loads: self.peer_loads.loads(now.ms),
            now: now.ms,
        };
        for attack in self.detector.tick(now.ms, &view) {
            self.attacks.end(&self.tables, &attack, now);
        }
        self.mitigate(now)
    }

    /// Makes rules for the floods that the kernel has noticed by itself. To be called between ticks, with new samples.
    pub fn hasten(&mut self, now: Now) -> Result<(), Error> {
        let view =
            View { tables: &self.tables, slots: &self.slots, peer_loads: Default::default(), now: now.ms };
        if self.detector.hasten(now.ms, &view) { self.mitigate(now) } else { Ok(()) }
    }

    fn mitigate(&mut self, now: Now) -> Result<(), Error> {
        let places =
            self.mitigation.write(&mut self.tables, &mut self.rule_table, self.detector.attacks(), now.ms)?;
        for attack in self.detector.attacks().filter(|attack| !attack.is_provisional) {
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
