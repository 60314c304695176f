// The logo, the menu and who is signed in.

import { h, svg } from "../lib/dom.js";
import { button, form } from "../lib/forms.js";
import { me } from "../lib/session.js";
import { href, note } from "../lib/ui.js";

/** @typedef {import("../pages.js").Page} Page */

/** By the page's name; each is a path in a square of 20. @type {Record<string, string>} */
const ICONS = {
  sites: "M10 18s6-5 6-10A6 6 0 0 0 4 8c0 5 6 10 6 10zm0-12a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
  attacks: "M10 2 3.5 4.5V10c0 4 3 6.5 6.5 8 3.5-1.5 6.5-4 6.5-8V4.5zM7.5 10l2 2 3-4",
  smtp: "M2 4h16v12H2zM2 5l8 6 8-6",
  leases: "M3 3h14v6H3zM3 11h14v6H3zM6 6h1M6 14h1",
  machines: "M5 5h10v10H5zM8 2v3M12 2v3M8 15v3M12 15v3M2 8h3M2 12h3M15 8h3M15 12h3",
  customers: "M10 3a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM4 17c0-3 2-5 6-5s6 2 6 5",
  pools: "M3 3h6v6H3zM11 3h6v6h-6zM3 11h6v6H3zM11 11h6v6h-6z",
  names: "M10 2a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM2 10h16M10 2c-4 4-4 12 0 16 4-4 4-12 0-16",
  latency: "M10 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM10 7v4l3 2M8 2h4",
  audit: "M4 2h12v16H4zM7 6h6M7 10h6M7 14h3",
  tokens: "M7 9a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM10 10l7-7M14 6l3 3",
  api: "M6 6l-4 4 4 4M14 6l4 4-4 4M11 4 9 16",
};

export const brand = () => h("div", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "Glacis");

/** @param {Page[]} pages @param {Page} current @param {{leave: () => void, skip: () => void}} actions */
export function sidebar(pages, current, { leave, skip }) {
  const links = pages
    .filter((page) => !page.isHidden)
    .map(({ name, title }) =>
      h(
        "a",
        { href: href([name]), "aria-current": name === current.name && "page" },
        svg("svg", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: ICONS[name] })),
        title,
      ),
    );
  const account = me
    ? [
        h("div", {}, h("strong", {}, me.customer ?? "Operator"), note(me.read_only ? "Read-only" : me.name)),
        button("Sign out", leave),
      ]
    : h("a", { href: "#/" }, "Sign in");
  return [
    button("Skip to the page", skip, { class: "skip" }),
    brand(),
    me && searchBox(current),
    h("nav", { "aria-label": "Pages" }, links),
    h("div", { class: "account" }, account),
  ];
}

/** @param {Page} current */
function searchBox(current) {
  const value = current.name === "search" ? new URLSearchParams(location.hash.split("?")[1]).get("q") : null;
  const about = { placeholder: "Search", "aria-label": "Search", maxlength: 200 };
  return form(
    { role: "search", "aria-label": "Everything" },
    ({ q }) => q && location.assign(href(["search"], { q })),
    h("input", { type: "search", name: "q", value, autocomplete: "off", ...about }),
  );
}
