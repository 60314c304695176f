// It runs last.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { sentDialogs } from "./browser.js";

test("every dialog has been sent", () => {
  const web = new URL("../web/", import.meta.url);
  const files = readdirSync(web, { recursive: true, encoding: "utf8" }).filter((file) =>
    file.endsWith(".js"),
  );
  const dialogs = files.flatMap((file) =>
    readFileSync(new URL(file, web), "utf8")
      .split("\n")
      .flatMap((line, index) => (/^\s+(async )?run[:(]/.test(line) ? [`${file}:${index + 1}`] : [])),
  );
  assert(dialogs.length > 30, `only ${dialogs.length} dialogs were found`);
  assert.deepEqual(
    dialogs.filter((dialog) => !sentDialogs.has(dialog)),
    [],
  );
});
