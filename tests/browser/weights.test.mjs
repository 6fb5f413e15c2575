import assert from "node:assert/strict";
import { test } from "node:test";
import { ALL_ENGINES, browserMissing, runInPage } from "../support/browsers.mjs";

for (const browser of ALL_ENGINES) {
  test(
    `a kernel and its weights load in ${browser}`,
    { skip: browserMissing(browser) },
    async () => {
      const { refusals, ...seen } = await runInPage("/tests/browser/weights.page.js", { browser });
      const loaded = [15, 15, 15, 15, 15, 1].map((count) => [count, 1, 0]);
      assert.deepEqual(seen, { firstPtr: 2 * 2 ** 16, loaded, isRead: true });
      assert.match(refusals.join("\n"), /absent": HTTP 404.*\n.*a web page\n"cut" is cut off/);
    },
  );
}
