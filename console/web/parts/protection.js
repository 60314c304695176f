// What the filter does for a lease: its attacks, modes, rules, ceilings and drops.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { live, section } from "../lib/live.js";
import { isOperator } from "../lib/session.js";
import { listing, table } from "../lib/table.js";
import { attackList } from "./attack-list.js";
import { ceilings, modes } from "./filter-settings.js";
import { addRule, allow, ruleColumns } from "./rules.js";

/** @param {Api["Lease"]} lease */
export async function protection(lease) {
  const { id, machine } = lease;
  const isActive = lease.state === "active";
  const add = isOperator() ? addRule("/v1/leases/{id}/rules", id, machine) : allow(id);
  const [attacks, filter, rules, drops] = await Promise.all([
    section({ title: "Attacks" }, () => attackList({ lease: id }, "No router has reported one.")),
    isActive && live("Filter", async () => modes("leases", await get("/v1/leases/{id}", { id }), machine)),
    isActive &&
      section(
        { title: "Rules", about: "What is allowed is exempt from flood filtering.", actions: add },
        () =>
          listing(
            "/v1/leases/{id}/rules",
            { id },
            isOperator()
              ? "There are no rules, and most machines need none."
              : "You have no rules of your own, and most machines need none.",
            ruleColumns(false),
          ),
      ),
    section({ title: "Dropped packets", about: "Over the whole lease." }, async () => {
      const { drops } = await get("/v1/leases/{id}/traffic", { id, step: "1d" });
      return table(
        Object.entries(drops).sort(([, a], [, b]) => b - a),
        "Nothing has been dropped.",
        [
          ["Reason", ([reason]) => words(reason)],
          ["Packets", ([, packets]) => count(packets), "number"],
        ],
      );
    }),
  ]);
  return [attacks, filter, rules, h("div", { class: "columns" }, isActive && ceilings(lease), drops)];
}
