// Making a token, and showing its secret the one time.

import { send } from "../lib/api.js";
import { now } from "../lib/clock.js";
import { action, reveal } from "../lib/dialogs.js";
import { checkbox, field, select } from "../lib/forms.js";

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
  expires_at: days ? new Date(now() + Number(days) * DAY_MS).toISOString() : null,
});

/** @param {Api["IssuedToken"]} issued */
export const revealToken = ({ token }) =>
  reveal(
    "Your new token",
    { Secret: token },
    "Copy it now. Only a hash is kept, so it cannot be shown again.",
  );

/** @param {string} id The customer. @param {"primary"} [look] */
export function newCustomerToken(id, look) {
  return action("New token", {
    title: `New token for ${id}`,
    look,
    fields: tokenFields,
    run: async (values) =>
      revealToken(await send("post", "/v1/customers/{id}/tokens", { id }, tokenOptions(values))),
  });
}

/** @param {string} id The customer. */
export function newSignInLink(id) {
  return action("Sign-in link", {
    title: `New sign-in link for ${id}`,
    verb: "Make link",
    about: "Whoever opens it is signed in as this customer. A billing system can ask the API for the same.",
    fields: () => [
      field("For whom", "name", {}, "The audit log shows this."),
      checkbox("Read-only", "read_only"),
    ],
    async run({ name, read_only }) {
      const { url } = await send(
        "post",
        "/v1/customers/{id}/sign-in-links",
        { id },
        { name: name || null, read_only: Boolean(read_only) },
      );
      reveal("The sign-in link", { Link: url }, "It works once, within five minutes.");
    },
  });
}
