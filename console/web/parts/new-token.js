// Making a token, and showing its secret the one time.

import { send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { action, button, checkbox, dialog, field, select } from "../lib/forms.js";
import { note } from "../lib/ui.js";

const DAY_MS = 86_400_000;

export const tokenFields = () => [
  field("Name", "name", { placeholder: "What it is for" }),
  select("Expires", "days", [
    ["90", "In 90 days"],
    ["365", "In a year"],
    ["", "Never"],
  ]),
  checkbox("Read-only", "read_only"),
];

/** @param {Record<string, string>} values */
export const tokenOptions = ({ name, days, read_only }) => ({
  name: name || null,
  read_only: Boolean(read_only),
  expires_at: days ? new Date(Date.now() + Number(days) * DAY_MS).toISOString() : null,
});

/** @param {Api["IssuedToken"]} issued */
export function reveal({ token }) {
  const secret = field("Secret", "secret", { readonly: true, value: token, class: "secret" });
  secret.addEventListener("focusin", () => secret.querySelector("input")?.select());
  dialog("Your new token", (close) =>
    h(
      "div",
      { class: "stack" },
      secret,
      note("Copy it now. Only a hash is kept, so it cannot be shown again."),
      h("div", { class: "buttons" }, button("Done", close, { class: "primary" })),
    ),
  );
}

/** @param {string} id The customer. @param {"primary"} [look] */
export function newCustomerToken(id, look) {
  return action("New token", {
    title: `New token for ${id}`,
    look,
    fields: tokenFields,
    run: async (values) =>
      reveal(await send("post", "/v1/customers/{id}/tokens", { id }, tokenOptions(values))),
  });
}
