//! Puts the detector's alarms and fingerprints into the kernel, and reads them back after a restart.

use std::collections::{BTreeMap, HashMap, HashSet};

use glacis_detect::{Alarm, Attack, Fingerprint, Pattern, Remedy};
use glacis_model::rule::Action;
use glacis_packet::{ceiling::Rate, class::Class, rule::ListKind};

use crate::{
    error::Error,
    kernel::tables::Tables,
    sync::{
        desired::identity,
        rule_table::{self, Draft, RuleTable},
        slots::SlotHolder,
    },
};

#[derive(Default)]
pub(crate) struct Mitigation {
    /// The slots of the pools that a lease has addresses in, by the lease's slot.
    pools: HashMap<u32, Vec<u32>>,
    /// Until when the API has lifted each rule, by its name.
    pub lifted_by_api: HashMap<String, u64>,
    /// Until when `glacis lift`, which writes straight into the kernel's rule, has lifted each, by its name.
    lifted_here: HashMap<String, u64>,
    /// The name and the lift of each fingerprint in the kernel, as last written, by its place.
    written: HashMap<u32, (String, u64)>,
    /// The places of each attacked slot's own fingerprints, as last written.
    own: HashMap<u32, Vec<u32>>,
    /// The places of the pools' ceilings that apply to a slot, as last written.
    pool_ceilings: HashMap<u32, Vec<u32>>,
    /// The slots whose lists of fingerprints are to be written at the next tick.
    stale: HashSet<u32>,
}

impl Mitigation {
    /// Returns the attacks that an earlier daemon was handling.
    pub(crate) fn adopt(&mut self, tables: &Tables, now: u64) -> Vec<Attack> {
        let mut attacks = Vec::new();
        for slot in 0..tables.sizes.slots {
            let mut fingerprints = Vec::new();
            for (index, rule) in tables
                .rule_list(slot, ListKind::Fingerprints)
                .indices()
                .filter_map(|at| Some((at, tables.global().rules.get(at as usize)?)))
            {
                self.stale.insert(slot);
                self.written.insert(index, (rule_table::name_of(rule), 0));
                if let Some(class) = rule_table::class_of(rule).filter(|_| rule.origin.get() == slot) {
                    let is_limit = rule_table::action_of(rule) == Action::Limit;
                    let remedy = if is_limit { Remedy::Limit(Rate(rule.rate.get())) } else { Remedy::Drop };
                    fingerprints.push(Fingerprint {
                        class,
                        pattern: Pattern::read(rule),
                        remedy,
                        expires: rule.expires.get(),
                    });
                }
            }
            let alarms = tables.ceilings_of(slot).map(|(class, ceiling)| {
                (class, Alarm { since: ceiling.alarm_since.get(), until: ceiling.alarm_until.get() })
            });
            let alarms: BTreeMap<_, _> = alarms.filter(|(_, alarm)| alarm.until > now).collect();
            // An alarm with no report is the kernel's own, or comes from a flood over the slot's pool.
            let has_report = tables.record(slot).attack[0].get() != 0;
            if let Some(began) = alarms.values().map(|alarm| alarm.since).min().filter(|_| has_report) {
                attacks.push(Attack {
                    slot,
                    began,
                    last_seen: now,
                    alarms,
                    fingerprints,
                    ..Attack::default()
                });
            }
        }
        attacks
    }

    pub(crate) fn copy_lifts(&mut self, former: &Self) {
        self.lifted_here.clone_from(&former.lifted_here);
    }

    pub(crate) fn lift_here(&mut self, rule: &str, until: u64) {
        self.lifted_here.insert(rule.to_owned(), until);
    }

    /// Until when a rule is lifted, whether or not it is in the kernel.
    pub(crate) fn lifted_until(&self, rule: &str) -> u64 {
        self.lifted_here.get(rule).max(self.lifted_by_api.get(rule)).copied().unwrap_or(0)
    }

    /// Sets the pools whose fingerprints apply to a lease's slot too.
    pub(crate) fn set_pools(&mut self, slot: u32, mut pools: Vec<u32>) {
        pools.sort_unstable();
        pools.dedup();
        if self.pools.get(&slot).map_or(&[][..], Vec::as_slice) != pools {
            self.pools.insert(slot, pools);
            self.stale.insert(slot);
        }
    }

