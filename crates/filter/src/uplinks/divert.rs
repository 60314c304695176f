//! Decides which pools go to a scrubbing service, and for how long. No I/O.

use std::collections::BTreeSet;

use glacis_detect::Attack;
use glacis_packet::{Captured, Link, packet::Packet};
use ipnet::IpNet;

use super::{config::DivertConfig, flowspec::safety::Site, holds::Holds};
use crate::sync::slots::SlotHolder;

/// A flood that has never reached one part in so many of the saturated uplink is not what fills it.
const LEAST_PART: u64 = 20;
/// An attack outlasts its flood by the stand-down, and counts here only if the flood was seen within this many ms.
const STILL_ON: u64 = 2000;

pub(super) struct Diversions {
    after: u64,
    saturated_since: Option<u64>,
    /// Each pool, with the lease or pool whose flood it is diverted for.
    holds: Holds<IpNet, SlotHolder>,
}

impl Diversions {
    pub(super) fn new(config: &DivertConfig) -> Self {
        let after = u64::from(config.after_seconds) * 1000;
        Self { after, saturated_since: None, holds: Holds::new(config.hold_seconds) }
    }

    /// To be called about once a second. `saturated_bps` is the capacity of a saturated uplink, if there is one.
    pub(super) fn update(&mut self, site: &Site<'_>, saturated_bps: Option<u64>) -> BTreeSet<IpNet> {
        let now = site.now;
        // A flood does not end with its victim's lease, but monitor mode does end a diversion.
        self.holds.sweep(now, |pool, victim| {
            let pool = SlotHolder::Pool(*pool);
            site.enforces(if victim.is_in(site.desired) { victim } else { &pool })
        });
        self.saturated_since = saturated_bps.and(self.saturated_since.or(Some(now)));
        if let Some((capacity, since)) = saturated_bps.zip(self.saturated_since)
            && now - since >= self.after
        {
            let is_large = |attack: &&Attack| {
                !attack.outbound
                    && attack.last_seen + STILL_ON >= now
                    && attack.peak.bits >= (capacity / LEAST_PART) as f64
            };
            for attack in site.engine.detector.attacks().filter(is_large) {
                let victim = SlotHolder::of(&site.engine.tables, attack.slot);
                let Some(victim) = victim.filter(|victim| site.enforces(victim)) else { continue };
                for pool in pools_hit(attack, site) {
                    if self.holds.renew(&pool, now).is_none() {
                        self.holds.begin(pool, victim.clone(), now);
                    }
                }
            }
        }
        self.holds.iter().map(|(pool, _)| *pool).collect()
    }
}

/// A lease has addresses in pools of both families, and only the flood's own frames say which are hit.
fn pools_hit(attack: &Attack, site: &Site<'_>) -> BTreeSet<IpNet> {
    let pools = attack.evidence.values().flatten().filter_map(|sample| {
        let mut bytes = sample.bytes;
        let frame =
            Captured { bytes: bytes.get_mut(..sample.captured as usize)?, length: sample.frame_length };
        let packet = Packet::parse(&frame, &Link::parse(&frame)?)?;
        let [from, to] =
            [packet.source, packet.destination].map(|address| site.pool_of(address.to_ip(packet.is_v6())));
        // A flood from one of the site's own machines crosses no uplink.
        to.filter(|_| from.is_none())
    });
    pools.collect()
}
