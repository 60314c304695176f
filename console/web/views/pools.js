// Pools, the addresses that are held, and the blocklists that hold them.

import { send } from "../lib/api.js";
import { action } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { field, why } from "../lib/forms.js";
import { section } from "../lib/live.js";
import { listing } from "../lib/table.js";
import { badge, code, heading, link, note } from "../lib/ui.js";
import { addressLink, hold, lift, swap } from "../parts/addresses.js";
import { reputation } from "../parts/reputation.js";
import { siteField } from "./machines.js";

const TAKEN = /** @type {const} */ (["leased", "resting", "held", "reserved"]);

/** What a pool can hand out. An unchecked address is looked up on the blocklists when its turn comes. @param {Api["Pool"]} pool */
export const available = ({ usage, draining }) => (draining ? 0 : usage.free + usage.unchecked);

/** @type {View} */
export async function pools() {
  const sections = await Promise.all([
    section({ title: "Prefixes", about: "IPv6 is counted in /64s." }, () =>
      listing("/v1/pools", {}, "There are no pools yet.", [
        ["Prefix", (pool) => [code(pool.prefix), " ", pool.draining && badge("draining")]],
        ["Site", (pool) => pool.site],
        ["Use", usage],
        ["Free", free, "number"],
        ["Actions", drain, "actions"],
      ]),
    ),
    section(
      { title: "Holds", about: "A listed address returns by itself once it is delisted.", actions: hold() },
      () =>
        listing("/v1/addresses", { held: true }, "No address is held.", [
          [
            "Address",
            (address) => [addressLink(address), " ", address.state === "reserved" && badge("reserved")],
          ],
          ["Held by hand", (address) => address.hold, "prose"],
          ["Blocklists", reputation, "prose"],
          ["Actions", (address) => address.hold != null && lift(address), "actions"],
        ]),
    ),
    section({ title: "Leased and listed" }, () =>
      listing("/v1/addresses", { state: "leased", listed: true }, "No leased address is on a blocklist.", [
        ["Address", addressLink],
        ["Customer", (address) => link(address.customer, "leases", address.lease ?? "")],
        ["Blocklists", reputation, "prose"],
        ["Actions", swap, "actions"],
      ]),
    ),
    section({ title: "Blocklists" }, () =>
      listing("/v1/blocklists", {}, "None is configured, so addresses are delivered unchecked.", [
        ["Name", (list) => list.name],
        ["State", (list) => [badge(list.state), note(list.problem)], "prose"],
        ["A listing", (list) => (list.action === "hold" ? "Holds" : "Only advises")],
        ["Listed", (list) => count(list.listed), "number"],
        ["Actions", suspend, "actions"],
      ]),
    ),
  ]);
  return [heading("Pools", "The longest-rested clean address goes out first.", add()), sections];
}

/** @param {Api["Pool"]} pool */
function free(pool) {
  const { unchecked } = pool.usage;
  const remark = pool.draining
    ? "It hands out nothing"
    : unchecked > 0 && `${count(unchecked)} to be checked on delivery`;
  return [count(available(pool)), note(remark)];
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
      await siteField(),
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
    run: ({ why }) => send("patch", "/v1/pools/{id}", { id }, { draining: !draining }, { why }),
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
    run: ({ why }) => send("patch", "/v1/blocklists/{name}", { name }, { suspended }, { why }),
  });
}
