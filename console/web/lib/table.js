// Tables, which become lists of cards on a phone.

import { page } from "./api.js";
import { h } from "./dom.js";
import { empty, failure, notify } from "./ui.js";

const PAGE_SIZE = 50;

/** @template T @param {T[]} items @param {Column<T>[]} columns */
function rows(items, columns) {
  return items.map((item) =>
    h(
      "tr",
      {},
      columns.map(([name, cell, kind]) =>
        h("td", { class: kind, "data-name": name }, h("div", {}, cell(item))),
      ),
    ),
  );
}

/** @template T @param {T[]} items @param {string} ifEmpty @param {(Column<NoInfer<T>> | false)[]} wanted */
export function table(items, ifEmpty, wanted) {
  if (items.length === 0) return empty(ifEmpty);
  const columns = wanted.filter((column) => column !== false);
  const names = columns.map(([name, , kind]) => h("th", { class: kind, scope: "col" }, h("span", {}, name)));
  const body = h("tbody", {}, rows(items, columns));
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, names)), body));
}

/**
 * The start of one of the API's lists, with a button for more.
 * @template {Route<"get">} R
 * @param {R} route @param {Params<"get", R>} params @param {string} ifEmpty
 * @param {(Column<Item<R>> | false)[]} wanted
 */
export async function listing(route, params, ifEmpty, wanted) {
  let last = await page(route, params, PAGE_SIZE);
  const element = table(last.items, ifEmpty, wanted);
  const more = h("button", { type: "button", class: "more", onclick: extend }, "Show more");
  async function extend() {
    if (more.ariaBusy) return;
    more.ariaBusy = "true";
    try {
      last = await page(route, params, PAGE_SIZE, last.next_cursor);
      const columns = wanted.filter((column) => column !== false);
      element.querySelector("tbody")?.append(...rows(last.items, columns));
      element.classList.add("extended");
      if (!last.next_cursor) more.remove();
    } catch (error) {
      notify(failure(error));
    }
    more.ariaBusy = null;
  }
  return [element, last.next_cursor ? more : null];
}
