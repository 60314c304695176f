// One site: its settings, rules and traffic.

import { get, page, send } from "../lib/api.js";
import { action } from "../lib/dialogs.js";
import { bitRate, bytes, number, span } from "../lib/format.js";
import { field } from "../lib/forms.js";
import { live, part, section } from "../lib/live.js";
import { listing, table } from "../lib/table.js";
import { card, code, facts, heading, link } from "../lib/ui.js";
import { edit, remove } from "../parts/correct.js";
import { modes } from "../parts/filter-settings.js";
import { addRule, ruleColumns } from "../parts/rules.js";
import { range, trafficFigures } from "../parts/traffic.js";
import { suspendedLeases, suspensionMark } from "./machines.js";

const SITE = "/v1/sites/{id}";
const REMOVAL = "It must have no pools and no machines. Its rules go, and its nodes' tokens are revoked.";

/** @param {string} name @param {URLSearchParams} query */
export async function site(name, query) {
  const site = await get(SITE, { id: name });
  const { id } = site;
  const settings = facts(
    ["IPv4 gateway", code(site.gateway4) || "None"],
    ["IPv6 gateway", code(site.gateway6) || "None"],
    ["Uplinks", site.uplink_gbps && `${site.uplink_gbps} Gbit/s`],
    ["Private VLANs", valuesOf(site).private_vlans || "None"],
  );
  return [
    heading(
      id,
      `${site.city}, ${site.region ?? site.country}`,
      edit("sites", site, { valuesOf, fields, details }),
      remove("sites", id, REMOVAL),
    ),
    await Promise.all([
      live("Filter", async () => modes("sites", await get(SITE, { id }), id)),
      part("Traffic", () => traffic(id, query)),
      section({ title: "Rules", actions: addRule("/v1/sites/{id}/rules", id, id) }, () =>
        listing("/v1/rules", { site: id }, "There are no rules.", ruleColumns(true)),
      ),
      card({ title: "Settings" }, settings),
    ]),
  ];
}

/** @param {string} id @param {URLSearchParams} query */
async function traffic(id, query) {
  const { params, links } = range(["sites", id], query);
  const [report, suspended] = await Promise.all([
    get("/v1/sites/{id}/traffic", { id, ...params }),
    suspendedLeases(),
  ]);
  const attacks = await page("/v1/attacks", { site: id, direction: "inbound", from: report.from }, 200);
  return [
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
        [
          "Machine",
          (port) => [link(port.machine, "leases", port.lease), " ", suspensionMark(port.lease, suspended)],
        ],
        ["Customer", (port) => port.customer],
        ["In", (port) => bytes(port.in_bytes), "number"],
        ["Out", (port) => bytes(port.out_bytes), "number"],
      ]),
    ),
  ];
}

/** @param {Api["Site"]} site */
const valuesOf = ({ country, region, city, gateway4, gateway6, uplink_gbps, private_vlans }) => ({
  country,
  region: region ?? "",
  city,
  gateway4: gateway4 ?? "",
  gateway6: gateway6 ?? "",
  uplink_gbps: String(uplink_gbps ?? ""),
  private_vlans: private_vlans ? `${private_vlans.first}-${private_vlans.last}` : "",
});

/** @param {Values} values */
const fields = (values) => [
  field("Country", "country", { required: true, placeholder: "NL", value: values.country }),
  field("Region", "region", { placeholder: "NL-NH", value: values.region }),
  field("City", "city", { required: true, value: values.city }),
  field("IPv4 gateway", "gateway4", { value: values.gateway4 }),
  field("IPv6 gateway", "gateway6", { value: values.gateway6 }),
  field("Uplinks, in Gbit/s", "uplink_gbps", { type: "number", min: 1, value: values.uplink_gbps }),
  field(
    "Private VLANs",
    "private_vlans",
    {
      pattern: "\\d+(-\\d+)?",
      title: "A range such as 3000-3999",
      placeholder: "3000-3999",
      value: values.private_vlans,
    },
    "For customers' private networks. Nothing else at the site may use them.",
  ),
];

/** @param {Values} values */
const details = ({ country, region, city, gateway4, gateway6, uplink_gbps, private_vlans }) => ({
  country,
  region: region || null,
  city,
  gateway4: gateway4 || null,
  gateway6: gateway6 || null,
  uplink_gbps: number(uplink_gbps),
  private_vlans: span(private_vlans),
});

export function addSite() {
  return action("Add site", {
    title: "Add site",
    look: "primary",
    fields: () => [field("Id", "id", { required: true, placeholder: "ams" }), fields({})],
    run: (values) => send("post", "/v1/sites", {}, { id: values.id, ...details(values) }),
    done: "The site is added.",
  });
}
