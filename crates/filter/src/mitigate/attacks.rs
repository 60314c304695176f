//! The reports of attacks, kept until the API has them.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use glacis_detect::Attack;
use glacis_model::{
    attack::{AttackReport, AttackRule},
    rule::Direction,
};
use glacis_packet::maps::Sample;
use pcap_file::pcap::{PcapPacket, PcapWriter};
use tracing::{info, warn};

use crate::{
    clock::Now,
    kernel::tables::Tables,
    sync::{rule_table, slots::SlotHolder},
};

const MOST_RULES_REPORTED: usize = 64;
/// Should the API and the disk both be away for long, the oldest reports give way.
const MOST_ENDED: usize = 2000;

struct Ongoing {
    id: u64,
    holder: Option<SlotHolder>,
    /// The slot's drops before the attack. It wraps below zero when the counters start again during one.
    baseline: u64,
    rules: BTreeMap<String, AttackRule>,
    /// What each rule had dropped when the counters last started again.
    carried: HashMap<String, u64>,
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

fn filtered_packets(tables: &Tables, slot: u32) -> u64 {
    tables.counters_of(slot).map(|counters| counters.filtered.packets.get()).sum()
}

fn label(holder: Option<&SlotHolder>) -> String {
    match holder {
        Some(SlotHolder::Lease(id)) => format!("lease {id}"),
        Some(SlotHolder::Pool(prefix)) => format!("pool {prefix}"),
        None => "a vacant slot".to_owned(),
    }
}

impl Attacks {
    /// Goes on with the report that an earlier daemon began, if the record has one.
    pub(crate) fn resume(&mut self, tables: &Tables, attack: &mut Attack) {
        let [id, began, baseline] = tables.record(attack.slot).attack.each_ref().map(|word| word.get());
        if id != 0 {
            attack.began = began;
            let ongoing = Ongoing {
                id,
                holder: SlotHolder::of(tables, attack.slot),
                baseline,
                rules: BTreeMap::new(),
                carried: HashMap::new(),
            };
            self.ongoing.insert((attack.slot, false), ongoing);
        }
    }

    /// Carries the drops of the attacks under way from the `old` maps to `new` ones, whose counters start at zero.
    pub(crate) fn change_maps(&mut self, old: &Tables, new: &Tables) {
        for (&(slot, outbound), ongoing) in &mut self.ongoing {
            ongoing.baseline = ongoing.baseline.wrapping_sub(filtered_packets(old, slot));
            ongoing.carried =
                ongoing.rules.iter().map(|(id, rule)| (id.clone(), rule.dropped_packets)).collect();
            if !outbound {
                let values = [ongoing.id, old.record(slot).attack[1].get(), ongoing.baseline];
                new.record(slot).attack.iter().zip(values).for_each(|(word, value)| word.set(value));
            }
        }
    }

    /// Keeps up with an attack whose fingerprints are at `places`.
    pub(crate) fn follow(&mut self, tables: &Tables, attack: &Attack, places: &[u32], now: Now) {
        let ongoing = self.ongoing.entry((attack.slot, attack.outbound)).or_insert_with(|| {
            let (id, baseline) = (rand::random::<u64>() | 1, filtered_packets(tables, attack.slot));
            let holder = SlotHolder::of(tables, attack.slot);
            let (vectors, way) = (&attack.vectors, if attack.outbound { "from" } else { "at" });
            warn!(id = %format!("{id:016x}"), ?vectors, "a flood {way} {}", label(holder.as_ref()));
            if !attack.outbound {
                let words = tables.record(attack.slot).attack.iter();
                words.zip([id, attack.began, baseline]).for_each(|(word, value)| word.set(value));
            }
            self.begun[usize::from(attack.outbound)] += 1;
            self.has_news = true;
            Ongoing { id, holder, baseline, rules: BTreeMap::new(), carried: HashMap::new() }
        });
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
            if let Some(reported) = ongoing.rules.get_mut(&id) {
                reported.dropped_packets = reported
                    .dropped_packets
                    .max(ongoing.carried.get(&id).unwrap_or(&0) + rule_table::packets_of(tables, index));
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
        let at_slot = filtered_packets(tables, attack.slot).wrapping_sub(ongoing.baseline);
        // A pool's rules also drop at its machines.
        let by_rules = ongoing.rules.values().map(|rule| rule.dropped_packets).sum();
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
            dropped_packets: if attack.outbound { 0 } else { at_slot.max(by_rules) },
            rules,
            sample: pcap(&attack.evidence, now).map(hex::encode).unwrap_or_default(),
        })
    }
}

fn pcap(samples: &[Sample], now: Now) -> Option<Vec<u8>> {
    let mut samples: Vec<&Sample> = samples.iter().collect();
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
