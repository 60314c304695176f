// What an operator does in the console.

import assert from "node:assert/strict";
import { test } from "node:test";
import { follow, inspect, MARKUP, open, row, submit } from "./browser.js";
import { call, leaseOf, OPERATOR } from "./client.js";
import { reportAttack, reportStatus } from "./router.js";

test("an operator watches the sites, and an attack appears by itself", async (context) => {
  const node = await call("POST", "tokens", { role: "node", site: "fra" });
  await call("GET", "feeds/sites/fra?node=edge-1", undefined, node.token);
  const page = await open(context, OPERATOR);
  await row(page, "fra", "Frankfurt");
  await row(page, "edge-1", "Router at fra");
  await row(page, "ams", "Unknown", "no router of the site");
  await reportStatus("fra", "monitor");
  await row(page, "Frankfurt", "Monitor", "router edge-1 is in monitor mode");
  await inspect(page, "sites");
  await reportStatus("fra", "enforce");
  await row(page, "Frankfurt", "1 of 1 healthy", "Enforce");
  await follow(page, "ams");
  await row(page, "ams-gpu-17", "acme");

  await follow(page, "Attacks");
  await page.getByText("No router reports one.").waitFor();
  await reportAttack(await leaseOf("fra-gpu-09"), {
    id: "a3",
    vector: "gre",
    rule: "Drop GRE",
    began: 1,
    gbps: 9,
  });
  await row(page, "GRE", "fra-gpu-09", "globex at fra", "Ongoing");
  await inspect(page, "attacks");
});

test("an operator answers a request for port 25, and holds an address", async (context) => {
  await call("POST", "addresses/192.0.2.9/smtp/request", { reason: MARKUP });
  await call("POST", "addresses/192.0.2.4/smtp/request", { reason: "Alerts from our training runs" });
  await call("POST", "addresses/192.0.2.9/check");
  const page = await open(context, OPERATOR);
  await follow(page, "Port 25");
  await row(page, "192.0.2.9", MARKUP, "mail.example.com", "Not checked", "Listed", "abuse");
  await row(page, "192.0.2.4", "Resolves back");
  await inspect(page, "port-25");
  await submit(page, "Refuse port 25 for 192.0.2.9", { Reason: "It is on a blocklist" });
  await page.getByText("Port 25 is set to closed for 192.0.2.9.").waitFor();
  await submit(page, "Open port 25 for 192.0.2.4");
  await page.getByText("No request is waiting.").waitFor();
  assert.equal((await call("GET", "addresses/192.0.2.9")).smtp.state, "refused");
  assert.equal((await call("GET", "addresses/192.0.2.4")).smtp.state, "open");

  await follow(page, "Pools");
  await submit(page, "Hold an address", { Address: "192.0.2.77", Reason: MARKUP });
  await row(page, "192.0.2.77", MARKUP);
  await inspect(page, "pools");
  await submit(page, "Lift hold on 192.0.2.77");
  await page.getByText("The hold is lifted.").waitFor();
  assert.notEqual((await call("GET", "addresses/192.0.2.77")).state, "held");
});

test("an operator leases and releases a machine, and the audit log says why", async (context) => {
  const page = await open(context, OPERATOR);
  await follow(page, "Customers");
  await submit(page, "Add customer", { Id: "initech", Name: MARKUP });
  await row(page, "initech", MARKUP);
  await follow(page, "Machines");
  await submit(page, "Lease fra-gpu-10", { Customer: "initech" });
  await page.getByRole("heading", { name: "fra-gpu-10", exact: true }).waitFor();
  const { id, ipv4 } = await leaseOf("fra-gpu-10");
  await reportStatus("fra", "monitor");
  await row(page, ipv4[0], "Passes", "Set to closed");

  await submit(page, "Suspend fra-gpu-10", { Reason: MARKUP });
  await page
    .getByRole("alert")
    .filter({ hasText: MARKUP })
    .filter({ hasText: "should be dropped, but" })
    .waitFor();
  await page.getByRole("button", { name: "End lease" }).click();
  await page.keyboard.press("Escape");
  assert.equal((await call("GET", `leases/${id}`)).state, "active");
  await submit(page, "End lease of fra-gpu-10", {
    "Type fra-gpu-10 to confirm": "fra-gpu-10",
    "Why (for the audit log)": "gekündigt zum 1. März €",
  });
  await page.getByText("Ended", { exact: true }).waitFor();

  for (let more = 0; more < 50; more++) await call("PATCH", "customers/initech", { name: `Initech ${more}` });
  await follow(page, "Audit log");
  await page.getByRole("button", { name: "Show more" }).click();
  await row(page, "lease.end", "gekündigt zum 1. März €");
  await page.getByLabel("Filter").fill(id);
  await page.keyboard.press("Enter");
  await page.getByText("customer.update").first().waitFor({ state: "detached" });
  await row(page, "lease.start");
  await inspect(page, "audit");
});
