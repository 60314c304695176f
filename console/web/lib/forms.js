// Buttons, forms and dialogs.

import { h } from "./dom.js";
import { me } from "./session.js";
import { failure, note, notify } from "./ui.js";

/** @typedef {Record<string, string>} Values */

/** Has the present page drawn again. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** @param {string} text @param {() => unknown} act @param {Attributes} [attributes] */
export function button(text, act, attributes) {
  const onclick = () => (async () => act())().catch((error) => notify(failure(error)));
  return h("button", { type: "button", onclick, ...attributes }, text);
}

/** @param {string} label @param {Content} control @param {Content} [hint] */
const labelled = (label, control, hint) =>
  h("div", { class: "field" }, h("label", {}, h("span", {}, label), control), note(hint));

/** @param {string} label @param {string} name @param {Attributes} [attributes] @param {Content} [hint] */
export function field(label, name, attributes, hint) {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return labelled(label, h("input", { name, ...plain, ...attributes }), hint);
}

/** @param {string} label @param {string} name @param {Attributes} attributes @param {Content} [hint] */
export function textarea(label, name, { value, ...attributes }, hint) {
  return labelled(label, h("textarea", { name, rows: 3, ...attributes }, String(value ?? "")), hint);
}

/** @param {string} label @param {string} name @param {(string | [value: string, text: string])[]} options @param {string} [chosen] */
export function select(label, name, options, chosen) {
  const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
  const list = pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return labelled(label, h("select", { name }, list));
}

/** @param {string} label @param {string} name */
export const checkbox = (label, name) =>
  h("label", { class: "check" }, h("input", { type: "checkbox", name }), label);

/** The reason that goes into the audit log. */
export const why = () => field("Why (for the audit log)", "why", { maxlength: 500 });

/**
 * A form that is sent once at a time, and keeps what was typed when it is refused.
 * @param {Attributes} attributes @param {(values: Values) => unknown} submit @param {Content[]} content
 */
export function form(attributes, submit, ...content) {
  const trouble = h("div", { class: "trouble" });
  const element = h("form", { ...attributes, onsubmit }, content, trouble);
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    trouble.replaceChildren();
    try {
      await submit(
        Object.fromEntries([...new FormData(element)].map(([name, it]) => [name, `${it}`.trim()])),
      );
    } catch (error) {
      trouble.append(failure(error));
    }
    element.ariaBusy = null;
  }
  return element;
}

/** @param {string} title @param {(close: () => void) => Content} content */
export function dialog(title, content) {
  const element = h("dialog", { "aria-label": title });
  element.addEventListener("close", () => element.remove());
  element.append(
    h(
      "div",
      {},
      h("h2", {}, title),
      content(() => element.close()),
    ),
  );
  document.body.append(element);
  element.showModal();
}

/**
 * @typedef {object} Change
 * @property {string} title Names the button for screen readers, and heads the dialog.
 * @property {Content} [about]
 * @property {() => Content | Promise<Content>} [fields]
 * @property {"primary" | "danger"} [look]
 * @property {(values: Values) => Promise<unknown>} run
 * @property {string} [done]
 */

/**
 * A button that asks before it changes something. A read-only token gets none.
 * @param {string} text @param {Change} change
 */
export function action(text, { title, about, fields, look, run, done }) {
  async function ask() {
    const inputs = await fields?.();
    dialog(title, (close) => {
      /** @param {Values} values */
      async function submit(values) {
        await run(values);
        close();
        if (done) notify(done);
        refresh();
      }
      const confirm = h("button", { class: look === "danger" ? "primary danger" : "primary" }, text);
      const buttons = h("div", { class: "buttons" }, button("Cancel", close), confirm);
      return form({ class: "stack" }, submit, about ? h("p", {}, about) : null, inputs, buttons);
    });
  }
  return !me?.read_only && button(text, ask, { class: look, "aria-label": title });
}

/**
 * A value that is edited where it stands.
 * @param {string} name @param {string} value @param {Content} shown @param {(value: string) => Promise<unknown>} save
 */
export function editable(name, value, shown, save) {
  const edit = button("Edit", begin, { class: "quiet", "aria-label": `Edit ${name}` });
  const resting = h("div", { class: "editable" }, h("div", {}, shown), !me?.read_only && edit);
  function begin() {
    const input = h("input", { name: "value", value, "aria-label": name, autocomplete: "off" });
    const editor = form(
      {
        class: "editable",
        onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Escape" && end(),
      },
      async (values) => {
        await save(values.value);
        end();
        notify(`Saved ${name}.`);
        refresh();
      },
      input,
      h("button", { class: "primary" }, "Save"),
      button("Cancel", end),
    );
    function end() {
      editor.replaceWith(resting);
      edit.focus();
    }
    resting.replaceWith(editor);
    input.focus();
    input.select();
  }
  return resting;
}