    /// Makes the kernel hold what `attacks` call for, and no other fingerprints. Returns the places of each
    /// attack's own, by its slot.
    pub(crate) fn write<'a>(
        &mut self,
        tables: &mut Tables,
        table: &mut RuleTable,
        attacks: impl Iterator<Item = &'a Attack>,
        now: u64,
    ) -> Result<HashMap<u32, Vec<u32>>, Error> {
        self.lifted_here.retain(|_, until| *until > now);
        let [mut own, mut pool_ceilings, mut places]: [HashMap<u32, Vec<u32>>; 3] = Default::default();
        for attack in attacks {
            let holder = SlotHolder::of(tables, attack.slot);
            for fingerprint in &attack.fingerprints {
                let Some(index) =
                    self.place(tables, table, attack.slot, holder.as_ref(), fingerprint, now)?
                else {
                    continue;
                };
                places.entry(attack.slot).or_default().push(index);
                if fingerprint.is_pool_ceiling() {
                    let targets = attack.targets.keys().filter(|(_, class)| *class == fingerprint.class);
                    targets.for_each(|(slot, _)| pool_ceilings.entry(*slot).or_default().push(index));
                } else {
                    own.entry(attack.slot).or_default().push(index);
                }
            }
            let alarms = attack.alarms.iter().filter(|_| !attack.outbound);
            alarms.for_each(|(class, alarm)| write_alarm(tables, attack.slot, *class, *alarm, now));
            attack
                .targets
                .iter()
                .for_each(|((slot, class), alarm)| write_alarm(tables, *slot, *class, *alarm, now));
        }

        let before = std::mem::replace(&mut self.pool_ceilings, pool_ceilings);
        let slots = before.keys().chain(self.pool_ceilings.keys());
        self.stale.extend(slots.filter(|slot| before.get(slot) != self.pool_ceilings.get(slot)));
        self.write_lists(tables, &own);
        let used: HashSet<u32> = places.values().flatten().copied().collect();
        self.written.retain(|index, _| used.contains(index));
        table.sweep(tables, true, &used)?;
        Ok(places)
    }

    /// Writes only the lists that change, so a pool's machines cost nothing while its fingerprints stay the same.
    fn write_lists(&mut self, tables: &Tables, own: &HashMap<u32, Vec<u32>>) {
        let slots = own.keys().chain(self.own.keys()).copied();
        let changed: HashSet<u32> = slots.filter(|slot| own.get(slot) != self.own.get(slot)).collect();
        if changed
            .iter()
            .any(|&slot| matches!(SlotHolder::of(tables, slot), Some(SlotHolder::Pool(_)) | None))
        {
            let members =
                self.pools.iter().filter(|(_, pools)| pools.iter().any(|pool| changed.contains(pool)));
            self.stale.extend(members.map(|(slot, _)| *slot));
        }
        for slot in std::mem::take(&mut self.stale).into_iter().chain(changed) {
            let sources = [&slot].into_iter().chain(self.pools.get(&slot).into_iter().flatten());
            // A pool's ceiling matches all of its class, so it comes last.
            let lists = sources.filter_map(|source| own.get(source)).chain(self.pool_ceilings.get(&slot));
            let indices: Vec<u32> = lists.flatten().copied().collect();
            tables.set_rule_list(slot, ListKind::Fingerprints, &indices);
        }
        self.own.clone_from(own);
    }

    fn place(
        &mut self,
        tables: &mut Tables,
        table: &mut RuleTable,
        slot: u32,
        holder: Option<&SlotHolder>,
        &Fingerprint { class, pattern, remedy, expires }: &Fingerprint,
        now: u64,
    ) -> Result<Option<u32>, Error> {
        // The name comes from what the rule matches, so it is the same on each router, and if the flood returns.
        let matched = identity((holder, class, pattern));
        let name = format!("auto-{:012x}", matched >> 16);
        let (action, rate) = match remedy {
            Remedy::Drop => (Action::Drop, Rate::default()),
            Remedy::Limit(rate) => (Action::Limit, rate),
        };
        let draft =
            || Draft { name: &name, pattern, automatic: Some((class, slot)), action, rate, prefixes: &[] };
        let Some(index) = table.place(tables, identity((matched, remedy)), now, draft)? else {
            return Ok(None);
        };

        let rule = &tables.global().rules[index as usize];
        let (name, written) = self.written.entry(index).or_insert((name, 0));
        if rule.lifted_until.get() != *written {
            *written = rule.lifted_until.get();
            // After a restart the API's own lift is found here too, give or take the drift between two clocks.
            if self.lifted_by_api.get(name).is_none_or(|until| until.abs_diff(*written) > 1000) {
                self.lifted_here.insert(name.clone(), *written);
            }
        }
        let lifted = self.lifted_here.get(name).max(self.lifted_by_api.get(name)).copied().unwrap_or(0);
        if lifted != *written {
            *written = lifted;
            rule.lifted_until.set(lifted);
        }
        rule.expires.set(expires);
        Ok(Some(index))
    }
}

/// Prolongs the alarm that the kernel has for a class, or starts one.
fn write_alarm(tables: &Tables, slot: u32, class: Class, alarm: Alarm, now: u64) {
    let ceiling = tables.ceiling(slot, class);
    let until = ceiling.alarm_until.get();
    if until <= now {
        ceiling.alarm_since.set(alarm.since);
    }
    ceiling.alarm_until.set(alarm.until.max(until));
    if alarm.until > now {
        tables.slot_config(slot).stop_skipping(class);
    }
}
