//! The uplinks' Prometheus metrics, which are made from the router's status.

use std::fmt;

use glacis_wire::{router_status::RouterStatus, uplink::UplinkStatus};
use prometheus_client::{
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
};

type Labels = Vec<(&'static str, String)>;

fn family(
    encoder: &mut DescriptorEncoder<'_>,
    (name, help, kind): (&str, &str, MetricType),
    values: impl IntoIterator<Item = (Labels, u64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, kind)?;
    values.into_iter().try_for_each(|(labels, value)| match kind {
        MetricType::Counter => ConstCounter::new(value).encode(family.encode_family(&labels)?),
        _ => ConstGauge::new(value).encode(family.encode_family(&labels)?),
    })
}

pub(crate) fn encode(status: &RouterStatus, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
    use MetricType::{Counter, Gauge};
    let label = |uplink: &UplinkStatus| ("uplink", uplink.name.replace('\\', "\\\\").replace('"', "\\\""));
    let each = |value: fn(&UplinkStatus) -> Option<u64>| {
        status.uplinks.iter().filter_map(move |uplink| Some((vec![label(uplink)], value(uplink)?)))
    };
    let both_ways = |values: fn(&UplinkStatus) -> [u64; 2]| {
        status.uplinks.iter().flat_map(move |uplink| {
            let labels =
                ["inbound", "outbound"].map(|way| vec![label(uplink), ("direction", way.to_owned())]);
            labels.into_iter().zip(values(uplink))
        })
    };
    let bytes = both_ways(|uplink| [uplink.counts.in_bytes, uplink.counts.out_bytes]);
    family(encoder, ("uplink_bytes", "Bytes on an uplink, dropped or not.", Counter), bytes)?;
    let packets = both_ways(|uplink| [uplink.counts.in_packets, uplink.counts.out_packets]);
    family(encoder, ("uplink_packets", "Packets on an uplink, dropped or not.", Counter), packets)?;
    let capacities = each(|uplink| uplink.capacity_bps);
    family(encoder, ("uplink_capacity_bps", "What an uplink can carry each way.", Gauge), capacities)?;
    let levels = each(|uplink| Some(uplink.level as u64));
    family(encoder, ("uplink_level", "0 is normal, 1 near capacity and 2 saturated.", Gauge), levels)?;

    let flowspec =
        status.flowspec.as_ref().map(|flowspec| (flowspec.routes.len(), flowspec.problem.is_some()));
    let divert =
        status.diversion.as_ref().map(|diversion| (diversion.pools.len(), diversion.problem.is_some()));
    let methods = [("flowspec", flowspec), ("divert", divert)]
        .map(|(method, state)| (vec![("method", method.to_owned())], state.unwrap_or_default()));
    let requests = methods.clone().map(|(labels, (count, _))| (labels, count as u64));
    family(encoder, ("upstream_requests", "FlowSpec routes, and pools that are diverted.", Gauge), requests)?;
    let failing = methods.map(|(labels, (_, fails))| (labels, fails.into()));
    family(encoder, ("upstream_failing", "1 while BIRD has no session, or the hook fails.", Gauge), failing)
}
