// Shows the page that the address names.

import { hasToken } from "./lib/api.js";
import { h, show } from "./lib/dom.js";
import { identify, me, signOut } from "./lib/session.js";
import { failure, heading } from "./lib/ui.js";
import { pagesFor } from "./pages.js";
import { sidebar } from "./parts/sidebar.js";
import { signIn } from "./views/sign-in.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
const side = h("aside", { class: "sidebar" });
const main = h("main", { tabindex: -1 });
/** Counts drawings, so that a slow page cannot replace a later one. */
let latest = 0;
/** The path that is shown. A change of the query alone keeps the focus and the scroll position. */
let shownPath = "";

/** @param {unknown} [trouble] Why the last token was given up. */
async function draw(trouble) {
  const turn = ++latest;
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, ...rest] = path.split("/");
  const pages = pagesFor(me);
  const page = pages.find((page) => page.name === name) ?? (me && pages[0]);
  if (!page) {
    document.title = "Sign in · Glacis";
    show(app, signIn(trouble, draw));
    return app.querySelector("input")?.focus();
  }

  main.ariaBusy = "true";
  const view = async () => page.view(rest.map(decodeURIComponent), new URLSearchParams(query));
  const content = await view().catch((error) => [heading(page.title, null), failure(error)]);
  if (turn !== latest) return;
  main.ariaBusy = null;
  if (!main.isConnected) show(app, h("div", { class: "frame" }, side, main));
  show(side, sidebar(pages, page, { leave, skip: () => main.focus() }));
  show(main, content);
  document.title = `${main.querySelector("h1")?.textContent} · Glacis`;
  if (path !== shownPath) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
  shownPath = path;
}

/** @param {unknown} [trouble] */
function leave(trouble) {
  signOut();
  main.replaceChildren();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!trouble) history.replaceState(null, "", "#/");
  draw(trouble);
}

addEventListener("hashchange", () => draw());
addEventListener("refresh", () => draw());
addEventListener("unauthorized", () => (me ? leave("The token has expired or was revoked.") : signOut()));
draw(hasToken() ? await identify().catch((error) => error) : undefined);
