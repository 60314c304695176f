//! The reports of attacks, kept until the API has them.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use glacis_detect::{Attack, Network, Port, Ranking};
use glacis_model::{
    breakdown::{AttackMode, Breakdown, MAX_ADDRESSES, MAX_TOP, PortCount, PrefixCount, Transport},
    rule::Direction,
};
use glacis_packet::{
    cell,
    maps::{ROUTER_SLOT, Sample},
    packet::TCP,
    reason::{Reason, job},
};
use glacis_wire::{
    attack::{AttackReport, AttackRule},
    counters::Volume,
};
use ipnet::IpNet;
use pcap_file::pcap::{PcapPacket, PcapWriter};
use tracing::{info, warn};

use crate::{
    clock::Now,
    kernel::tables::Tables,
    report::counters::Counts,
    sync::{rule_table, slots::SlotHolder},
};

const MOST_RULES_REPORTED: usize = 64;
/// Should the API and the disk both be away for long, the oldest reports give way.
const MOST_ENDED: usize = 2000;

struct Ongoing {
    id: u64,
    holder: Option<SlotHolder>,
    /// The slot's drops before the attack. It wraps below zero when the counters start again during one.
    baseline: Volume,
    mode: AttackMode,
    rules: BTreeMap<String, AttackRule>,
    /// What all its rules have dropped. Their counters also count what they pass in monitor mode.
    by_rules: Volume,
    /// The counters of each of its rules at the last tick, by the rule's place.
    counted: HashMap<u32, Volume>,
    /// What has been dropped at the machines that a pool's flood hits, and each one's count at the last tick.
    at_targets: Volume,
    counted_at_targets: HashMap<u32, Volume>,
}

impl Ongoing {
    fn new(tables: &Tables, slot: u32, id: u64, baseline: Volume) -> Self {
        Self {
            id,
            holder: SlotHolder::of(tables, slot),
            baseline,
            mode: mode_of(tables, slot),
            rules: BTreeMap::new(),
            by_rules: Volume::default(),
            counted: HashMap::new(),
            at_targets: Volume::default(),
            counted_at_targets: HashMap::new(),
        }
    }

    /// A flood at the router itself is reported as one at a prefix: the address that was hit most at first.
    fn name_own_address(&mut self, attack: &Attack) {
        if attack.slot == ROUTER_SLOT && self.holder.is_none() {
            self.holder =
                prefixes(attack.tally.addresses.all().take(1)).pop().map(|hit| SlotHolder::Pool(hit.prefix));
        }
    }

    /// Leaves in the maps what a later daemon needs to go on with an inbound attack.
    fn save(&self, tables: &Tables, slot: u32, began: u64) {
        let values = [self.id, began, self.baseline.packets, self.baseline.bytes];
        tables.record(slot).attack.iter().zip(values).for_each(|(word, value)| word.set(value));
    }
}

#[derive(Default)]
pub(crate) struct Attacks {
    ongoing: HashMap<(u32, bool), Ongoing>,
    ended: VecDeque<AttackReport>,
    /// How many attacks have begun, inbound and outbound.
    pub begun: [u64; 2],
    /// An attack has begun or ended since the reporter last cleared this.
    pub has_news: bool,
}

fn total<'a>(counters: impl Iterator<Item = &'a cell::Volume>) -> Volume {
    let mut total = Volume::default();
    counters
        .for_each(|counted| total += Volume { packets: counted.packets.get(), bytes: counted.bytes.get() });
    total
}

/// What has been dropped for a slot. For an `outbound` attack that is the openings over its limit, which have no count
/// of bytes.
fn filtered(tables: &Tables, slot: u32, outbound: bool) -> Volume {
    if outbound {
        return Volume {
            packets: Counts::read(tables, slot).dropped[Reason::OutboundFlood as usize],
            bytes: 0,
        };
    }
    total(tables.counters_of(slot).map(|counters| &counters.filtered))
}

/// Applies `operation` to the packets of the two, and to their bytes.
fn pairwise(one: Volume, other: Volume, operation: fn(u64, u64) -> u64) -> Volume {
    Volume { packets: operation(one.packets, other.packets), bytes: operation(one.bytes, other.bytes) }
}

fn mode_of(tables: &Tables, slot: u32) -> AttackMode {
    if tables.slot_config(slot).monitor.get() & job::DDOS == 0 {
        AttackMode::Enforce
    } else {
        AttackMode::Monitor
    }
}

