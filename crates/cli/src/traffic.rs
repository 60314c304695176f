//! `glacis traffic`.

use clap::{Args, Subcommand};
use glacis_wire::{
    api::traffic::{
        LeaseTraffic, MonthTraffic, Rate, SiteTraffic, SiteUplinks, TrafficPoint, TrafficReport, UplinkUse,
    },
    samples::{csv, site_csv},
};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Plan,
    chart::{chart, scaled},
    input::past,
    table::{aligned, fields, printable},
};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis traffic lease LEASE
  glacis traffic lease LEASE --from 2026-03-01 --to 2026-04-01 --step 5m --csv
  glacis traffic site ams --from 1h
  glacis traffic month 2026-03 --csv")]
pub(crate) enum Verb {
    /// A lease's traffic
    Lease {
        id: String,
        #[command(flatten)]
        range: Range,
    },
    /// The use of a site's uplinks, the sum of its ports, and the busiest of them
    Site {
        id: String,
        #[command(flatten)]
        range: Range,
    },
    /// A month's traffic, with a row for each lease that ran in it
    Month {
        /// As in 2026-03 [default: this one]
        month: Option<String>,
        #[arg(long)]
        site: Option<String>,
        #[arg(long)]
        customer: Option<String>,
        /// Print the rows as CSV
        #[arg(long, conflicts_with = "json")]
        csv: bool,
    },
}

#[derive(Args)]
pub(crate) struct Range {
    /// A time, a date, or a span such as 7d [default: the start of the month]
    #[arg(long, value_parser = past, value_name = "WHEN")]
    from: Option<Timestamp>,
    /// [default: now]
    #[arg(long, value_parser = past, value_name = "WHEN")]
    to: Option<Timestamp>,
    /// As in 5m, 1h or 1d
    #[arg(long)]
    step: Option<String>,
    /// Print the series as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        let (path, show, range): (_, fn(&Value) -> String, _) = match &verb {
            Verb::Month { month, site, customer, csv } => {
                let plan = if *csv {
                    Self::verbatim(&["traffic"]).query("format", Some("csv"))
                } else {
                    Self::get(&["traffic"]).shown_by(|answer| typed(answer, show_month))
                };
                return plan
                    .query("month", month.as_ref())
                    .query("site", site.as_ref())
                    .query("customer", customer.as_ref());
            }
            Verb::Lease { id, range } if range.csv => {
                (["leases", id], |answer| typed(&answer["series"], |series: Vec<_>| csv(&series)), range)
            }
            Verb::Lease { id, range } => (["leases", id], |answer| typed(answer, show_lease), range),
            Verb::Site { id, range } if range.csv => {
                (["sites", id], |answer| typed(answer, |traffic| site_csv(&traffic)), range)
            }
            Verb::Site { id, range } => (["sites", id], |answer| typed(answer, show_site), range),
        };
        let plan = Self::get(&[path[0], path[1], "traffic"]).shown_by(show);
        plan.query("from", range.from).query("to", range.to).query("step", range.step.clone())
    }
}

/// An answer of another shape, as from another version, is shown field by field.
fn typed<T: DeserializeOwned>(answer: &Value, show: fn(T) -> String) -> String {
    T::deserialize(answer).map_or_else(|_| fields(answer), show)
}

fn show_month(traffic: MonthTraffic) -> String {
    let headings = ["LEASE", "REFERENCE", "CUSTOMER", "MACHINE", "IN", "OUT", "P95 IN", "P95 OUT"];
    let mut rows = vec![headings.map(String::from).to_vec()];
    for port in traffic.leases {
        let names = [port.lease, port.external_ref.unwrap_or("-".to_owned()), port.customer, port.machine]
            .map(|name| printable(&name));
        let amounts = [
            (port.in_bytes, "B"),
            (port.out_bytes, "B"),
            (port.in_p95_bps, "bit/s"),
            (port.out_p95_bps, "bit/s"),
        ];
        rows.push([names, amounts.map(|(amount, unit)| scaled(amount, unit))].concat());
    }
    format!("{} to {}\n\n{}", traffic.from, traffic.to, aligned(&rows))
}

