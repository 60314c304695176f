// How long the console's lists take with 10,000 leases, beside 100. `make bench ONLY=console` runs it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./browser.js";
import { call, OPERATOR } from "./client.js";

const ROUNDS = 9;
/** The most that a page may take at full size, as a multiple of its time at a hundredth of that. */
const TARGET = 2;
const PAGES = {
  Leases: "leases",
  "Leases, filtered": "leases?q=gpu-0007",
  Machines: "machines",
  Customers: "customers",
  "Search by address": "search?q=198.18.0.77",
  "Search by name": "search?q=gpu-0007",
  "Audit log": "audit",
  "Audit log, filtered": "audit?q=gpu-0007",
  Pools: "pools",
  Sites: "sites",
};

/** @param {number} from @param {number} to */
async function addLeases(from, to) {
  const rows = Array.from({ length: to - from }, (_, index) => from + index).flatMap((number) => {
    const machine = `gpu-${String(number).padStart(5, "0")}`;
    const address = `198.18.${Math.floor(number / 250)}.${(number % 250) + 1}`;
    return [
      { site: "ams", machine, sku: "1x-l40s", customer: `c${number}`, address },
      { machine, address: `2001:db8:0:${number.toString(16)}::` },
    ];
  });
  assert.deepEqual((await call("POST", "import", { rows })).faults, []);
}

/** The median milliseconds from a click until each page is drawn. @param {import("./browser.js").Page} page */
async function measure(page) {
  /** @type {Record<string, number[]>} */
  const times = {};
  for (let round = 0; round < ROUNDS; round++) {
    for (const [title, path] of Object.entries(PAGES)) {
      const time = await page.evaluate(async (path) => {
        const [start, main] = [performance.now(), document.querySelector("main")];
        const before = main?.querySelector("h1");
        location.assign(`#/${path}`);
        while (before?.isConnected || main?.textContent.includes("Loading…"))
          await new Promise((resolve) => setTimeout(resolve));
        await new Promise(requestAnimationFrame);
        return main?.querySelector("tbody tr") ? performance.now() - start : Number.NaN;
      }, path);
      times[title] = [...(times[title] ?? []), time];
    }
  }
  return Object.values(times).map((all) => all.sort((one, other) => one - other)[ROUNDS >> 1]);
}

test("lists stay quick at 10,000 leases", async (context) => {
  await call("POST", "sites", { id: "ams", country: "NL", city: "Amsterdam" });
  for (const prefix of ["198.18.0.0/16", "2001:db8::/48"])
    await call("POST", "pools", { site: "ams", prefix });
  await addLeases(0, 100);
  const page = await open(context, OPERATOR);
  const small = await measure(page);
  await addLeases(100, 10_000);
  const full = await measure(page);
  console.log("| Milliseconds until it is drawn | 100 leases | 10,000 leases | Ratio |\n|---|--:|--:|--:|");
  const titles = Object.keys(PAGES);
  for (const [at, title] of titles.entries())
    console.log(
      `| ${title} | ${small[at].toFixed(0)} | ${full[at].toFixed(0)} | ${(full[at] / small[at]).toFixed(2)} |`,
    );
  assert.deepEqual(
    titles.filter((_, at) => !(full[at] / small[at] <= TARGET)),
    [],
    `these miss the target of ${TARGET}`,
  );
});
