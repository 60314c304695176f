// A lease's addresses, and what can be done to one.

import { all, get, send, tagged } from "../lib/api.js";
import { Conflict, unchanged } from "../lib/conflicts.js";
import { action } from "../lib/dialogs.js";
import { time } from "../lib/format.js";
import { field, why } from "../lib/forms.js";
import { isOperator } from "../lib/session.js";
import { listing, table } from "../lib/table.js";
import { card, code, link, note } from "../lib/ui.js";
import { port25 } from "./effect.js";
import { editablePtr, prefixPtrs } from "./ptrs.js";
import { ifListed } from "./reputation.js";
import { smtpAction } from "./smtp.js";

const ADDRESS = "/v1/addresses/{ip}";

/** @param {Api["Address"]} address */
export const isPrefix = (address) => address.prefix.includes(":");

/** An IPv4 address, or a /64. @param {{prefix: string}} address */
export const unit = ({ prefix }) => prefix.replace(/\/32$/, "");

/** A link to the page of an IPv4 address or a /64. @param {{prefix: string}} address */
export const addressLink = (address) => link(code(unit(address)), "addresses", address.prefix.split("/")[0]);

/** The ETag of an address that the same lease still has. @param {Api["Address"]} seen */
const sameHolder = (seen) =>
  unchanged(ADDRESS, { ip: seen.address }, seen, ({ lease, hold }) => [lease, hold]);

/** @param {Api["Lease"]} lease */
export async function addresses({ id }) {
  const rows = await Promise.all(
    (await all("/v1/addresses", { lease: id })).map(async (address) => ({
      address,
      ptr: isPrefix(address) ? undefined : await get("/v1/addresses/{ip}/ptr", { ip: address.address }),
    })),
  );
  const list = table(rows, "The lease has no addresses.", [
    ["Address", ({ address }) => [addressLink(address), " ", ifListed(address)]],
    [
      "Reverse DNS",
      ({ address, ptr }) =>
        ptr
          ? editablePtr(ptr, address)
          : note(address.delegated ? "Delegated" : "Set for each address, below"),
    ],
    ["Port 25", ({ address: { smtp } }) => [port25(smtp), note(smtp.reason)], "prose"],
    ["Actions", ({ address }) => [smtpAction(address), !address.primary && giveBack(address)], "actions"],
  ]);
  const add = action("Add IPv4 address", {
    title: "Add IPv4 address",
    about: "A machine can have up to eight beside its first.",
    async run() {
      const { address } = await send("post", "/v1/leases/{id}/addresses", { id }, {});
      return `${address} is added. Configure it on the machine as a /32.`;
    },
  });
  return [
    card({ title: "Addresses", about: "Empty a name to get the default back.", actions: add }, list),
    await Promise.all(
      rows
        .map((row) => row.address)
        .filter(isPrefix)
        .map(prefixPtrs),
    ),
  ];
}

/** What a lease has had. @param {Api["Lease"]} lease */
export const pastAddresses = ({ id }) =>
  listing("/v1/leases/{id}/addresses", { id }, "It had none.", [
    ["Address", (holding) => (isOperator() ? addressLink(holding) : code(unit(holding)))],
    ["Since", (holding) => time(holding.since)],
    ["Until", (holding) => time(holding.until) ?? "Now"],
  ]);

/** @param {Api["Address"]} address */
function giveBack(address) {
  const ip = address.address;
  return action("Give back", {
    title: `Give back ${ip}`,
    about: "Its DNS records and port 25 go with it, and it cannot be had again.",
    look: "danger",
    run: async () => send("delete", ADDRESS, { ip }, undefined, { tag: await sameHolder(address) }),
    done: `${ip} is given back.`,
  });
}

/** @param {string} [ip] */
export function hold(ip) {
  return action(ip ? "Hold" : "Hold an address", {
    title: `Hold ${ip ?? "an address"}`,
    about: "It stays out of the pool until the hold is lifted.",
    fields: () => [
      !ip && field("Address", "ip", { required: true }),
      field("Reason", "reason", { required: true }),
    ],
    async run(values) {
      const { current, tag } = await tagged(ADDRESS, { ip: ip ?? values.ip });
      if (current.hold && current.hold !== values.reason)
        throw new Conflict(`${unit(current)} is held already: ${current.hold}`);
      await send(
        "put",
        "/v1/addresses/{ip}/hold",
        { ip: current.address },
        { reason: values.reason },
        { tag },
      );
      return `${unit(current)} is held.`;
    },
  });
}

/** @param {Api["Address"]} address */
export function lift(address) {
  return action("Lift hold", {
    title: `Lift hold on ${unit(address)}`,
    fields: why,
    run: async ({ why }) =>
      send("delete", "/v1/addresses/{ip}/hold", { ip: address.address }, undefined, {
        why,
        tag: await sameHolder(address),
      }),
    done: "The hold is lifted.",
  });
}

/** @param {Api["Address"]} address */
export function swap(address) {
  return action("Swap", {
    title: `Swap ${unit(address)}`,
    about:
      "The lease gets a clean address in its place, which the machine must configure. Records follow, and port 25 starts closed.",
    look: "danger",
    fields: why,
    async run({ why }) {
      const options = { why, tag: await sameHolder(address) };
      const swapped = await send("post", "/v1/addresses/{ip}/swap", { ip: address.address }, {}, options);
      return `${unit(swapped)} has taken the place of ${unit(address)}.`;
    },
  });
}
