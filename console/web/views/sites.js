// The sites and the health of their nodes.

import { all, page } from "../lib/api.js";
import { now } from "../lib/clock.js";
import { ago, count } from "../lib/format.js";
import { live } from "../lib/live.js";
import { table } from "../lib/table.js";
import { badge, card, heading, link, note, tiles } from "../lib/ui.js";
import { jobEffects } from "../parts/effect.js";
import { available } from "./pools.js";
import { addSite, site } from "./site.js";

/** A node asks at least every half minute, and is noted as seen as often. */
const SILENT_AFTER_MS = 90_000;
/** Lists are counted this far. */
const MOST = 1000;

/** @type {View} */
export async function sites([id], query) {
  if (id) return site(id, query);
  return [
    heading("Sites", "The routers and name servers that follow the API. This page is live.", addSite()),
    await Promise.all([live("Now", summary), live("All sites", siteList), live("Nodes", nodeList)]),
  ];
}

/** @param {Api["Node"]} node */
function health({ seen_at, behind, health, problems }) {
  if (health && health !== "reporting") return health;
  if (now() - Date.parse(seen_at) > SILENT_AFTER_MS) return "silent";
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

async function summary() {
  const [nodes, attacks, requests] = await Promise.all([
    all("/v1/nodes"),
    page("/v1/attacks", { ongoing: true }, MOST),
    page("/v1/addresses", { smtp: "requested" }, MOST),
  ]);
  /** @param {{items: unknown[], next_cursor?: string}} list */
  const size = (list) => count(list.items.length) + (list.next_cursor ? "+" : "");
  return card(
    { title: "Now" },
    tiles(
      ["Attacks under way", size(attacks), link("See the attacks", "attacks")],
      ["Port-25 requests", size(requests), link("Open the queue", "smtp")],
      ["Routers", healthy(nodes.filter((node) => node.site))],
      ["Name servers", healthy(nodes.filter((node) => !node.site))],
    ),
  );
}

async function siteList() {
  // A column whose call fails shows a question mark.
  const unknown = () => undefined;
  const [sites, nodes, pools, attacks] = await Promise.all([
    all("/v1/sites"),
    all("/v1/nodes").catch(unknown),
    all("/v1/pools").catch(unknown),
    page("/v1/attacks", { ongoing: true }, MOST).catch(unknown),
  ]);
  /** @param {Api["Site"]} site */
  const free = ({ id }) =>
    pools
      ?.filter((pool) => pool.site === id && !pool.prefix.includes(":"))
      .reduce((sum, pool) => sum + available(pool), 0);
  return card(
    { title: "All sites" },
    table(sites, "There are no sites yet.", [
      ["Site", ({ id, city, country }) => [link(id, "sites", id), note(`${city}, ${country}`)]],
      ["Routers", ({ id }) => (nodes ? healthy(nodes.filter((node) => node.site === id)) : "?")],
      ["Filter", ({ effective }) => effective && jobEffects(effective), "prose"],
      ["Attacks", ({ id }) => attacks?.items.filter((attack) => attack.site === id).length ?? "?", "number"],
      ["Free IPv4", (site) => free(site)?.toLocaleString("en") ?? "?", "number"],
    ]),
  );
}

async function nodeList() {
  return card(
    { title: "Nodes" },
    table(await all("/v1/nodes"), "No node has connected yet.", [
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
  );
}
