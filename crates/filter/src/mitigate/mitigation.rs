//! Puts the detector's alarms and fingerprints into the kernel, and reads them back after a restart.

use std::collections::{BTreeMap, HashMap, HashSet};

use glacis_detect::{Alarm, Attack, Fingerprint, Pattern, Remedy};
use glacis_model::rule::Action;
use glacis_packet::{ceiling::Rate, class::Class};

use crate::{
    Error, Tables,
    sync::{
        desired::identity,
        rule_table::{self, Draft, RuleTable},
        slots::SlotHolder,
    },
};

#[derive(Default)]
pub(crate) struct Mitigation {
    /// The slots of the leases that have an address in each pool.
    pub members: HashMap<u32, Vec<u32>>,
    /// Until when the API has lifted each rule, by its name.
    pub lifted_by_api: HashMap<String, u64>,
    /// The same for `glacis lift`, which writes straight into the rule.
    lifted_here: HashMap<String, u64>,
    /// The name and the lift of each fingerprint in the kernel, as last written, by its place.
    written: HashMap<u32, (String, u64)>,
    /// The slots whose lists of fingerprints are not empty.
    listed: HashSet<u32>,
}

impl Mitigation {
    /// Returns the attacks that an earlier daemon was handling.
    pub(crate) fn adopt(&mut self, tables: &Tables, now: u64) -> Vec<Attack> {
        let mut attacks = Vec::new();
        for slot in 0..tables.sizes.slots {
            let machine = tables.machine(slot);
            let mut fingerprints = Vec::new();
            for (index, rule) in
                machine.fingerprints.indices().filter_map(|at| Some((at, tables.rules.get(at as usize)?)))
            {
                self.listed.insert(slot);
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
            let alarms = Class::ALL.into_iter().zip(&machine.ceilings).map(|(class, ceiling)| {
                (class, Alarm { since: ceiling.alarm_since.get(), until: ceiling.alarm_until.get() })
            });
            let alarms: BTreeMap<_, _> = alarms.filter(|(_, alarm)| alarm.until > now).collect();
            if let Some(began) = alarms.values().map(|alarm| alarm.since).min() {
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

    /// Makes the kernel hold what `attacks` call for, and no other fingerprints. Returns the places of each
    /// attack's own, by its slot.
    pub(crate) fn write<'a>(
        &mut self,
        tables: &mut Tables,
        book: &mut RuleTable,
        attacks: impl Iterator<Item = &'a Attack>,
        now: u64,
    ) -> Result<HashMap<u32, Vec<u32>>, Error> {
        self.lifted_here.retain(|_, until| *until > now);
        let mut own: HashMap<u32, Vec<u32>> = HashMap::new();
        for attack in attacks.filter(|attack| !attack.outbound) {
            let holder = SlotHolder::of(tables, attack.slot);
            for fingerprint in &attack.fingerprints {
                if let Some(index) =
                    self.place(tables, book, attack.slot, holder.as_ref(), fingerprint, now)?
                {
                    own.entry(attack.slot).or_default().push(index);
                }
            }
            for (class, alarm) in &attack.alarms {
                let ceiling = &tables.machine(attack.slot).ceilings[*class as usize];
                ceiling.alarm_since.set(alarm.since);
                ceiling.alarm_until.set(alarm.until);
            }
        }

        let mut lists = own.clone();
        for (pool, indices) in &own {
            for member in self.members.get(pool).into_iter().flatten() {
                lists.entry(*member).or_default().extend(indices);
            }
        }
        for slot in self.listed.drain().filter(|slot| !lists.contains_key(slot)) {
            tables.machine(slot).fingerprints.set(&[]);
        }
        for (slot, indices) in &lists {
            tables.machine(*slot).fingerprints.set(indices);
            self.listed.insert(*slot);
        }
        let used: HashSet<u32> = own.values().flatten().copied().collect();
        self.written.retain(|index, _| used.contains(index));
        book.sweep(tables, true, &used)?;
        Ok(own)
    }

    fn place(
        &mut self,
        tables: &mut Tables,
        book: &mut RuleTable,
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
        let Some(index) = book.place(tables, identity((matched, remedy)), now, draft)? else {
            return Ok(None);
        };

        let rule = &tables.rules[index as usize];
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
