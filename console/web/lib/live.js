// A part of a page that keeps itself up to date.

import { h, show } from "./dom.js";
import { failure } from "./ui.js";

const EVERY_MS = 5000;
/** How long the rest of its page may take to appear. */
const PATIENCE_MS = 60_000;

/** @param {() => Promise<Content>} render */
export async function live(render) {
  const [trouble, body] = [h("div"), h("div", { class: "live", tabindex: -1 }, await render())];
  const isInUse = () =>
    document.querySelector("dialog[open]") ||
    body.querySelector(".extended") ||
    (getSelection()?.type === "Range" && getSelection()?.containsNode(body, true));
  const made = Date.now();
  async function update() {
    if (!body.isConnected && Date.now() - made > PATIENCE_MS) return;
    try {
      const content = body.isConnected && !document.hidden && (await render());
      if (content && !isInUse()) show(body, content);
      trouble.replaceChildren();
    } catch (error) {
      if (!trouble.hasChildNodes()) trouble.append(failure(error));
    }
    setTimeout(update, EVERY_MS);
  }
  setTimeout(update, EVERY_MS);
  return [trouble, body];
}
