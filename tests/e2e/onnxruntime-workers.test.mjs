import assert from "node:assert/strict";
import { test } from "node:test";
import { EXTERNAL_FILES, SAMPLES, withExternal } from "../onnxruntime/samples.mjs";
import { site } from "../onnxruntime/site.mjs";
import { ALL_ENGINES, browserMissing, runInPage } from "../support/browsers.mjs";

const files = { ...EXTERNAL_FILES, "external.onnx": withExternal(), "raw.onnx": SAMPLES.raw };
const folder = site(
  Object.fromEntries(Object.entries(files).map(([name, bytes]) => [`models/${name}`, bytes])),
);

for (const browser of ALL_ENGINES) {
  const title = `in ${browser}, both entries give ORT's bits, and two workers compile ORT once`;
  test(title, { skip: browserMissing(browser) }, async () => {
    const report = await runInPage("/tests/onnxruntime/workers.page.js", { browser, folder });
    const [stock] = report.outputs;
    assert.deepEqual(report, { outputs: Array(4).fill(stock), compilations: [1, 0] });
  });
}