fn label(holder: Option<&SlotHolder>) -> String {
    match holder {
        Some(SlotHolder::Lease(id)) => format!("lease {id}"),
        Some(SlotHolder::Pool(prefix)) => format!("prefix {prefix}"),
        None => "a vacant slot".to_owned(),
    }
}

impl Attacks {
    /// Goes on with the report that an earlier daemon began, if the record has one.
    pub(crate) fn resume(&mut self, tables: &Tables, attack: &mut Attack) {
        let [id, began, packets, bytes] = tables.record(attack.slot).attack.each_ref().map(|word| word.get());
        if id != 0 {
            attack.began = began;
            let ongoing = Ongoing::new(tables, attack.slot, id, Volume { packets, bytes });
            self.ongoing.insert((attack.slot, false), ongoing);
        }
    }

    /// Carries the drops of the attacks under way from the `old` maps to `new` ones, whose counters start at zero.
    pub(crate) fn change_maps(&mut self, old: &Tables, new: &Tables) {
        for (&(slot, outbound), ongoing) in &mut self.ongoing {
            ongoing.baseline = pairwise(ongoing.baseline, filtered(old, slot, outbound), u64::wrapping_sub);
            ongoing.counted.clear();
            ongoing.counted_at_targets.clear();
            if !outbound {
                ongoing.save(new, slot, old.record(slot).attack[1].get());
            }
        }
    }

    /// Keeps up with an attack whose fingerprints are at `places`.
    pub(crate) fn follow(&mut self, tables: &Tables, attack: &Attack, places: &[u32], now: Now) {
        let ongoing = self.ongoing.entry((attack.slot, attack.outbound)).or_insert_with(|| {
            let id = rand::random::<u64>() | 1;
            let mut ongoing =
                Ongoing::new(tables, attack.slot, id, filtered(tables, attack.slot, attack.outbound));
            ongoing.name_own_address(attack);
            let (vectors, way) = (&attack.vectors, if attack.outbound { "from" } else { "at" });
            warn!(id = %format!("{id:016x}"), ?vectors, "a flood {way} {}", label(ongoing.holder.as_ref()));
            if !attack.outbound {
                ongoing.save(tables, attack.slot, attack.began);
            }
            self.begun[usize::from(attack.outbound)] += 1;
            self.has_news = true;
            ongoing
        });
        ongoing.name_own_address(attack);
        let mode = mode_of(tables, attack.slot);
        // An attack is followed until the router stands down, and what the mode is by then changes nothing.
        if attack.last_seen == now.ms {
            ongoing.mode = ongoing.mode.and(Some(mode));
        }
        let targets = attack.targets.keys().filter(|(slot, _)| *slot != attack.slot);
        let counted = targets.map(|(slot, _)| (*slot, filtered(tables, *slot, false))).collect();
        for (slot, before) in std::mem::replace(&mut ongoing.counted_at_targets, counted) {
            let counted = ongoing.counted_at_targets.get(&slot).copied().unwrap_or_default();
            ongoing.at_targets += pairwise(counted, before, u64::saturating_sub);
        }
        ongoing.counted.retain(|index, _| places.contains(index));
        for &index in places {
            let rule = &tables.global().rules[index as usize];
            let id = rule_table::name_of(rule);
            if ongoing.rules.len() < MOST_RULES_REPORTED && !ongoing.rules.contains_key(&id) {
                let text = rule_table::text_of(rule);
                info!(rule = %id, "for {}: {text}", label(ongoing.holder.as_ref()));
                let (action, installed_at) = (rule_table::action_of(rule), now.wall_at(rule.installed.get()));
                ongoing.rules.insert(
                    id.clone(),
                    AttackRule { id: id.clone(), action, text, installed_at, dropped_packets: 0 },
                );
            }
            let counted = total(tables.counters_of_rule(index).map(|counters| &counters.volume));
            let before = ongoing.counted.insert(index, counted).unwrap_or_default();
            if mode == AttackMode::Enforce {
                let dropped = pairwise(counted, before, u64::saturating_sub);
                ongoing.by_rules += dropped;
                ongoing.rules.entry(id).and_modify(|rule| rule.dropped_packets += dropped.packets);
            }
        }
    }

