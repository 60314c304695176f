// Dialogs. There is one at a time, and it belongs to the page on which it was opened.

import { forgetOldAttempts } from "./api.js";
import { h } from "./dom.js";
import { button, copy, field, form, refresh } from "./forms.js";
import { me } from "./session.js";
import { note, notify } from "./ui.js";

/** @param {string} title @param {(close: () => void) => Content} content @param {Attributes} [attributes] */
export function dialog(title, content, attributes) {
  const element = h("dialog", { "aria-label": title, ...attributes });
  function close() {
    element.close();
    element.remove();
  }
  const head = h("h2", { tabindex: -1 }, title);
  element.addEventListener("close", close);
  // A request that is on its way cannot be taken back.
  element.addEventListener(
    "cancel",
    (event) => element.querySelector("[aria-busy]") && event.preventDefault(),
  );
  element.append(h("div", {}, head, content(close)));
  document.body.append(element);
  element.showModal();
  // A second Enter must not send the form, so the focus goes to a field only if that has to be filled in first.
  const first = element.querySelector("input, textarea, select");
  (first instanceof HTMLElement && first.matches(":invalid") ? first : head).focus();
}

/** @param {string} [which] A selector. */
export function closeDialogs(which = "dialog") {
  for (const element of document.querySelectorAll(which)) element.remove();
}

// A secret cannot be shown again, so its dialog stays.
addEventListener("hashchange", () => closeDialogs("dialog:not(.lasting)"));

/** Shows values that cannot be had again. @param {string} title @param {Values} values By label. @param {Content} about */
export function reveal(title, values, about) {
  const rows = Object.entries(values).map(([label, value]) => {
    const shown = field(label, label, { readonly: true, value, class: "secret" });
    return h(
      "div",
      { class: "copyable" },
      shown,
      copy(`the ${label.toLowerCase()}`, /** @type {HTMLElement} */ (shown.querySelector("input"))),
    );
  });
  /** @param {() => void} close */
  const content = (close) =>
    h(
      "div",
      { class: "stack" },
      rows,
      note(about),
      h("div", { class: "buttons" }, button("Done", close, { class: "primary" })),
    );
  dialog(title, content, { class: "lasting" });
}

/**
 * @typedef {object} Change
 * @property {string} title Names the button for screen readers, and heads the dialog.
 * @property {Content} [about]
 * @property {() => Content | Promise<Content>} [fields]
 * @property {string} [confirm] A name that must be typed, for what cannot be undone.
 * @property {"primary" | "danger"} [look]
 * @property {string} [verb] The text of the button that sends it, if that is not the one that opens it.
 * @property {(values: Values) => Promise<unknown>} run If it gives a text, that is shown in place of `done`.
 * @property {string} [done]
 * @property {string} [next] The page to go to afterwards.
 */

let isOpening = false;

/** A button that asks before it changes something. A read-only token gets none. @param {string} text @param {Change} change */
export function action(text, change) {
  async function ask() {
    if (isOpening || document.querySelector("dialog")) return;
    isOpening = true;
    forgetOldAttempts();
    const page = location.hash;
    try {
      const inputs = await change.fields?.();
      if (page === location.hash)
        dialog(change.title, (close) => changeForm({ verb: text, ...change }, inputs, close));
    } finally {
      isOpening = false;
    }
  }
  return !me?.read_only && button(text, ask, { class: change.look, "aria-label": change.title });
}

/** @param {Change} change @param {Content} inputs @param {() => void} close */
function changeForm({ title, about, confirm, look, verb, run, done, next }, inputs, close) {
  const page = location.hash;
  const cancel = button("Cancel", close, { class: "cancel" });
  /** @param {Values} values */
  async function submit(values) {
    if (confirm && values.confirm.toLowerCase() !== confirm.toLowerCase())
      throw new Error(`confirm: type ${confirm} here to go on`);
    const outcome = await run(values);
    close();
    if (typeof outcome === "string" || done) notify(typeof outcome === "string" ? outcome : done);
    if (next && page === location.hash) location.replace(next);
    else refresh();
  }
  const send = h(
    "button",
    {
      class: look === "danger" ? "primary danger" : "primary",
      // The second click of a double click may land here, if the dialog opens under the pointer.
      onclick: (/** @type {MouseEvent} */ event) => event.detail > 1 && event.preventDefault(),
    },
    verb,
  );
  return form(
    { class: "stack", "aria-label": title },
    submit,
    about ? h("p", {}, about) : null,
    confirm && field(`Type ${confirm} to confirm`, "confirm", { required: true }),
    inputs,
    h("div", { class: "buttons" }, cancel, send),
  );
}
