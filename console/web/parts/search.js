// Fields that narrow a list, through the page's address.

import { h } from "../lib/dom.js";
import { field, form } from "../lib/forms.js";
import { href } from "../lib/ui.js";

/** @param {string[]} path @param {URLSearchParams} query @param {Record<string, string>} labels By parameter. */
export function search(path, query, labels) {
  return form(
    { class: "search", role: "search" },
    (values) => {
      const wanted = Object.entries({ ...Object.fromEntries(query), ...values });
      location.hash = href(path, Object.fromEntries(wanted.filter(([, value]) => value)));
    },
    Object.entries(labels).map(([name, label]) =>
      field(label, name, { value: query.get(name), "aria-label": label }),
    ),
    h("button", {}, "Filter"),
  );
}

/**
 * What the query says of the same fields, as parameters for the API.
 * @template {string} Name @param {URLSearchParams} query @param {Record<Name, string>} labels
 */
export function searched(query, labels) {
  return /** @type {{[N in Name]?: string}} */ (
    Object.fromEntries([...query].filter(([name]) => name in labels))
  );
}
