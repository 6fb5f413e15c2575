// With cross-origin isolation the backend is another build, with threads and a shared memory.
import assert from "node:assert/strict";
import { test } from "node:test";
import { browserMissing, runInPage } from "../support/browsers.mjs";
import { installExample } from "../support/toolchain.mjs";

installExample("examples/tfjs");

for (const isolated of [false, true]) {
  const name = `the adapter works in Chromium, ${isolated ? "with" : "without"} threads`;
  test(name, { skip: browserMissing("chromium") }, async () => {
    assert.deepEqual(await runInPage("/tests/e2e/tfjs.page.js", { isolated }), {
      threads: isolated,
      sums: [0, 128 ** 3, 2 * 128 ** 3],
      refusal: "OUT_OF_MEMORY",
      liveCount: 1,
      afterDetach: 128 ** 2,
    });
  });
}
