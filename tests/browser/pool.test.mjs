import assert from "node:assert/strict";
import { test } from "node:test";
import { browserMissing, BROWSERS, runInPage } from "../support/browsers.mjs";

const EXPECTED = {
  run: [[1, 2, 3], 0, "USE_AFTER_RELEASE"],
  using: [0, 0],
  float16: ["float16", "Uint16Array", 0x3c00],
  containers: [3072, true, false, 6, 0],
  acquire: ["AbortError", 4096],
  compaction: [0, 64, 7],
  debug: ["GUARD_CORRUPTED", "logits", 10, true, true],
  shared: ["undefined", "SharedArrayBuffer", 7],
  all4GiB: [2 ** 32 - 64, 7, "OUT_OF_MEMORY"],
  memories: ["OUT_OF_MEMORY", true],
};

for (const browser of BROWSERS) {
  const skip = browserMissing(browser);
  test(`the API in ${browser}`, { skip }, async (t) => {
    const seen = await runInPage("/tests/browser/pool.page.js", { browser });
    for (const [name, expected] of Object.entries(EXPECTED)) {
      await t.test(name, () => assert.deepEqual(seen[name], expected));
    }
  });
}