fn show_lease(traffic: LeaseTraffic) -> String {
    let LeaseTraffic { lease, port_gbps, report, series, drops, .. } = traffic;
    let mut text =
        format!("{}: {port_gbps} Gbit/s, unmetered\n{}", printable(&lease), show(&report, &series));
    if !drops.is_empty() {
        let rows: Vec<_> =
            drops.iter().map(|(reason, packets)| vec![printable(reason), packets.to_string()]).collect();
        text += &format!("\nPackets dropped over the whole lease\n{}", aligned(&rows));
    }
    text
}

fn show_site(traffic: SiteTraffic) -> String {
    let SiteTraffic { site, uplink_gbps, report, series, busiest, uplinks } = traffic;
    let capacity = uplink_gbps.map(|gbps| format!(": {gbps} Gbit/s of uplinks")).unwrap_or_default();
    let mut rows = vec![["MACHINE", "CUSTOMER", "LEASE", "PORT", "IN", "OUT"].map(String::from).to_vec()];
    for port in busiest {
        let names = [port.machine, port.customer, port.lease].map(|name| printable(&name));
        let amounts =
            [format!("{} Gbit/s", port.port_gbps), scaled(port.in_bytes, "B"), scaled(port.out_bytes, "B")];
        rows.push([names, amounts].concat());
    }
    let uplinks = uplinks.as_ref().map(show_uplinks).unwrap_or_default();
    format!("{}{capacity}\n{uplinks}{}\n{}", printable(&site), show(&report, &series), aligned(&rows))
}

fn show_uplinks(SiteUplinks { usage, series, each }: &SiteUplinks) -> String {
    let row = |name: String, UplinkUse { totals, p95, peak, .. }: &UplinkUse| {
        let amounts = [scaled(totals.in_bytes, "B"), scaled(totals.out_bytes, "B")];
        [vec![name], [amounts, both_ways(*p95), both_ways(*peak)].concat()].concat()
    };
    let mut rows =
        vec![["UPLINK", "IN", "OUT", "P95 IN", "P95 OUT", "PEAK IN", "PEAK OUT"].map(String::from).to_vec()];
    rows.extend(each.iter().map(|one| row(printable(&format!("{} {}", one.router, one.name)), &one.usage)));
    rows.push(row("all".to_owned(), usage));
    let inbound = chart(&Vec::from_iter(series.iter().map(|point| point.in_bps)), "bit/s");
    let outbound = chart(&Vec::from_iter(series.iter().map(|point| point.out_bps)), "bit/s");
    format!("\nUplinks in\n{inbound}\nUplinks out\n{outbound}\n{}\nThe sum of the ports, ", aligned(&rows))
}

/// The rates in and out, each with its share of the capacity.
fn both_ways(rate: Rate) -> [String; 2] {
    [(rate.in_bps, rate.in_share), (rate.out_bps, rate.out_share)].map(|(bps, share)| {
        scaled(bps, "bit/s") + &share.map(|share| format!(" ({:.1}%)", share * 100.0)).unwrap_or_default()
    })
}

fn show(report: &TrafficReport, series: &[TrafficPoint]) -> String {
    let TrafficReport { from, to, totals, ipv4, ipv6, .. } = report;
    let bytes =
        |name: &str, ways: [u64; 2]| vec![name.to_owned(), scaled(ways[0], "B"), scaled(ways[1], "B")];
    let rate = |name: &str, rate: Rate| [&[name.to_owned()], &both_ways(rate)[..]].concat();
    let table = aligned(&[
        ["", "IN", "OUT"].map(String::from).to_vec(),
        bytes("total", [totals.in_bytes, totals.out_bytes]),
        bytes("  IPv4", [ipv4.in_bytes, ipv4.out_bytes]),
        bytes("  IPv6", [ipv6.in_bytes, ipv6.out_bytes]),
        vec!["packets".to_owned(), totals.in_packets.to_string(), totals.out_packets.to_string()],
        rate("mean", report.mean),
        rate("95th percentile", report.p95),
        rate("peak", report.peak),
    ]);
    let inbound = chart(&series.iter().map(|point| point.in_bps).collect::<Vec<_>>(), "bit/s");
    let outbound = chart(&series.iter().map(|point| point.out_bps).collect::<Vec<_>>(), "bit/s");
    let (filtered, packets) = (scaled(totals.filtered_bytes, "B"), totals.filtered_packets);
    format!(
        "{from} to {to}\n\nIn\n{inbound}\nOut\n{outbound}\n{table}\nFiltered apart: {filtered} in {packets} packets\n"
    )
}
