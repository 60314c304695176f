// Attacks, live, and the report on one.

import { download, get } from "../lib/api.js";
import { bitRate, bytes, count, duration, packetRate, time } from "../lib/format.js";
import { button } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { table } from "../lib/table.js";
import { badge, card, facts, heading, tiles } from "../lib/ui.js";
import { attackList, attackName, target } from "../parts/attack-list.js";

const MODES = { enforce: "Dropped", monitor: "Only monitored", mixed: "Partly dropped, partly monitored" };

/** @type {View} */
export async function attacks([id]) {
  if (id) return live(() => report(id));
  const [now, past] = await Promise.all([
    live(async () => card({ title: "Under way" }, await attackList({ ongoing: true }, "All is quiet."))),
    live(async () =>
      card({ title: "Ended" }, await attackList({ ongoing: false }, "There has been no attack.")),
    ),
  ]);
  const about =
    "Floods are filtered without anyone's help, and an address is never null-routed. This page is live.";
  return [heading("Attacks", about), now, past];
}

/** @param {string} id */
async function report(id) {
  const attack = await get("/v1/attacks/{id}", { id });
  const { started_at, ended_at } = attack;
  const sample = button("Download sample (pcap)", () =>
    download(`${id}.pcap`, "/v1/attacks/{id}/sample", { id }),
  );
  const outbound = attack.direction === "outbound";
  const noRule = outbound
    ? "A flood from a machine gets no rule. Its unanswered openings are limited until it stops."
    : "No rule was needed, or none was safe. The ceilings on unsolicited traffic held it.";
  return [
    heading(attackName(attack), `Attack report ${id}`, attack.has_sample && sample),
    card(
      { title: "Summary", actions: badge(ended_at ? "ended" : "ongoing") },
      tiles(
        ["Lasted", duration(started_at, ended_at)],
        ["Peak bandwidth", bitRate(attack.peak_bits_per_second)],
        ["Peak packet rate", packetRate(attack.peak_packets_per_second)],
        ["Dropped packets", count(attack.dropped_packets)],
      ),
      facts(
        [outbound ? "Source" : "Target", target(attack)],
        ["Reference", attack.external_ref],
        ["Addresses", prefixes(attack.addresses)],
        [outbound ? "Top target networks" : "Top source networks", prefixes(attack.top_networks)],
        ["Top source ports", ports(attack.top_source_ports)],
        ["Top destination ports", ports(attack.top_destination_ports)],
        ["Outcome", attack.mode && MODES[attack.mode]],
        ["Dropped bytes", attack.dropped_bytes ? bytes(attack.dropped_bytes) : null],
        ["Began", time(started_at)],
        ["Ended", time(ended_at)],
        ["Routers", attack.routers.join(", ")],
      ),
    ),
    card(
      { title: "What the filter did" },
      table(attack.rules, noRule, [
        ["Rule", (rule) => rule.text, "prose"],
        ["In force after", (rule) => duration(started_at, rule.installed_at)],
        ["Dropped packets", (rule) => count(rule.dropped_packets), "number"],
      ]),
    ),
  ];
}

/** @param {Api["PrefixCount"][]} [counts] */
function prefixes(counts = []) {
  return counts.map(({ prefix }) => prefix).join(", ");
}

/** @param {Api["PortCount"][]} [counts] */
function ports(counts = []) {
  return counts.map(({ protocol, port }) => `${protocol.toUpperCase()} ${port}`).join(", ");
}
