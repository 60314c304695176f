// Writes api.d.ts from the API's OpenAPI snapshot, so that tsc finds a route or field that the API lacks.

import { readFileSync, writeFileSync } from "node:fs";
import generate, { astToString } from "openapi-typescript";

const SNAPSHOT = "../crates/api/tests/api/snapshots/api__openapi__document.snap";

/** The snapshot only refers to headers and problems. @param {string} key @param {unknown} value */
const withoutShared = (key, value) => (key === "headers" || /^[45]\d\d$/.test(key) ? undefined : value);

/** @type {Record<string, object>} */
const paths = {};
/** @type {Record<string, object>} */
const schemas = {};
const snapshot = readFileSync(new URL(SNAPSHOT, import.meta.url), "utf8");
for (const [, name, method, json] of snapshot.matchAll(/^(\S+)(?: (\w+))?\n {2}(\{.*)$/gm)) {
  if (method) paths[name] = { ...paths[name], [method]: JSON.parse(json, withoutShared) };
  else schemas[name] = JSON.parse(json);
}
const document = {
  openapi: "3.1.0",
  info: { title: "Glacis", version: "1" },
  paths,
  components: { schemas },
};
const types = await generate(JSON.stringify(document), { defaultNonNullable: false, silent: true });
writeFileSync(new URL("api.d.ts", import.meta.url), astToString(types));
