// A traffic report, for a lease or a site.

import { now } from "../lib/clock.js";
import { bitRate, bytes, count, moment } from "../lib/format.js";
import { choices, href, tiles, varied } from "../lib/ui.js";
import { attackName } from "./attack-list.js";
import { chart } from "./chart.js";

const HOUR_MS = 3_600_000;

/** With no hours, the API's default: this month until now. */
const RANGES = [
  { name: "24h", text: "24 hours", hours: 24, step: "5m" },
  { name: "7d", text: "7 days", hours: 168, step: "1h" },
  { name: "month", text: "This month", step: "1h" },
  { name: "1y", text: "Year", hours: 8760, step: "1d" },
];

/**
 * The range that the query names, as parameters, and the links to the others.
 * @param {string[]} path @param {URLSearchParams} query @param {string | null} [until] The end of a lease that has ended.
 */
export function range(path, query, until) {
  const chosen = RANGES.find(({ name }) => name === query.get("range")) ?? RANGES[0];
  const end = until ? Date.parse(until) : now();
  const from = chosen.hours ? new Date(end - chosen.hours * HOUR_MS).toISOString() : undefined;
  const month = new Date(end).toLocaleString("en", { month: "long", year: "numeric", timeZone: "UTC" });
  /** An ended lease's ranges run up to its end. @type {Values} */
  const last = { "24h": "Its last day", "7d": "Its last week", month, "1y": "Its last year" };
  const links = choices(
    "Range",
    RANGES.map(({ name, text }) => [
      until ? (last[name] ?? text) : text,
      varied(path, query, { range: name }),
      name === chosen.name,
    ]),
  );
  return { params: { from, to: until ?? undefined, step: chosen.step }, links };
}

/** @param {Api["LeaseTraffic" | "SiteTraffic"]} report @param {Api["Attack"][]} attacks Those to mark. */
export function trafficFigures({ to, step, totals, p95, peak, series }, attacks) {
  /** @param {string} name @param {Api["Rate"]} rate @returns {[string, Content, Content]} */
  function busier(name, { in_bps, out_bps, in_share, out_share }) {
    const [way, bps, share] = in_bps > out_bps ? ["In", in_bps, in_share] : ["Out", out_bps, out_share];
    return [name, bitRate(bps), share == null ? way : `${way}, ${Math.round(share * 100)}% of capacity`];
  }
  // The last step is under way, and its rate is not known until it has ended.
  const whole = series.filter((point) => Date.parse(point.start) + step * 1000 <= now());
  const points = whole.length > 0 && Date.parse(to) > now() && step <= 300 ? whole : series;
  const starts = points.map((point) => Date.parse(point.start));
  return [
    tiles(
      ["In", bytes(totals.in_bytes), `${count(totals.in_packets)} packets`],
      ["Out", bytes(totals.out_bytes), `${count(totals.out_packets)} packets`],
      busier("95th percentile", p95),
      busier("Peak", peak),
      ["Filtered", bytes(totals.filtered_bytes), `${count(totals.filtered_packets)} packets`],
    ),
    points.length > 0 &&
      chart({
        times: [...starts, starts[starts.length - 1] + step * 1000],
        series: [
          { name: "In", look: "inbound", drawn: true, rates: points.map((point) => point.in_bps) },
          { name: "Out", look: "outbound", drawn: true, rates: points.map((point) => point.out_bps) },
          // A flood would flatten the other two, so it is marked and read out, but not drawn.
          {
            name: "Attacks and other drops",
            look: "filtered",
            drawn: false,
            rates: points.map((point) => (point.filtered_bytes * 8) / step),
          },
        ],
        marks: attacks.map((attack) => ({
          from: Date.parse(attack.started_at),
          to: attack.ended_at ? Date.parse(attack.ended_at) : now(),
          text: `${attackName(attack)}, ${moment(attack.started_at)}`,
          href: href(["attacks", attack.id]),
        })),
      }),
  ];
}
