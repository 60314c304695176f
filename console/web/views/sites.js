// The sites and the health of their nodes.

import { all, get, page, send } from "../lib/api.js";
import { ago, bitRate, bytes, count } from "../lib/format.js";
import { action, field } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { table } from "../lib/table.js";
import { badge, card, heading, link, note, tiles } from "../lib/ui.js";
import { jobEffects } from "../parts/effect.js";
import { range, trafficFigures } from "../parts/traffic.js";

/** A node asks at least every half minute, and is noted as seen as often. */
const SILENT_AFTER_MS = 90_000;
/** Lists are counted this far. */
const MOST = 1000;

/** @type {View} */
export async function sites([id], query) {
  if (id) return site(id, query);
  return [
    heading("Sites", "The routers and name servers that follow the API. This page is live.", add()),
    await live(fleet),
  ];
}

/** @param {Api["Node"]} node */
function health({ seen_at, behind, health, problems }) {
  if (health && health !== "reporting") return health;
  if (Date.now() - Date.parse(seen_at) > SILENT_AFTER_MS) return "silent";
  if (problems.length > 0) return "broken";
  return behind > 0 ? "behind" : "healthy";
}

/** @param {Api["Node"][]} nodes */
function healthy(nodes) {
  const well = nodes.filter((node) => health(node) === "healthy").length;
  return nodes.length === 0
    ? badge("silent", "None")
    : badge(well === nodes.length ? "healthy" : "behind", `${well} of ${nodes.length} healthy`);
}

async function fleet() {
  const [sites, nodes, pools, attacks, requests] = await Promise.all([
    all("/v1/sites"),
    all("/v1/nodes"),
    all("/v1/pools"),
    page("/v1/attacks", { ongoing: true }, MOST),
    page("/v1/addresses", { smtp: "requested" }, MOST),
  ]);
  /** @param {{items: unknown[], next_cursor?: string}} list */
  const size = (list) => count(list.items.length) + (list.next_cursor ? "+" : "");
  /** @param {Api["Site"]} site */
  const free = ({ id }) =>
    pools
      .filter((pool) => pool.site === id && !pool.draining && !pool.prefix.includes(":"))
      .reduce((sum, pool) => sum + pool.usage.free, 0);
  return [
    card(
      { title: "Now" },
      tiles(
        ["Attacks under way", size(attacks), link("See the attacks", "attacks")],
        ["Port-25 requests", size(requests), link("Open the queue", "smtp")],
        ["Routers", healthy(nodes.filter((node) => node.site))],
        ["Name servers", healthy(nodes.filter((node) => !node.site))],
      ),
    ),
    card(
      { title: "All sites" },
      table(sites, "There are no sites yet.", [
        ["Site", ({ id, city, country }) => [link(id, "sites", id), note(`${city}, ${country}`)]],
        ["Routers", ({ id }) => healthy(nodes.filter((node) => node.site === id))],
        ["Filter", ({ effective }) => effective && jobEffects(effective), "prose"],
        ["Attacks", ({ id }) => attacks.items.filter((attack) => attack.site === id).length, "number"],
        ["Free IPv4", (site) => count(free(site)), "number"],
      ]),
    ),
    card(
      { title: "Nodes" },
      table(nodes, "No node has connected yet.", [
        ["Node", (node) => node.name],
        ["Role", (node) => (node.site ? `Router at ${node.site}` : "Name server")],
        ["Health", (node) => [badge(health(node)), node.problems.map(note)], "prose"],
        ["Version", (node) => node.version],
        ["Last heard", (node) => ago(node.seen_at)],
        ["State number", (node) => node.number, "number"],
        [
          "Changes behind",
          (node) => [
            count(node.behind),
            node.behind > 0 && note(`for ${count(Math.ceil(node.lag_ms / 1000))} s`),
          ],
          "number",
        ],
      ]),
    ),
  ];
}

/** @param {string} id @param {URLSearchParams} query */
async function site(id, query) {
  const { params, links } = range(["sites", id], query);
  const [{ city, country }, report] = await Promise.all([
    get("/v1/sites/{id}", { id }),
    get("/v1/sites/{id}/traffic", { id, ...params }),
  ]);
  const attacks = await page("/v1/attacks", { site: id, direction: "inbound", from: report.from }, 200);
  return [
    heading(id, `${city}, ${country}`),
    report.uplinks &&
      card(
        { title: "Uplinks", about: "All that they carried, with what was then dropped." },
        table(report.uplinks.each, "No uplink had traffic.", [
          ["Router", (uplink) => uplink.router],
          ["Uplink", (uplink) => uplink.name],
          ["In", (uplink) => bytes(uplink.totals.in_bytes), "number"],
          ["Out", (uplink) => bytes(uplink.totals.out_bytes), "number"],
          ["Peak in", (uplink) => bitRate(uplink.peak.in_bps), "number"],
          ["Peak out", (uplink) => bitRate(uplink.peak.out_bps), "number"],
        ]),
      ),
    card(
      { title: "Traffic", about: "The sum of the site's ports.", actions: links },
      trafficFigures(report, attacks.items),
    ),
    card(
      { title: "Busiest ports" },
      table(report.busiest, "No port had traffic.", [
        ["Machine", (port) => link(port.machine, "leases", port.lease)],
        ["Customer", (port) => port.customer],
        ["In", (port) => bytes(port.in_bytes), "number"],
        ["Out", (port) => bytes(port.out_bytes), "number"],
      ]),
    ),
  ];
}

function add() {
  return action("Add site", {
    title: "Add site",
    look: "primary",
    fields: () => [
      field("Id", "id", { required: true, placeholder: "ams" }),
      field("Country", "country", { required: true, placeholder: "NL" }),
      field("City", "city", { required: true }),
      field("IPv4 gateway", "gateway4"),
      field("IPv6 gateway", "gateway6"),
    ],
    run: ({ id, country, city, gateway4, gateway6 }) =>
      send(
        "post",
        "/v1/sites",
        {},
        { id, country, city, gateway4: gateway4 || null, gateway6: gateway6 || null },
      ),
    done: "The site is added.",
  });
}
