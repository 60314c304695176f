//! Floods that are too thin at each machine to show there.

use glacis_packet::{
    class::Class,
    rule::{Features, Field},
};

use super::{Detector, fewest};
use crate::{
    attack::Remedy,
    meter::{Meter, ParsedSample},
    site::Site,
    vector,
};

impl Detector {
    /// Says whether one class of a pool's traffic is a flood, and responds if so.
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
        let harmless = matches!(class, Class::Amplifier | Class::Fragment) && !site.lacks_flows();
        rules.retain(|rule| rule.remedy == Remedy::Drop || harmless);
        let has_rule = self.attacks.get(&(slot, false)).is_some_and(|attack| {
            attack.fingerprints.iter().any(|rule| rule.class == class && rule.expires == now + self.hold)
        });
        let is_flood = hits_unleased || has_rule || !rules.is_empty();
        let Some(began) = self.persists(slot, class, meter, is_flood, now) else { return false };

        let attack = self.raise(slot, class, began, now);
        let pool = suspects.first().and_then(|seen| site.pool_of(seen.features.get(Field::LOCAL)));
        for mut rule in rules {
            // A machine can have addresses in other pools too.
            if let Some(pool) = pool {
                rule.pattern.fix(Field::LOCAL.leading(pool.bits), pool.network.hi >> (64 - pool.bits));
            }
            attack.add(rule);
        }
        let features: Vec<Features> = suspects.iter().map(|seen| seen.features).collect();
        attack.record(vector::names(class, &features), suspects.iter().map(|seen| &seen.sample));
        true
    }
}
