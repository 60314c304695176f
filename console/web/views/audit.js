// The audit log.

import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { listing } from "../lib/table.js";
import { card, code, heading } from "../lib/ui.js";
import { search, searched } from "../parts/search.js";

const FILTERS = { subject: "Subject", action: "Action", actor: "Token" };

/** @type {View} */
export async function audit(_, query) {
  const params = { reverse: true, ...searched(query, FILTERS) };
  const list = await listing("/v1/events", params, "No change matches.", [
    ["When", (entry) => time(entry.at)],
    [
      "Action",
      ({ action, detail }) =>
        h("details", {}, h("summary", {}, action), h("pre", {}, JSON.stringify(detail, null, 2))),
    ],
    ["Subject", (entry) => code(entry.subject)],
    ["Token", (entry) => code(entry.actor)],
    ["Why", (entry) => entry.reason, "prose"],
  ]);
  return [
    heading("Audit log", "Every change: who, what, when and why."),
    card({ title: "Newest first", actions: search(["audit"], query, FILTERS) }, list),
  ];
}
