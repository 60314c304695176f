// Pools, the addresses that are held, and the blocklists that hold them.

import { all, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { action, field, select, why } from "../lib/forms.js";
import { listing } from "../lib/table.js";
import { badge, card, code, heading, link, note } from "../lib/ui.js";
import { unit } from "../parts/addresses.js";
import { reputation } from "../parts/reputation.js";

const TAKEN = /** @type {const} */ (["leased", "resting", "unchecked", "held", "reserved"]);

/** @type {View} */
export async function pools() {
  const [pools, held, listed, lists] = await Promise.all([
    listing("/v1/pools", {}, "There are no pools yet.", [
      ["Prefix", (pool) => [code(pool.prefix), " ", pool.draining && badge("draining")]],
      ["Site", (pool) => pool.site],
      ["Use", usage],
      ["Free", (pool) => count(pool.usage.free), "number"],
      ["Actions", drain, "actions"],
    ]),
    listing("/v1/addresses", { state: "held" }, "No address is held.", [
      ["Address", (address) => code(unit(address))],
      ["Held by hand", (address) => address.note, "prose"],
      ["Blocklists", reputation, "prose"],
      ["Actions", (address) => address.note != null && lift(address), "actions"],
    ]),
    listing("/v1/addresses", { state: "leased", listed: true }, "No leased address is on a blocklist.", [
      ["Address", (address) => code(unit(address))],
      ["Customer", (address) => link(address.customer, "leases", address.lease ?? "")],
      ["Blocklists", reputation, "prose"],
      ["Actions", swap, "actions"],
    ]),
    listing("/v1/blocklists", {}, "None is configured, so addresses are delivered unchecked.", [
      ["Name", (list) => list.name],
      ["State", (list) => [badge(list.state), note(list.problem)], "prose"],
      ["A listing", (list) => (list.action === "hold" ? "Holds" : "Only advises")],
      ["Listed", (list) => count(list.listed), "number"],
      ["Actions", suspend, "actions"],
    ]),
  ]);
  return [
    heading("Pools", "The longest-rested clean address goes out first.", add()),
    card({ title: "Prefixes", about: "IPv6 is counted in /64s." }, pools),
    card(
      { title: "Holds", about: "A listed address returns by itself once it is delisted.", actions: hold() },
      held,
    ),
    card({ title: "Leased and listed" }, listed),
    card({ title: "Blocklists" }, lists),
  ];
}

/** @param {Api["Pool"]} pool */
function usage({ usage }) {
  const states = TAKEN.filter((state) => usage[state] > 0);
  const parts = states.map((state) =>
    h("span", { class: state, "--width": `${(100 * usage[state]) / usage.size}%` }),
  );
  return [
    h("div", { class: "usage" }, parts),
    note(states.map((state) => `${count(usage[state])} ${state}`).join(", ")),
  ];
}

function add() {
  return action("Add pool", {
    title: "Add pool",
    look: "primary",
    fields: async () => [
      field("Prefix", "prefix", { required: true, placeholder: "203.0.113.0/24" }),
      select(
        "Site",
        "site",
        (await all("/v1/sites")).map((site) => site.id),
      ),
    ],
    run: ({ prefix, site }) => send("post", "/v1/pools", {}, { prefix, site }),
    done: "The pool is added.",
  });
}

/** @param {Api["Pool"]} pool */
function drain({ id, prefix, draining }) {
  const verb = draining ? "Resume" : "Drain";
  return action(verb, {
    title: `${verb} ${prefix}`,
    about: draining
      ? "It hands out addresses again."
      : "It hands out nothing more. Leases keep what they have.",
    fields: why,
    run: ({ why }) => send("patch", "/v1/pools/{id}", { id }, { draining: !draining }, why),
  });
}

function hold() {
  return action("Hold an address", {
    title: "Hold an address",
    about: "It stays out of the pool until the hold is lifted.",
    fields: () => [field("Address", "ip", { required: true }), field("Reason", "reason", { required: true })],
    run: ({ ip, reason }) => send("put", "/v1/addresses/{ip}/hold", { ip }, { reason }),
    done: "The address is held.",
  });
}

/** @param {Api["Address"]} address */
function lift(address) {
  return action("Lift hold", {
    title: `Lift hold on ${unit(address)}`,
    fields: why,
    run: ({ why }) => send("delete", "/v1/addresses/{ip}/hold", { ip: address.address }, undefined, why),
    done: "The hold is lifted.",
  });
}

/** @param {Api["Address"]} address */
function swap(address) {
  return action("Swap", {
    title: `Swap ${unit(address)}`,
    about:
      "The lease gets a clean address in its place, which the machine must configure. Records follow, and port 25 starts closed.",
    look: "danger",
    fields: why,
    run: ({ why }) => send("post", "/v1/addresses/{ip}/swap", { ip: address.address }, {}, why),
    done: "The address is swapped.",
  });
}

/** @param {Api["Blocklist"]} list */
function suspend({ name, state }) {
  const suspended = state !== "suspended";
  const verb = suspended ? "Suspend" : "Resume";
  return action(verb, {
    title: `${verb} ${name}`,
    about: suspended && "It is not asked, and delivery does not wait for it. Its holds stay.",
    fields: why,
    run: ({ why }) => send("patch", "/v1/blocklists/{name}", { name }, { suspended }, why),
  });
}
