//! What the engine tells the site's other routers, and what it does with what they say.

use std::{collections::BTreeMap, ops::Range};

use glacis_packet::{
    class::Class,
    flow::{Flow, state, tick},
    maps::FlowUpdate,
    recent::EventKey,
    spot_check,
};

use super::wire::{LeaseLoad, Message};
use crate::{
    clock::Now,
    engine::Engine,
    kernel::{host_run::HostRun, tables::Tables},
    sync::slots::SlotHolder,
};

const FLOWS_PER_MESSAGE: usize = 50_000;
const MOST_LOADS: usize = 5_000;
/// The copy of the shared flow table is made this many buckets at a time, each under the engine's lock.
const BUCKETS_AT_ONCE: u32 = 4096;

/// A part of the flow tables that a peer is still to get a copy of.
pub(crate) enum Uncopied {
    Own(u32),
    Shared(Range<u32>),
}

impl Engine {
    /// The secret from which the peers' link derives its keys. Every router of the site has it once it has state.
    pub(crate) fn site_secret(&self) -> Option<Vec<u8>> {
        let settings = self.tables.settings();
        self.tables.has_site().then(|| settings.key().get().into_iter().flat_map(u64::to_be_bytes).collect())
    }

    fn lease_of(&self, slot: u32) -> Option<String> {
        match SlotHolder::of(&self.tables, slot)? {
            SlotHolder::Lease(id) => Some(id),
            SlotHolder::Pool(_) => None,
        }
    }

    /// One message or more for each lease that has any of these flows, which come with their slots.
    fn flow_messages(&self, flows: impl Iterator<Item = (u32, Flow)>, copy: bool, tick: u32) -> Vec<Message> {
        let mut by_slot = BTreeMap::<u32, Vec<Flow>>::new();
        flows
            .filter(|(_, flow)| flow.is_live(tick))
            .for_each(|(slot, flow)| by_slot.entry(slot).or_default().push(flow));
        let mut messages = Vec::new();
        for (lease, flows) in
            by_slot.into_iter().filter_map(|(slot, flows)| Some((self.lease_of(slot)?, flows)))
        {
            for flows in flows.chunks(FLOWS_PER_MESSAGE) {
                let (flows, tag_ends) = flows.iter().map(|flow| to_wire(*flow, tick)).unzip();
                messages.push(Message::Flows { lease: lease.clone(), flows, tag_ends, copy });
            }
        }
        messages
    }

    pub(crate) fn tell_updates(&self, updates: &[FlowUpdate], now: Now) -> Vec<Message> {
        let (flows, events): (Vec<&FlowUpdate>, Vec<_>) =
            updates.iter().partition(|update| update.kind == FlowUpdate::FLOW);
        let events =
            (!events.is_empty()).then(|| Message::Events(events.iter().map(|event| event.value).collect()));
        let flows = flows.iter().map(|update| (update.slot, Flow(update.value)));
        events.into_iter().chain(self.flow_messages(flows, false, tick(now.ms))).collect()
    }

    /// The parts of a whole copy of the flow tables.
    pub(crate) fn parts_to_copy(&self, now: Now) -> Vec<Uncopied> {
        let shared = self.tables.shared_buckets_in_use(tick(now.ms));
        let starts = shared.clone().step_by(BUCKETS_AT_ONCE as usize);
        let shared = starts.map(|start| Uncopied::Shared(start..shared.end.min(start + BUCKETS_AT_ONCE)));
        shared.chain(self.slots.leases().map(|(_, slot)| Uncopied::Own(slot))).collect()
    }

    pub(crate) fn tell_flows(&self, part: Uncopied, now: Now) -> Vec<Message> {
        let tick = tick(now.ms);
        match part {
            Uncopied::Own(slot) => {
                self.flow_messages(self.tables.own_flows(slot, tick).map(|flow| (slot, flow)), true, tick)
            }
            Uncopied::Shared(buckets) => {
                self.flow_messages(self.tables.spilled_flows(buckets, tick), true, tick)
            }
        }
    }

    pub(crate) fn tell_loads(&self) -> Message {
        let loads = self
            .detector
            .loads()
            .filter_map(|(slot, watched, load)| Some(LeaseLoad::new(self.lease_of(slot)?, watched, load)));
        Message::Loads(loads.take(MOST_LOADS).collect())
    }

    /// Acts on a peer's message, given as its decrypted text, and says whether this version understands it.
    pub fn hear_text(&mut self, router: &str, text: &[u8], now: Now) -> bool {
        Message::parse(text).map(|message| self.hear(router, message, now)).is_some()
    }

    pub(crate) fn hear(&mut self, router: &str, message: Message, now: Now) {
        let (tables, settings, tick) = (&self.tables, self.tables.settings(), tick(now.ms));
        match message {
            Message::Hello { .. } => {}
            Message::Events(keys) => {
                keys.into_iter()
                    .map(EventKey)
                    .for_each(|key| tables.recent[key.bucket() as usize].write(key, now.ms, 0));
            }
            Message::Flows { lease, flows, tag_ends, copy } => {
                let Some(slot) = self.slots.lease(&lease) else { return };
                let store = if copy { Tables::merge_flow } else { Tables::store_flow };
                for (word, tag_end) in flows.into_iter().zip(tag_ends.into_iter().chain(std::iter::repeat(0)))
                {
                    let flow = from_wire(word, tag_end, tick);
                    store(tables, slot, flow, tick);
                    // Its reply may come through this router. An entry does not say whether its flow is TCP.
                    if matches!(flow.state(), state::OPENED | state::ANSWERED) {
                        spot_check::expect(&HostRun::new(tables), settings, slot, Class::Udp, now.ms);
                    }
                }
            }
            Message::Loads(loads) => {
                let loads =
                    loads.iter().filter_map(|of| Some((self.slots.lease(&of.lease)?, of.watched, of.load())));
                self.peer_loads.insert(router, loads.collect(), now.ms);
                if let Some(until) = self.peer_loads.complete_until(self.config.peers.len()) {
                    settings.peers_fresh_until.set(until);
                }
            }
        }
    }
}

fn to_wire(flow: Flow, tick: u32) -> (u64, u16) {
    let short_tag = flow.tag() % (1 << Flow::SHORT_TAG_BITS);
    let word =
        u64::from(flow.ticks_left(tick)) << 32 | u64::from(flow.state() << Flow::SHORT_TAG_BITS) | short_tag;
    (word, (flow.tag() >> Flow::SHORT_TAG_BITS) as u16)
}

fn from_wire(word: u64, tag_end: u16, tick: u32) -> Flow {
    let short = Flow::from_short(word);
    let tag = short.tag() | u64::from(tag_end) << Flow::SHORT_TAG_BITS;
    Flow::new(tag, short.state(), tick.wrapping_add((word >> 32) as u32))
}
