import assert from "node:assert/strict";
import { test } from "node:test";
import { browserMissing, BROWSERS, runInPage } from "../support/browsers.mjs";

const EXPECTED = {
  isAbove: true,
  values: [1.5, 2.5],
  last: 3,
  liveBytes: 2 ** 32 + 80,
  pastTheLimit: "OUT_OF_MEMORY",
};

for (const browser of BROWSERS) {
  const skip = browserMissing(browser);
  test(`in ${browser}, a tensor above 4 GiB round-trips, shared or not`, { skip }, async () => {
    const results = await runInPage("/tests/browser/memory64.page.js", { browser, isolated: true });
    assert.deepEqual(results, [EXPECTED, EXPECTED]);
  });
}
