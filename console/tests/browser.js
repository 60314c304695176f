// Chromium on the console, for one test. A script error, a broken policy or a request elsewhere fails the test.

import assert from "node:assert/strict";
import { existsSync, mkdirSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { ORIGIN } from "./client.js";

/** @typedef {import("playwright-core").Page} Page */

const executablePath =
  process.env.GLACIS_TEST_CHROMIUM ??
  (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);
assert(executablePath, "there is no chromium on the PATH, and GLACIS_TEST_CHROMIUM is not set");
const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
after(() => browser.close());

/** What a user might type, and must be shown as typed. */
export const MARKUP = `<img src=x onerror="alert(1)"><script>alert(1)</script>`;

const DESKTOP = { width: 1360, height: 900 };
const PHONE = { width: 375, height: 740 };

/** Where each dialog that has been sent has its `run`, as `file:line`. @type {Set<string>} */
export const sentDialogs = new Set();

/** @param {Page} page */
async function noteSentDialogs(page) {
  for (const { url, source = "", functions } of await page.coverage.stopJSCoverage()) {
    for (const { ranges } of functions.filter(
      ({ functionName, ranges }) => functionName === "run" && ranges[0].count > 0,
    )) {
      sentDialogs.add(
        `${url.split("/console/")[1]}:${source.slice(0, ranges[0].startOffset).split("\n").length}`,
      );
    }
  }
}

/** @param {import("node:test").TestContext} test @param {string} [token] Signs in with it, by keyboard. */
export async function open(test, token) {
  const context = await browser.newContext({ viewport: DESKTOP, locale: "en-GB", timezoneId: "UTC" });
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => {
    // The browser also logs each call that fails, and those are shown on the page.
    if (message.type() === "error" && !/status of [45]\d\d|net::ERR_FAILED/.test(message.text()))
      faults.push(message.text());
  });
  page.on("request", (request) => new URL(request.url()).origin === ORIGIN || faults.push(request.url()));
  test.after(async () => {
    await noteSentDialogs(page);
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.coverage.startJSCoverage();
  await page.goto(ORIGIN);
  await page.getByLabel("API token").waitFor();
  if (token) {
    await page.keyboard.insertText(token);
    await page.keyboard.press("Enter");
    await page.getByRole("button", { name: "Sign out" }).waitFor();
  }
  return page;
}

/** Follows a link, and waits for a heading of the page that it leads to. @param {Page} page @param {string} name */
export async function follow(page, name, heading = name) {
  await page.getByRole("link", { name, exact: true }).first().click();
  await page.getByRole("heading", { name: heading, exact: true }).waitFor();
}

/** Goes to a page by its address. @param {Page} page @param {string} path */
export async function go(page, path) {
  await page.evaluate(
    (hash) => (location.hash === hash ? dispatchEvent(new Event("refresh")) : location.assign(hash)),
    `#/${path}`,
  );
}

/** Waits for a text. @param {Page} page @param {string | RegExp} text */
export const see = (page, text) => page.getByText(text).first().waitFor();

/** @param {Page} page @param {string} name */
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** Fills in the open dialog, and sends it. @param {Page} page @param {Record<string, string | true>} fields By label. */
export async function send(page, fields = {}) {
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(fields)) {
    const control = dialog.getByLabel(label, { exact: true });
    if (value === true) await control.check();
    else if (await control.evaluate((element) => element.localName === "select"))
      await control.selectOption(value);
    else await control.fill(value);
  }
  await dialog.getByRole("button").last().click();
}

/** Presses a button, and sends its dialog. @param {Page} page @param {string} name @param {Record<string, string | true>} [fields] */
export async function attempt(page, name, fields) {
  await press(page, name);
  await send(page, fields);
}

/** The same for a change that must be made. @param {Page} page @param {string} name @param {Record<string, string | true>} [fields] */
export async function submit(page, name, fields) {
  await attempt(page, name, fields);
  const dialog = page.getByRole("dialog", { name, exact: true });
  await dialog.waitFor({ state: "detached" }).catch(async () => assert.fail(await dialog.innerText()));
  await page.locator("main:not([aria-busy])").waitFor();
}

/** Waits for an error at a field. @param {Page} page @param {string} label @param {string | RegExp} hasText */
export const errorAt = (page, label, hasText) =>
  page
    .locator(".field", { has: page.getByLabel(label, { exact: true }) })
    .getByRole("alert")
    .filter({ hasText })
    .waitFor();

/** Waits for a row of a table that has all these texts. @param {Page} page @param {string[]} texts */
export const row = (page, ...texts) =>
  texts
    .reduce((rows, hasText) => rows.filter({ hasText }), page.locator("tr"))
    .first()
    .waitFor();

/**
 * Checks the page in light at a desk, and in dark on a phone: it meets WCAG's level AA as far as axe can tell,
 * nothing sticks out sideways, and no text has become markup. GLACIS_SCREENSHOTS names a folder for pictures.
 * @param {Page} page @param {string} name
 */
export async function inspect(page, name) {
  if (!(await page.evaluate("window.axe !== undefined"))) await page.evaluate(axe.source);
  for (const [colorScheme, size] of /** @type {const} */ ([
    ["dark", PHONE],
    ["light", DESKTOP],
  ])) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(size);
    const folder = process.env.GLACIS_SCREENSHOTS;
    if (folder) {
      mkdirSync(folder, { recursive: true });
      await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`), fullPage: size === PHONE });
    }
    // Only colours differ in the dark.
    const runOnly =
      colorScheme === "dark" ? ["color-contrast"] : ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"];
    const options = JSON.stringify({ runOnly, preload: false, resultTypes: ["violations"] });
    /** @type {axe.Result[]} */
    const violations = await page.evaluate(`axe.run(${options}).then((results) => results.violations)`);
    const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    assert.deepEqual(found, [], `${name} in ${colorScheme}`);
    const width = await page.evaluate(() => document.documentElement.scrollWidth);
    assert(width <= size.width, `${name} is ${width} wide in a window of ${size.width}`);
  }
  assert.equal(await page.locator("main img:not(.brand img), main script").count(), 0);
}
