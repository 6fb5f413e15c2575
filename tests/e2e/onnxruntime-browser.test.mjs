import assert from "node:assert/strict";
import { test } from "node:test";
import { VERSIONS } from "../onnxruntime/onnx.mjs";
import { EXTERNAL_FILES, HUNGRY, SAMPLES, withExternal } from "../onnxruntime/samples.mjs";
import { site } from "../onnxruntime/site.mjs";
import { browserMissing, BROWSERS, runInPage } from "../support/browsers.mjs";

const models = {
  ...SAMPLES,
  external: withExternal(),
  hungry: HUNGRY,
  cut: SAMPLES.raw.subarray(0, 70_000),
};
const files = [
  ...Object.entries(models).map(([name, bytes]) => [`${name}.onnx`, bytes]),
  ...Object.entries(EXTERNAL_FILES),
];
const folder = site(Object.fromEntries(files.map(([name, bytes]) => [`models/${name}`, bytes])));

const EXTERNAL_PATHS = ["/models/external.onnx", "/models/a.bin", "/models/data/b%201.bin"];
const totalBytes = [models.external, ...Object.values(EXTERNAL_FILES)].reduce(
  (sum, { length }) => sum + length,
  0,
);
const ortUrl = (version) => `/packages/${version}/dist/ort.wasm.min.mjs`;

for (const browser of BROWSERS) {
  const skip = browserMissing(browser);
  for (const version of VERSIONS) {
    test(`${version} in ${browser}`, { skip }, async () => {
      const args = [ortUrl(version), Object.keys(SAMPLES)];
      const { page, worker, model } = await runInPage("/tests/onnxruntime/model.page.js", {
        browser,
        etag: true,
        folder,
        args,
      });
      for (const { failures, ...rest } of [page, worker]) {
        assert.deepEqual(rest, {
          differing: [],
          downloads: EXTERNAL_PATHS,
          progress: { loadedBytes: totalBytes, totalBytes },
        });
        assert.match(failures.join("\n"), /^INVALID_ARGUMENT.*cut off.*\nREAD_FAILED.*404.*\n20: /);
      }
      assert.deepEqual([model.isSame, model.next, model.memoryBytes], [true, "float32", 2 ** 24]);
      assert.match(model.tooLarge, /^OUT_OF_MEMORY.*limit 48.0 MiB/);
      assert.match(model.afterDeath, /^WORKER_FAILED/);
      assert.match(model.withoutBundler, /^WORKER_FAILED.*pass ortUrl/);
    });
  }
}

test(
  "ORT's proxy worker gets the weights whole",
  { skip: browserMissing("chromium") },
  async () => {
    const [lean, stock] = await runInPage("/tests/onnxruntime/proxy.page.js", {
      folder,
      args: [ortUrl(VERSIONS[0])],
    });
    assert.deepEqual(lean, stock);
  },
);
