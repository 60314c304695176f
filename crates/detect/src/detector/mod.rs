//! The decisions, made anew at every tick.

mod pool;

use std::collections::{BTreeMap, HashMap, HashSet};

use glacis_packet::{
    addr::Addr,
    class::Class,
    maps::Sample,
    rule::{Features, Field},
};

use crate::{
    Attack, Fingerprint, Limits, Load, Reading, Remedy, Throughput,
    fingerprint::{self, FEWEST_SAMPLES},
    meter::{Meter, ParsedSample},
    normal::Normal,
    realism, vector,
};

/// A flood is one for this many ticks in a row. An outbound one is only reported, so there is time to be sure.
const INBOUND_TICKS: u32 = 2;
const OUTBOUND_TICKS: u32 = 20;
/// Unanswered packets a second, each to a new target, that make a scan.
const SCAN_PACKETS: f64 = 1000.0;
/// Samples are capped, so they cannot tell how far above this many packets a second a load is.
const WORTH_A_LOOK: f64 = 16_000.0;
const NEW_FINGERPRINTS_PER_TICK: usize = 6;
const MOST_METERS: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    pub slot: u32,
    pub network: Addr,
    /// How many leading bits of [`Addr::hi`] its addresses share.
    pub bits: u32,
}

/// What the detector can ask about the router that it runs on.
pub trait Site {
    fn reading(&self, slot: u32) -> Reading;
    fn port_gbps(&self, slot: u32) -> u32;
    fn limits(&self, slot: u32, class: Class) -> Limits;
    /// The pool of a machine's [`Addr::hi`].
    fn pool_of(&self, address: u64) -> Option<Pool>;
    /// What the site's other routers see of the slot, if it has drawn their attention.
    fn peer_load(&self, slot: u32) -> Option<Load>;
    /// The slots that have drawn it, of which they would like this router's figures.
    fn watched_by_peers(&self) -> impl Iterator<Item = u32>;
    /// Whether flows may be running that another router has seen opened and not told this one of.
    fn lacks_flows(&self) -> bool;
}

type Meters = HashMap<(u32, Class), Meter>;

pub struct Detector {
    /// How long an alarm or a fingerprint outlasts its flood, in milliseconds.
    hold: u64,
    meters: Meters,
    /// The samples of each pool's machines that are not worth a look by themselves, and of its free addresses.
    pool_meters: Meters,
    readings: HashMap<u32, (u64, Reading)>,
    /// With whether this router is watching the slot for reasons of its own.
    loads: HashMap<u32, (bool, Load)>,
    attacks: BTreeMap<(u32, bool), Attack>,
    normal: Normal,
}

impl Detector {
    /// Sets for how many milliseconds alarms and rules outlast a flood, from their next renewal on.
    pub fn set_hold(&mut self, hold: u64) {
        self.hold = hold;
    }

    pub fn new(hold: u64) -> Self {
        Self {
            hold,
            meters: Meters::new(),
            pool_meters: Meters::new(),
            readings: HashMap::new(),
            loads: HashMap::new(),
            attacks: BTreeMap::new(),
            normal: Normal::default(),
        }
    }

    pub fn observe(&mut self, sample: &Sample) {
        let Some(&class) = Class::ALL.get(sample.class as usize) else { return };
        let key = (sample.slot, class);
        if class != Class::Answered
            && (self.meters.len() < MOST_METERS || self.meters.contains_key(&key))
            && let Some(seen) = ParsedSample::parse(sample, class)
        {
            self.meters.entry(key).or_default().push(seen);
        }
    }

    pub fn attacks(&self) -> impl Iterator<Item = &Attack> {
        self.attacks.values()
    }

    /// This router's own view of each slot that it is watching (`true`), or that only a peer is.
    pub fn loads(&self) -> impl Iterator<Item = (u32, bool, &Load)> {
        self.loads.iter().map(|(slot, (watched, load))| (*slot, *watched, load))
    }

    /// Takes over an attack that was under way before a restart.
    pub fn adopt(&mut self, attack: Attack) {
        self.attacks.insert((attack.slot, attack.outbound), attack);
    }

    /// Forgets a slot whose lease or pool is gone, and returns its attacks.
    pub fn forget(&mut self, slot: u32) -> Vec<Attack> {
        for class in Class::ALL {
            self.meters.remove(&(slot, class));
            self.pool_meters.remove(&(slot, class));
        }
        self.readings.remove(&slot);
        [false, true].into_iter().filter_map(|outbound| self.attacks.remove(&(slot, outbound))).collect()
    }

