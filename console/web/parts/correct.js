// Correcting and removing a site, a machine or a customer.

import { send } from "../lib/api.js";
import { edited } from "../lib/conflicts.js";
import { action } from "../lib/dialogs.js";
import { why } from "../lib/forms.js";
import { href } from "../lib/ui.js";

/** @typedef {{sites: Api["Site"], machines: Api["Machine"], customers: Api["Customer"]}} Kinds */

/**
 * @template {keyof Kinds} Kind @param {Kind} kind @param {Kinds[Kind]} seen
 * @param {object} form
 * @param {(value: Kinds[Kind]) => Values} form.valuesOf The text of each field.
 * @param {(values: Values) => Content | Promise<Content>} form.fields
 * @param {(values: Values) => Sent<"patch", `/v1/${Kind}/{id}`> & object} form.details What the fields say, for the API.
 * @param {Content} [form.about]
 */
export function edit(kind, seen, { valuesOf, fields, details, about }) {
  const { id } = seen;
  /** @type {`/v1/${keyof Kinds}/{id}`} */
  const route = `/v1/${kind}/{id}`;
  return action("Edit", {
    title: `Edit ${id}`,
    verb: "Save",
    about,
    fields: () => fields(valuesOf(seen)),
    async run(typed) {
      const { only, tag } = await edited(
        route,
        { id },
        seen,
        (value) => valuesOf(/** @type {Kinds[Kind]} */ (value)),
        typed,
      );
      await send("patch", route, { id }, only(/** @type {object} */ (details(typed))), { tag });
    },
    done: `${id} is saved.`,
  });
}

/** @param {keyof Kinds} kind @param {string} id @param {string} about */
export function remove(kind, id, about) {
  return action("Remove", {
    title: `Remove ${id}`,
    about,
    look: "danger",
    confirm: id,
    fields: why,
    run: ({ why }) => send("delete", `/v1/${kind}/{id}`, { id }, undefined, { why }),
    done: `${id} is removed.`,
    next: href([kind]),
  });
}
