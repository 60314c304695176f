// Asks for a token.

import { keepToken } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, form } from "../lib/forms.js";
import { identify } from "../lib/session.js";
import { failure, link, note } from "../lib/ui.js";
import { brand } from "../parts/sidebar.js";

/** @param {unknown} trouble @param {() => unknown} enter */
export function signIn(trouble, enter) {
  /** @param {Record<string, string>} values */
  async function submit({ token }) {
    if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token: it has characters that no token has.");
    keepToken(token);
    await identify();
    await enter();
  }
  const hint = "It is kept in this tab alone, until you sign out or close it.";
  return h(
    "main",
    { class: "sign-in" },
    brand(),
    form(
      { class: "card stack" },
      submit,
      h("h1", {}, "Sign in"),
      trouble
        ? failure(
            String(trouble instanceof Error ? trouble.message : trouble).replace(/^./, (first) =>
              first.toUpperCase(),
            ),
          )
        : null,
      note("Customers come here by the link in their provider's portal, and need no token."),
      field(
        "API token",
        "token",
        { type: "password", required: true, autocomplete: "current-password" },
        hint,
      ),
      h("button", { class: "primary" }, "Sign in"),
    ),
    note(link("API reference", "api")),
  );
}
