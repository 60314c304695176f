// API tokens.

import { send } from "../lib/api.js";
import { now } from "../lib/clock.js";
import { action } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { field, select } from "../lib/forms.js";
import { isOperator, me } from "../lib/session.js";
import { listing } from "../lib/table.js";
import { badge, card, code, heading, note } from "../lib/ui.js";
import { newCustomerToken, revealToken, tokenFields, tokenOptions } from "../parts/new-token.js";

/** @type {Values} */
const ROLES = {
  operator: "For your own staff. It can do everything, and can sign in here.",
  provisioner:
    "For the billing system. It manages customers, leases and suspensions, and cannot open port 25 or change the filter.",
  node: "For the routers, name servers and switch automation of one site. It follows that site's state, and reports.",
  customer: "It sees and changes only what is that customer's.",
  attester: "For one machine, to report its hardware.",
};

/** @type {View} */
export async function tokens() {
  const list = await listing("/v1/tokens", {}, "There are no tokens.", [
    [
      "Name",
      (token) => [
        token.name ?? "Unnamed",
        " ",
        token.session && [badge("session"), " "],
        token.id === me?.id && badge("in_use"),
        note(code(token.id)),
      ],
    ],
    isOperator() && [
      "Role",
      (token) => [
        h("abbr", { title: ROLES[token.role] }, token.role),
        note(token.customer ?? token.site ?? token.machine),
      ],
    ],
    ["Access", (token) => (token.read_only ? "Read-only" : "Full")],
    ["Created", (token) => time(token.created_at)],
    ["Expires", expiry],
    ["Actions", revoke, "actions"],
  ]);
  return [
    heading(
      "API tokens",
      "For this console, the glacis command and your own programs.",
      me?.customer ? newCustomerToken(me.customer, "primary") : newStaffToken(),
    ),
    card({ title: "Tokens" }, list),
  ];
}

/** @param {Api["Token"]} token */
function expiry({ expires_at }) {
  if (!expires_at) return "Never";
  return Date.parse(expires_at) < now() ? badge("expired") : time(expires_at);
}

/** @param {Api["Token"]} token */
function revoke({ id, name }) {
  return action("Revoke", {
    title: `Revoke ${name ?? id}`,
    about:
      id === me?.id
        ? "You signed in with this token, and will be signed out."
        : "Whatever uses it stops working.",
    look: "danger",
    run: () => send("delete", "/v1/tokens/{id}", { id }),
    done: "The token is revoked.",
  });
}

function newStaffToken() {
  return action("New token", {
    title: "New token",
    about: "A customer's token is made on that customer's page.",
    look: "primary",
    fields: () => [
      select("Role", "role", ["provisioner", "node", "operator"], undefined, (role) => ROLES[role]),
      field("Site", "site", {}, "For the role node alone. The site need not exist yet."),
      tokenFields(),
    ],
    async run(values) {
      const role = /** @type {Api["Role"]} */ (values.role);
      if ((role === "node") !== Boolean(values.site))
        throw new Error(
          `site: ${values.site ? "leave this empty, unless the role is node" : "a node needs its site"}`,
        );
      revealToken(
        await send("post", "/v1/tokens", {}, { role, site: values.site || null, ...tokenOptions(values) }),
      );
    },
  });
}