    /// To be called about every 100 ms. Returns the attacks that are over.
    pub fn tick(&mut self, now: u64, site: &impl Site) -> Vec<Attack> {
        let (mut meters, mut pool_meters) =
            (std::mem::take(&mut self.meters), std::mem::take(&mut self.pool_meters));
        meters.retain(|_, meter| meter.age(now));
        let mut watched = HashSet::new();
        for (&(slot, class), meter) in &mut meters {
            if self.is_worth_a_look(slot, class, meter, site) {
                watched.insert((slot, class));
            } else {
                meter.excess = None;
                self.pass_on(class, meter, &mut pool_meters, site);
            }
        }
        self.measure(&watched.iter().map(|(slot, _)| *slot).collect(), now, site);

        let mut totals: HashMap<(u32, bool), Throughput> = HashMap::new();
        for (&(slot, class), meter) in &mut meters {
            if let Some((_, own)) = self.loads.get(&slot).filter(|_| watched.contains(&(slot, class))) {
                let load = *own + site.peer_load(slot).unwrap_or_default();
                let offered = own.offered[class as usize];
                if self.judge(slot, class, meter, &load, now, site) {
                    let total = totals.entry((slot, !class.is_inbound())).or_default();
                    *total = *total + offered;
                }
                // A pool's free addresses take their part of a flood that is spread over all of it.
                if site.port_gbps(slot) == 0 {
                    self.pass_on(class, meter, &mut pool_meters, site);
                }
            }
            meter.fresh = 0;
        }
        pool_meters.retain(|_, meter| meter.age(now));
        for (&(slot, class), meter) in &mut pool_meters {
            if self.judge_pool(slot, class, meter, now, site) {
                let total = totals.entry((slot, false)).or_default();
                *total = *total + meter.estimate();
            }
            meter.fresh = 0;
        }
        (self.meters, self.pool_meters) = (meters, pool_meters);

        for (key, total) in totals {
            if let Some(Attack { peak, .. }) = self.attacks.get_mut(&key) {
                *peak =
                    Throughput { packets: peak.packets.max(total.packets), bits: peak.bits.max(total.bits) };
            }
        }
        if site.lacks_flows() {
            // A limit is for what real traffic could match, and some of that is no longer known for real.
            for attack in self.attacks.values_mut() {
                attack.fingerprints.retain(|rule| rule.remedy == Remedy::Drop || !rule.class.holds_replies());
            }
        }
        self.normal.admit(now, |slot| self.attacks.contains_key(&(slot, false)));
        self.attacks.extract_if(.., |_, attack| !attack.age(now)).map(|(_, attack)| attack).collect()
    }

    fn is_worth_a_look(&self, slot: u32, class: Class, meter: &Meter, site: &impl Site) -> bool {
        let quarter = site.limits(slot, class).flood.times(0.25);
        let least = if class.is_inbound() { WORTH_A_LOOK } else { SCAN_PACKETS / 4.0 };
        meter.estimate().reaches(Throughput { packets: quarter.packets.min(least), ..quarter })
            || self
                .attacks
                .get(&(slot, !class.is_inbound()))
                .is_some_and(|attack| attack.alarms.contains_key(&class))
            || site.peer_load(slot).is_some_and(|load| load.offered[class as usize].reaches(quarter))
    }

    /// Adds a quiet slot's new samples to its pool's, and the last of them to the picture of normal traffic.
    fn pass_on(&mut self, class: Class, meter: &Meter, pool_meters: &mut Meters, site: &impl Site) {
        if !class.is_inbound() {
            return;
        }
        for (age, seen) in meter.samples().rev().take(meter.fresh).enumerate() {
            let pool = site.pool_of(seen.features.get(Field::LOCAL));
            if let Some(pool) = pool {
                pool_meters.entry((pool.slot, class)).or_default().push(*seen);
            }
            // What reaches an address that nobody holds is nobody's real traffic.
            if age == 0 && pool.is_none_or(|pool| pool.slot != seen.sample.slot) {
                let slots = [seen.sample.slot, pool.map_or(seen.sample.slot, |pool| pool.slot)];
                self.normal.offer(seen.sample.time, slots, class, seen.features);
            }
        }
    }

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

