// One lease, in tabs.

import { download, get, page, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { action, button, checkbox, field, why } from "../lib/forms.js";
import { isOperator } from "../lib/session.js";
import { badge, card, choices, code, facts, failure, heading, href, link } from "../lib/ui.js";
import { addresses } from "../parts/addresses.js";
import { effect, jobEffects } from "../parts/effect.js";
import { hardware } from "../parts/hardware.js";
import { protection } from "../parts/protection.js";
import { range, trafficFigures } from "../parts/traffic.js";

/** @type {{name: string, title: string, show: (lease: Api["Lease"], query: URLSearchParams) => Content | Promise<Content>}[]} */
const TABS = [
  {
    name: "overview",
    title: "Overview",
    show: (lease, query) =>
      Promise.all([traffic(lease, query), lease.state === "active" && addresses(lease)]),
  },
  { name: "protection", title: "Protection", show: protection },
  { name: "hardware", title: "Hardware", show: hardware },
  { name: "details", title: "Details", show: details },
];

/** @param {string} id @param {string | undefined} wanted @param {URLSearchParams} query */
export async function lease(id, wanted, query) {
  const lease = await get("/v1/leases/{id}", { id });
  const tab = TABS.find(({ name }) => name === wanted) ?? TABS[0];
  const about = [
    isOperator() && [link(lease.customer, "customers", lease.customer), " · "],
    `${lease.sku} · ${lease.site} · ${lease.port_gbps} Gbit/s `,
    badge(lease.state),
  ];
  return [
    heading(
      lease.machine,
      about,
      isOperator() && lease.state === "active" && [move(lease), suspend(lease), end(lease)],
    ),
    suspension(lease),
    choices(
      "Parts of the lease",
      TABS.map(({ name, title }) => [title, href(["leases", id, name]), name === tab.name]),
      "tabs",
    ),
    await tab.show(lease, query),
  ];
}

/** @param {Api["Lease"]} lease */
function suspension({ suspension, effective }) {
  const state = effective?.suspension?.state ?? "unknown";
  const result =
    state === "enforce" ? ", so all that the machine sends is dropped" : ` (in effect: ${state})`;
  return suspension && failure(`Suspended${result}: ${suspension.reason}`);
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
        ),
      ),
  );
}

/** @param {Api["Lease"]} lease */
function move({ id, machine, site }) {
  return action("Move", {
    title: `Move the lease off ${machine}`,
    about: `Its addresses, records and grants go to a free machine at ${site}.`,
    fields: () => [
      field("Replacement machine", "machine", { required: true }),
      field("Its SKU", "sku", {}, "Needed only if it is another than this lease's."),
      field("Its port, in Gbit/s", "port", { type: "number", min: 1 }, "Needed only if it is slower."),
      checkbox("Move although its newest attestation failed", "despite"),
      why(),
    ],
    run({ machine, sku, port, despite, why }) {
      const to = {
        machine,
        sku: sku || null,
        port_gbps: Number(port) || null,
        despite_attestation: !!despite,
      };
      return send("post", "/v1/leases/{id}/move", { id }, to, why);
    },
    done: "The lease is moved.",
  });
}

/** @param {Api["Lease"]} lease */
function suspend({ id, machine, suspension }) {
  if (suspension) {
    return action("Resume", {
      title: `Resume ${machine}`,
      fields: why,
      run: ({ why }) => send("delete", "/v1/leases/{id}/suspension", { id }, undefined, why),
      done: "The machine can send again.",
    });
  }
  return action("Suspend", {
    title: `Suspend ${machine}`,
    about: "All that it sends is dropped. It keeps its addresses and records.",
    look: "danger",
    fields: () => field("Reason", "reason", { required: true }, "The customer sees it."),
    run: ({ reason }) => send("put", "/v1/leases/{id}/suspension", { id }, { reason }),
  });
}

/** @param {Api["Lease"]} lease */
function end({ id, machine, customer }) {
  return action("End lease", {
    title: `End lease of ${machine}`,
    about: `${customer} loses its addresses, DNS records and port-25 grants at once and for good.`,
    look: "danger",
    fields: why,
    run: ({ why }) => send("delete", "/v1/leases/{id}", { id }, undefined, why),
    done: "The lease has ended.",
  });
}
