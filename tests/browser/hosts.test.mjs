import assert from "node:assert/strict";
import { test } from "node:test";
import { EXPECTED } from "../support/bare-host.js";
import { ALL_ENGINES, browserMissing, runInPage } from "../support/browsers.mjs";

for (const browser of ALL_ENGINES) {
  test(
    `worklets, policies and frames in ${browser}`,
    { skip: browserMissing(browser) },
    async (t) => {
      const seen = await runInPage("/tests/browser/hosts.page.js", { browser });

      await t.test("both entries run in an AudioWorklet", () => {
        assert.deepEqual(seen.worklet, [EXPECTED, EXPECTED]);
      });
      await t.test("under a strict policy, both entries name the cure", () => {
        assert.equal(seen.strict.length, 2);
        for (const { code, message } of seen.strict) {
          assert.equal(code, "UNSUPPORTED");
          assert.match(message, /must have 'wasm-unsafe-eval' in its script-src\.$/);
        }
      });
      await t.test("the cure works", () => assert.deepEqual(seen.cured, [EXPECTED, EXPECTED]));
      await t.test("a signal from an iframe aborts", () => assert.equal(seen.aborted, "mine"));
    },
  );
}
