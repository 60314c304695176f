// The console loses no one's work, and does nothing twice.

import assert from "node:assert/strict";
import { test } from "node:test";
import { attempt, errorAt, follow, go, open, press, row, see, send, submit } from "./browser.js";
import { call, leaseOf, newTenant, OPERATOR } from "./client.js";

/** Holds back the next write until the function that this gives is called. @param {import("./browser.js").Page} page @param {string} url */
async function holdWrite(page, url) {
  let release = () => {};
  const released = new Promise((resolve) => (release = () => resolve(null)));
  await page.route(url, (route) =>
    route.request().method() === "GET" ? route.fallback() : released.then(() => route.fallback()),
  );
  return release;
}

test("an edit keeps what others have saved, and what is typed elsewhere on the page", async (context) => {
  const { token, ipv4, ipv6 } = await newTenant("edits");
  const [www, api] = ["www", "api"].map((label) => `customers/edits/records/${label}`);
  for (const record of [www, api]) await call("PUT", record, { addresses: [ipv4] });
  const page = await open(context, token);
  await follow(page, "DNS names");
  const [first, second] = ["www", "api"].map((label) => `the addresses of ${label}.edits.gpu.example.net`);
  for (const name of [first, second]) {
    await press(page, `Edit ${name}`);
    await page.keyboard.insertText(`${ipv6}5`);
  }
  await call("PUT", www, { addresses: [ipv4], txt: ["added meanwhile"] });
  await call("PUT", api, { addresses: [`${ipv6}9`] });
  await page.getByRole("textbox", { name: first }).press("Enter");
  await row(page, "www.edits", `${ipv6}5`, "added meanwhile");
  assert.equal(await page.getByRole("textbox", { name: second }).inputValue(), `${ipv6}5`);
  await page.getByRole("textbox", { name: second }).press("Enter");
  await see(page, `Someone has changed this to “${ipv6}9”`);
  assert.deepEqual((await call("GET", api)).addresses, [`${ipv6}9`]);
  await page.getByRole("textbox", { name: second }).press("Enter");
  await row(page, "api.edits", `${ipv6}5`);

  await attempt(page, "Add name", { Label: "WWW", Addresses: ipv4 });
  await errorAt(page, "Label", "exists already");
  await press(page, "Cancel");
  await call("PUT", `addresses/${ipv6}1/ptr`, { name: "first.example" });
  await go(page, "leases/edits");
  await attempt(page, "Add IPv6 name", { Name: "second.example" });
  await errorAt(page, "Address", "first.example already");
  assert.equal((await call("GET", `addresses/${ipv6}1/ptr`)).name, "first.example");
});

test("a Port 25 page that was left open cannot overturn a colleague's decision", async (context) => {
  const { ipv4 } = await newTenant("mailer");
  await call("POST", `addresses/${ipv4}/smtp/request`, { reason: "Newsletters" });
  const page = await open(context, OPERATOR);
  await follow(page, "Port 25");
  await row(page, ipv4, "Newsletters");
  await press(page, `Open port 25 for ${ipv4}`);
  await call("PUT", `addresses/${ipv4}/smtp`, { open: false, reason: "A known spammer" });
  await send(page);
  await see(page, "Port 25 is now refused: A known spammer");
  assert.equal((await call("GET", `addresses/${ipv4}`)).smtp.state, "refused");
});

test("a second try after a lost answer adds nothing more", async (context) => {
  const { token, lease } = await newTenant("retries");
  const page = await open(context, token);
  for (const [tab, list, name] of [
    ["overview", "addresses", "Add IPv4 address"],
    ["protection", "rules", "Allow traffic"],
  ]) {
    await go(page, `leases/retries/${tab}`);
    await press(page, name);
    let losses = 1;
    await page.route(`**/v1/leases/${lease.id}/${list}`, (route) =>
      losses-- > 0 ? route.fetch().then(() => route.abort()) : route.fallback(),
    );
    await send(page, list === "rules" ? { "To ports": "51820" } : {});
    await see(page, "may or may not have been made");
    await send(page);
    await page.getByRole("dialog").waitFor({ state: "detached" });
  }
  const { ipv4 } = await leaseOf("retries");
  assert.deepEqual([ipv4.length, (await call("GET", "leases/retries/rules")).items.length], [2, 1]);
  await see(page, `${ipv4[1]} is added`);
  await go(page, "leases/retries");
  await submit(page, `Give back ${ipv4[1]}`);
  assert.equal((await leaseOf("retries")).ipv4.length, 1);
});

