//! What the engine tells the site's other routers, and what it does with what they say.

use std::collections::{BTreeMap, HashMap};

use glacis_detect::Load;
use glacis_packet::{
    flow::{Flow, FlowBucket, tick},
    maps::FlowUpdate,
    recent,
};

use super::wire::{LeaseLoad, Message};
use crate::{Engine, HostRun, Now, sync::slots::SlotHolder};

/// For how many milliseconds a peer's word holds.
const FRESH: u64 = 1_000;
const FLOWS_PER_MESSAGE: usize = 50_000;
const MOST_LOADS: usize = 5_000;
/// Two routers' ticks are not in step, so each copy can seem this much later than its original.
const TICK_SLACK: u32 = 8;

/// A slot, whether the peer is watching it, and its load there.
type SlotLoad = (u32, bool, Load);

/// Until when each peer's last word holds, and the loads in it.
#[derive(Default)]
pub(crate) struct PeerLoads(HashMap<String, (u64, Vec<SlotLoad>)>);

impl PeerLoads {
    /// The peers' loads added up, and whether any of them is watching the slot.
    pub(crate) fn loads(&self, now: u64) -> HashMap<u32, (bool, Load)> {
        let mut sums: HashMap<u32, (bool, Load)> = HashMap::new();
        for &(slot, watched, load) in
            self.0.values().filter(|(until, _)| *until > now).flat_map(|(_, loads)| loads)
        {
            let sum = sums.entry(slot).or_default();
            *sum = (sum.0 || watched, sum.1 + load);
        }
        sums
    }

    pub(crate) fn fresh_peers(&self, now: u64) -> usize {
        self.0.values().filter(|(until, _)| *until > now).count()
    }
}

impl Engine {
    /// What the link's keys come from. Every router of the site has it once it has state.
    pub(crate) fn site_secret(&self) -> Option<Vec<u8>> {
        let settings = self.tables.settings();
        self.tables
            .has_site()
            .then(|| settings.flow_keys.iter().flat_map(|key| key.get().to_be_bytes()).collect())
    }

    fn lease_of(&self, slot: u32) -> Option<String> {
        match SlotHolder::of(&self.tables, slot)? {
            SlotHolder::Lease(id) => Some(id),
            SlotHolder::Pool(_) => None,
        }
    }

    fn flow_messages(
        &self,
        slot: u32,
        flows: impl Iterator<Item = Flow>,
        copy: bool,
        now: Now,
    ) -> Vec<Message> {
        let Some(lease) = self.lease_of(slot) else { return Vec::new() };
        let live = flows.filter(|flow| flow.expiry() > tick(now.ms));
        let flows: Vec<u64> = live.map(|flow| flow.expiring(flow.expiry() - tick(now.ms)).0).collect();
        let message = |flows: &[u64]| Message::Flows { lease: lease.clone(), flows: flows.to_vec(), copy };
        flows.chunks(FLOWS_PER_MESSAGE).map(message).collect()
    }

    pub(crate) fn tell_updates(&self, updates: &[FlowUpdate], now: Now) -> Vec<Message> {
        let (mut flows, mut notes) = (BTreeMap::<u32, Vec<Flow>>::new(), Vec::new());
        for update in updates {
            match update.kind {
                FlowUpdate::FLOW => flows.entry(update.slot).or_default().push(Flow(update.value)),
                _ => notes.push(update.value),
            }
        }
        let flows = flows
            .into_iter()
            .flat_map(|(slot, flows)| self.flow_messages(slot, flows.into_iter(), false, now));
        (!notes.is_empty()).then_some(Message::Notes(notes)).into_iter().chain(flows).collect()
    }

    pub(crate) fn tell_flows(&self, slot: u32, now: Now) -> Vec<Message> {
        self.flow_messages(slot, self.tables.known_flows(slot), true, now)
    }

    pub(crate) fn tell_loads(&self) -> Message {
        let loads = self
            .detector
            .loads()
            .filter_map(|(slot, watched, load)| Some(LeaseLoad::new(self.lease_of(slot)?, watched, load)));
        Message::Loads(loads.take(MOST_LOADS).collect())
    }

    pub(crate) fn hear(&mut self, router: &str, message: Message, now: Now) {
        let (host, settings, tick) = (HostRun::new(&self.tables), self.tables.settings(), tick(now.ms));
        match message {
            Message::Hello { .. } => {}
            Message::Notes(keys) => keys.into_iter().for_each(|key| recent::Key(key).write(&host, now.ms, 0)),
            Message::Flows { lease, flows, copy } => {
                let Some(slot) = self.slots.lease(&lease) else { return };
                for flow in
                    flows.into_iter().map(Flow).map(|flow| flow.expiring(flow.expiry().saturating_add(tick)))
                {
                    let Some(bucket) = FlowBucket::of(&host, settings, slot, flow.0) else { continue };
                    let is_as_late = |(_, held): (_, Flow)| held.expiry() + TICK_SLACK >= flow.expiry();
                    if !(copy && bucket.find(flow.0, now.ms).is_some_and(is_as_late)) {
                        bucket.store(flow, tick);
                    }
                }
            }
            Message::Loads(loads) => {
                let loads =
                    loads.iter().filter_map(|of| Some((self.slots.lease(&of.lease)?, of.watched, of.load())));
                self.heard.0.retain(|_, (until, _)| *until > now.ms);
                self.heard.0.insert(router.to_owned(), (now.ms + FRESH, loads.collect()));
                if self.heard.0.len() >= self.config.peers.len() {
                    settings
                        .peers_fresh_until
                        .set(self.heard.0.values().map(|(until, _)| *until).min().unwrap_or(0));
                }
            }
        }
    }
}
