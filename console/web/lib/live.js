// The parts of a page. Each loads by itself, so one that fails or hangs leaves the others standing.

import { now, sleep } from "./clock.js";
import { h, show } from "./dom.js";
import { ago } from "./format.js";
import { button } from "./forms.js";
import { card, empty, failure } from "./ui.js";

/** How long a page waits for a part before it is shown without. */
const GRACE_MS = 1500;
const EVERY_MS = 5000;
/** How long the rest of its page may take to appear. */
const PATIENCE_MS = 60_000;

/** @param {string} title Stands in its place while it cannot be shown. @param {() => Promise<Content>} render */
export async function part(title, render) {
  const element = h("div", { class: "part", tabindex: -1 }, card({ title }, empty("Loading…")));
  async function load() {
    const retry = () => button("Try again", load, { "aria-label": `Load ${title} again` });
    show(element, await render().catch((error) => card({ title, actions: retry() }, failure(error))));
  }
  await Promise.race([load(), sleep(GRACE_MS)]);
  return element;
}

/** A part that is one card. @param {Parameters<typeof card>[0]} head @param {() => Promise<Content>} render */
export const section = (head, render) => part(head.title, async () => card(head, await render()));

/** A part that keeps itself up to date, and says so when it cannot. @param {string} title @param {() => Promise<Content>} render */
export async function live(title, render) {
  const [trouble, body] = [h("div"), await part(title, render)];
  const isInUse = () =>
    document.querySelector("dialog[open]") ||
    body.querySelector("details[open]") ||
    (getSelection()?.type === "Range" && getSelection()?.containsNode(body, true));
  const made = now();
  let shownAt = made;
  /** @param {string} why */
  function markStale(why) {
    const since = ago(new Date(shownAt).toISOString());
    if (!trouble.hasChildNodes())
      trouble.append(
        h("p", { class: "failure", role: "alert" }, `${why} This was last updated `, since, "."),
      );
    for (const badge of body.querySelectorAll(".badge:not(.stale)")) {
      badge.className = "badge plain stale";
      badge.prepend("Was: ");
    }
  }
  async function update() {
    if (!body.isConnected && now() - made > PATIENCE_MS) return;
    try {
      const content = body.isConnected && !document.hidden && (await render());
      if (content && !isInUse()) {
        show(body, content);
        shownAt = now();
        trouble.replaceChildren();
      } else if (content && now() - shownAt > PATIENCE_MS) {
        markStale("Updates wait while something is open or selected.");
      }
    } catch (error) {
      markStale(error instanceof Error ? error.message : String(error));
    }
    setTimeout(update, EVERY_MS);
  }
  setTimeout(update, EVERY_MS);
  return [trouble, body];
}
