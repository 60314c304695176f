// Asking for port 25, and answering.

import { send } from "../lib/api.js";
import { unchanged } from "../lib/conflicts.js";
import { action } from "../lib/dialogs.js";
import { textarea } from "../lib/forms.js";
import { isOperator } from "../lib/session.js";

/** What the reader can do next about an address's port 25. @param {Api["Address"]} address */
export function smtpAction(address) {
  const { address: ip, smtp } = address;
  const undecided = () =>
    unchanged(
      "/v1/addresses/{ip}",
      { ip },
      address,
      ({ lease, smtp }) => [lease, smtp.state, smtp.changed_at],
      ({ smtp }) => `Port 25 is now ${smtp.state}${smtp.reason ? `: ${smtp.reason}` : ""}.`,
    );
  const scope = smtp.scope.replace(/\/32$/, "");
  /** @param {string} text @param {string} title @param {boolean} open */
  const decide = (text, title, open) =>
    action(text, {
      title,
      look: open ? undefined : "danger",
      fields: () => textarea("Reason", "reason", { maxlength: 1000 }, "The customer sees it."),
      run: async ({ reason }) =>
        send(
          "put",
          "/v1/addresses/{ip}/smtp",
          { ip },
          { open, reason: reason || null },
          { tag: await undecided() },
        ),
      done: `Port 25 is set to ${open ? "open" : "closed"} for ${scope}.`,
    });
  if (isOperator()) {
    if (smtp.state === "open") return decide("Close port 25", `Close port 25 for ${scope}`, false);
    return [
      decide("Open port 25", `Open port 25 for ${scope}`, true),
      smtp.state === "requested" && decide("Refuse", `Refuse port 25 for ${scope}`, false),
    ];
  }
  if (smtp.state === "open" || smtp.state === "requested") return null;
  return action("Request port 25", {
    title: `Request port 25 for ${scope}`,
    about:
      "An operator reads each request. Set a reverse name that resolves back first: mail servers insist on it.",
    fields: () => textarea("What mail will you send?", "reason", { required: true, maxlength: 1000 }),
    run: async ({ reason }) =>
      send("post", "/v1/addresses/{ip}/smtp/request", { ip }, { reason }, { tag: await undecided() }),
    done: "The request is sent.",
  });
}
