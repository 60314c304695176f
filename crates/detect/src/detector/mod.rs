//! Decides at each tick which slots are under a flood, and what to do about it.
//!
//! A tick costs what its samples and its floods do. A machine with no new sample costs nothing.

mod machines;
mod pools;
mod senders;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use glacis_packet::{
    class::Class,
    maps::{ROUTER_SLOT, Sample},
    rule::Features,
};

use crate::{
    attack::{Attack, Fingerprint, Remedy},
    baseline::Baseline,
    fingerprint::{self, FEWEST_SAMPLES},
    limits::{Limits, Throughput},
    meter::{Load, Meter, ParsedSample, Reading},
    meters::{MeterKey, Meters},
    pattern::Pattern,
    realism,
    site::Site,
    thin::{self, ThinFloods},
};

/// A load must be over its threshold for this many ticks in a row. A machine's own burst of new flows is answered
/// only after a round trip or a retransmission, so an outbound one gets longer.
const INBOUND_TICKS: u32 = 2;
const OUTBOUND_TICKS: u32 = 20;
/// Samples are capped, so they cannot tell how far above this many packets a second a load is.
const WORTH_A_LOOK: f64 = 16_000.0;
const NEW_FINGERPRINTS_PER_TICK: usize = 6;

pub struct Detector {
    /// How long an alarm or a fingerprint outlasts its flood, in milliseconds.
    hold: u64,
    meters: Meters,
    /// The samples of each pool's machines that are not worth a look by themselves, and of its free addresses.
    pool_meters: Meters,
    /// The last reading of each slot that is being measured, and its time.
    readings: HashMap<u32, (u64, Reading)>,
    /// Each measured slot's load, and whether this router is watching it or only a peer is.
    loads: HashMap<u32, (bool, Load)>,
    /// By slot, and whether the attack is outbound.
    attacks: BTreeMap<(u32, bool), Attack>,
    baseline: Baseline,
    /// The inbound meters that have had enough samples for a fingerprint since the last tick.
    busy: BTreeSet<MeterKey>,
    thin_floods: ThinFloods,
}

impl Detector {
    /// Sets for how many milliseconds alarms and rules outlast a flood, from their next renewal on.
    pub fn set_hold(&mut self, hold: u64) {
        self.hold = hold;
    }

    pub fn new(hold: u64) -> Self {
        Self {
            hold,
            meters: Meters::default(),
            pool_meters: Meters::default(),
            readings: HashMap::new(),
            loads: HashMap::new(),
            attacks: BTreeMap::new(),
            baseline: Baseline::default(),
            busy: BTreeSet::new(),
            thin_floods: ThinFloods::default(),
        }
    }

    pub fn observe(&mut self, sample: &Sample) {
        let Some(&class) = Class::ALL.get(sample.class as usize) else { return };
        if class != Class::Answered
            && let Some(seen) = ParsedSample::parse(sample, class)
            && self.meters.push((sample.slot, class), seen) >= FEWEST_SAMPLES
            && class.is_inbound()
        {
            self.busy.insert((sample.slot, class));
        }
    }

    pub fn attacks(&self) -> impl Iterator<Item = &Attack> {
        self.attacks.values()
    }

    /// This router's own view of each slot that it is watching (`true`), or that only a peer is.
    pub fn loads(&self) -> impl Iterator<Item = (u32, bool, &Load)> {
        self.loads.iter().map(|(slot, (watched, load))| (*slot, *watched, load))
    }

    /// Whether the site has had unsolicited traffic of this class and pattern while there was no flood.
    pub fn has_seen_in_peace(&self, class: Class, pattern: &Pattern) -> bool {
        self.baseline.has_seen(class, pattern)
    }

    /// Takes over an attack that was under way before a restart.
    pub fn adopt(&mut self, attack: Attack) {
        self.attacks.insert((attack.slot, attack.outbound), attack);
    }

    /// To be called when the counters start again from zero, which would otherwise read as a huge load.
    pub fn forget_readings(&mut self) {
        self.readings.clear();
    }

    /// Forgets a slot whose lease or pool is gone, and returns its attacks.
    pub fn forget(&mut self, slot: u32) -> Vec<Attack> {
        self.meters.forget(slot);
        self.pool_meters.forget(slot);
        self.readings.remove(&slot);
        self.attacks.values_mut().for_each(|attack| attack.targets.retain(|(target, _), _| *target != slot));
        [false, true].into_iter().filter_map(|outbound| self.attacks.remove(&(slot, outbound))).collect()
    }

