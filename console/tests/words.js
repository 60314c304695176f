// The console speaks its user's language.

import assert from "node:assert/strict";
import { test } from "node:test";
import { attempt, errorAt, follow, go, open, press, see, send } from "./browser.js";
import { call, newTenant, OPERATOR } from "./client.js";

test("a refusal stands at its field, in plain words", async (context) => {
  await call("POST", "machines", { id: "unsold", site: "ams", sku: "1x-l40s" });
  const page = await open(context, OPERATOR);
  await attempt(page, "Add site", { Id: "par", Country: "FR", City: "Paris", "IPv4 gateway": "10.0.0" });
  await errorAt(page, "IPv4 gateway", "Enter an IPv4 address");
  await go(page, "leases/ams-gpu-17/protection");
  await attempt(page, "Add rule for ams-gpu-17", { "To ports": "70000" });
  await errorAt(page, "To ports", "Enter a whole number up to 65535");
  await go(page, "machines/unsold");
  await attempt(page, "Lease unsold", { Customer: "nobody" });
  await errorAt(page, "Customer", "no customer nobody");
  assert.equal(await page.evaluate(() => document.activeElement?.getAttribute("name")), "customer");
  await go(page, "pools");
  await page.route("**/v1/sites?*", (route) => route.fulfill({ json: { items: [] } }));
  await press(page, "Add pool");
  await see(page, "There is no site yet.");
});

test("a name is shown in full as it is typed, and the usual slips are caught", async (context) => {
  const { token, ipv6 } = await newTenant("typist");
  const page = await open(context, token);
  await follow(page, "DNS names");
  await attempt(page, "Add name", { Label: "www.typist.gpu.example.net.", "TXT records": '"v=spf1 -all"' });
  await errorAt(page, "Label", /twice. Type only www$/);
  await send(page, { Label: "www" });
  await see(page, "The name is www.typist.gpu.example.net");
  await errorAt(page, "TXT records", "Leave out the quotes");
  await send(page, {
    "TXT records": "",
    Addresses: `${ipv6.slice(0, -1)}${ipv6.split(":").length < 6 ? "0:" : ""}aaaa:bbbb:cccc:dddd`,
  });

  await page.setViewportSize({ width: 320, height: 700 });
  const address = page.locator(".address", { hasText: "dddd" });
  await address.waitFor();
  const linesOfGroups = await address.evaluate((element) =>
    [...element.childNodes]
      .filter((node) => node instanceof Text)
      .map((group) => {
        const range = new Range();
        range.selectNode(group);
        return range.getClientRects().length;
      }),
  );
  assert.deepEqual(linesOfGroups, Array(8).fill(1));
});

test("a role is explained, and a secret can be copied", async (context) => {
  const page = await open(context, OPERATOR);
  await page.context().grantPermissions(["clipboard-read"]);
  await follow(page, "API tokens");
  await press(page, "New token");
  await see(page, "For the billing system.");
  await page.getByLabel("Role").selectOption("node");
  await see(page, "For the routers, name servers");
  await send(page, { Site: "ams" });
  await press(page, "Copy the secret");
  assert.equal(
    (await call("GET", "whoami", undefined, await page.evaluate(() => navigator.clipboard.readText()))).role,
    "node",
  );
});
