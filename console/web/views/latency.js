// The latency matrix: a row for each target and family, and a column for each site.

import { get } from "../lib/api.js";
import { count } from "../lib/format.js";
import { live } from "../lib/live.js";
import { table } from "../lib/table.js";
import { badge, card, heading, note } from "../lib/ui.js";

/** @type {View} */
export async function latency() {
  return [
    heading("Latency", "Median round trips over the last 30 days, from each site's own routers."),
    await live("Round trips", matrix),
  ];
}

/** @param {Api["Latency"]} [item] */
function cell(item) {
  if (!item) return null;
  const { median_ms, state, loss, samples } = item;
  return [
    median_ms == null ? badge(state) : `${median_ms.toFixed(1)}\u00a0ms`,
    loss != null && note(`${(loss * 100).toFixed(1)}% of ${count(samples)} lost`),
  ];
}

async function matrix() {
  const { items } = await get("/v1/latency");
  /** @type {Map<string, Api["Latency"][]>} */
  const targets = new Map();
  for (const item of items) {
    const key = `${item.city} ${item.kind} ${item.target} ${item.family}`;
    targets.set(key, [...(targets.get(key) ?? []), item]);
  }
  const rows = [...targets].sort(([one], [other]) => one.localeCompare(other)).map(([, row]) => row);
  /** @type {Column<Api["Latency"][]>[]} */
  const sites = [...new Set(items.map((item) => item.site))].map((site) => [
    `From ${site}`,
    (row) => cell(row.find((item) => item.site === site)),
    "number",
  ]);
  return card(
    { title: "Round trips" },
    table(
      rows,
      "Nothing is probed yet. That takes a second site with a router, or a target from the operator.",
      [
        ["To", ([{ city, kind, target }]) => [city, kind === "site" && note(`Site ${target}`)], "prose"],
        ["Family", ([{ family }]) => `IPv${family}`],
        ...sites,
      ],
    ),
  );
}
