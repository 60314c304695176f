//! Writes a slot's modes, bindings and ceilings.

use glacis_detect::Limits;
use glacis_model::rule::{LeasePolicy, TrafficClass};
use glacis_packet::{class::Class, reason::job};
use glacis_wire::filter_state::{LeaseState, Mode, Modes, SiteState};

use crate::{kernel::tables::Tables, sync::whereabouts::record::write_bindings};

const _: () = assert!(glacis_packet::maps::MAX_MACS == glacis_wire::filter_state::MAX_MACS);

/// The jobs that only count, on a router in mode `router`.
fn monitored_jobs(router: Mode, modes: Modes) -> u32 {
    if router == Mode::Monitor {
        return job::ALL;
    }
    let jobs = [(modes.ddos, job::DDOS), (modes.smtp, job::SMTP), (modes.source, job::SOURCE)];
    jobs.into_iter().filter(|(mode, _)| *mode == Some(Mode::Monitor)).map(|(_, job)| job).sum()
}

pub(crate) fn write_modes(tables: &Tables, slot: u32, router: Mode, modes: Modes) {
    tables.slot_config(slot).monitor.set(monitored_jobs(router, modes));
}

/// With no bindings and no ceilings, the slot does nothing but keep its leases from sending.
pub(crate) fn write_shared_suspended(tables: &Tables, slot: u32) {
    tables.slot_config(slot).suspended.set(1);
}

pub(crate) fn write_lease(
    tables: &Tables,
    slot: u32,
    lease: &LeaseState,
    policy: Option<&LeasePolicy>,
    site: Option<&SiteState>,
) {
    let config = tables.slot_config(slot);
    tables.record(slot).port_gbps.set(lease.port_gbps.max(1));
    config.suspended.set(policy.is_some_and(|policy| policy.suspended).into());
    write_bindings(tables, slot, lease);
    for (class, ceiling) in tables.ceilings_of(slot) {
        let mut limits = Limits::new(class, lease.port_gbps);
        let mut overrides = policy.into_iter().flat_map(|policy| &policy.ceilings);
        if let Some((_, limit)) = overrides.find(|(named, _)| class_of(**named) == class) {
            limits = limits.with_ceiling(limit.packets_per_second, limit.bits_per_second);
        }
        ceiling.normal.set(limits.ceiling.rate().0);
        ceiling.alarmed.set(limits.alarm_ceiling.rate().0);
        ceiling.flood.set(limits.surge(class).rate().0);
        config.stop_skipping(class);
    }
    let openings = policy.and_then(|policy| policy.outbound_openings_per_second);
    let openings = openings.or(site.and_then(|site| site.outbound_openings_per_second));
    for class in [Class::OutboundSyn, Class::OutboundDatagram] {
        let defaults = Limits::new(class, lease.port_gbps);
        let limits = openings.map_or(defaults, |openings| defaults.with_openings(openings));
        tables.ceiling(slot, class).alarmed.set(limits.alarm_ceiling.rate().0);
    }
}

/// A pool's free addresses have no port to protect, so they have ceilings only under an alarm.
pub(crate) fn write_pool(tables: &Tables, slot: u32) {
    for (class, ceiling) in tables.ceilings_of(slot) {
        let limits = Limits::new(class, 1);
        ceiling.alarmed.set(limits.alarm_ceiling.rate().0);
        if class.is_inbound() {
            ceiling.flood.set(limits.surge(class).rate().0);
        }
    }
}

fn class_of(named: TrafficClass) -> Class {
    match named {
        TrafficClass::Syn => Class::Syn,
        TrafficClass::Tcp => Class::Tcp,
        TrafficClass::Amplifier => Class::Amplifier,
        TrafficClass::Udp => Class::Udp,
        TrafficClass::Fragment => Class::Fragment,
        TrafficClass::IcmpError => Class::IcmpError,
        TrafficClass::Icmp => Class::Icmp,
        TrafficClass::Other => Class::Other,
        TrafficClass::Answered => Class::Answered,
    }
}
