//! Floods that are spread over a pool.

use glacis_packet::{class::Class, rule::Field};

use super::{Detector, fewest};
use crate::{
    attack::{Fingerprint, Remedy},
    limits::Throughput,
    meter::{Meter, ParsedSample},
    meters::Meters,
    site::Site,
    thin::ThinFlood,
};

impl Detector {
    /// Adds a quiet slot's new samples to its pool's, and offers the last of them to the baseline.
    pub(super) fn pass_on(
        &mut self,
        class: Class,
        meter: &Meter,
        pool_meters: &mut Meters,
        site: &impl Site,
    ) {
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

    /// Puts the machines that a thin flood hits under an alarm, and together under the pool's ceiling. Returns
    /// what this router is offered.
    pub(super) fn hold_pool(&mut self, flood: &ThinFlood, now: u64) -> Throughput {
        let rates = flood.targets.iter().map(|slot| self.own_rate(*slot, flood.class));
        let offered = rates.fold(Throughput::default(), |sum, rate| sum + rate);
        let until = now + self.hold;
        let attack = self.raise(flood.pool.slot, flood.class, flood.began, now);
        flood.targets.iter().for_each(|slot| attack.hold(*slot, flood.class, now, until));
        if let Some(ceiling) = flood.ceiling(until) {
            attack.fingerprints.retain(|rule| !rule.is_pool_ceiling() || rule.class != flood.class);
            attack.add(ceiling);
        }
        attack.describe(flood.class, &flood.samples, Some(offered.packets), now);
        offered
    }

    /// Says whether one class of a pool's traffic is a flood, and responds if so. This finds a flood that is too thin
    /// at each machine to show there.
    ///
    /// The sum of many machines' real traffic can be any size, and one real origin can send to them all. So this
    /// takes a flood at addresses that nobody holds, or one from many sources with a fingerprint that can do real
    /// clients no harm.
    pub(super) fn judge_pool(
        &mut self,
        slot: u32,
        class: Class,
        meter: &mut Meter,
        now: u64,
        site: &impl Site,
    ) -> bool {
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
        fit_to_pool(&mut rules, slot, &suspects, site);
        let has_rule = self.attacks.get(&(slot, false)).is_some_and(|attack| {
            let mut rules = attack.fingerprints.iter().filter(|rule| !rule.is_pool_ceiling());
            rules.any(|rule| rule.class == class && rule.expires == now + self.hold)
        });
        let is_flood = hits_unleased || has_rule || !rules.is_empty();
        let Some(began) = self.persists(slot, class, meter, is_flood, now) else { return false };

        let attack = self.raise(slot, class, began, now);
        rules.into_iter().for_each(|rule| attack.add(rule));
        attack.describe(class, &suspects, Some(rate.packets * share), now);
        true
    }
}

/// A pool's rules apply to all its machines. This keeps those that can do their real clients no harm, and confines
/// them to the pool's addresses.
pub(super) fn fit_to_pool(
    rules: &mut Vec<Fingerprint>,
    slot: u32,
    suspects: &[ParsedSample],
    site: &impl Site,
) {
    let is_harmless = |class| matches!(class, Class::Amplifier | Class::Fragment) && !site.lacks_flows(slot);
    rules.retain(|rule| rule.remedy == Remedy::Drop || is_harmless(rule.class));
    if let Some(pool) = suspects.first().and_then(|seen| site.pool_of(seen.features.get(Field::LOCAL))) {
        rules.iter_mut().for_each(|rule| rule.pattern.confine_to(pool));
    }
}
