// What an operator can correct, remove and set.

import assert from "node:assert/strict";
import { test } from "node:test";
import { follow, go, inspect, open, press, row, see, send, submit } from "./browser.js";
import { call, leaseOf, newTenant, OPERATOR } from "./client.js";

test("a site, a machine and a customer are corrected and removed", async (context) => {
  const page = await open(context, OPERATOR);
  await submit(page, "Add site", { Id: "osl", Country: "NO", City: "Olso" });
  await call("POST", "machines", { id: "typo", site: "osl", sku: "1x-l40s" });
  await call("POST", "customers", { id: "typos" });
  for (const [path, typed, meanwhile, expected] of /** @type {const} */ ([
    ["machines/typo", { VLAN: "300" }, { macs: ["02:00:5e:10:00:09"] }, { vlan: 300 }],
    ["customers/typos", { Name: "Typos AS" }, { external_ref: "cus_9" }, { name: "Typos AS" }],
    ["sites/osl", { City: "Oslo" }, { uplink_gbps: 400 }, { city: "Oslo" }],
  ])) {
    const id = path.split("/")[1];
    await go(page, path);
    await page.getByRole("heading", { name: id, exact: true }).waitFor();
    await call("PATCH", path, meanwhile);
    await submit(page, `Edit ${id}`, typed);
    const saved = await call("GET", path);
    assert.deepEqual(saved, { ...saved, ...meanwhile, ...expected });
    await submit(page, `Remove ${id}`, { [`Type ${id} to confirm`]: id });
    await assert.rejects(call("GET", path), /not_found/);
  }
});

test("modes, limits, ceilings and rules are seen and set", async (context) => {
  await newTenant("tuned");
  const page = await open(context, OPERATOR);
  await follow(page, "ams");
  await submit(page, "Set modes of ams", { "Source addresses": "monitor" });
  await row(page, "Source addresses", "Monitor");
  const sources = Array.from({ length: 9 }, (_, index) => `203.0.113.${index * 2}/32`);
  await submit(page, "Add rule for ams", {
    "Far end": sources.join("\n"),
    "From ports": "123",
    Expires: "24",
  });
  await row(page, "Drop inbound UDP from 203.0.113.0/32 and 8 more port 123", "The whole site");
  await inspect(page, "site");
  await press(page, "All 9 sources");
  assert.deepEqual((await page.getByRole("dialog").locator("pre").innerText()).trim().split("\n"), sources);
  await press(page, "Done");
  await submit(page, "Delete the rule “drop inbound udp from 203.0.113.0/32 and 8 more port 123”");

  await go(page, "leases/tuned/protection");
  await submit(page, "Set modes of tuned", { Floods: "monitor" });
  await submit(page, "Set outbound limit of tuned", { "Openings a second": "5000" });
  await submit(page, "Set ceilings of tuned", { "UDP, pps": "400000", "SYN, Mbit/s": "1.5" });
  await row(page, "UDP", "400 kpps");
  await submit(page, "Suspend tuned", { Reason: "Overdue" });
  await submit(page, "Resume tuned");
  const { modes, outbound_openings_per_second, ceilings, suspension } = await leaseOf("tuned");
  assert.deepEqual(
    [modes.ddos, outbound_openings_per_second, ceilings.syn.bits_per_second, suspension],
    ["monitor", 5000, 1_500_000, null],
  );
});

test("pools, blocklists, delegations, names and keys are managed", async (context) => {
  const { ipv6 } = await newTenant("managed");
  const page = await open(context, OPERATOR);
  await follow(page, "Pools");
  await submit(page, "Add pool", { Prefix: "198.18.0.0/24" });
  await submit(page, "Drain 198.18.0.0/24");
  await row(page, "198.18.0.0/24", "Draining");
  await submit(page, "Suspend abuse");
  await row(page, "abuse", "Suspended");
  await go(page, "leases/managed");
  await submit(page, `Delegate ${ipv6}/64`, { "Name servers": "ns1.example.org, ns2.example.org" });
  await see(page, "is delegated to ns1.example.org, ns2.example.org");

  await follow(page, "DNS names");
  await submit(page, "Add name", { Label: "@", "TXT records": "v=spf1 mx -all" });
  await press(page, "Edit all records of gpu.example.net");
  await page.getByText("CNAME, MX, SRV and CAA").click();
  await send(page, { "MX records": "10 mail.example.org" });
  await row(page, "MX 10 mail.example.org", "TXT v=spf1 mx -all");
  await submit(page, "Delete gpu.example.net");
  await assert.rejects(call("GET", "records/@"), /not_found/);

  await go(page, "customers/managed");
  await submit(page, "New sign-in link for managed");
  assert.match(await page.getByLabel("Link", { exact: true }).inputValue(), /#\/sign-in\/glacis_/);
  await press(page, "Done");
  await submit(page, "New DNS key", { Note: "certbot" });
  await press(page, "Done");
  await submit(page, "Revoke the key certbot");
  assert.deepEqual((await call("GET", "customers/managed/dns-keys")).items, []);
});