    /// To be called about every 100 ms. Returns the attacks that are over.
    pub fn tick(&mut self, now: u64, site: &impl Site) -> Vec<Attack> {
        let (mut meters, mut pool_meters) =
            (std::mem::take(&mut self.meters), std::mem::take(&mut self.pool_meters));
        for slot in site.watched_by_peers() {
            Class::ALL.into_iter().for_each(|class| meters.keep_due((slot, class)));
        }
        // A machine's load is read if it may be a flood, or a part of one that is spread over its pool.
        let (mut watched, mut thin_parts) = (Vec::new(), Vec::new());
        for key @ (slot, class) in meters.take_due(now) {
            let Some(meter) = meters.get_mut(key) else { continue };
            if self.is_worth_a_look(slot, class, meter, now, site) {
                watched.push(key);
            } else {
                self.pass_on(class, meter, &mut pool_meters, site);
                (meter.excess, meter.fresh) = (None, 0);
                if thin::floor(slot, class, site).is_some_and(|floor| meter.estimate().packets >= floor) {
                    thin_parts.push(key);
                }
            }
        }
        self.measure(&watched.iter().chain(&thin_parts).map(|(slot, _)| *slot).collect(), now, site);

        let mut totals: HashMap<(u32, bool), Throughput> = HashMap::new();
        for key @ (slot, class) in watched {
            meters.keep_due(key);
            let Some(meter) = meters.get_mut(key) else { continue };
            if let Some((_, own)) = self.loads.get(&slot) {
                let load = *own + site.peer_load(slot).unwrap_or_default();
                let offered = own.offered[class as usize];
                if self.judge(slot, class, meter, &load, now, site) {
                    let total = totals.entry((slot, !class.is_inbound())).or_default();
                    *total = *total + offered;
                } else if meter.excess.is_none() {
                    thin_parts.push(key);
                }
                // A pool's free addresses take their part of a flood that is spread over all of it.
                if site.port_gbps(slot) == 0 {
                    self.pass_on(class, meter, &mut pool_meters, site);
                }
            }
            meter.fresh = 0;
        }
        for key @ (slot, class) in thin_parts {
            meters.keep_due(key);
            if let Some((meter, (_, own))) = meters.get_mut(key).zip(self.loads.get(&slot)) {
                self.thin_floods.add(
                    slot,
                    class,
                    meter,
                    &(*own + site.peer_load(slot).unwrap_or_default()),
                    site,
                );
            }
        }
        let mut at_pools = BTreeMap::new();
        for flood in self.thin_floods.take(now) {
            at_pools.insert((flood.pool.slot, flood.class), self.hold_pool(&flood, now));
        }
        for key @ (slot, class) in pool_meters.take_due(now) {
            pool_meters.keep_due(key);
            let Some(meter) = pool_meters.get_mut(key) else { continue };
            if self.judge_pool(slot, class, meter, now, site) {
                at_pools.insert(key, meter.estimate());
            }
            meter.fresh = 0;
        }
        for ((slot, _), offered) in at_pools {
            let total = totals.entry((slot, false)).or_default();
            *total = *total + offered;
        }
        (self.meters, self.pool_meters) = (meters, pool_meters);

        for (key, total) in totals {
            if let Some(Attack { peak, .. }) = self.attacks.get_mut(&key) {
                *peak = peak.max(total);
            }
        }
        // A limit can match real replies, which a router that lacks their flows takes for unsolicited.
        for attack in self.attacks.values_mut().filter(|attack| site.lacks_flows(attack.slot)) {
            attack.fingerprints.retain(|rule| rule.remedy == Remedy::Drop || !rule.class.holds_replies());
        }
        self.baseline.admit(now, |slot| self.attacks.contains_key(&(slot, false)));
        self.attacks.extract_if(.., |_, attack| !attack.age(now)).map(|(_, attack)| attack).collect()
    }

