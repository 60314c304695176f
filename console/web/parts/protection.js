// What the filter does for a lease: its attacks, rules and drops.

import { get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, items, time, words } from "../lib/format.js";
import { action, field, select } from "../lib/forms.js";
import { isOperator } from "../lib/session.js";
import { listing, table } from "../lib/table.js";
import { card, note } from "../lib/ui.js";
import { attackList } from "./attack-list.js";

/** @param {Api["Lease"]} lease */
export async function protection({ id, state }) {
  const [attacks, rules, { drops }] = await Promise.all([
    attackList({ lease: id }, "There has been no attack."),
    listing("/v1/leases/{id}/rules", { id }, "There are no rules, and most machines need none.", [
      ["Rule", (rule) => [words(rule.text), note(rule.note)], "prose"],
      isOperator() && ["By", (rule) => (rule.by_customer ? "Customer" : "Operator")],
      ["Expires", (rule) => time(rule.expires_at) ?? "Never"],
      ["Actions", remove, "actions"],
    ]),
    get("/v1/leases/{id}/traffic", { id, step: "1d" }),
  ]);
  const reasons = Object.entries(drops).sort(([, a], [, b]) => b - a);
  return [
    card({ title: "Attacks" }, attacks),
    h(
      "div",
      { class: "columns" },
      card(
        {
          title: "Rules",
          about: "What is allowed is exempt from flood filtering.",
          actions: state === "active" && allow(id),
        },
        rules,
      ),
      card(
        { title: "Dropped packets", about: "Over the whole lease." },
        table(reasons, "Nothing has been dropped.", [
          ["Reason", ([reason]) => words(reason)],
          ["Packets", ([, packets]) => count(packets), "number"],
        ]),
      ),
    ),
  ];
}

/** @param {string} id The lease. */
function allow(id) {
  return action("Allow traffic", {
    title: "Allow traffic",
    about: "A flood that matches the rule reaches the machine too, so name as much as you can.",
    fields: () => [
      field(
        "From",
        "prefixes",
        { placeholder: "198.51.100.0/24" },
        "Addresses or prefixes; empty for anywhere.",
      ),
      select("Protocol", "protocol", [
        ["17", "UDP"],
        ["6", "TCP"],
        ["47", "GRE"],
        ["50", "ESP"],
        ["", "Any"],
      ]),
      field("To ports", "ports", { pattern: "\\d+(-\\d+)?", placeholder: "51820 or 5000-5100" }),
      field("Note", "note"),
    ],
    run({ prefixes, protocol, ports, note }) {
      const [first, last = first] = ports.split("-").map(Number);
      return send(
        "post",
        "/v1/leases/{id}/rules",
        { id },
        {
          action: "allow",
          protocol: protocol ? Number(protocol) : null,
          prefixes: prefixes ? items(prefixes) : null,
          destination_ports: ports ? { first, last } : null,
          note: note || null,
        },
      );
    },
    done: "The rule is added.",
  });
}

/** @param {Api["Rule"]} rule */
function remove({ id, text }) {
  return action("Delete", {
    title: `Delete the rule “${text}”`,
    look: "danger",
    run: () => send("delete", "/v1/rules/{id}", { id }),
    done: "The rule is deleted.",
  });
}
