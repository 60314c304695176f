//! Decides at each tick which slots are under a flood, and what to do about it.
//!
//! A tick costs what its samples and its floods do. A machine with no new sample costs nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use glacis_packet::{
    class::Class,
    maps::Sample,
    rule::{Features, Field},
    surge,
};

use crate::{
    attack::{Attack, Fingerprint, Remedy},
    baseline::Baseline,
    fingerprint::{self, FEWEST_SAMPLES},
    limits::{Limits, Throughput},
    meter::{Load, Meter, ParsedSample, Reading},
    meters::{MeterKey, Meters},
    realism,
    site::Site,
    thin::{self, ThinFlood, ThinFloods},
    vector,
};

/// A load must be over its threshold for this many ticks in a row. A machine's own burst of new flows is answered
/// only after a round trip or a retransmission, so an outbound one gets longer.
const INBOUND_TICKS: u32 = 2;
const OUTBOUND_TICKS: u32 = 20;
/// The kernel must have kept up an alarm of its own for this many milliseconds before a rule is made between ticks.
const SURGE_LASTS: u64 = 40;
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

    /// Makes rules for the floods against which the kernel has raised an alarm by itself, without waiting for the
    /// ticks that would measure them. To be called often between ticks. Says whether it has made any.
    pub fn hasten(&mut self, now: u64, site: &impl Site) -> bool {
        let (mut meters, mut has_acted) = (std::mem::take(&mut self.meters), false);
        for key @ (slot, class) in std::mem::take(&mut self.busy) {
            let alarm = site.alarm(slot, class);
            let is_surge = alarm.end > now && alarm.end >= alarm.start + surge::HOLD + SURGE_LASTS;
            let is_known =
                self.attacks.get(&(slot, false)).is_some_and(|attack| attack.alarms.contains_key(&class));
            if !is_surge
                || is_known
                || site.port_gbps(slot) == 0
                || (site.lacks_flows(slot) && class.holds_replies())
            {
                continue;
            }
            let Some(meter) = meters.get_mut(key) else { continue };
            let suspects = meter.without_streams(false).0.into_iter().copied();
            let suspects: Vec<_> = suspects.filter(|seen| seen.sample.time >= alarm.start).collect();
            let (fewest, limits) = ((suspects.len() / 4).max(FEWEST_SAMPLES), site.limits(slot, class));
            let rules = self.fingerprints(slot, class, &suspects, fewest, &limits, now);
            if !rules.is_empty() {
                let attack = self.raise(slot, class, alarm.start, now);
                rules.into_iter().for_each(|rule| attack.add(rule));
                record(attack, class, &suspects);
                has_acted = true;
            }
        }
        self.meters = meters;
        has_acted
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
            self.hold_pool(&flood, now);
            let own = flood.targets.iter().filter_map(|slot| self.loads.get(slot));
            let offered =
                own.fold(Throughput::default(), |sum, (_, load)| sum + load.offered[flood.class as usize]);
            at_pools.insert((flood.pool.slot, flood.class), offered);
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

    /// Adds a quiet slot's new samples to its pool's, and offers the last of them to the baseline.
    fn pass_on(&mut self, class: Class, meter: &Meter, pool_meters: &mut Meters, site: &impl Site) {
        if !class.is_inbound() {
            return;
        }
        for (age, seen) in meter.samples().rev().take(meter.fresh).enumerate() {
            let pool = site.pool_of(seen.features.get(Field::LOCAL));
            if let Some(pool) = pool {
                pool_meters.push((pool.slot, class), *seen);
            }
            // What reaches an address that nobody holds is nobody's real traffic.
            if age == 0 && pool.is_none_or(|pool| pool.slot != seen.sample.slot) {
                let slots = [seen.sample.slot, pool.map_or(seen.sample.slot, |pool| pool.slot)];
                self.baseline.offer(seen.sample.time, slots, class, seen.features);
            }
        }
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
        if !class.is_inbound() {
            return self.judge_sender(slot, class, meter, load, now, site);
        }
        let (limits, unanswered) = (site.limits(slot, class), load.unanswered(class));
        let unsure = site.lacks_flows(slot) && class.holds_replies();
        let within_port = unanswered.bits <= f64::from(port_gbps) * 1.05e9;
        let may_stream =
            within_port && matches!(class, Class::Tcp | Class::Amplifier | Class::Udp | Class::Other);
        let (suspects, share) = if unsure || may_stream {
            meter.without_streams(unsure)
        } else {
            (meter.samples().collect(), 1.0)
        };
        let suspects: Vec<ParsedSample> = suspects.into_iter().copied().collect();
        let is_flood = unanswered.times(share).reaches(limits.flood);
        let Some(began) = self.persists(slot, class, meter, is_flood, now) else { return false };

        // Real clients' SYNs alone must never be enough to make a fingerprint.
        let real = load.offered[class as usize].packets - unanswered.packets;
        let least = Throughput { packets: limits.flood.packets / 4.0 + real, bits: limits.flood.bits / 4.0 };
        let rate = load.offered[class as usize].times(share);
        let rules =
            self.fingerprints(slot, class, &suspects, fewest(suspects.len(), rate, least), &limits, now);
        let own_rate = self.loads.get(&slot).map_or(0.0, |(_, own)| own.offered[class as usize].packets);
        let attack = self.raise(slot, class, began, now);
        attack.tally.add(class, &suspects, own_rate * share, now);
        rules.into_iter().for_each(|rule| attack.add(rule));
        record(attack, class, &suspects);
        self.report_neighbours(class, &suspects, rate, began, now, site);
        true
    }

    /// Reports each of the site's own machines that has a tenth or more of a flood, whose whole `rate` is given.
    fn report_neighbours(
        &mut self,
        class: Class,
        suspects: &[ParsedSample],
        rate: Throughput,
        began: u64,
        now: u64,
        site: &impl Site,
    ) {
        let mut by_sender = BTreeMap::<u32, Vec<ParsedSample>>::new();
        for seen in suspects {
            if let Some(sender) = site.lease_of(seen.features.get(Field::REMOTE[0])) {
                by_sender.entry(sender).or_default().push(*seen);
            }
        }
        by_sender.retain(|_, sent| sent.len() >= (suspects.len() / 10).max(FEWEST_SAMPLES / 2));
        for (sender, sent) in by_sender {
            let outbound = if class == Class::Syn { Class::OutboundSyn } else { Class::OutboundDatagram };
            let attack = self.raise(sender, outbound, began, now);
            attack.peak = attack.peak.max(rate.times(sent.len() as f64 / suspects.len() as f64));
            // The sender's report sees each packet from the other end.
            let sent: Vec<_> =
                sent.iter().filter_map(|seen| ParsedSample::parse(&seen.sample, outbound)).collect();
            record(attack, class, &sent);
        }
    }

    /// Says whether one class of what a machine sends is a flood or a scan, and limits its openings if so.
    fn judge_sender(
        &mut self,
        slot: u32,
        class: Class,
        meter: &mut Meter,
        load: &Load,
        now: u64,
        site: &impl Site,
    ) -> bool {
        let (limits, unanswered) = (site.limits(slot, class), load.unanswered(class));
        // What the limit drops cannot be answered, so a machine is let go once most of what does leave is.
        let is_answered = site.alarm(slot, class).end > now
            && load.connected * 2.0 >= limits.alarm_ceiling.packets
            && load.connected <= limits.alarm_ceiling.packets * 1.5;
        let is_flood = unanswered.reaches(limits.flood);
        let is_scan = unanswered.reaches(limits.alarm_ceiling) && meter.is_scan();
        let Some(began) = self.persists(slot, class, meter, (is_flood || is_scan) && !is_answered, now)
        else {
            return false;
        };
        let until = now + self.hold;
        let attack = self.raise(slot, class, began, now);
        if class == Class::OutboundSyn || meter.is_of_many_flows() {
            attack.hold(slot, class, now, until);
        }
        let features: Vec<Features> = meter.samples().map(|seen| seen.features).collect();
        let vectors = vector::names(class, &features).filter(|_| is_flood).chain(is_scan.then_some("scan"));
        attack.record(vectors, meter.samples().rev().map(|seen| &seen.sample));
        true
    }

    /// Puts the machines that a thin flood hits under an alarm, and together under the pool's ceiling.
    fn hold_pool(&mut self, flood: &ThinFlood, now: u64) {
        let until = now + self.hold;
        let attack = self.raise(flood.pool.slot, flood.class, flood.began, now);
        flood.targets.iter().for_each(|slot| attack.hold(*slot, flood.class, now, until));
        if let Some(ceiling) = flood.ceiling(until) {
            attack.fingerprints.retain(|rule| !rule.is_pool_ceiling() || rule.class != flood.class);
            attack.add(ceiling);
        }
        record(attack, flood.class, &flood.samples);
    }

    /// Says whether one class of a pool's traffic is a flood, and responds if so. This finds a flood that is too thin
    /// at each machine to show there.
    ///
    /// The sum of many machines' real traffic can be any size, and one real origin can send to them all. So this
    /// takes a flood at addresses that nobody holds, or one from many sources with a fingerprint that can do real
    /// clients no harm.
    fn judge_pool(&mut self, slot: u32, class: Class, meter: &mut Meter, now: u64, site: &impl Site) -> bool {
        let (limits, rate) = (site.limits(slot, class), meter.estimate());
        if !rate.reaches(limits.flood) || !meter.is_spread(slot) {
            meter.excess = None;
            return false;
        }
        let least = limits.flood.times(0.5);
        let at_unleased = meter.samples().filter(|seen| seen.sample.slot == slot).count();
        let hits_unleased = rate.times(at_unleased as f64 / meter.samples().len() as f64).reaches(least);
        let (suspects, share) =
            if hits_unleased { (meter.samples().collect(), 1.0) } else { meter.without_streams(true) };
        let suspects: Vec<ParsedSample> = suspects.into_iter().copied().collect();
        let fewest = fewest(suspects.len(), rate.times(share), least);
        let mut rules = self.fingerprints(slot, class, &suspects, fewest, &limits, now);
        let harmless = matches!(class, Class::Amplifier | Class::Fragment) && !site.lacks_flows(slot);
        rules.retain(|rule| rule.remedy == Remedy::Drop || harmless);
        let has_rule = self.attacks.get(&(slot, false)).is_some_and(|attack| {
            let mut rules = attack.fingerprints.iter().filter(|rule| !rule.is_pool_ceiling());
            rules.any(|rule| rule.class == class && rule.expires == now + self.hold)
        });
        let is_flood = hits_unleased || has_rule || !rules.is_empty();
        let Some(began) = self.persists(slot, class, meter, is_flood, now) else { return false };

        let attack = self.raise(slot, class, began, now);
        attack.tally.add(class, &suspects, rate.packets * share, now);
        let pool = suspects.first().and_then(|seen| site.pool_of(seen.features.get(Field::LOCAL)));
        for mut rule in rules {
            if let Some(pool) = pool {
                rule.pattern.confine_to(pool);
            }
            attack.add(rule);
        }
        record(attack, class, &suspects);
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

/// Adds the vectors of these samples to an attack's report, with the newest of them as evidence.
fn record(attack: &mut Attack, class: Class, samples: &[ParsedSample]) {
    let features: Vec<Features> = samples.iter().map(|seen| seen.features).collect();
    attack.record(vector::names(class, &features), samples.iter().rev().map(|seen| &seen.sample));
}

/// How many of `samples`, which together stand for `rate`, it takes to stand for `least`.
fn fewest(samples: usize, rate: Throughput, least: Throughput) -> usize {
    let share = (least.packets / rate.packets).min(least.bits / rate.bits);
    ((samples as f64 * share).ceil() as usize).max(FEWEST_SAMPLES)
}