    pub(crate) fn end(&mut self, tables: &Tables, attack: &Attack, now: Now) {
        if let Some(mut report) = self.report(tables, attack, now) {
            info!(id = %report.id, dropped = report.dropped_packets, "the flood is over");
            report.ended_at = Some(now.wall_at(attack.last_seen));
            if self.ended.len() == MOST_ENDED {
                self.ended.pop_front();
            }
            self.ended.push_back(report);
        }
        if !attack.outbound {
            tables.record(attack.slot).attack[0].set(0);
        }
        self.ongoing.remove(&(attack.slot, attack.outbound));
        self.has_news = true;
    }

    pub(crate) fn ended(&self) -> impl Iterator<Item = &AttackReport> {
        self.ended.iter()
    }

    pub(crate) fn delivered(&mut self, report: &AttackReport) {
        if report.ended_at.is_some() {
            self.ended.retain(|held| held.id != report.id);
        }
    }

    /// The router's name is left for the sender to fill in.
    pub(crate) fn report(&self, tables: &Tables, attack: &Attack, now: Now) -> Option<AttackReport> {
        let ongoing = self.ongoing.get(&(attack.slot, attack.outbound))?;
        let (lease, pool) = match ongoing.holder.clone()? {
            SlotHolder::Lease(id) => (Some(id), None),
            SlotHolder::Pool(prefix) => (None, Some(prefix)),
        };
        let at_slot =
            pairwise(filtered(tables, attack.slot, attack.outbound), ongoing.baseline, u64::wrapping_sub);
        // A pool's rules also drop at its machines.
        let dropped =
            pairwise(pairwise(at_slot, ongoing.at_targets, u64::wrapping_add), ongoing.by_rules, u64::max);
        let tally = &attack.tally;
        let mut rules: Vec<_> = ongoing.rules.values().cloned().collect();
        rules.sort_by_key(|rule| rule.installed_at);
        Some(AttackReport {
            id: format!("{:016x}", ongoing.id),
            router: String::new(),
            lease,
            pool,
            direction: if attack.outbound { Direction::Outbound } else { Direction::Inbound },
            started_at: now.wall_at(attack.began),
            ended_at: None,
            reported_at: now.wall,
            vectors: attack.vectors.iter().map(|&vector| vector.to_owned()).collect(),
            peak_packets_per_second: attack.peak.packets as u64,
            peak_bits_per_second: attack.peak.bits as u64,
            dropped_packets: dropped.packets,
            breakdown: Breakdown {
                mode: Some(ongoing.mode),
                dropped_bytes: (!attack.outbound).then_some(dropped.bytes),
                addresses: prefixes(tally.addresses.all().take(MAX_ADDRESSES)),
                top_networks: prefixes(tally.networks.top().take(MAX_TOP)),
                top_source_ports: top_ports(&tally.source_ports),
                top_destination_ports: top_ports(&tally.destination_ports),
            },
            rules,
            sample: pcap(attack.evidence.values().flatten().collect(), now)
                .map(hex::encode)
                .unwrap_or_default(),
        })
    }
}

fn prefixes(counts: impl Iterator<Item = (Network, u64)>) -> Vec<PrefixCount> {
    let count = |((address, length), packets)| {
        Some(PrefixCount { prefix: IpNet::new(address, length).ok()?, packets })
    };
    counts.filter_map(count).collect()
}

fn top_ports(ranking: &Ranking<Port>) -> Vec<PortCount> {
    let count = |((protocol, port), packets)| {
        let protocol = if u32::from(protocol) == TCP { Transport::Tcp } else { Transport::Udp };
        PortCount { protocol, port, packets }
    };
    ranking.top().take(MAX_TOP).map(count).collect()
}

fn pcap(mut samples: Vec<&Sample>, now: Now) -> Option<Vec<u8>> {
    samples.sort_by_key(|sample| sample.time);
    samples.first()?;
    let mut writer = PcapWriter::new(Vec::new()).ok()?;
    for sample in samples {
        let time = Duration::try_from(now.wall_at(sample.time).as_duration()).unwrap_or_default();
        let bytes = sample.bytes.get(..sample.captured as usize)?;
        writer.write_packet(&PcapPacket::new(time, sample.frame_length, bytes).ok()?).ok()?;
    }
    Some(writer.into_inner())
}
