// A table of the audit log's entries, newest first.

import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { listing } from "../lib/table.js";
import { code, note } from "../lib/ui.js";

/** @param {Params<"get", "/v1/events">} params */
export const eventList = (params) =>
  listing("/v1/events", { reverse: true, ...params }, "No change matches.", [
    ["When", (entry) => time(entry.at)],
    [
      "Action",
      ({ action, detail }) =>
        h("details", {}, h("summary", {}, action), h("pre", {}, JSON.stringify(detail, null, 2))),
    ],
    [
      "Subject",
      ({ subject, detail }) => [code(subject), "machine" in detail && note(String(detail.machine ?? ""))],
    ],
    [
      "Who",
      ({ actor, actor_name }) =>
        h("span", { title: actor }, actor_name ?? (actor === "system" ? "Glacis" : actor)),
      "prose",
    ],
    ["Why", (entry) => entry.reason, "prose"],
  ]);