    /// Says whether one class of a machine's traffic is a flood, and responds if so.
    fn judge(
        &mut self,
        slot: u32,
        class: Class,
        meter: &mut Meter,
        load: &Load,
        now: u64,
        site: &impl Site,
    ) -> bool {
        let port_gbps = site.port_gbps(slot);
        if port_gbps == 0 {
            return false;
        }
        let (limits, unanswered) = (site.limits(slot, class), load.unanswered(class));
        let unsure = site.lacks_flows() && class.holds_replies();
        let within_port = unanswered.bits <= f64::from(port_gbps) * 1.05e9;
        let (suspects, share) = if class.is_inbound()
            && (unsure
                || (within_port
                    && matches!(class, Class::Tcp | Class::Amplifier | Class::Udp | Class::Other)))
        {
            meter.without_streams(unsure)
        } else {
            (meter.samples().collect(), 1.0)
        };
        let suspects: Vec<ParsedSample> = suspects.into_iter().copied().collect();
        let is_flood = unanswered.times(share).reaches(limits.flood);
        let is_scan = !class.is_inbound() && unanswered.packets >= SCAN_PACKETS && meter.is_scan();
        let Some(began) = self.persists(slot, class, meter, is_flood || is_scan, now) else { return false };

        let rules = if class.is_inbound() {
            // Real clients' SYNs must never be enough to make a group.
            let real = load.offered[class as usize].packets - unanswered.packets;
            let least =
                Throughput { packets: limits.flood.packets / 4.0 + real, bits: limits.flood.bits / 4.0 };
            let pace = load.offered[class as usize].times(share);
            self.fingerprints(slot, class, &suspects, fewest(suspects.len(), pace, least), &limits, now)
        } else {
            Vec::new()
        };
        let attack = self.raise(slot, class, began, now);
        rules.into_iter().for_each(|rule| attack.add(rule));
        let features: Vec<Features> = suspects.iter().map(|seen| seen.features).collect();
        let vectors = vector::names(class, &features).filter(|_| is_flood).chain(is_scan.then_some("scan"));
        attack.record(vectors, suspects.iter().rev().map(|seen| &seen.sample));
        true
    }

    /// When the flood began, once it has lasted long enough or its alarm is already up.
    fn persists(&self, slot: u32, class: Class, meter: &mut Meter, is_flood: bool, now: u64) -> Option<u64> {
        meter.excess = is_flood
            .then(|| meter.excess.map_or((now, 1), |(began, ticks)| (began, ticks.saturating_add(1))));
        let (began, ticks) = meter.excess?;
        let needed = if class.is_inbound() { INBOUND_TICKS } else { OUTBOUND_TICKS };
        (ticks >= needed || (class.is_inbound() && self.attacks.contains_key(&(slot, false))))
            .then_some(began)
    }

    fn raise(&mut self, slot: u32, class: Class, began: u64, now: u64) -> &mut Attack {
        let outbound = !class.is_inbound();
        let attack = self.attacks.entry((slot, outbound)).or_insert_with(|| Attack {
            slot,
            outbound,
            began,
            ..Attack::default()
        });
        attack.raise(class, now, now + self.hold);
        attack
    }

    /// Renews the fingerprints that still match, and returns new ones for what they leave.
    fn fingerprints(
        &mut self,
        slot: u32,
        class: Class,
        suspects: &[ParsedSample],
        fewest: usize,
        limits: &Limits,
        now: u64,
    ) -> Vec<Fingerprint> {
        let expires = now + self.hold;
        let mut left: Vec<Features> = suspects.iter().map(|seen| seen.features).collect();
        let held =
            self.attacks.get_mut(&(slot, false)).into_iter().flat_map(|attack| &mut attack.fingerprints);
        for rule in held.filter(|rule| rule.class == class) {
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
                realism::remedy(&pattern, class, limits, self.normal.has_seen(class, &pattern))
            {
                found.push(Fingerprint { class, pattern, remedy, expires });
            }
        }
        found
    }
}

/// How many of `samples`, which together stand for `pace`, it takes to stand for `least`.
fn fewest(samples: usize, pace: Throughput, least: Throughput) -> usize {
    let share = (least.packets / pace.packets).min(least.bits / pace.bits);
    ((samples as f64 * share).ceil() as usize).max(FEWEST_SAMPLES)
}
