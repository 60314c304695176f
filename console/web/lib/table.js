// Tables, which become lists of cards on a phone.

import { page } from "./api.js";
import { h } from "./dom.js";
import { unbroken } from "./format.js";
import { alarm, empty } from "./ui.js";

const PAGE_SIZE = 50;
const LARGEST_PAGE = 1000;
/** How many rows each list has shown, so that it is as long after a save, an update or Back. @type {Map<string, number>} */
const lengths = new Map();

/** @template T @param {T[]} items @param {Column<T>[]} columns */
function rows(items, columns) {
  return items.map((item) =>
    h(
      "tr",
      {},
      columns.map(([name, cell, kind]) =>
        h("td", { class: kind, "data-name": name }, h("div", {}, unbroken(cell(item)))),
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
  const key = JSON.stringify([route, params]);
  let last = await page(route, params, lengths.get(key) ?? PAGE_SIZE);
  const element = table(last.items, ifEmpty, wanted);
  const more = h("button", { type: "button", class: "more", onclick: extend }, "Show more");
  async function extend() {
    if (more.ariaBusy) return;
    more.ariaBusy = "true";
    try {
      last = await page(route, params, PAGE_SIZE, last.next_cursor);
      const columns = wanted.filter((column) => column !== false);
      element.querySelector("tbody")?.append(...rows(last.items, columns));
      lengths.set(key, Math.min((lengths.get(key) ?? PAGE_SIZE) + PAGE_SIZE, LARGEST_PAGE));
      if (!last.next_cursor) more.remove();
    } catch (error) {
      alarm("Show more", error);
    }
    more.ariaBusy = null;
  }
  return [element, last.next_cursor ? more : null];
}
