// A table of attacks.

import { get } from "../lib/api.js";
import { bitRate, count, duration, packetRate, time, words } from "../lib/format.js";
import { isOperator } from "../lib/session.js";
import { listing } from "../lib/table.js";
import { badge, code, link, note } from "../lib/ui.js";

/** @param {Api["Attack"]} attack */
export function attackName({ vectors, direction }) {
  const kind = vectors.map(words).join(", ") || "Flood";
  return direction === "outbound" ? `Outbound: ${kind}` : kind;
}

/** A mark on a flood that the routers let through. @param {Api["Attack"]} attack */
const passed = ({ mode }) =>
  mode === "monitor"
    ? badge(mode, "Only monitored")
    : mode === "mixed" && badge("partial", "Partly monitored");

/** The machines of leases, so that a live list asks for each once. @type {Map<string, Promise<string>>} */
const machines = new Map();

/** A link that takes the machine's name as soon as that is known. @param {string} id */
function leaseLink(id) {
  const element = link(id, "leases", id);
  const name = machines.get(id) ?? get("/v1/leases/{id}", { id }).then((lease) => lease.machine);
  machines.set(id, name);
  name.then(
    (text) => element.replaceChildren(text),
    () => machines.delete(id),
  );
  return element;
}
addEventListener("hashchange", () => machines.clear());

/** @param {Api["Attack"]} attack */
export function target({ lease, customer, pool, site }) {
  return [
    lease ? leaseLink(lease) : code(pool),
    isOperator() && note(customer ? `${customer} at ${site}` : site),
  ];
}

/** @param {Params<"get", "/v1/attacks">} params @param {string} ifEmpty */
export function attackList(params, ifEmpty) {
  return listing("/v1/attacks", params, ifEmpty, [
    ["Attack", (attack) => [link(attackName(attack), "attacks", attack.id), " ", passed(attack)], "prose"],
    !params.lease && ["Target", target],
    ["Began", (attack) => time(attack.started_at)],
    [
      "Lasted",
      ({ started_at, ended_at }) => [duration(started_at, ended_at), " ", !ended_at && badge("ongoing")],
    ],
    [
      "Peak",
      (it) => [bitRate(it.peak_bits_per_second), note(packetRate(it.peak_packets_per_second))],
      "number",
    ],
    ["Dropped packets", (attack) => count(attack.dropped_packets), "number"],
  ]);
}
