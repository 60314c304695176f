// Reads the JSON schemas of the OpenAPI document.

import { code } from "../lib/ui.js";

/**
 * @typedef {object} Schema
 * @property {string} [$ref]
 * @property {string | string[]} [type]
 * @property {string} [format]
 * @property {string} [description]
 * @property {string[]} [enum]
 * @property {unknown} [example]
 * @property {Schema} [items]
 * @property {Schemas} [properties]
 * @property {string[]} [required]
 * @property {Schema[]} [oneOf]
 * @property {Schema[]} [allOf]
 * @typedef {Record<string, Schema>} Schemas
 * @typedef {{name: string, type: string, required: boolean, about?: string}} Field
 */

/** Follows references, joins parts, and sees through "or null". @param {Schema} schema @param {Schemas} schemas @returns {Schema} */
function resolved({ $ref, oneOf, allOf, ...own }, schemas) {
  const inner = $ref
    ? schemas[$ref.slice($ref.lastIndexOf("/") + 1)]
    : oneOf?.find((it) => it.type !== "null");
  if (inner) return { ...resolved(inner, schemas), ...own };
  if (!allOf) return own;
  const parts = allOf.map((part) => resolved(part, schemas));
  return {
    type: "object",
    properties: Object.assign({}, ...parts.map((part) => part.properties)),
    required: parts.flatMap((part) => part.required ?? []),
  };
}

/** @param {Schema} schema @param {Schemas} schemas @returns {string} */
export function typeOf(schema, schemas) {
  const { type, format, items, enum: values } = resolved(schema, schemas);
  if (values) return values.join(" | ");
  if (items) return `list of ${typeOf(items, schemas)}`;
  const plain = [type].flat()[0] ?? "any";
  return plain === "string" ? (format ?? plain) : plain;
}

/** Every field, also those inside others. @param {Schema} schema @param {Schemas} schemas @returns {Field[]} */
export function fieldsOf(schema, schemas, path = "") {
  const { items, properties = {}, required = [] } = resolved(schema, schemas);
  if (items) return fieldsOf(items, schemas, `${path}[]`);
  return Object.entries(properties).flatMap(([key, field]) => {
    const name = path ? `${path}.${key}` : key;
    const about = resolved(field, schemas).description;
    const own = { name, type: typeOf(field, schemas), required: required.includes(key), about };
    return [own, ...fieldsOf(field, schemas, name)];
  });
}

/** A value of the right shape, with only what is required. @param {Schema} schema @param {Schemas} schemas @returns {unknown} */
export function example(schema, schemas) {
  const { example: given, enum: values, items, properties = {}, required = [] } = resolved(schema, schemas);
  const object = Object.fromEntries(required.map((name) => [name, example(properties[name], schemas)]));
  const byType = { object, boolean: true, integer: 1, number: 1 }[typeOf(schema, schemas)];
  return given ?? values?.[0] ?? (items ? [example(items, schemas)] : (byType ?? "…"));
}

/** A description, with what stands between backticks as code. @param {string} [text] */
export const marked = (text = "") =>
  text
    .replaceAll("\n", " ")
    .split("`")
    .map((part, index) => (index % 2 ? code(part) : part));
