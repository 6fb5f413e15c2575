import assert from "node:assert/strict";
import { test } from "node:test";
import { ALL_ENGINES, browserMissing, runInPage } from "../support/browsers.mjs";
import { ALL_WELL } from "../support/threads.mjs";

for (const browser of ALL_ENGINES) {
  const skip = browserMissing(browser);
  test(
    `in ${browser}, four workers rent from one growing memory, and a terminated one stops nobody`,
    { skip },
    async () => {
      assert.deepEqual(
        await runInPage("/tests/browser/workers.page.js", { browser, isolated: true }),
        ALL_WELL,
      );
    },
  );
}
