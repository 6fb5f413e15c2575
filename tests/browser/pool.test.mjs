import assert from "node:assert/strict";
import { test } from "node:test";
import { transformSync } from "esbuild";
import { ALL_ENGINES, browserMissing, runInPage } from "../support/browsers.mjs";

const EXPECTED = {
  run: [[1, 2, 3], 0, "USE_AFTER_RELEASE"],
  using: [0, 0],
  float16: ["float16", "Uint16Array", 0x3c00],
  containers: [3072, true, false, 6, 0],
  acquire: ["AbortError", 4096],
  compaction: [0, 2 ** 23, 7],
  debug: ["GUARD_CORRUPTED", "logits", 10, true, true],
  sites: [],
  overflow: [true, 0, 0, 1, 7],
  shared: ["undefined", "SharedArrayBuffer", 7],
  all4GiB: [2 ** 32 - 64, 7, "OUT_OF_MEMORY"],
  memories: ["OUT_OF_MEMORY", true],
};

// As source text, because the linter's parser and Node 20 do not know `using`.
const USING = "{ using s = pool.session(); using t = s.workspace(1); s.malloc(1); }";
const COMPILED_USING = transformSync(USING, { target: "es2022" }).code;

for (const browser of ALL_ENGINES) {
  const skip = browserMissing(browser);
  test(`the API in ${browser}`, { skip }, async (t) => {
    // JavaScriptCore has no `using` of its own, and does not refuse memories by their number.
    const isWebKit = browser === "webkit";
    const names = Object.keys(EXPECTED).filter((name) => !isWebKit || name !== "memories");
    const args = [names, isWebKit ? [COMPILED_USING] : [COMPILED_USING, USING]];
    const seen = await runInPage("/tests/browser/pool.page.js", { browser, args });
    for (const name of names) {
      await t.test(name, () => assert.deepEqual(seen[name], EXPECTED[name]));
    }
  });
}
