// The filter rules of a lease or a site.

import { download, getText, send } from "../lib/api.js";
import { now } from "../lib/clock.js";
import { action, dialog } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { count, items, number, span, time, words } from "../lib/format.js";
import { button, copy, field, select, textarea } from "../lib/forms.js";
import { isOperator } from "../lib/session.js";
import { link, note } from "../lib/ui.js";

const PORTS = {
  pattern: "\\d+(-\\d+)?",
  title: "A port, or a range such as 5000-5100",
  placeholder: "51820 or 5000-5100",
};
/** A longer list is saved as a file, and not shown. */
const MOST_SHOWN = 5000;
/** @type {[string, string][]} */
const PROTOCOLS = [
  ["17", "UDP"],
  ["6", "TCP"],
  ["1", "ICMP"],
  ["58", "ICMPv6"],
  ["47", "GRE"],
  ["50", "ESP"],
  ["", "Any"],
];

/** @param {boolean} ofSite @returns {(Column<Api["Rule"]> | false)[]} */
export const ruleColumns = (ofSite) => [
  ["Rule", (rule) => [words(rule.text), note(rule.note)], "prose"],
  ofSite && [
    "For",
    ({ lease }) => (lease ? link("One lease", "leases", lease, "protection") : "The whole site"),
  ],
  isOperator() && ["By", (rule) => (rule.by_customer ? "Customer" : "Operator")],
  ["Expires", (rule) => time(rule.expires_at) ?? "Never"],
  ["Actions", (rule) => [rule.prefix_count > 1 && sources(rule), remove(rule)], "actions"],
];

/** @param {Api["Rule"]} rule */
function sources({ id, direction, prefix_count }) {
  const route = "/v1/rules/{id}/prefixes";
  const title = `All ${count(prefix_count)} ${direction === "inbound" ? "sources" : "destinations"}`;
  return button(title, async () => {
    if (prefix_count > MOST_SHOWN) return download(`${id}.txt`, route, { id });
    const [page, text] = [location.hash, await getText(route, { id })];
    const list = h("pre", { class: "long", tabindex: 0 }, text);
    if (page !== location.hash || document.querySelector("dialog")) return;
    dialog(title, (close) =>
      h(
        "div",
        { class: "stack" },
        list,
        h("div", { class: "buttons" }, copy("the list", list), button("Done", close)),
      ),
    );
  });
}

/** @param {Values} values @param {number} from When an expiry is counted from. @returns {Api["NewRule"]} */
function newRule(
  {
    action = "allow",
    direction = "inbound",
    prefixes,
    protocol,
    source_ports = "",
    destination_ports,
    limit,
    hours,
    note,
  },
  from,
) {
  if ((action === "limit") !== Boolean(limit))
    throw new Error(`limit: ${limit ? "only a limit has a rate" : "a limit needs a rate"}`);
  return {
    action: /** @type {Api["Action"]} */ (action),
    direction: /** @type {Api["Direction"]} */ (direction),
    protocol: number(protocol),
    prefixes: prefixes ? items(prefixes) : null,
    source_ports: span(source_ports),
    destination_ports: span(destination_ports),
    limit: limit ? { packets_per_second: Number(limit) } : null,
    expires_at: hours ? new Date(from + Number(hours) * 3_600_000).toISOString() : null,
    note: note || null,
  };
}

/** @param {string} id The lease. */
export function allow(id) {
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
      select("Protocol", "protocol", PROTOCOLS),
      field("To ports", "destination_ports", PORTS),
      field("Note", "note"),
    ],
    run: (values) => send("post", "/v1/leases/{id}/rules", { id }, newRule(values, 0)),
    done: "The rule is added.",
  });
}

/** The operator's rules. @param {"/v1/leases/{id}/rules" | "/v1/sites/{id}/rules"} route @param {string} id @param {string} name */
export function addRule(route, id, name) {
  // A second try must send the same expiry as the first, or it would count as another rule.
  let opened = 0;
  return action("Add rule", {
    title: `Add rule for ${name}`,
    about: "A rule matches the packets that have all that it names.",
    fields() {
      opened = now();
      return [
        select("Action", "action", [
          ["drop", "Drop"],
          ["limit", "Limit to a rate"],
          ["allow", "Allow"],
        ]),
        select("Direction", "direction", [
          ["inbound", "To the machines"],
          ["outbound", "From the machines"],
        ]),
        textarea("Far end", "prefixes", {}, "Addresses or prefixes; empty for anywhere."),
        select("Protocol", "protocol", PROTOCOLS),
        field("From ports", "source_ports", PORTS),
        field("To ports", "destination_ports", PORTS),
        field(
          "Packets a second",
          "limit",
          { type: "number", min: 1 },
          "For a limit: what each router lets through.",
        ),
        select("Expires", "hours", [
          ["", "Never"],
          ["1", "In an hour"],
          ["24", "In a day"],
          ["168", "In a week"],
        ]),
        field("Note", "note"),
      ];
    },
    run: async (values) => `Added: ${(await send("post", route, { id }, newRule(values, opened))).text}.`,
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