test("a dialog opens once, goes with its page, and lets no failure pass unseen", async (context) => {
  await newTenant("dialogs");
  const page = await open(context, OPERATOR);
  await go(page, "leases/dialogs");
  await page.getByRole("button", { name: "Move" }).dblclick();
  await page.getByLabel("Replacement machine").or(page.getByText("no free machine")).waitFor();
  assert((await page.locator("dialog").count()) <= 1);
  await go(page, "machines");
  await page.getByRole("button", { name: "Add machine" }).dblclick();
  await page.getByLabel("SKU").waitFor();
  assert.equal(await page.locator("dialog").count(), 1);
  await page.goBack();
  await page.locator("dialog").waitFor({ state: "detached" });

  await page.getByRole("button", { name: "End lease" }).press("Enter");
  await page.keyboard.press("Enter");
  await send(page, { "Type dialogs to confirm": "another" });
  await errorAt(page, "Type dialogs to confirm", "Type dialogs");
  await press(page, "Cancel");
  assert.equal((await leaseOf("dialogs")).state, "active");

  await go(page, "customers");
  const release = await holdWrite(page, "**/v1/customers");
  await attempt(page, "Add customer", { Id: "dialogs" });
  await page.getByRole("button", { name: "Cancel" }).waitFor({ state: "hidden" });
  await page.keyboard.press("Escape");
  assert.equal(await page.locator("dialog[open]").count(), 1);
  await page.goBack();
  await page.locator("dialog").waitFor({ state: "detached" });
  release();
  await page
    .locator(".notice", { hasText: "Add customer failed" })
    .getByText("there is or was a customer dialogs")
    .waitFor();
});

test("a move to other hardware says so, and must be accepted", async (context) => {
  await newTenant("mover");
  await call("POST", "machines", { id: "bigger", site: "ams", sku: "8x-h100-sxm5" });
  const page = await open(context, OPERATOR);
  await go(page, "leases/mover");
  await attempt(page, "Move the lease off mover", { "Replacement machine": "bigger" });
  await errorAt(page, "Replacement machine", "not a like-for-like");
  await see(page, "The SKU changes from 1x-l40s to 8x-h100-sxm5.");
  await see(page, /The port changes from \d+ to \d+ Gbit\/s/);
  assert.equal(await leaseOf("bigger"), undefined);
  await send(page, { "Move all the same": true });
  await see(page, "The lease is on bigger now.");
});

test("a call that fails or hangs takes only its own part of the page", async (context) => {
  const page = await open(context, OPERATOR);
  await page.route("**/v1/blocklists?*", (route) => route.fulfill({ status: 502 }), { times: 1 });
  await page.route("**/v1/addresses?*held*", () => {});
  await follow(page, "Pools");
  await row(page, "198.51.100.0/24");
  await see(page, "The API answered with status 502.");
  await press(page, "Load Blocklists again");
  await row(page, "abuse", "Only advises");
});

test("an editor saves what stands in it, and outlasts its row", async (context) => {
  const { token, ipv4, ipv6 } = await newTenant("rows");
  for (const ip of [ipv4, `${ipv6}1`]) await call("PUT", `addresses/${ip}/ptr`, { name: "mine.example" });
  const page = await open(context, token);
  await go(page, "leases/rows");
  for (const ip of [`${ipv6}1`, ipv4]) await press(page, `Edit the reverse DNS of ${ip}`);
  await call("PUT", `addresses/${ipv4}/ptr`, { name: "theirs.example" });
  await call("DELETE", `addresses/${ipv6}1/ptr`);
  await page.keyboard.press("Enter");
  await see(page, "theirs.example");
  await page.keyboard.press("Enter");
  await see(page, "Saved the reverse DNS");
  assert.equal((await call("GET", `addresses/${ipv4}/ptr`)).name, "mine.example");
  await see(page, "No address of the /64 has a name yet.");
  assert.equal(await page.getByRole("textbox", { name: `${ipv6}1` }).inputValue(), "mine.example");
});

test("after a lost answer, the console claims neither more nor less than was done", async (context) => {
  const { lease } = await newTenant("lossy");
  const page = await open(context, OPERATOR);
  await go(page, "leases/lossy");
  /** @param {string} path */
  const loseAnswer = (path) =>
    page.route(`**/v1/leases/${lease.id}/${path}`, (route) => route.fetch().then(() => route.abort()), {
      times: 1,
    });
  await loseAnswer("addresses");
  await attempt(page, "Add IPv4 address");
  await see(page, "may or may not have been made");
  await press(page, "Cancel");
  await submit(page, `Give back ${(await leaseOf("lossy")).ipv4[1]}`);
  await submit(page, "Add IPv4 address");
  await see(page, `${(await leaseOf("lossy")).ipv4[1]} is added`);

  await loseAnswer("suspension");
  await attempt(page, "Suspend lossy", { Reason: "Overdue" });
  await see(page, "may or may not have been made");
  await send(page);
  await see(page, "Your first try seems to have gone through");
});
