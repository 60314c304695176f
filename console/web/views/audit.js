// The audit log.

import { section } from "../lib/live.js";
import { heading } from "../lib/ui.js";
import { eventList } from "../parts/events.js";
import { filter, filtered } from "../parts/search.js";

/** @type {View} */
export async function audit(_, query) {
  const actions = filter(["audit"], query, "Address, prefix, name or action");
  return [
    heading("Audit log", "Every change: who, what, when and why."),
    await section({ title: "Newest first", actions }, () => eventList(filtered(query))),
  ];
}
