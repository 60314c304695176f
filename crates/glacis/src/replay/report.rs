//! Writes a replay's results as they come, as text or as one JSON object.

use std::{
    collections::BTreeMap,
    io::{Result, Write},
    net::{IpAddr, SocketAddr},
};

use glacis_model::rule::Direction;
use glacis_wire::{api::rule::PROTOCOLS, attack::AttackReport};
use serde_json::json;

use super::{judge::Judged, machine::SlotConfig};

pub(super) struct Report<W> {
    out: W,
    json: bool,
    /// Whether a packet has been written yet.
    has_rows: bool,
    /// By verdict, reason and its meaning.
    counts: BTreeMap<[&'static str; 3], u64>,
}

fn endpoint(address: Option<IpAddr>, port: Option<u16>) -> Option<String> {
    let address = address?;
    Some(port.map_or_else(|| address.to_string(), |port| SocketAddr::new(address, port).to_string()))
}

fn headline(packet: &Judged) -> Option<String> {
    let number = packet.protocol?;
    let named = PROTOCOLS.iter().find(|(_, known)| u32::from(*known) == number);
    let protocol = named.map_or_else(|| format!("protocol {number}"), |(name, _)| (*name).to_owned());
    let (from, to) = (
        endpoint(packet.source, packet.source_port)?,
        endpoint(packet.destination, packet.destination_port)?,
    );
    Some(format!("{protocol} {from} > {to}, "))
}

impl<W: Write> Report<W> {
    pub(super) fn begin(mut out: W, json: bool, machine: &SlotConfig) -> Result<Self> {
        if json {
            write!(out, "{{\"machine\":{},\n\"packets\":[", json!(machine))?;
        } else if machine.addresses.is_empty() {
            writeln!(
                out,
                "No address in the capture could be a machine's, so only the static signatures apply."
            )?;
        } else {
            let addresses = Vec::from_iter(machine.addresses.iter().map(ToString::to_string)).join(" and ");
            let smtp = if machine.smtp_open { "open" } else { "closed" };
            writeln!(
                out,
                "The machine is {addresses}, on a {} Gbit/s port, with port 25 {smtp}.",
                machine.port_gbps
            )?;
            if machine.guessed {
                writeln!(
                    out,
                    "That is a guess: the busiest unicast address of each family. --address names another."
                )?;
            }
        }
        Ok(Self { out, json, has_rows: false, counts: BTreeMap::new() })
    }

    pub(super) fn packet(&mut self, packet: &Judged, shown: bool) -> Result<()> {
        let Judged { number, time, direction, verdict, reason, meaning, length, .. } = *packet;
        *self.counts.entry([verdict, reason, meaning]).or_default() += 1;
        if !shown {
            return Ok(());
        }
        let is_first = !std::mem::replace(&mut self.has_rows, true);
        if self.json {
            self.out.write_all(if is_first { b"\n" } else { b",\n" })?;
            return Ok(serde_json::to_writer(&mut self.out, packet)?);
        }
        let (gap, headline) = (if is_first { "\n" } else { "" }, headline(packet).unwrap_or_default());
        writeln!(
            self.out,
            "{gap}{number:>7}  {time:.6}  {direction:<8}  {verdict:<7}  {reason:<18}  {headline}{length} bytes"
        )
    }

    fn count(&self, verdicts: &[&str]) -> u64 {
        self.counts
            .iter()
            .filter(|([verdict, ..], _)| verdicts.contains(verdict))
            .map(|(_, count)| count)
            .sum()
    }

    pub(super) fn end(mut self, attacks: &[AttackReport]) -> Result<()> {
        let [passed, dropped, unknown] =
            [&["pass"][..], &["drop", "reset"], &["unknown"]].map(|verdicts| self.count(verdicts));
        let packets = passed + dropped + unknown;
        if self.json {
            let mut reasons = BTreeMap::<_, u64>::new();
            self.counts
                .iter()
                .for_each(|([_, reason, _], count)| *reasons.entry(reason).or_default() += count);
            let mut attacks = json!(attacks);
            for attack in
                attacks.as_array_mut().into_iter().flatten().filter_map(|attack| attack.as_object_mut())
            {
                attack.retain(|field, _| {
                    !["id", "router", "lease", "pool", "reported_at", "sample"].contains(&&**field)
                });
            }
            let summary = json!({"packets": packets, "passed": passed, "dropped": dropped, "unknown": unknown, "reasons": reasons});
            writeln!(self.out, "],\n\"summary\":{summary},\n\"attacks\":{attacks}}}")?;
            return self.out.flush();
        }
        let unknown = if unknown > 0 { format!(", {unknown} not judged") } else { String::new() };
        writeln!(self.out, "\nPackets: {packets} read, {passed} passed, {dropped} dropped{unknown}.")?;
        for ([verdict, reason, meaning], count) in &self.counts {
            writeln!(self.out, "{count:>9}  {verdict:<7}  {reason:<18}  {meaning}")?;
        }
        if attacks.is_empty() {
            writeln!(self.out, "No alarm was raised.")?;
        }
        attacks.iter().try_for_each(|attack| self.attack(attack))?;
        self.out.flush()
    }

    fn attack(&mut self, attack: &AttackReport) -> Result<()> {
        let way = if attack.direction == Direction::Inbound { "at" } else { "from" };
        let end = attack.ended_at.map_or_else(|| "the end".to_owned(), |end| format!("{end:.1}"));
        writeln!(
            self.out,
            "\nAlarm: a flood {way} the machine ({}), from {:.1} to {end}.",
            attack.vectors.join(", "),
            attack.started_at
        )?;
        let (packets, megabits) = (attack.peak_packets_per_second, attack.peak_bits_per_second as f64 / 1e6);
        writeln!(self.out, "  Its peak was {packets} packets and {megabits:.1} Mbit a second.")?;
        for rule in &attack.rules {
            writeln!(
                self.out,
                "  Rule at {:.1}: {} ({} dropped)",
                rule.installed_at, rule.text, rule.dropped_packets
            )?;
        }
        Ok(())
    }
}
