// A customer's keys for dynamic DNS updates.

import { get, send } from "../lib/api.js";
import { action, reveal } from "../lib/dialogs.js";
import { time } from "../lib/format.js";
import { field } from "../lib/forms.js";
import { section } from "../lib/live.js";
import { listing } from "../lib/table.js";
import { code, note } from "../lib/ui.js";

const KEYS = "/v1/customers/{id}/dns-keys";

/** @param {string} id The customer. */
export function dnsKeys(id) {
  const add = action("New DNS key", {
    title: "New DNS key",
    about: "It can set all of your forward records and PTRs.",
    fields: () => field("Note", "note", { placeholder: "What it is for" }),
    async run({ note }) {
      const { nameservers } = await get("/v1/domain");
      const { name, algorithm, secret } = await send("post", KEYS, { id }, { note: note || null });
      reveal(
        "Your new key",
        { Name: name, Secret: secret },
        `It is for ${algorithm}. Send updates to ${nameservers[0]}. The secret cannot be shown again.`,
      );
    },
  });
  /** @param {Api["DnsKey"]} key */
  const revoke = (key) =>
    action("Revoke", {
      title: `Revoke the key ${key.note ?? key.name}`,
      about: "Whatever uses it stops working. The records that it set stay.",
      look: "danger",
      run: () => send("delete", "/v1/customers/{id}/dns-keys/{key}", { id, key: key.id }),
      done: "The key is revoked.",
    });
  return section(
    {
      title: "Keys for dynamic updates",
      about: "For nsupdate, certbot and other tools that speak RFC 2136.",
      actions: add,
    },
    () =>
      listing(KEYS, { id }, "There are no keys.", [
        ["Key", (key) => [code(key.name), note(key.note)], "prose"],
        ["Created", (key) => time(key.created_at)],
        ["Last refusal", (key) => key.problem, "prose"],
        ["Actions", revoke, "actions"],
      ]),
  );
}
