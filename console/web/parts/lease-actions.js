// What an operator can do to a lease.

import { all, send } from "../lib/api.js";
import { unchanged } from "../lib/conflicts.js";
import { action } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { checkbox, field, select, why } from "../lib/forms.js";
import { href } from "../lib/ui.js";

/** The ETag of a lease that is still as the page showed it. @param {Api["Lease"]} seen */
const asSeen = (seen) =>
  unchanged("/v1/leases/{id}", { id: seen.id }, seen, ({ state, machine, suspension }) => [
    state,
    machine,
    suspension,
  ]);

/** @param {Api["Lease"]} lease */
export const leaseActions = (lease) => [
  move(lease),
  lease.suspension ? resume(lease) : suspend(lease),
  end(lease),
];

/** @param {Api["Machine"]} machine */
export function startLease({ id, attestation }) {
  const hasFailed = attestation?.verdict === "fail";
  return action("Lease", {
    title: `Lease ${id}`,
    about: "It gets a clean IPv4 address and a /64, and port 25 is set to closed.",
    fields: () => [
      field("Customer", "customer", { required: true }),
      field("Billing reference", "external_ref"),
      hasFailed && checkbox("Lease it although its newest attestation failed", "despite"),
      why(),
    ],
    async run({ customer, external_ref, despite, why }) {
      const page = location.hash;
      const wanted = {
        machine: id,
        customer,
        external_ref: external_ref || null,
        despite_attestation: Boolean(despite),
      };
      const lease = await send("post", "/v1/leases", {}, wanted, { why });
      if (page === location.hash) location.assign(href(["leases", lease.id]));
      return `${id} is leased to ${lease.customer}, with ${lease.ipv4[0]} and ${lease.ipv6}.`;
    },
  });
}

/** @param {Api["Lease"]} lease */
function move(lease) {
  /** The free machines, each with the port that the lease would have there. @type {(Api["Machine"] & {gbps: number})[]} */
  let free = [];
  /** What the customer would lose or have changed. @param {string} id */
  function differences(id) {
    const { sku, gbps, attestation } = free.find((machine) => machine.id === id) ?? {
      ...lease,
      gbps: lease.port_gbps,
      attestation: null,
    };
    return [
      sku !== lease.sku && `The SKU changes from ${lease.sku} to ${sku}.`,
      gbps !== lease.port_gbps && `The port changes from ${lease.port_gbps} to ${gbps} Gbit/s.`,
      attestation?.verdict === "fail" && "Its newest attestation failed.",
    ].filter((text) => text !== false);
  }
  /** @param {string} id */
  function warning(id) {
    if (differences(id).length === 0) return "It has the same hardware and port.";
    return h(
      "div",
      { class: "caution" },
      differences(id).map((text) => h("div", {}, text)),
      checkbox("Move all the same", "accept"),
    );
  }
  return action("Move", {
    title: `Move the lease off ${lease.machine}`,
    about: `Its addresses, records, grants and private networks go to a free machine at ${lease.site}.`,
    async fields() {
      const [machines, skus] = await Promise.all([
        all("/v1/machines", { site: lease.site, leased: false }),
        all("/v1/skus"),
      ]);
      if (machines.length === 0) throw new Error(`${lease.site} has no free machine.`);
      /** @param {string} name */
      const chassis = (name) => skus.find((sku) => sku.name === name)?.chassis;
      const isUpgraded = lease.port_gbps !== chassis(lease.sku)?.port_gbps;
      free = machines.map((machine) => ({
        ...machine,
        gbps: (isUpgraded && chassis(machine.sku)?.upgrade_gbps) || machine.port_gbps,
      }));
      const alikeFirst = free.toSorted(
        (one, other) => Number(other.sku === lease.sku) - Number(one.sku === lease.sku),
      );
      return [
        select(
          "Replacement machine",
          "machine",
          alikeFirst.map(({ id, sku }) => [id, `${id} (${sku})`]),
          undefined,
          warning,
        ),
        why(),
      ];
    },
    async run({ machine, accept, why }) {
      if (differences(machine).length > 0 && !accept)
        throw new Error(
          "machine: this is not a like-for-like replacement. Tick the box to move all the same.",
        );
      const chosen = free.find(({ id }) => id === machine);
      const to = {
        machine,
        sku: chosen?.sku,
        port_gbps: chosen?.gbps,
        despite_attestation: chosen?.attestation?.verdict === "fail",
      };
      await send("post", "/v1/leases/{id}/move", { id: lease.id }, to, { why, tag: await asSeen(lease) });
      return `The lease is on ${machine} now.`;
    },
  });
}

/** @param {Api["Lease"]} lease */
function resume(lease) {
  return action("Resume", {
    title: `Resume ${lease.machine}`,
    fields: why,
    run: async ({ why }) =>
      send("delete", "/v1/leases/{id}/suspension", { id: lease.id }, undefined, {
        why,
        tag: await asSeen(lease),
      }),
    done: "The suspension is lifted.",
  });
}

/** @param {Api["Lease"]} lease */
function suspend(lease) {
  return action("Suspend", {
    title: `Suspend ${lease.machine}`,
    about: "The routers are told to drop all that it sends. It keeps its addresses and records.",
    look: "danger",
    fields: () => field("Reason", "reason", { required: true }, "The customer sees it."),
    run: async ({ reason }) =>
      send("put", "/v1/leases/{id}/suspension", { id: lease.id }, { reason }, { tag: await asSeen(lease) }),
  });
}

/** @param {Api["Lease"]} lease */
function end(lease) {
  return action("End lease", {
    title: `End lease of ${lease.machine}`,
    about: `${lease.customer} loses its addresses, DNS records and port-25 grants at once and for good.`,
    look: "danger",
    confirm: lease.machine,
    fields: why,
    run: async ({ why }) =>
      send("delete", "/v1/leases/{id}", { id: lease.id }, undefined, { why, tag: await asSeen(lease) }),
    done: "The lease has ended.",
  });
}
