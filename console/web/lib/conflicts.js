// Keeps a page that was left open from undoing what someone else has done since.
//
// A write first reads its object again and compares it with what the page showed. It then carries that reading's ETag, so
// that the API refuses it if anything comes in between.

import { tagged } from "./api.js";

/** The page behind a form that fails with this is drawn again. */
export class Conflict extends Error {}

/**
 * For a decision, such as a deletion. Gives the ETag, unless what the decision rests on has changed.
 * @template {Route<"get">} R @param {R} route @param {Params<"get", R>} params @param {Answer<"get", R>} seen
 * @param {(value: Answer<"get", R>) => unknown} basis
 * @param {(value: Answer<"get", R>) => string} [tell] Says how things are now.
 */
export async function unchanged(route, params, seen, basis, tell) {
  const { current, tag } = await tagged(route, params);
  if (JSON.stringify(basis(current)) === JSON.stringify(basis(seen))) return tag;
  throw new Conflict(
    `Nothing was done, because this has changed since the page was loaded. ${tell?.(current) ?? ""} Close this to see how it is now.`,
  );
}

/** For each object that is being edited, the values that its editor knows of. @type {WeakMap<object, Values>} */
const known = new WeakMap();

/**
 * For an edit. Only the fields that were typed in are to be written, which `only` picks from a body. If someone else has
 * changed one of those, this fails once, with their value.
 * @template {Route<"get">} R @param {R} route @param {Params<"get", R>} params @param {Answer<"get", R> & object} seen
 * @param {(value: Answer<"get", R>) => Values} valuesOf The text of each field.
 * @param {Values} typed
 */
export async function edited(route, params, seen, valuesOf, typed) {
  const { current, tag } = await tagged(route, params);
  const [shown, present] = [valuesOf(seen), valuesOf(current)];
  const before = known.get(seen) ?? shown;
  const offered = Object.keys(shown).filter((name) => name in typed);
  // Whoever saves a lone field, or one that they were warned about, means what stands in it.
  const names = offered.filter(
    (name) => offered.length === 1 || before[name] !== shown[name] || typed[name] !== shown[name].trim(),
  );
  const clash = names.find((name) => present[name] !== before[name] && present[name] !== typed[name]);
  if (clash) {
    known.set(seen, { ...before, [clash]: present[clash] });
    const theirs = present[clash] ? `changed this to “${present[clash]}”` : "emptied this";
    throw new Conflict(`${clash}: someone has ${theirs} meanwhile. Save again to replace that.`);
  }
  /** @template {object} T @param {T} body */
  const only = (body) =>
    /** @type {Partial<T>} */ (
      Object.fromEntries(Object.entries(body).filter(([name]) => names.includes(name)))
    );
  return { current, tag, only };
}
