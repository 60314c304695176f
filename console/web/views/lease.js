// One lease, in tabs.

import { download, get, page } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { button, refresh } from "../lib/forms.js";
import { live, part, section } from "../lib/live.js";
import { isOperator } from "../lib/session.js";
import { badge, card, choices, code, facts, heading, link, varied } from "../lib/ui.js";
import { addresses, pastAddresses } from "../parts/addresses.js";
import { effect, jobEffects, leaseState, leaseWarnings } from "../parts/effect.js";
import { hardware } from "../parts/hardware.js";
import { leaseActions } from "../parts/lease-actions.js";
import { networkConfig } from "../parts/network-config.js";
import { protection } from "../parts/protection.js";
import { range, trafficFigures } from "../parts/traffic.js";

/** @type {{name: string, title: string, show: (lease: Api["Lease"], query: URLSearchParams) => Promise<Content>}[]} */
const TABS = [
  {
    name: "overview",
    title: "Overview",
    show: (lease, query) =>
      Promise.all([
        part("Traffic", () => traffic(lease, query)),
        lease.state === "active"
          ? live("Addresses", () => addresses(lease))
          : section({ title: "Addresses that it had" }, () => pastAddresses(lease)),
      ]),
  },
  { name: "protection", title: "Protection", show: protection },
  {
    name: "hardware",
    title: "Hardware",
    show: ({ id, machine }) => part("Attestation", () => hardware({ lease: id, machine })),
  },
  {
    name: "details",
    title: "Details",
    show: (lease, query) =>
      Promise.all([
        live("Lease", async () => details(await get("/v1/leases/{id}", { id: lease.id }))),
        lease.network && networkConfig(lease, ["leases", lease.id, "details"], query),
        lease.network && section({ title: "Addresses over time" }, () => pastAddresses(lease)),
      ]),
  },
];

/** @param {string} name The lease's id, its machine or one of its addresses. @param {string | undefined} wanted @param {URLSearchParams} query */
export async function lease(name, wanted, query) {
  const lease = await get("/v1/leases/{id}", { id: name });
  const { id } = lease;
  const tab = TABS.find(({ name }) => name === wanted) ?? TABS[0];
  const unread = [lease];
  async function latestTop() {
    const latest = unread.pop() ?? (await get("/v1/leases/{id}", { id }));
    // The rest of the page was drawn for a lease that ran, and on that machine.
    if (latest.state !== lease.state || latest.machine !== lease.machine) refresh();
    return top(latest);
  }
  const [head, content] = await Promise.all([live(lease.machine, latestTop), tab.show(lease, query)]);
  const tabs = choices(
    "Parts of the lease",
    TABS.map(({ name, title }) => [title, varied(["leases", id, name], query, {}), name === tab.name]),
    "tabs",
  );
  return [head, tabs, content];
}

/** @param {Api["Lease"]} lease */
function top(lease) {
  const about = [
    isOperator() && [link(lease.customer, "customers", lease.customer), " · "],
    isOperator() ? link(lease.sku, "machines", lease.machine) : lease.sku,
    ` · ${lease.site} · ${lease.port_gbps} Gbit/s `,
    leaseState(lease),
  ];
  return [
    heading(lease.machine, about, isOperator() && lease.state === "active" && leaseActions(lease)),
    leaseWarnings(lease),
  ];
}

/** @param {Api["Lease"]} lease @param {URLSearchParams} query */
async function traffic({ id, ended_at }, query) {
  const { params, links } = range(["leases", id, "overview"], query, ended_at);
  const report = await get("/v1/leases/{id}/traffic", { id, ...params });
  const { from, to } = report;
  const attacks = await page("/v1/leases/{id}/attacks", { id, direction: "inbound", from, to }, 200);
  const csv = button("CSV", () =>
    download(`${id}.csv`, "/v1/leases/{id}/traffic", { id, ...params, format: "csv" }),
  );
  return card(
    { title: "Traffic", about: "Unmetered: reported, and never billed or throttled.", actions: [links, csv] },
    trafficFigures(report, attacks.items),
  );
}

/** @param {Api["Lease"]} lease */
function details({ id, started_at, ended_at, external_ref, network, effective }) {
  return h(
    "div",
    { class: "columns" },
    card(
      { title: "Lease" },
      facts(
        ["Id", code(id)],
        ["Since", time(started_at)],
        ["Until", time(ended_at)],
        ["Billing reference", external_ref],
        ["Filter", effective && jobEffects(effective)],
        ["Routing", effective && effect(effective.routing)],
      ),
    ),
    network &&
      card(
        { title: "What the machine must configure" },
        facts(
          ["Addresses", network.addresses.map((address) => h("div", {}, code(address)))],
          ["IPv4 gateway", code(network.gateway4)],
          ["IPv6 gateway", code(network.gateway6)],
          ["IPv4 on the link", code(network.next_hop4)],
          ["IPv6 on the link", code(network.next_hop6)],
          ["VLAN", network.vlan],
          [
            "Private networks",
            network.private?.length
              ? network.private.map(({ address, vlan, state }) =>
                  h("div", {}, code(address), ` on VLAN ${vlan} `, badge(state)),
                )
              : null,
          ],
        ),
      ),
  );
}
