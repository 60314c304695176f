// Things can be found.

import assert from "node:assert/strict";
import { test } from "node:test";
import { follow, go, inspect, open, row, see, submit } from "./browser.js";
import { call, newTenant, OPERATOR } from "./client.js";

/** @param {import("./browser.js").Page} page @param {string} label @param {string} text */
async function enter(page, label, text) {
  await page.getByRole("searchbox", { name: label }).fill(text);
  await page.keyboard.press("Enter");
}

test("an abuse ticket leads from an address to its holders, past and present", async (context) => {
  const { lease, ipv4, ipv6 } = await newTenant("abuser");
  await call("PUT", `addresses/${ipv6}AB/ptr`, { name: "bot.example" });
  const page = await open(context, OPERATOR);
  for (const text of [`${ipv4.replace(/\.(\d+)$/, "[.]$1")}:4431`, `${ipv6}BEEF`, "ORDER-abus"]) {
    await go(page, "customers");
    await page.getByRole("heading", { name: "All customers" }).waitFor();
    await enter(page, "Search", text);
    await page.getByRole("heading", { name: "Search for" }).waitFor();
    await row(page, "abuser", "order-abuser", ipv4);
  }
  await inspect(page, "search");
  await go(page, `addresses/${ipv6}beef`);
  await row(page, "ptr.set", `${ipv6}ab`, "operator");
  await row(page, "bot.example");
  await go(page, `addresses/${ipv4}`);
  await submit(page, `Swap ${ipv4}`);
  await see(page, `${(await call("GET", `leases/${lease.id}`)).ipv4[0]} has taken the place of ${ipv4}.`);
  await row(page, "abuser", lease.id);
  await Promise.all([see(page, "Resting"), row(page, "lease.start")]);
  await inspect(page, "address");

  await call("DELETE", `leases/${lease.id}`);
  await go(page, `leases/${lease.id}`);
  await page.getByRole("heading", { name: "Addresses that it had" }).waitFor();
  await Promise.all([row(page, ipv4), row(page, `${ipv6}/64`)]);
  await go(page, "audit");
  await enter(page, "Filter", "2001:db8:100::/48");
  await row(page, "pool.create", "2001:db8:100::_48");
});

test("a filter takes parts of names, and outlasts tabs, saves and Back", async (context) => {
  await call("POST", "machines", { id: "rack7-spare", site: "fra", sku: "1x-l40s" });
  const page = await open(context, OPERATOR);
  const machines = () => page.locator("tbody tr td:first-child").allInnerTexts();
  await follow(page, "Machines");
  await enter(page, "Filter", "ACK7");
  await page.getByText("ams-gpu-17").waitFor({ state: "detached" });
  await page.getByRole("link", { name: "Free", exact: true }).click();
  await page.locator("[aria-current]", { hasText: "Free" }).waitFor();
  await submit(page, "Add machine", { Id: "rack7-new" });
  await follow(page, "rack7-new");
  await page.goBack();
  await row(page, "rack7-spare");
  assert.deepEqual(
    [await machines(), await page.getByRole("searchbox", { name: "Filter" }).inputValue()],
    [["rack7-new", "rack7-spare"], "ACK7"],
  );
});

test("a free machine that failed its attestation says so, with the failed checks first", async (context) => {
  const page = await open(context, OPERATOR);
  await go(page, "machines?q=misbuilt");
  await row(page, "misbuilt", "Failed attestation");
  assert.equal(await page.locator("tbody").getByText("Free").count(), 0);
  await follow(page, "misbuilt");
  await page.getByRole("heading", { name: "Attestation history" }).waitFor();
  assert.match(await page.locator("tbody tr").first().innerText(), /Fail/);
  await inspect(page, "free-machine");
});

test("the requests for port 25 come oldest first", async (context) => {
  const [one, other] = [await newTenant("early"), await newTenant("late")];
  for (const { ipv4 } of [other, one])
    await call("POST", `addresses/${ipv4}/smtp/request`, { reason: "In the queue" });
  const page = await open(context, OPERATOR);
  await follow(page, "Port 25");
  await row(page, one.ipv4);
  assert.deepEqual(await page.locator("tr", { hasText: "In the queue" }).locator("a code").allInnerTexts(), [
    other.ipv4,
    one.ipv4,
  ]);
});

test("the latency matrix shows no figure for a target that does not answer", async (context) => {
  await call("PUT", "latency/targets/london", { city: "London", ipv4: "203.0.113.7" });
  const target = { kind: "city", id: "london", address: "203.0.113.7" };
  for (const [site, micros] of [
    ["ams", [7000]],
    ["fra", [15_000]],
    ["fra", []],
  ])
    await call("POST", `sites/${site}/probes`, { router: "edge-1", results: [{ target, lost: 1, micros }] });
  const page = await open(context, OPERATOR);
  await follow(page, "Latency");
  assert.match(
    await page.locator("tbody tr").innerText(),
    /London\s+IPv4\s+7\.0\sms\s+50\.0% of 2 lost\s+Unreachable\s+66\.7% of 3 lost/,
  );
  await inspect(page, "latency");
});
