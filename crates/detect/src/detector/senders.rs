//! Floods and scans that come from the site's own machines.

use std::collections::BTreeMap;

use glacis_packet::{
    class::Class,
    rule::{Features, Field},
};

use super::Detector;
use crate::{
    fingerprint::FEWEST_SAMPLES,
    limits::Throughput,
    meter::{Load, Meter, ParsedSample},
    site::Site,
    vector,
};

impl Detector {
    /// Reports each of the site's own machines that has a tenth or more of a flood, whose whole `rate` is given.
    pub(super) fn report_neighbours(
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
            let rate = rate.times(sent.len() as f64 / suspects.len() as f64);
            attack.peak = attack.peak.max(rate);
            // The sender's report sees each packet from the other end.
            let sent: Vec<_> =
                sent.iter().filter_map(|seen| ParsedSample::parse(&seen.sample, outbound)).collect();
            attack.describe(class, &sent, Some(rate.packets), now);
        }
    }

    /// Says whether one class of what a machine sends is a flood or a scan, and limits its openings if so.
    pub(super) fn judge_sender(
        &mut self,
        slot: u32,
        class: Class,
        meter: &mut Meter,
        load: &Load,
        now: u64,
        site: &impl Site,
    ) -> bool {
        let (limits, mut unanswered) = (site.limits(slot, class), load.unanswered(class));
        if class == Class::OutboundDatagram {
            // A service's answers look like openings here if the requests came through another router. And while that
            // router is silent, neither requests nor replies can be counted.
            let at_peers = site.peer_load(slot).unwrap_or_default();
            let classes = Class::ALL.into_iter().filter(|class| class.is_answerable());
            let requests: f64 = classes.map(|class| at_peers.offered[class as usize].packets).sum();
            unanswered.packets =
                if site.lacks_flows(slot) { 0.0 } else { unanswered.packets - 2.0 * requests };
        }
        // What the limit drops cannot be answered, so a machine is let go once most of what does leave is.
        let is_answered =
            site.alarm(slot, class).end > now && load.connected * 2.0 >= limits.alarm_ceiling.packets;
        let is_flood = unanswered.reaches(limits.flood);
        let is_scan = unanswered.reaches(limits.alarm_ceiling) && meter.is_scan();
        let Some(began) = self.persists(slot, class, meter, (is_flood || is_scan) && !is_answered, now)
        else {
            return false;
        };
        let (until, rate) = (now + self.hold, self.own_rate(slot, class));
        let attack = self.raise(slot, class, began, now);
        attack.tally.add(class, &Vec::from_iter(meter.samples().copied()), rate.packets, now);
        if class == Class::OutboundSyn || meter.is_of_many_flows() {
            attack.hold(slot, class, now, until);
        }
        let features: Vec<Features> = meter.samples().map(|seen| seen.features).collect();
        let vectors = vector::names(class, &features).filter(|_| is_flood).chain(is_scan.then_some("scan"));
        attack.record(vectors, meter.samples().rev().map(|seen| &seen.sample));
        true
    }
}
