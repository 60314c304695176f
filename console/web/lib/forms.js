// Buttons, fields and forms.

import { Problem } from "./api.js";
import { Conflict } from "./conflicts.js";
import { editors, h } from "./dom.js";
import { clearErrors, placeError } from "./errors.js";
import { me } from "./session.js";
import { alarm, failure, note, notify } from "./ui.js";

const SEEMS_DONE =
  "Your first try seems to have gone through, so nothing more was done. Close this to see how things are now.";

/** Has the present page drawn again. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** @param {string} text @param {() => unknown} act @param {Attributes} [attributes] */
export function button(text, act, attributes) {
  const onclick = () => (async () => act())().catch((error) => alarm(text, error));
  return h("button", { type: "button", onclick, ...attributes }, text);
}

/** @param {string} label @param {Content} control @param {Content} [hint] */
const labelled = (label, control, hint) =>
  h("div", { class: "field" }, h("label", {}, h("span", {}, label), control), note(hint));

/** @param {string} label @param {string} name @param {Attributes} [attributes] @param {Content | ((value: string) => Content)} [hint] */
export function field(label, name, attributes, hint) {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const control = h("input", { name, ...plain, ...attributes });
  return labelled(label, control, typeof hint === "function" ? following(control, hint) : hint);
}

/** @param {string} label @param {string} name @param {Attributes} attributes @param {Content} [hint] */
export function textarea(label, name, { value, ...attributes }, hint) {
  return labelled(
    label,
    h("textarea", { name, rows: 3, "aria-label": label, ...attributes }, String(value ?? "")),
    hint,
  );
}

/**
 * @param {string} label @param {string} name @param {(string | [value: string, text: string])[]} options
 * @param {string} [chosen] @param {(value: string) => Content} [explain] Gives the hint for each choice.
 */
export function select(label, name, options, chosen, explain) {
  const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
  const control = h(
    "select",
    { name, "aria-label": label },
    pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
  return labelled(label, control, explain && following(control, explain));
}

/** A hint that follows what is in a control. @param {HTMLInputElement | HTMLSelectElement} control @param {(value: string) => Content} hint */
function following(control, hint) {
  const element = h("div", { "aria-live": "polite" }, hint(control.value));
  control.addEventListener("input", () => element.replaceChildren(h("div", {}, hint(control.value))));
  return element;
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
  let wasUnanswered = false;
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    trouble.replaceChildren();
    clearErrors(element);
    try {
      await submit(
        Object.fromEntries(
          [...new FormData(element)].map(([name, it]) => [name, `${it}`.replaceAll("\r\n", "\n").trim()]),
        ),
      );
    } catch (error) {
      const isOwnWork = wasUnanswered && error instanceof Conflict;
      const isUnanswered = error instanceof Problem && (error.status === 0 || error.status >= 500);
      wasUnanswered ||= isUnanswered;
      const unplaced = element.isConnected && placeError(element, isOwnWork ? SEEMS_DONE : error);
      if (unplaced) trouble.append(failure(unplaced));
      if (!element.isConnected) alarm(element.ariaLabel ?? "The change", error);
      if (error instanceof Conflict || (isUnanswered && element.closest("dialog"))) refresh();
    }
    element.ariaBusy = null;
  }
  return element;
}

/** A button that copies a text. @param {string} what @param {HTMLElement} source Has the text. */
export function copy(what, source) {
  const element = button("Copy", act, { "aria-label": `Copy ${what}` });
  async function act() {
    if (source instanceof HTMLInputElement) source.select();
    else getSelection()?.selectAllChildren(source);
    // The clipboard's own API is there only over HTTPS.
    element.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  }
  return element;
}

/**
 * A value that is edited where it stands. Its editor stays open when the page is drawn again.
 * @param {string} name @param {[field: string, value: string]} value @param {Content} shown
 * @param {(values: Values) => Promise<unknown>} save
 */
export function editable(name, [field, value], shown, save) {
  const edit = button("Edit", begin, { class: "quiet", "aria-label": `Edit ${name}` });
  const resting = h(
    "div",
    { class: "editable", "data-key": name },
    h("div", {}, shown),
    !me?.read_only && edit,
  );
  function begin() {
    const input = h("input", { name: field, value, "aria-label": name, autocomplete: "off" });
    const cancel = () => editor.ariaBusy || end();
    const editor = form(
      {
        class: "editable",
        "aria-label": `Editing ${name}`,
        onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Escape" && cancel(),
      },
      async (values) => {
        await save(values);
        end();
        notify(`Saved ${name}.`);
        refresh();
      },
      input,
      h("button", { class: "primary" }, "Save"),
      button("Cancel", cancel, { class: "cancel" }),
    );
    const open = { editor, resting, page: location.hash };
    function end() {
      const hadFocus = editor.contains(document.activeElement);
      editors.delete(name);
      editor.replaceWith(open.resting);
      if (hadFocus) open.resting.querySelector("button")?.focus();
    }
    editors.set(name, open);
    resting.replaceWith(editor);
    input.focus();
    input.select();
  }
  return resting;
}
