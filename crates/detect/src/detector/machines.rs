//! Floods at one machine, or at the router's own addresses.

use glacis_packet::{class::Class, surge};

use super::{Detector, fewest, pools::fit_to_pool};
use crate::{
    attack::{Attack, Fingerprint},
    fingerprint::FEWEST_SAMPLES,
    limits::Throughput,
    meter::{Load, Meter, ParsedSample},
    site::Site,
};

/// The kernel must have kept up an alarm of its own for this many milliseconds before a rule is made between ticks.
const SURGE_LASTS: u64 = 40;
/// Such a rule lasts this many milliseconds, unless the ticks find that the flood goes on.
const UNTIL_MEASURED: u64 = 500;

impl Detector {
    /// Makes rules for the floods against which the kernel has raised an alarm by itself, without waiting for the
    /// ticks that would measure them. To be called often between ticks. Says whether it has made any.
    pub fn hasten(&mut self, now: u64, site: &impl Site) -> bool {
        let (mut meters, mut has_acted) = (std::mem::take(&mut self.meters), false);
        for key @ (slot, class) in std::mem::take(&mut self.busy) {
            let alarm = site.alarm(slot, class);
            let is_surge = alarm.end > now && alarm.end >= alarm.start + surge::HOLD + SURGE_LASTS;
            let is_known =
                self.attacks.get(&(slot, false)).is_some_and(|attack| attack.alarms.contains_key(&class));
            if !is_surge || is_known || (site.lacks_flows(slot) && class.holds_replies()) {
                continue;
            }
            let Some(meter) = meters.get_mut(key) else { continue };
            let suspects = meter.without_streams(false).0.into_iter().copied();
            let suspects: Vec<_> = suspects.filter(|seen| seen.sample.time >= alarm.start).collect();
            let (fewest, limits) = ((suspects.len() / 4).max(FEWEST_SAMPLES), site.limits(slot, class));
            let mut rules = self.fingerprints(slot, class, &suspects, fewest, &limits, now);
            if site.port_gbps(slot) == 0 {
                fit_to_pool(&mut rules, slot, &suspects, site);
            }
            if !rules.is_empty() {
                let (began, expires) = (alarm.start, now + UNTIL_MEASURED);
                let attack = self.attacks.entry((slot, false)).or_insert_with(|| Attack {
                    slot,
                    began,
                    is_provisional: true,
                    ..Attack::default()
                });
                attack.raise(class, now, expires);
                rules.into_iter().for_each(|rule| attack.add(Fingerprint { expires, ..rule }));
                attack.describe(class, &suspects, None, now);
                has_acted = true;
            }
        }
        self.meters = meters;
        has_acted
    }

    /// Says whether one class of a machine's traffic is a flood, and responds if so.
    pub(super) fn judge(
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
        let own = self.own_rate(slot, class).times(share);
        let attack = self.raise(slot, class, began, now);
        rules.into_iter().for_each(|rule| attack.add(rule));
        attack.describe(class, &suspects, Some(own.packets), now);
        self.report_neighbours(class, &suspects, own, began, now, site);
        true
    }
}
