// The pieces that pages are made of.

import { h } from "./dom.js";
import { unbroken, words } from "./format.js";

const TONES = {
  good: ["active", "open", "pass", "confirmed", "free", "healthy", "clean", "enforce", "working", "routed"],
  warn: [
    "requested",
    "unconfirmed",
    "resting",
    "unchecked",
    "behind",
    "draining",
    "monitor",
    "partial",
    "pending",
    "unknown",
  ],
  bad: [
    "refused",
    "fail",
    "held",
    "silent",
    "ongoing",
    "suspended",
    "listed",
    "broken",
    "expired",
    "unfiltered",
    "failed",
    "unreachable",
  ],
};

/** @param {string} state @param {string} [text] */
export function badge(state, text = words(state)) {
  const tone = Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? "plain";
  return h("span", { class: `badge ${tone}` }, text);
}

/** The address of a page. @param {string[]} path @param {Record<string, string>} [query] */
export function href(path, query) {
  return `#/${path.map(encodeURIComponent).join("/")}${query ? `?${new URLSearchParams(query)}` : ""}`;
}

/** The same page with other parameters, and all the rest as they are. @param {string[]} path @param {URLSearchParams} query @param {Values} changes */
export function varied(path, query, changes) {
  const kept = Object.entries({ ...Object.fromEntries(query), ...changes }).filter(([, value]) => value);
  return href(path, kept.length ? Object.fromEntries(kept) : undefined);
}

/** @param {Content} text @param {string[]} path */
export const link = (text, ...path) => h("a", { href: href(path) }, text);

/** @param {Content} text */
export const code = (text) => text != null && h("code", {}, unbroken(text));

/** A second line, in a cell or under a heading. @param {Content} text */
export const note = (text) => text != null && text !== false && h("div", { class: "note" }, unbroken(text));

/** @param {string} title @param {Content} about @param {Content[]} actions */
export function heading(title, about, ...actions) {
  return h(
    "header",
    { class: "heading" },
    h("div", {}, h("h1", {}, unbroken(title)), note(about)),
    h("div", { class: "buttons" }, actions),
  );
}

/** @param {{title: string, about?: Content, actions?: Content}} head @param {Content[]} content */
export function card({ title, about, actions }, ...content) {
  return h(
    "section",
    { class: "card" },
    h("header", {}, h("div", {}, h("h2", {}, title), note(about)), h("div", { class: "buttons" }, actions)),
    content,
  );
}

/** Big numbers, side by side. @param {[name: string, value: Content, more?: Content][]} figures */
export function tiles(...figures) {
  const list = figures.map(([name, value, more]) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, h("strong", {}, value), note(more))),
  );
  return h("dl", { class: "tiles" }, list);
}

/** Named values; one that is missing is left out. @param {[name: string, value: Content][]} pairs */
export function facts(...pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl",
    { class: "facts" },
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, unbroken(value))]),
  );
}

/** Links, of which one is the present page. @param {string} name @param {[text: string, href: string, current: boolean][]} links */
export function choices(name, links, look = "segments") {
  const list = links.map(([text, href, current]) =>
    h("a", { href, "aria-current": current && "page" }, text),
  );
  return h("nav", { class: look, "aria-label": name }, list);
}

/** @param {Content} text */
export const empty = (text) => h("p", { class: "empty" }, text);

/** @param {unknown} error */
export function failure(error) {
  return h("p", { class: "failure", role: "alert" }, error instanceof Error ? error.message : String(error));
}

/** Says something for a few seconds. @param {Content} content */
export function notify(content) {
  const notice = h("div", { class: "notice" }, unbroken(content));
  document.getElementById("notices")?.append(notice);
  setTimeout(() => notice.remove(), 8000);
}

/** Shows a failure that has no other place, until it is dismissed. @param {string} what @param {unknown} error */
export function alarm(what, error) {
  /** @type {HTMLElement} */
  const dismiss = h("button", { type: "button", onclick: () => notice.remove() }, "Dismiss");
  const notice = h(
    "div",
    { class: "notice lasting" },
    h("strong", {}, `${what} failed`),
    failure(error),
    dismiss,
  );
  document.getElementById("notices")?.append(notice);
}
