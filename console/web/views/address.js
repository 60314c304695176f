// One IPv4 address or /64: who has it and has had it, its listings, reverse DNS, port 25 and events.

import { get, orNothing, send } from "../lib/api.js";
import { time } from "../lib/format.js";
import { button, refresh } from "../lib/forms.js";
import { live, section } from "../lib/live.js";
import { isOperator, me } from "../lib/session.js";
import { listing } from "../lib/table.js";
import { badge, card, code, facts, heading, link, note } from "../lib/ui.js";
import { hold, isPrefix, lift, swap, unit } from "../parts/addresses.js";
import { leaseState, port25 } from "../parts/effect.js";
import { eventList } from "../parts/events.js";
import { editablePtr, prefixPtrs } from "../parts/ptrs.js";
import { reputation } from "../parts/reputation.js";
import { smtpAction } from "../parts/smtp.js";

/** @type {View} */
export async function address([ip = ""]) {
  const address = await get("/v1/addresses/{ip}", { ip }).catch(orNothing);
  // Its record outlasts its pool.
  const about = address
    ? `At ${address.site}`
    : isOperator()
      ? "It is in none of the pools."
      : "It is not one of yours.";
  return [
    heading(address ? unit(address) : ip, about),
    await Promise.all([
      address && live("Now", () => present(ip)),
      isOperator() && section({ title: "Holders", about: "Oldest first." }, () => holders(ip)),
      isOperator() && section({ title: "Events" }, () => eventList({ q: address ? unit(address) : ip })),
    ]),
  ];
}

/** @param {string} ip */
async function present(ip) {
  const address = await get("/v1/addresses/{ip}", { ip });
  const [lease, ptr, ptrs] = await Promise.all([
    address.lease ? get("/v1/leases/{id}", { id: address.lease }) : undefined,
    isPrefix(address) ? undefined : get("/v1/addresses/{ip}/ptr", { ip }).catch(orNothing),
    isPrefix(address) && (address.lease || address.state === "reserved") && prefixPtrs(address),
  ]);
  const check = button("Ask the blocklists", () =>
    send("post", "/v1/addresses/{ip}/check", { ip }).then(refresh),
  );
  const actions = [
    lease && smtpAction(address),
    isOperator() && [
      !me?.read_only && check,
      lease ? swap(address) : address.hold ? lift(address) : hold(address.address),
    ],
  ];
  const list = facts(
    ["State", [badge(address.state), address.note !== address.hold && note(address.note)]],
    ["Held by hand", address.hold],
    ["Rests until", time(address.rests_until)],
    ["Machine", lease && [link(lease.machine, "leases", lease.id), " ", leaseState(lease)]],
    ["Customer", lease && isOperator() && link(lease.customer, "customers", lease.customer)],
    ["Pool", isOperator() && code(address.pool.replace("_", "/"))],
    ["Reverse DNS", ptr && editablePtr(ptr, address)],
    ["Port 25", lease && [port25(address.smtp), note(address.smtp.reason)]],
    ["Blocklists", reputation(address)],
  );
  return [card({ title: "Now", actions }, list), ptrs];
}

/** @param {string} ip */
const holders = (ip) =>
  listing("/v1/addresses/{ip}/holders", { ip }, "No lease is on record as having had it.", [
    ["Customer", ({ customer }) => link(customer, "customers", customer)],
    ["Lease", ({ lease, external_ref }) => [link(lease, "leases", lease), note(external_ref)], "prose"],
    ["Since", (holder) => time(holder.since)],
    ["Until", (holder) => time(holder.until) ?? "Now"],
  ]);