    /// Whether the samples, an alarm or a peer give reason to read the slot's counters.
    fn is_worth_a_look(&self, slot: u32, class: Class, meter: &Meter, now: u64, site: &impl Site) -> bool {
        let limits = site.limits(slot, class);
        let quarter = limits.flood.times(0.25);
        let least = if class.is_inbound() { WORTH_A_LOOK } else { limits.alarm_ceiling.packets / 4.0 };
        meter.estimate().reaches(Throughput { packets: quarter.packets.min(least), ..quarter })
            || (meter.fresh >= FEWEST_SAMPLES && site.alarm(slot, class).end > now)
            || self
                .attacks
                .get(&(slot, !class.is_inbound()))
                .is_some_and(|attack| attack.alarms.contains_key(&class))
            || site.peer_load(slot).is_some_and(|load| load.offered[class as usize].reaches(quarter))
    }

    /// Reads the counters of the slots that this router or a peer is watching, and works out their loads.
    fn measure(&mut self, watched: &HashSet<u32>, now: u64, site: &impl Site) {
        let slots: HashSet<u32> = watched.iter().copied().chain(site.watched_by_peers()).collect();
        self.readings.retain(|slot, _| slots.contains(slot));
        self.loads.clear();
        for slot in slots {
            let reading = site.reading(slot);
            if let Some((then, earlier)) = self.readings.insert(slot, (now, reading)) {
                self.loads.insert(
                    slot,
                    (watched.contains(&slot), reading.since(&earlier, now.saturating_sub(then))),
                );
            }
        }
    }

    /// What this router alone is offered in a class of a slot that is being measured.
    fn own_rate(&self, slot: u32, class: Class) -> Throughput {
        self.loads.get(&slot).map_or(Throughput::default(), |(_, load)| load.offered[class as usize])
    }

    /// When the flood began, once it has lasted long enough or its alarm is already up.
    fn persists(&self, slot: u32, class: Class, meter: &mut Meter, is_flood: bool, now: u64) -> Option<u64> {
        meter.excess = is_flood
            .then(|| meter.excess.map_or((now, 1), |(began, ticks)| (began, ticks.saturating_add(1))));
        let (began, ticks) = meter.excess?;
        let needed = if class.is_inbound() { INBOUND_TICKS } else { OUTBOUND_TICKS };
        let is_attacked = self.attacks.get(&(slot, false)).is_some_and(|attack| !attack.is_provisional);
        (ticks >= needed || (class.is_inbound() && is_attacked)).then_some(began)
    }

    fn raise(&mut self, slot: u32, class: Class, began: u64, now: u64) -> &mut Attack {
        let outbound = !class.is_inbound();
        let attack = self.attacks.entry((slot, outbound)).or_insert_with(|| Attack {
            slot,
            outbound,
            began,
            ..Attack::default()
        });
        attack.is_provisional = false;
        attack.raise(class, now, now + self.hold);
        attack
    }

    /// Renews the fingerprints that still match, and returns new ones for the samples that none matches.
    fn fingerprints(
        &mut self,
        slot: u32,
        class: Class,
        suspects: &[ParsedSample],
        fewest: usize,
        limits: &Limits,
        now: u64,
    ) -> Vec<Fingerprint> {
        // Tunnels and connections that end at the router look unsolicited, however many and however alike they are.
        if slot == ROUTER_SLOT && matches!(class, Class::Tcp | Class::Udp | Class::Other | Class::Fragment) {
            return Vec::new();
        }
        let expires = now + self.hold;
        let mut left: Vec<Features> = suspects.iter().map(|seen| seen.features).collect();
        let held =
            self.attacks.get_mut(&(slot, false)).into_iter().flat_map(|attack| &mut attack.fingerprints);
        for rule in held.filter(|rule| rule.class == class && !rule.is_pool_ceiling()) {
            if left.extract_if(.., |features| rule.pattern.matches(features)).count() > 0 {
                rule.expires = expires;
            }
        }
        let mut found = Vec::new();
        for _ in 0..NEW_FINGERPRINTS_PER_TICK {
            let Some(pattern) =
                (left.len() >= fewest).then(|| fingerprint::find(class, &left, fewest)).flatten()
            else {
                break;
            };
            left.retain(|features| !pattern.matches(features));
            if let Some(remedy) =
                realism::remedy(&pattern, class, limits, self.baseline.has_seen(class, &pattern))
            {
                found.push(Fingerprint { class, pattern, remedy, expires });
            }
        }
        found
    }
}

/// How many of `samples`, which together stand for `rate`, it takes to stand for `least`.
fn fewest(samples: usize, rate: Throughput, least: Throughput) -> usize {
    let share = (least.packets / rate.packets).min(least.bits / rate.bits);
    ((samples as f64 * share).ceil() as usize).max(FEWEST_SAMPLES)
}
