// Puts a refusal at the field that caused it, in words for someone who never sees the JSON.

import { Problem } from "./api.js";
import { h } from "./dom.js";

/** The API's messages that are meant for programmers. @type {[RegExp, string][]} */
const PLAIN = [
  [/expected u8$/, "enter a whole number up to 255"],
  [/expected u16$/, "enter a whole number up to 65535"],
  [/expected (u32|u64)$/, "enter a whole number, with no sign or decimals"],
  [/^invalid IPv4 address syntax/, "enter an IPv4 address, such as 203.0.113.1"],
  [/^invalid IPv6 address syntax/, "enter an IPv6 address, such as 2001:db8::1"],
  [/^invalid IP address syntax/, "enter IPv4 or IPv6 addresses, such as 203.0.113.1"],
  [/^invalid type: null/, "this cannot be empty"],
];

/** @param {unknown} error */
function message(error) {
  if (error instanceof Problem && error.code === "changed")
    return "someone has just changed this, so nothing was done; try again";
  const text = error instanceof Error ? error.message : String(error);
  return text
    .replace(/^missing field `(\w+)`.*/, "$1: this cannot be empty")
    .replace(/^(\w+_ports) (?=runs)/, "$1: the range ");
}

/** @param {string} text */
function sentence(text) {
  const plain = PLAIN.find(([pattern]) => pattern.test(text))?.[1] ?? text;
  // A message can also begin with an id or an address, which keeps its spelling.
  return /^(an?|enter|every|expected|it|leave|no|nothing|only|site|someone|the|there|this|type) /.test(plain)
    ? plain[0].toUpperCase() + plain.slice(1)
    : plain;
}

/** @param {HTMLFormElement} form */
export function clearErrors(form) {
  for (const error of form.querySelectorAll(".field-error")) error.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

let errorsShown = 0;

/**
 * A message belongs to the field whose name it begins with or, failing that, to the only one whose value it quotes.
 * @param {HTMLFormElement} form @param {unknown} error @returns {string | undefined} The message, if no field takes it.
 */
export function placeError(form, error) {
  const text = message(error);
  const controls = [
    ...form.querySelectorAll("input"),
    ...form.querySelectorAll("textarea"),
    ...form.querySelectorAll("select"),
  ];
  const [, name, rest] = /^(\w+)[\w.[\]]*: (.*)/s.exec(text) ?? [];
  const named = controls.find((control) => control.name === name);
  const said = new Set(text.split(/[\s,;"“”]+/));
  const quoted = controls.filter(
    ({ name, value }) => name !== "why" && value.split(/[\s,]+/).some((word) => word && said.has(word)),
  );
  const isAboutInput = error instanceof Problem && [400, 404, 409, 422].includes(error.status);
  const control = named ?? (isAboutInput && quoted.length === 1 ? quoted[0] : undefined);
  if (!control) return sentence(text);
  const id = `error-${++errorsShown}`;
  (control.closest(".field") ?? form).append(
    h("p", { id, class: "field-error", role: "alert" }, sentence(named ? rest : text)),
  );
  control.setAttribute("aria-invalid", "true");
  control.setAttribute("aria-describedby", id);
  control.focus();
}
