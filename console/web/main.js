// Shows the page that the address names.

import { send } from "./lib/api.js";
import { closeDialogs } from "./lib/dialogs.js";
import { h, show } from "./lib/dom.js";
import { me, resume, signOut, useLink } from "./lib/session.js";
import { alarm, failure, heading } from "./lib/ui.js";
import { pagesFor } from "./pages.js";
import { progress } from "./parts/progress.js";
import { sidebar } from "./parts/sidebar.js";
import { signIn } from "./views/sign-in.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
const side = h("aside", { class: "sidebar" });
const main = h("main", { tabindex: -1 });
/** Counts drawings, so that a slow page cannot replace a later one. */
let latest = 0;
/** The path that is shown. A change of the query alone keeps the focus and the scroll position. */
let shownPath = "";

/** @param {unknown} [trouble] Why the last token was given up. @returns {Promise<void>} */
async function draw(trouble) {
  const turn = ++latest;
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, ...rest] = path.split("/");
  if (name === "sign-in") {
    // The code leaves the address bar and the history at once.
    history.replaceState(null, "", "#/");
    const refusal = await useLink(rest[0] ?? "").catch((error) => error);
    if (refusal && me) alarm("Signing in anew", refusal);
    return draw(refusal);
  }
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
  // Drawing the same page again must not empty the search box under someone's fingers.
  const sideKey = `${me?.id} ${location.hash}`;
  if (side.dataset.for !== sideKey)
    show(side, sidebar(pages, page, { leave: endSession, skip: () => main.focus() }));
  side.dataset.for = sideKey;
  show(main, [progress, content]);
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
  closeDialogs();
  document.getElementById("notices")?.replaceChildren();
  if (!trouble) history.replaceState(null, "", "#/");
  draw(trouble);
}

/** A pasted token has other uses, but a session ends with signing out. */
async function endSession() {
  const ending = me?.session && !me.read_only && send("delete", "/v1/tokens/{id}", { id: me.id });
  leave();
  if (ending) await ending.catch((error) => alarm("Ending the session", error));
}

addEventListener("hashchange", () => draw());
addEventListener("refresh", () => draw());
addEventListener("unauthorized", () => {
  if (!me) return signOut();
  leave(
    me.session
      ? "Your session has ended. Follow the link in your provider's portal again."
      : "The token has expired or was revoked.",
  );
});
draw(await resume().catch((error) => error));
