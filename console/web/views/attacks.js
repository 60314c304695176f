// Attacks, live, and the report on one.

import { download, get } from "../lib/api.js";
import { bitRate, bytes, count, duration, packetRate, time } from "../lib/format.js";
import { button } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { table } from "../lib/table.js";
import { badge, card, facts, heading, tiles } from "../lib/ui.js";
import { attackList, attackName, target } from "../parts/attack-list.js";

/** @type {View} */
export async function attacks([id]) {
  if (id) return live("Attack report", () => report(id));
  const [now, past] = await Promise.all([
    live("Under way", async () =>
      card({ title: "Under way" }, await attackList({ ongoing: true }, "No router reports one.")),
    ),
    live("Ended", async () =>
      card({ title: "Ended" }, await attackList({ ongoing: false }, "There has been no attack.")),
    ),
  ]);
  const about = "What the routers report. An address is never null-routed. This page is live.";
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
        ["Outcome", outcome(attack)],
        ["Dropped bytes", attack.dropped_bytes ? bytes(attack.dropped_bytes) : null],
        ["Began", time(started_at)],
        ["Ended", time(ended_at)],
        ["Routers", attack.routers.join(", ")],
      ),
    ),
    card(
      { title: attack.mode === "monitor" ? "What the filter would have done" : "What the filter did" },
      table(attack.rules, withoutRule(attack), [
        ["Rule", (rule) => rule.text, "prose"],
        [
          attack.mode === "monitor" ? "Made after" : "In force after",
          (rule) => duration(started_at, rule.installed_at),
        ],
        ["Dropped packets", (rule) => count(rule.dropped_packets), "number"],
      ]),
    ),
  ];
}

/** @param {Api["Attack"]} attack */
function outcome({ mode, dropped_packets }) {
  if (mode === "monitor") return "Only monitored: every packet passed";
  if (mode === "mixed") return "Partly dropped, and partly only monitored";
  return dropped_packets > 0 ? "Dropped" : "Nothing was dropped";
}

/** Why a flood has no rule. @param {Api["Attack"]} attack */
function withoutRule({ mode, direction, dropped_packets }) {
  if (mode === "monitor" || dropped_packets === 0) return "No rule was made, and nothing was dropped.";
  return direction === "outbound"
    ? "A flood from a machine gets no rule. What was dropped were unanswered openings over its limit."
    : "No rule was needed, or none was safe. What was dropped was over the ceilings on unsolicited traffic, or malformed.";
}

/** @param {Api["PrefixCount"][]} [counts] */
function prefixes(counts = []) {
  return counts.map(({ prefix }) => prefix).join(", ");
}

/** @param {Api["PortCount"][]} [counts] */
function ports(counts = []) {
  return counts.map(({ protocol, port }) => `${protocol.toUpperCase()} ${port}`).join(", ");
}
