// What a customer does in the console.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { attempt, follow, go, inspect, MARKUP, open, row, submit } from "./browser.js";
import { call, leaseOf } from "./client.js";
import { reportDay, reportStatus, SAMPLE } from "./router.js";

const RULE = "Drop UDP from port 123 of 468 bytes";

/** @param {object} [options] @returns {Promise<string>} */
const acmeToken = async (options = {}) => (await call("POST", "customers/acme/tokens", options)).token;

/** @param {import("./browser.js").Page} page @param {string} name */
async function downloaded(page, name) {
  const [file] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name }).click(),
  ]);
  return readFileSync(await file.path());
}

test("a customer sets up mail", async (context) => {
  const page = await open(context, await acmeToken());
  await row(page, "fra-gpu-04", "192.0.2.4");
  assert.equal(await page.getByText("fra-gpu-09").count(), 0);

  await follow(page, "DNS names");
  await attempt(page, "Add name", { Label: "mail", Addresses: "192.0.2.9", "TXT records": MARKUP });
  await page.getByRole("alert").filter({ hasText: "192.0.2.9" }).waitFor();
  await page.getByLabel("Addresses", { exact: true }).fill("198.51.100.17");
  await page.keyboard.press("Enter");
  await row(page, "mail.acme.gpu.example.net", MARKUP);
  await page.getByRole("button", { name: "Edit the addresses of mail" }).click();
  await page.keyboard.insertText("198.51.100.42, 2001:db8:100:17::25");
  await page.keyboard.press("Enter");
  await row(page, "mail.acme.gpu.example.net", "2001:db8:100:17::25");
  assert.deepEqual((await call("GET", "customers/acme/records/mail")).txt, [MARKUP]);
  await inspect(page, "names");

  await follow(page, "Machines");
  await follow(page, "ams-gpu-17");
  const edit = "Edit the reverse DNS of 198.51.100.42";
  await page.getByRole("button", { name: edit }).press("Enter");
  await page.keyboard.insertText("not a name");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").waitFor();
  await page.keyboard.press("Escape");
  await page.keyboard.press("Enter");
  await page.keyboard.insertText("mail.acme.gpu.example.net");
  await page.keyboard.press("Enter");
  await row(page, "mail.acme.gpu.example.net", "Resolves back");
  assert.equal(await page.evaluate(() => document.activeElement?.ariaLabel), edit);

  await submit(page, "Add IPv6 name", { Address: "2001:db8:100:17::25", Name: "mail.acme.gpu.example.net" });
  await row(page, "2001:db8:100:17::25", "Resolves back");
  await submit(page, "Request port 25 for 198.51.100.42", { "What mail will you send?": "Receipts" });
  await row(page, "198.51.100.42", "Requested", "Receipts");
  await call("PUT", "addresses/198.51.100.42/smtp", { open: true });
  await go(page, "leases/ams-gpu-17");
  await row(page, "198.51.100.42", "Set to open");
});

test("a customer reads its traffic, attacks and hardware", async (context) => {
  await reportDay(await leaseOf("ams-gpu-17"), [
    { id: "a1", vector: "ntp_reflection", rule: RULE, began: 820, ended: 780, gbps: 41 },
    { id: "a2", vector: "syn", rule: "Drop TCP SYN with window 512", began: 250, ended: 230, gbps: 6 },
  ]);
  const page = await open(context, await acmeToken({ name: "Console" }));
  await reportStatus("ams", "enforce");
  await follow(page, "ams-gpu-17");
  await inspect(page, "machine");
  await call("DELETE", "nodes/filter:ams:edge-1");
  await page.getByRole("group", { name: "Traffic chart" }).press("ArrowLeft");
  assert.match(await page.locator(".legend").innerText(), /In\s+[\d.]+\sGbit\/s\s+Out\s+[\d.]+\sGbit\/s/);
  assert.match(String(await downloaded(page, "CSV")), /^start,/);

  await page.getByRole("link", { name: "NTP reflection" }).click();
  await row(page, RULE, "1 sec");
  assert.match(await page.locator(".facts").innerText(), /198\.51\.100\.17\/32.*UDP 123.*Dropped/s);
  assert.equal((await downloaded(page, "Download sample")).toString("hex"), SAMPLE);
  await inspect(page, "attack");

  await page.goBack();
  await follow(page, "Protection", "Attacks");
  await row(page, "SYN", "20 min");
  await submit(page, "Allow traffic", { From: "192.0.2.0/25", "To ports": "51820" });
  await row(page, "Allow inbound UDP from 192.0.2.0/25 to port 51820");
  await inspect(page, "protection");
  await follow(page, "Hardware", "Attestation");
  assert.equal(await page.getByRole("cell", { name: "NV18", exact: true }).count(), 8 * 7);
  const certificate = JSON.parse(String(await downloaded(page, "Download certificate")));
  assert.equal(JSON.parse(certificate.payload).machine, "ams-gpu-17");
  await inspect(page, "hardware");
  await follow(page, "Details", "What the machine must configure");
  await page.getByText("198.51.100.17/32").first().waitFor();
});

test("a read-only token changes nothing, and is signed out when it is revoked", async (context) => {
  const page = await open(context, await acmeToken());
  await follow(page, "API tokens");
  await page.getByRole("button", { name: "New token" }).click();
  await page.getByLabel("Name", { exact: true }).fill(MARKUP);
  await page.getByLabel("Read-only").check();
  await page.keyboard.press("Enter");
  const secret = await page.getByLabel("Secret", { exact: true }).inputValue();
  await row(page, MARKUP, "Read-only");
  await inspect(page, "token");
  await page.keyboard.press("Escape");

  const reader = await open(context, secret);
  await follow(reader, "fra-gpu-04");
  assert.deepEqual(await reader.getByRole("main").getByRole("button").allInnerTexts(), ["CSV"]);
  await reader.evaluate((id) => location.assign(`#/leases/${id}`), (await leaseOf("fra-gpu-09")).id);
  await reader.getByRole("alert").filter({ hasText: "no lease" }).waitFor();

  await submit(page, `Revoke ${MARKUP}`);
  await page.getByText("The token is revoked.").waitFor();
  await reader.getByRole("link", { name: "DNS names" }).click();
  await reader.getByText("The token has expired or was revoked.").waitFor();
  assert.equal(await reader.evaluate(() => sessionStorage.length), 0);
});
