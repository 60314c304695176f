//! What the kernel does with one address, read from the pinned maps. It needs neither the daemon nor the API.

use std::{fmt, net::IpAddr, path::Path, time::Duration};

use glacis_model::{
    mac::Mac,
    rule::{Action, Direction},
};
use glacis_packet::{
    addr::Addr,
    ceiling::Rate,
    flow::tick,
    maps::ROUTER_SLOT,
    owner::{AddressOwner, Kind, PrefixKey},
    reason::Reason,
    rule::{ListKind, RuleList},
};
use glacis_wire::{
    counters::{Traffic, Volume},
    filter_state::Mode,
    router_status::JobModes,
};
use ipnet::IpNet;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    clock::Now,
    config::Config,
    error::Error,
    kernel::{host_run::HostRun, links, pins, tables::Tables},
    report::{
        counters::Counts,
        status::{job_modes, router_mode},
        whereabouts::LearntView,
    },
    sync::{owner_cache, rule_table, slots::SlotHolder},
    uplinks::flowspec::lifts::LiftFiles,
};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub address: IpAddr,
    /// `lease`, `pool`, `operator`, `bogon` or `stranger`.
    pub holder: &'static str,
    /// Null also for a lease that found no room in the maps.
    pub lease: Option<String>,
    pub pool: Option<IpNet>,
    pub port_gbps: Option<u32>,
    /// Without it, sources are not checked.
    pub has_site: bool,
    /// On a router with peers: whether it has all their flows. If not, unknown replies have a wide ceiling.
    pub hears_peers: Option<bool>,
    pub smtp_open: bool,
    pub suspended: bool,
    pub router_mode: Mode,
    pub modes: JobModes,
    /// The config's interfaces that the filter is not attached to.
    pub unfiltered_interfaces: Vec<String>,
    pub vlan: Option<u32>,
    pub macs: Vec<Mac>,
    /// What the router's routes and neighbours say of a lease's machine.
    pub learnt: Option<LearntView>,
    pub flows: FlowView,
    pub ceilings: Vec<CeilingView>,
    pub alarms: Vec<AlarmView>,
    pub rules: Vec<RuleView>,
    /// These counters are of all the holder's addresses, since the maps were made.
    pub drops: Vec<DropView>,
    pub ipv4: Traffic,
    pub ipv6: Traffic,
    pub filtered: Volume,
}

/// The holder's established flows.
#[derive(Debug, Serialize)]
pub struct FlowView {
    /// How many its own table has.
    pub own: usize,
    /// How many the shared table had when the daemon last counted them, some seconds ago.
    pub shared: u32,
    /// Whether it has its fair share of a crowded shared table, and gets no more.
    pub at_quota: bool,
    /// How often an established flow has found no room, since the maps were made.
    pub unplaced: u64,
    /// Until then, packets that may belong to those flows pass as if they were known.
    pub unplaced_until: Option<Timestamp>,
}

impl FlowView {
    fn of(tables: &Tables, slot: u32, now: Now) -> Self {
        let (tick, until) = (tick(now.ms), tables.unplaced_until(slot));
        Self {
            own: tables.own_flows(slot, tick).filter(|flow| flow.is_established()).count(),
            shared: tables.record(slot).shared_flows.get(),
            at_quota: tables.slot_config(slot).at_flow_quota.get() != 0,
            unplaced: tables.counters_of(slot).map(|counters| u64::from(counters.unplaced_flows.get())).sum(),
            unplaced_until: (until > tick).then(|| now.wall_at(u64::from(until) << 8)),
        }
    }
}

