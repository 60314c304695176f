// The filter's modes, ceilings and outbound limit, for a site or a lease.

import { send } from "../lib/api.js";
import { edited } from "../lib/conflicts.js";
import { action } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { bitRate, count, number, packetRate, words } from "../lib/format.js";
import { field, select, why } from "../lib/forms.js";
import { isOperator } from "../lib/session.js";
import { table } from "../lib/table.js";
import { card } from "../lib/ui.js";
import { effect } from "./effect.js";

const JOBS = /** @type {const} */ ([
  ["ddos", "Floods"],
  ["smtp", "Port 25"],
  ["source", "Source addresses"],
]);
/** The kinds of unsolicited traffic, each of which has a ceiling. */
const CLASSES = ["syn", "tcp", "amplifier", "udp", "fragment", "icmp_error", "icmp", "other", "answered"];

/** @typedef {"sites" | "leases"} Kind @typedef {Api["Site" | "Lease"]} Subject */

/** @param {Kind} kind @param {Subject} subject @param {string} name */
export function modes(kind, subject, name) {
  const unset = kind === "sites" ? "Enforce (the default)" : "As the site";
  const limit = subject.outbound_openings_per_second;
  const held = limit
    ? `${count(limit)} unanswered openings a second`
    : kind === "sites"
      ? "1,000 unanswered openings a second"
      : "the site's limit";
  const actions = isOperator() && [setModes(kind, subject, name, unset), setLimit(kind, subject, name)];
  return card(
    { title: "Filter", about: `A machine that floods or scans is held to ${held}.`, actions },
    table([...JOBS], "", [
      ["Job", ([, title]) => title],
      ["Set to", ([job]) => (subject.modes[job] ? words(subject.modes[job]) : unset)],
      ["In effect", ([job]) => subject.effective && effect(subject.effective[job]), "prose"],
    ]),
  );
}

/** @param {Kind} kind @param {Subject} seen @param {string} name @param {string} unset */
function setModes(kind, seen, name, unset) {
  /** @param {Subject} subject */
  const valuesOf = ({ modes }) => Object.fromEntries(JOBS.map(([job]) => [job, modes[job] ?? ""]));
  return action("Set modes", {
    title: `Set modes of ${name}`,
    about: "A job that monitors counts what it would drop, and lets it pass.",
    fields: () => [
      JOBS.map(([job, title]) =>
        select(
          title,
          job,
          [
            ["", unset],
            ["enforce", "Enforce"],
            ["monitor", "Monitor"],
          ],
          valuesOf(seen)[job],
        ),
      ),
      why(),
    ],
    async run(typed) {
      const { only, tag } = await edited(`/v1/${kind}/{id}`, { id: seen.id }, seen, valuesOf, typed);
      const wanted = /** @type {Api["ModesPatch"]} */ (
        Object.fromEntries(JOBS.map(([job]) => [job, typed[job] || null]))
      );
      await send("patch", `/v1/${kind}/{id}/modes`, { id: seen.id }, only(wanted), { tag, why: typed.why });
    },
    done: "The modes are saved.",
  });
}

/** @param {Kind} kind @param {Subject} seen @param {string} name */
function setLimit(kind, seen, name) {
  /** @param {Subject} subject */
  const valuesOf = (subject) => ({ openings_per_second: String(subject.outbound_openings_per_second ?? "") });
  return action("Set outbound limit", {
    title: `Set outbound limit of ${name}`,
    fields: () =>
      field(
        "Openings a second",
        "openings_per_second",
        { type: "number", min: 10, value: valuesOf(seen).openings_per_second },
        "Empty for the default.",
      ),
    async run(typed) {
      const [id, openings_per_second] = [seen.id, number(typed.openings_per_second)];
      const { tag } = await edited(`/v1/${kind}/{id}`, { id }, seen, valuesOf, typed);
      if (openings_per_second)
        await send("put", `/v1/${kind}/{id}/outbound-limit`, { id }, { openings_per_second }, { tag });
      else await send("delete", `/v1/${kind}/{id}/outbound-limit`, { id }, undefined, { tag });
    },
    done: "The limit is saved.",
  });
}

/** @param {Api["Lease"]} lease */
export function ceilings(lease) {
  return card(
    {
      title: "Ceilings",
      about: "The most unsolicited traffic of each kind.",
      actions: isOperator() && setCeilings(lease),
    },
    table(Object.entries(lease.ceilings), "Each kind has the default for the port's speed.", [
      ["Kind", ([kind]) => words(kind)],
      [
        "Packets",
        ([, limit]) => limit.packets_per_second != null && packetRate(limit.packets_per_second),
        "number",
      ],
      ["Bits", ([, limit]) => limit.bits_per_second != null && bitRate(limit.bits_per_second), "number"],
    ]),
  );
}

/** @param {Api["Lease"]} seen */
function setCeilings(seen) {
  /** @param {Api["Lease"]} lease @returns {Values} */
  const valuesOf = ({ ceilings }) =>
    Object.fromEntries(
      CLASSES.flatMap((kind) => [
        [kind, String(ceilings[kind]?.packets_per_second ?? "")],
        [`${kind}_mbps`, String(Number(ceilings[kind]?.bits_per_second) / 1e6 || "")],
      ]),
    );
  /** @param {string} label @param {string} name */
  const rate = (label, name) =>
    field(label, name, {
      type: "number",
      min: 0,
      step: name.endsWith("_mbps") ? "any" : 1,
      value: valuesOf(seen)[name],
    });
  return action("Set ceilings", {
    title: `Set ceilings of ${seen.machine}`,
    about: "A kind with both fields empty has its default.",
    fields: () => [
      CLASSES.map((kind) =>
        h(
          "div",
          { class: "pair" },
          rate(`${words(kind)}, pps`, kind),
          rate(`${words(kind)}, Mbit/s`, `${kind}_mbps`),
        ),
      ),
      why(),
    ],
    async run(typed) {
      const { current, only, tag } = await edited("/v1/leases/{id}", { id: seen.id }, seen, valuesOf, typed);
      const values = /** @type {Values} */ ({ ...valuesOf(current), ...only(typed) });
      const limits = CLASSES.filter((kind) => values[kind] || values[`${kind}_mbps`]).map((kind) => [
        kind,
        {
          packets_per_second: number(values[kind]),
          bits_per_second: Math.round(Number(values[`${kind}_mbps`]) * 1e6) || null,
        },
      ]);
      await send("put", "/v1/leases/{id}/ceilings", { id: seen.id }, Object.fromEntries(limits), {
        tag,
        why: typed.why,
      });
    },
    done: "The ceilings are saved.",
  });
}
