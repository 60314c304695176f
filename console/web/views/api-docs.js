// The API's reference, drawn from its OpenAPI document.

import { API_URL } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { table } from "../lib/table.js";
import { card, code, heading } from "../lib/ui.js";
import { example, fieldsOf, marked, typeOf } from "../parts/schema.js";

/**
 * @typedef {import("../parts/schema.js").Schema} Schema
 * @typedef {import("../parts/schema.js").Schemas} Schemas
 * @typedef {{content?: Record<string, {schema?: Schema, example?: unknown}>, $ref?: string}} Message
 * @typedef {object} Operation
 * @property {string} summary
 * @property {string} [description]
 * @property {string[]} tags
 * @property {{name: string, in: string, required: boolean, description?: string, schema: Schema}[]} parameters
 * @property {Message} [requestBody]
 * @property {Record<string, Message>} responses
 */

/** @type {View} */
export async function apiDocs() {
  const url = `${API_URL}/openapi.json`;
  /** @type {{paths: Record<string, Record<string, Operation>>, components: {schemas: Schemas}}} */
  const { paths, components } = await (await fetch(url)).json();
  /** @type {Record<string, HTMLElement[]>} */
  const subjects = {};
  /** What the search looks in, for each route. @type {Map<HTMLElement, string>} */
  const texts = new Map();
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      subjects[operation.tags[0]] ??= [];
      const element = route(method.toUpperCase(), path, operation, components.schemas);
      subjects[operation.tags[0]].push(element);
      const sent = fieldsOf(
        operation.requestBody?.content?.["application/json"]?.schema ?? {},
        components.schemas,
      );
      const names = [...operation.parameters, ...sent].map(({ name }) => name);
      texts.set(
        element,
        [method, path, operation.summary, operation.description, ...names].join(" ").toLowerCase(),
      );
    }
  }
  const about = "JSON over HTTP, with a bearer token. An error is an RFC 9457 problem with a stable code.";
  const cards = Object.keys(subjects)
    .sort()
    .map((subject) => card({ title: words(subject) }, subjects[subject]));
  const nothing = h("p", { class: "empty", hidden: true }, "No route has these words.");
  const search = h("input", {
    type: "search",
    "aria-label": "Find a route",
    placeholder: "Path, field or words",
    oninput: narrow,
  });
  function narrow() {
    const wanted = search.value.toLowerCase().split(/\s+/);
    for (const [element, text] of texts) element.hidden = !wanted.every((word) => text.includes(word));
    for (const card of cards) card.hidden = !card.querySelector("details:not([hidden])");
    nothing.hidden = cards.some((card) => !card.hidden);
  }
  return [heading("API reference", about, search, h("a", { href: url }, "openapi.json")), cards, nothing];
}

/** @param {string} method @param {string} path @param {Operation} operation @param {Schemas} schemas */
function route(method, path, operation, schemas) {
  const summary = h(
    "summary",
    {},
    h("span", { class: `method ${method.toLowerCase()}` }, method),
    code(path),
    h("span", { class: "note" }, marked(operation.summary)),
  );
  const element = h("details", { class: "route" }, summary);
  const explain = () => element.append(h("div", {}, details(method, path, operation, schemas)));
  element.addEventListener("toggle", explain, { once: true });
  return element;
}

/** @param {string} method @param {string} path @param {Operation} operation @param {Schemas} schemas */
function details(method, path, { description, parameters, requestBody, responses }, schemas) {
  /** @param {string} title @param {import("../parts/schema.js").Field[]} fields */
  const section = (title, fields) => [
    h("h3", {}, title),
    table(fields, "No fields.", [
      ["Name", (field) => code(field.name)],
      ["Type", (field) => [field.type, field.required && ", required"], "prose"],
      ["Meaning", (field) => marked(field.about), "prose"],
    ]),
  ];
  /** @param {string} title @param {Message} message */
  const body = (title, { content = {} }) =>
    Object.entries(content).map(([type, { schema = {} }]) =>
      section(`${title}, ${type}`, fieldsOf(schema, schemas)),
    );

  const curl = [`curl -X ${method} '${API_URL}${path}'`, '-H "Authorization: Bearer $GLACIS_TOKEN"'];
  const sent = requestBody?.content?.["application/json"];
  if (sent?.schema) {
    const json = JSON.stringify(sent.example ?? example(sent.schema, schemas));
    curl.push("-H 'Content-Type: application/json'", `-d '${json}'`);
  }
  const described = parameters.map(({ name, schema, required, description, in: place }) => ({
    name,
    type: `${typeOf(schema, schemas)} in the ${place}`,
    required,
    about: description,
  }));
  const answers = Object.entries(responses).filter(([, answer]) => !answer.$ref);
  // A shared problem is named after its codes.
  const problems = Object.entries(responses).flatMap(([status, { $ref }]) =>
    $ref ? [{ status, codes: $ref.slice($ref.lastIndexOf("/") + 1).replaceAll("-", ", ") }] : [],
  );
  return [
    description && h("p", {}, marked(description)),
    h("pre", {}, curl.join(" \\\n  ")),
    described.length > 0 && section("Parameters", described),
    requestBody && body("Request", requestBody),
    answers.map(([status, answer]) =>
      answer.content ? body(`Answer ${status}`, answer) : h("h3", {}, `Answer ${status}, with no body`),
    ),
    h("h3", {}, "Errors"),
    table(problems, "None.", [
      ["Status", (problem) => problem.status],
      ["Codes", (problem) => problem.codes, "prose"],
    ]),
  ];
}