/// The ceiling that is in force now.
#[derive(Debug, Serialize)]
pub struct CeilingView {
    pub class: &'static str,
    pub packets_per_second: Option<u64>,
    pub bits_per_second: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct AlarmView {
    pub class: &'static str,
    pub since: Timestamp,
    pub until: Timestamp,
}

#[derive(Debug, Serialize)]
pub struct RuleView {
    pub id: String,
    pub automatic: bool,
    pub direction: Direction,
    pub action: Action,
    pub text: String,
    pub installed_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub lifted_until: Option<Timestamp>,
    /// What it has dropped, or allowed, for every address that it applies to.
    pub packets: u64,
}

#[derive(Debug, Serialize)]
pub struct DropView {
    pub reason: &'static str,
    pub meaning: &'static str,
    pub packets: u64,
    /// What would have been dropped, but for monitor mode.
    pub monitored_packets: u64,
    /// To within the few seconds between the daemon's readings.
    pub last_seen: Timestamp,
}

pub fn explain(config: &Config, address: IpAddr) -> Result<Explanation, Error> {
    let explanation = Explanation::of(&pins::current(&config.pin_dir)?, address.to_canonical(), Now::read());
    let interfaces = config.interfaces()?.into_keys();
    let unfiltered_interfaces =
        interfaces.filter(|name| links::mode_on(&config.pin_dir, name).is_none()).collect();
    Ok(Explanation { unfiltered_interfaces, ..explanation })
}

/// Lets what an automatic rule matches be, on this router, for a time. Returns when that ends.
pub fn lift(config: &Config, state_folder: &Path, rule: &str, time: Duration) -> Result<Timestamp, Error> {
    let (tables, now) = (pins::current(&config.pin_dir)?, Now::read());
    let mut automatic = tables
        .global()
        .rules
        .iter()
        .filter(|held| held.identity.get() != 0 && rule_table::class_of(held).is_some());
    let (held, until) =
        (automatic.find(|held| rule_table::name_of(held) == rule), now.plus(time.as_millis() as u64));
    match held {
        Some(held) => held.lifted_until.set(until.ms),
        // A FlowSpec route outlasts its rule.
        None if LiftFiles::new(state_folder).ask(rule, until.wall)? => {}
        None => return Err(Error::NoSuchRule(rule.to_owned())),
    }
    Ok(until.wall)
}

impl Explanation {
    pub fn of(tables: &Tables, address: IpAddr, now: Now) -> Self {
        let owner =
            AddressOwner::of(&HostRun::new(tables), tables.global(), address.into(), address.is_ipv6());
        let (machine, record) = (tables.slot_config(owner.slot()), tables.record(owner.slot()));
        let holders = [
            (Kind::Lease, "lease"),
            (Kind::Pool, "pool"),
            (Kind::Operator, "operator"),
            (Kind::Bogon, "bogon"),
        ];
        // The filter treats the address of a lease without a slot as the operator's. Only the cache tells them apart.
        let is_unplaced =
            owner.is(Kind::Operator) && owner_cache::has_address(tables, Addr::from(address).hi);
        let holder =
            holders.into_iter().find(|(kind, _)| owner.is(*kind)).map_or("stranger", |(_, name)| name);
        let (lease, pool) = match SlotHolder::of(tables, owner.slot()) {
            Some(SlotHolder::Lease(id)) => (Some(id), None),
            Some(SlotHolder::Pool(prefix)) => (None, Some(prefix)),
            None => (None, None),
        };
        let (mut ceilings, mut alarms) = (Vec::new(), Vec::new());
        // The router's slot also counts what it forwards for strangers, which meets no ceiling or rule.
        let own_key = PrefixKey::host(PrefixKey::OWN, address.into(), address.is_ipv6());
        let is_filtered = owner.slot() != ROUTER_SLOT || tables.trie.longest_match(&own_key).is_some();
        for (class, ceiling) in tables.ceilings_of(owner.slot()).filter(|_| is_filtered) {
            let class = class.name();
            let alarmed = ceiling.alarm_until.get() > now.ms;
            if alarmed {
                let [since, until] =
                    [&ceiling.alarm_since, &ceiling.alarm_until].map(|time| now.wall_at(time.get()));
                alarms.push(AlarmView { class, since, until });
            }
            let rate = Rate(if alarmed { ceiling.alarmed.get() } else { ceiling.normal.get() });
            if rate != Rate::default() {
                let (packets_per_second, bits_per_second) =
                    (rate.packets_per_second(), rate.bits_per_second());
                ceilings.push(CeilingView { class, packets_per_second, bits_per_second });
            }
        }
        let counts = Counts::read(tables, owner.slot());
        let drop_view = |reason: Reason| {
            let at = reason as usize;
            let settled = Timestamp::from_second(record.last_counted[at].get().into()).ok();
            let last_seen = settled.filter(|_| !counts.is_ahead_of(record, at)).unwrap_or(now.wall);
            let (packets, monitored_packets) = (counts.dropped[at], counts.monitored[at]);
            DropView {
                reason: reason.name(),
                meaning: reason.meaning(),
                packets,
                monitored_packets,
                last_seen,
            }
        };
        let lists = [
            (ListKind::Inbound, Direction::Inbound),
            (ListKind::Fingerprints, Direction::Inbound),
            (ListKind::Outbound, Direction::Outbound),
        ];
        Self {
            address,
            holder: if is_unplaced { "lease" } else { holder },
            learnt: lease.is_some().then(|| LearntView::of(tables, owner.slot())),
            lease,
            pool,
            port_gbps: Some(record.port_gbps.get()).filter(|gbps| *gbps != 0 && is_filtered),
            has_site: tables.has_site(),
            hears_peers: (tables.settings().has_peers.get() != 0)
                .then(|| tables.settings().peers_fresh_until.get() > now.ms),
            smtp_open: owner.smtp_open(),
            suspended: machine.suspended.get() != 0,
            router_mode: router_mode(machine.monitor.get()),
            unfiltered_interfaces: Vec::new(),
            modes: job_modes(machine.monitor.get()),
            vlan: Some(machine.vlan.get()).filter(|vlan| *vlan != 0),
            macs: machine
                .macs
                .iter()
                .filter(|_| machine.has_registered_macs())
                .map(|word| word.get())
                .filter_map(Mac::from_bits)
                .collect(),
            flows: FlowView::of(tables, owner.slot(), now),
            ceilings,
            alarms,
            rules: lists
                .into_iter()
                .filter(|_| is_filtered)
                .flat_map(|(list, direction)| {
                    rule_views(tables, tables.rule_list(owner.slot(), list), direction, now)
                })
                .collect(),
            drops: Reason::ALL
                .map(drop_view)
                .into_iter()
                .filter(|view| view.packets + view.monitored_packets > 0)
                .collect(),
            ipv4: counts.traffic[0],
            ipv6: counts.traffic[1],
            filtered: counts.filtered,
        }
    }
}

fn rule_views(
    tables: &Tables,
    list: &RuleList,
    direction: Direction,
    now: Now,
) -> impl Iterator<Item = RuleView> {
    list.indices().filter_map(move |index| {
        let rule = tables.global().rules.get(index as usize).filter(|rule| rule.expires.get() > now.ms)?;
        let ahead = |time: u64| (time > now.ms && time != u64::MAX).then(|| now.wall_at(time));
        Some(RuleView {
            id: rule_table::name_of(rule),
            automatic: rule_table::class_of(rule).is_some(),
            direction,
            action: rule_table::action_of(rule),
            text: rule_table::text_of(rule),
            installed_at: now.wall_at(rule.installed.get()),
            expires_at: ahead(rule.expires.get()),
            lifted_until: ahead(rule.lifted_until.get()),
            packets: rule_table::packets_of(tables, index),
        })
    })
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let holder = match (&self.lease, self.pool, self.holder) {
            (Some(lease), ..) => {
                format!("belongs to lease {lease}, on a {} Gbit/s port", self.port_gbps.unwrap_or(0))
            }
            (_, Some(pool), _) => format!("is in pool {pool}, and not leased"),
            (.., "lease") => {
                "belongs to a lease that found no room in the maps: it has no ceilings or rules".to_owned()
            }
            (.., "operator") => "is the operator's own: it has no ceilings, and no machine may send from it but as its own next hop".to_owned(),
            (.., "bogon") => "is a configured bogon: it is dropped as a source".to_owned(),
            _ if self.has_site => "is not of this site: it may not send from a customer port".to_owned(),
            _ => "is unknown: the filter has no state for its site yet".to_owned(),
        };
        writeln!(f, "{} {holder}.", self.address)?;
        for interface in &self.unfiltered_interfaces {
            writeln!(f, "THE FILTER IS NOT ON {interface}: nothing below applies to what arrives there.")?;
        }
        let port_25 = match (self.smtp_open, self.modes.smtp) {
            (true, _) => "is open",
            (false, Mode::Enforce) => "is closed",
            (false, Mode::Monitor) => "is meant to be closed, but mail passes: the job only monitors",
        };
        writeln!(f, "Port 25 {port_25}.")?;
        match (self.suspended, self.router_mode) {
            (true, Mode::Enforce) => writeln!(f, "The lease is suspended: all that it sends is dropped.")?,
            (true, Mode::Monitor) => writeln!(f, "The lease is suspended, but this router only monitors.")?,
            (false, _) => {}
        }
        let jobs = [("ddos", self.modes.ddos), ("smtp", self.modes.smtp), ("source", self.modes.source)];
        let jobs = jobs.map(|(job, mode)| {
            format!("{job} {}", if mode == Mode::Enforce { "enforces" } else { "only monitors" })
        });
        writeln!(f, "Jobs: {}.", jobs.join(", "))?;
        match self.hears_peers {
            Some(true) => writeln!(
                f,
                "This router has peers, so only syn, icmp and icmp_error have a ceiling outside an alarm."
            )?,
            Some(false) => writeln!(
                f,
                "This router does not hear its peers, so only syn, icmp and icmp_error have a ceiling."
            )?,
            None => {}
        }
        if let Some(vlan) = self.vlan {
            writeln!(f, "It must send on VLAN {vlan}.")?;
        }
        if !self.macs.is_empty() {
            writeln!(
                f,
                "It must send from {}.",
                self.macs.iter().map(Mac::to_string).collect::<Vec<_>>().join(" or ")
            )?;
        }
        self.learnt.as_ref().map_or(Ok(()), |learnt| learnt.fmt(f))?;
        let FlowView { own, shared, at_quota, unplaced, unplaced_until } = self.flows;
        if self.lease.is_some() {
            writeln!(f, "It has {own} established flows in its own table, and {shared} in the shared one.")?;
        }
        if at_quota {
            writeln!(f, "The shared table is crowded, and it gets no more of it.")?;
        }
        if let Some(until) = unplaced_until {
            // These maps have not counted what happened in earlier ones, or to the flows that came from a peer.
            let often = if unplaced > 0 { format!("{unplaced} times ") } else { String::new() };
            writeln!(
                f,
                "IT HAS OUTGROWN THE FLOW TABLES: {often}a flow found no room. Until {until:.0}, what may \
                 belong to those flows passes unmeasured, and so may part of a flood. Raise shared_flows."
            )?;
        }
        if !self.ceilings.is_empty() {
            writeln!(f, "\nCeilings on unsolicited traffic")?;
        }
        for CeilingView { class, packets_per_second, bits_per_second } in &self.ceilings {
            let (packets, megabits) =
                (packets_per_second.unwrap_or(0), bits_per_second.unwrap_or(0) as f64 / 1e6);
            write!(f, "  {class:<10} {packets:>9} packets/s {megabits:>7.0} Mbit/s")?;
            match self.alarms.iter().find(|alarm| alarm.class == *class) {
                Some(alarm) => writeln!(f, "  ALARM since {:.0}", alarm.since)?,
                None => writeln!(f)?,
            }
        }
        writeln!(f, "\nRules{}", if self.rules.is_empty() { ": none" } else { "" })?;
        for rule in &self.rules {
            let way = if rule.direction == Direction::Inbound { "inbound" } else { "outbound" };
            write!(
                f,
                "  {}  {way}  {}\n    {} packets since {:.0}",
                rule.id, rule.text, rule.packets, rule.installed_at
            )?;
            for (label, time) in [("expires", rule.expires_at), ("LIFTED until", rule.lifted_until)] {
                time.map_or(Ok(()), |time| write!(f, "; {label} {time:.0}"))?;
            }
            writeln!(f)?;
        }
        let whose = if self.lease.is_some() || self.pool.is_some() {
            ""
        } else {
            " (of all that is no lease's or pool's)"
        };
        writeln!(f, "\nDrops{whose}{}", if self.drops.is_empty() { ": none" } else { "" })?;
        for DropView { reason, meaning, packets, monitored_packets, last_seen } in &self.drops {
            write!(f, "  {reason:<18} {packets:>12}")?;
            if *monitored_packets > 0 {
                write!(f, " (and {monitored_packets} only counted)")?;
            }
            writeln!(f, "  last at {last_seen:.0}  {meaning}")?;
        }
        Ok(())
    }
}
