// A field that narrows a list. Its text is in the page's address, and so outlasts tabs, saves and Back.

import { h } from "../lib/dom.js";
import { form } from "../lib/forms.js";
import { varied } from "../lib/ui.js";

/** @param {string[]} path @param {URLSearchParams} query @param {string} placeholder What is looked in. */
export function filter(path, query, placeholder) {
  return form(
    { class: "search", role: "search", "aria-label": "This list" },
    (values) => location.assign(varied(path, query, values)),
    h("input", {
      type: "search",
      name: "q",
      value: query.get("q"),
      placeholder,
      "aria-label": "Filter",
      autocomplete: "off",
    }),
    h("button", {}, "Filter"),
  );
}

/** The filter, as a parameter for the API. @param {URLSearchParams} query */
export const filtered = (query) => ({ q: query.get("q") ?? undefined });
