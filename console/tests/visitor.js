// What someone without a token sees.

import assert from "node:assert/strict";
import { test } from "node:test";
import { follow, inspect, open, row } from "./browser.js";
import { call, ORIGIN } from "./client.js";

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
