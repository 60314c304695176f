// The console tells the truth about a real router. tests/e2e/console.rs runs this, and carries out its steps.

import assert from "node:assert/strict";
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { follow, go, open, row, see, submit } from "./browser.js";
import { call, leaseOf, newTenant, OPERATOR } from "./client.js";
import { reportAttack } from "./router.js";

/** Has the lab do something, and gives the outcome. @param {string} step */
async function lab(step) {
  const [draft, asked, outcome] = ["draft", "step", "outcome"].map((name) =>
    join(process.env.GLACIS_LAB_STEPS ?? "", name),
  );
  writeFileSync(draft, step);
  renameSync(draft, asked);
  while (!existsSync(outcome)) await setTimeout(20);
  const text = readFileSync(outcome, "utf8");
  rmSync(outcome);
  return text;
}

const lease = await leaseOf("n1");
const [ipv4] = lease.ipv4;

test("with no router, nothing is said to be filtered", async (context) => {
  const page = await open(context, OPERATOR);
  await row(page, "Amsterdam", "Unknown", "no router");
  await go(page, "leases/n1");
  await row(page, ipv4, "Not confirmed");
  assert.equal(await lab("dial"), "Greeted");
});

test("a router in monitor mode is shown to let all pass", async (context) => {
  await lab("monitor");
  const page = await open(context, OPERATOR);
  await row(page, "Amsterdam", "Monitor", "router r1 is in monitor mode");
  await lab("flood");
  await follow(page, "Attacks");
  await row(page, "NTP reflection", "Only monitored");
  await follow(page, "NTP reflection");
  await see(page, "every packet passed");

  await go(page, "leases/n1");
  await row(page, ipv4, "Passes", "Set to closed");
  await submit(page, "Suspend n1", { Reason: "Abuse" });
  await see(page, "Its traffic should be dropped, but the routers only monitor");
  assert.equal(await lab("dial"), "Greeted");
  await go(page, "leases");
  await row(page, "n1", "Suspended, not in effect");
});

test("a router that enforces is shown to, and a change names the router that it waits for", async (context) => {
  await lab("enforce");
  const page = await open(context, OPERATOR);
  await go(page, "leases/n1");
  await see(page, "All that the machine sends is dropped.");
  assert.equal(await page.getByText("Active").count(), 0);
  await go(page, "machines");
  await row(page, "n1", "Suspended");
  await go(page, "leases/n1");
  await lab("kill");
  await submit(page, "Resume n1");
  await see(page, "have not reached router r1 at ams");
  await lab("enforce");
  await page.getByText("have not reached").waitFor({ state: "hidden" });
  await page.locator("tr", { hasText: ipv4 }).getByText("Closed", { exact: true }).waitFor();
  assert.equal(await lab("dial"), "Refused");
});

test("health does not depend on the browser's clock, and does not outlast the API or the router", async (context) => {
  const page = await open(context, OPERATOR);
  await page.clock.setSystemTime(Date.now() + 120_000);
  await follow(page, "Attacks");
  await follow(page, "Sites");
  await row(page, "r1", "Healthy", "sec. ago");
  await lab("hang");
  await lab("kill");
  await row(page, "r1", "Was: Healthy");
  await see(page, "The API does not answer. This was last updated");
  await lab("resume");
  await row(page, "r1", "Silent");
  await row(page, "Amsterdam", "Unknown");
  await go(page, "leases/n1");
  await row(page, ipv4, "Not confirmed");
  await lab("enforce");
});

test("listings, delegations, pools and holds are shown as they are", async (context) => {
  const ipv6 = String(lease.ipv6).replace("/64", "");
  await call("POST", `addresses/${ipv4}/check`);
  await call("PUT", `addresses/${ipv6}1/ptr`, { name: "n1.acme.gpu.example.net" });
  await call("PUT", `addresses/${ipv6}1/delegation`, { nameservers: ["ns.example.org"] });
  await call("POST", "pools", { site: "ams", prefix: "198.18.9.0/24" });
  await call("PATCH", "pools/198.18.9.0_24", { draining: true });
  await call("PUT", "addresses/203.0.113.200/reservation", { reason: "Monitoring" });
  await call("PUT", "addresses/203.0.113.200/hold", { reason: "Wrong country" });
  const page = await open(context, OPERATOR);
  await go(page, "leases/n1");
  await row(page, ipv4, "Listed", "advice");
  await row(page, `${ipv6}1`, "Not served");
  await follow(page, "Pools");
  await row(page, "203.0.113.200", "Reserved", "Wrong country");
  /** @param {string} hasText */
  const free = (hasText) => page.locator("tr", { hasText }).locator("td.number").innerText();
  assert.match(await free("2001:db8:100::/48"), /^65,53\d\s.*to be checked on delivery/s);
  assert.match(await free("198.18.9.0/24"), /^0\s/);
  const bar = page.locator("tr", { hasText: "/48" }).locator(".usage");
  assert(
    await bar.evaluate(
      (bar) => [...bar.children].reduce((sum, part) => sum + part.clientWidth, 0) < bar.clientWidth / 10,
    ),
  );
});

test("lengths of time and months are named as they were", async (context) => {
  const ended = (await newTenant("gone")).lease;
  await reportAttack(lease, { id: "long", vector: "syn", rule: "Drop SYN", began: 100, ended: 10, gbps: 1 });
  await call("DELETE", `leases/${ended.id}`);
  const page = await open(context, OPERATOR);
  await follow(page, "Attacks");
  await row(page, "SYN", "1 hr 30 min");
  await go(page, `leases/${ended.id}`);
  const end = new Date((await call("GET", `leases/${ended.id}`)).ended_at);
  await see(page, end.toLocaleString("en", { month: "long", year: "numeric", timeZone: "UTC" }));
  assert.equal(await page.getByText("This month").count(), 0);
});
