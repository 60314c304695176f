// Builds elements. Strings only ever become text nodes and attribute values, never markup.

/**
 * An `on…` attribute is a listener, and one that starts with `--` a CSS variable.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function h(tag, attributes = {}, ...content) {
  return fill(document.createElement(tag), attributes, content);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Content[]} content */
export function svg(tag, attributes, ...content) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element @param {Attributes} attributes @param {Content} content
 */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (typeof value === "function") element.addEventListener(name.slice(2), /** @type {never} */ (value));
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(content));
  return element;
}

/** @param {Content} content @returns {(Node | string)[]} */
function nodes(content) {
  if (Array.isArray(content)) return content.flatMap(nodes);
  if (content === false || content == null) return [];
  return [typeof content === "number" ? String(content) : content];
}

/**
 * The editors that are open. Each stands in for the element with its `data-key`, also after the page is drawn again.
 * @type {Map<string, {editor: HTMLElement, resting: HTMLElement, page: string}>}
 */
export const editors = new Map();

/**
 * Replaces what is in an element. Open editors stay. The focus goes to the control of the same name, or else to the element.
 * @param {HTMLElement} element @param {Content} content
 */
export function show(element, content) {
  /** @param {Element} control */
  const name = (control) => control.getAttribute("aria-label") ?? control.textContent;
  const focused = document.activeElement;
  const hadFocus = focused && focused !== element && element.contains(focused);
  const inside = [...editors.values()].filter(
    ({ editor, page }) => element.contains(editor) && page === location.hash,
  );
  element.replaceChildren(...nodes(content));
  for (const resting of element.isConnected ? element.querySelectorAll("[data-key]") : []) {
    const open = editors.get(resting.getAttribute("data-key") ?? "");
    if (open && resting instanceof HTMLElement) {
      open.resting = resting;
      resting.replaceWith(open.editor);
    }
  }
  // An editor whose row has gone keeps its text, at the top.
  for (const open of inside.filter(({ editor }) => !editor.isConnected)) {
    open.resting = h("div");
    element.prepend(open.editor);
  }
  if (!hadFocus) return;
  const heir = focused.isConnected
    ? focused
    : [...element.querySelectorAll(focused.localName)].find((it) => name(it) === name(focused));
  (heir instanceof HTMLElement ? heir : element).focus({ preventScroll: true });
}
