// What someone without a token sees.

import assert from "node:assert/strict";
import { test } from "node:test";
import { follow, inspect, open, press, row, see } from "./browser.js";
import { call, newTenant, ORIGIN } from "./client.js";

test("a wrong token is refused, and the API's reference needs none", async (context) => {
  const page = await open(context);
  const node = await call("POST", "tokens", { role: "node", site: "ams" });
  for (const [token, refusal] of [
    ["wrong", "token"],
    ["to ken", "not a token"],
    [node.token, "the role node"],
  ]) {
    await page.getByLabel("API token").fill(token);
    await page.keyboard.press("Enter");
    await page.getByRole("alert").filter({ hasText: refusal }).waitFor();
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);
  }
  await inspect(page, "sign-in");

  await follow(page, "API reference");
  const { paths } = await (await fetch(`${ORIGIN}/openapi.json`)).json();
  await page.locator("details").evaluateAll((all) => all.map((route) => route.setAttribute("open", "")));
  await page
    .locator("details pre")
    .nth(Object.values(paths).flatMap(Object.keys).length - 1)
    .waitFor();
  await row(page, "network.gateway4", "The default route");
  await page.reload();
  await page.getByText("Set the PTR of an address").click();
  await page.getByText(`curl -X PUT '${ORIGIN}/v1/addresses/{ip}/ptr'`).waitFor();
  await page.getByLabel("Find a route").fill("PUT address smtp");
  assert.deepEqual(await page.locator("details:visible summary code:first-of-type").allInnerTexts(), [
    "/v1/addresses/{ip}/smtp",
  ]);
  await page.getByLabel("Find a route").fill("ptr");
  await inspect(page, "api");
});

test("the pages come with a strict policy, and nothing else is served", async () => {
  const policy = (await fetch(`${ORIGIN}/console/`)).headers.get("Content-Security-Policy") ?? "";
  assert.match(policy, /^default-src 'none'.*require-trusted-types-for 'script'/);
  assert.doesNotMatch(policy, /unsafe|\*|https?:|data:/);
  for (const path of ["nothing.js", "lib", "..%2Fpackage.json"]) {
    assert.equal((await fetch(`${ORIGIN}/console/${path}`)).status, 404);
  }
});

test("a link from the billing system signs a customer in once, to its network config", async (context) => {
  await call("PATCH", "sites/ams", { gateway4: "198.51.100.254", gateway6: "fe80::1" });
  const { ipv4 } = await newTenant("linked");
  const billing = await call("POST", "tokens", { role: "provisioner" });
  const { url } = await call("POST", "customers/linked/sign-in-links", { name: "jo" }, billing.token);
  const page = await open(context);
  await page.goto(url);
  await page.getByRole("heading", { name: "Network config of linked" }).waitFor();
  assert.equal(page.url(), `${ORIGIN}/console/#/`);
  await page.context().grantPermissions(["clipboard-read"]);
  await press(page, "Copy the network config");
  assert.equal(
    (await page.evaluate(() => navigator.clipboard.readText())).trim(),
    (await call("GET", "leases/linked/network")).trim(),
  );
  await page.getByRole("link", { name: "networkd" }).click();
  await see(page, `Address=${ipv4}/32`);
  await inspect(page, "first-page");
  const tab = await page.context().newPage();
  await tab.goto(`${ORIGIN}/console/#/names`);
  await tab.getByRole("heading", { name: "Forward records" }).waitFor();
  await tab.close();
  await page.goto(url);
  await press(page, "Dismiss");

  await Promise.all([page.waitForResponse("**/v1/tokens/*"), press(page, "Sign out")]);
  assert.deepEqual(
    (await call("GET", "tokens?customer=linked")).items.filter(
      (/** @type {Api["Token"]} */ token) => token.session,
    ),
    [],
  );
  await page.goto(url);
  await see(page, "has been used or has expired");
});
