import assert from "node:assert/strict";
import { mkdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { lean } from "tensorheap/transformers";
import { MINILM, quantisedMiniLM } from "../onnxruntime/minilm.mjs";
import { PACKAGES } from "../onnxruntime/onnx.mjs";
import { EXTERNAL_FILES, SAMPLES, withExternal } from "../onnxruntime/samples.mjs";
import { site } from "../onnxruntime/site.mjs";
import { browserMissing, runInPage } from "../support/browsers.mjs";
import { ROOT } from "../support/toolchain.mjs";

function repository(name, model, data = {}) {
  const config = {
    model_type: "custom",
    "transformers.js_config": { use_external_data_format: name === "external" },
  };
  const files = Object.entries({ "model.onnx": model, ...data }).map(([file, bytes]) => [
    `onnx/${file}`,
    bytes,
  ]);
  return [["config.json", JSON.stringify(config)], ...files].map(([file, bytes]) => [
    `hub/samples/${name}/${file}`,
    bytes,
  ]);
}

const PAIR = ["decoder_model_merged", "encoder_model"].map(
  (name) => `/hub/samples/pair/onnx/${name}.onnx`,
);
const folder = site(
  Object.fromEntries([
    ...repository("raw", SAMPLES.raw),
    ...repository("external", withExternal(), EXTERNAL_FILES),
    ["hub/samples/pair/config.json", '{ "model_type": "t5" }'],
    ...PAIR.map((path) => [path, SAMPLES.raw]),
    ...repository("cut", SAMPLES.raw.subarray(0, 70_000)),
  ]),
);
mkdirSync(join(folder, "hub/Xenova"));
symlinkSync(await quantisedMiniLM(), join(folder, "hub", MINILM));
await build({
  entryPoints: [join(ROOT, "tests/onnxruntime/transformers.page.js")],
  outfile: join(folder, "app.js"),
  nodePaths: [PACKAGES],
  bundle: true,
  format: "esm",
});

const FILE = "onnx/model_quantized.onnx";
const { size } = statSync(join(folder, "hub", MINILM, FILE));

function checkEvents(events) {
  const own = events.filter(({ file }) => file === FILE);
  assert.match(own.map(({ status }) => status).join(" "), /^initiate download( progress)+ done$/);
  assert.deepEqual(own.at(-2), {
    status: "progress",
    name: MINILM,
    file: FILE,
    progress: 100,
    loaded: size,
    total: size,
  });
  const totals = events.filter(({ status }) => status === "progress_total");
  assert.ok(
    totals.every(
      ({ total, loaded }, index) => total > size && loaded >= (totals[index - 1]?.loaded ?? 0),
    ),
  );
  assert.deepEqual([totals.at(-1).progress, events.at(-1).status], [100, "ready"]);
}

for (const [browser, where] of [
  ["chromium", "page"],
  ["chromium", "worker"],
  ["firefox", "page"],
]) {
  test(`a pipeline in a ${where} of ${browser}`, { skip: browserMissing(browser) }, async () => {
    const report = await runInPage("/app.js", { browser, folder, args: [where] });
    assert.equal(new Set(report.bits).size, 1);
    assert.deepEqual(report.samples, Array(6).fill(report.samples[2]));
    assert.ok(
      report.leanBytes < 0.62 * report.stockBytes,
      `${report.leanBytes} ${report.stockBytes}`,
    );
    report.visits.forEach(checkEvents);
    assert.ok(report.visits[0].length > report.visits[1].length + 10);
    assert.match(report.failure, /^INVALID_ARGUMENT.*cut off/);
    assert.ok(report.isRestored);

    const external = ["model.onnx", "a.bin", "data/b%201.bin"].map(
      (file) => `/hub/samples/external/onnx/${file}`,
    );
    const [raw, cut] = ["raw", "cut"].map((name) => `/hub/samples/${name}/onnx/model.onnx`);
    const good = [`/hub/${MINILM}/${FILE}`, ...external, raw, ...PAIR];
    assert.deepEqual(report.downloads.toSorted(), [...good, cut, raw].sort());
    assert.deepEqual(
      report.kept.filter((path) => /\.(onnx|bin)$/.test(path)),
      good.toSorted(),
    );
    assert.match(
      report.kept.filter((path) => path.endsWith(".wasm")).join(),
      /^[^,]*threaded\.wasm$/,
    );
  });
}

test("loads that are not for wasm in a browser go through unchanged", async () => {
  const browser = { backends: { onnx: { wasm: {} } }, fetch };
  const echo = async (...args) => args;
  const CASES = [
    [{ ...browser, useFS: true }, {}],
    [{ ...browser, backends: { onnx: { wasm: { proxy: true } } } }, {}],
    [browser, { device: "webgpu" }],
    [browser, { device: { encoder_model: "wasm", decoder_model_merged: "webgpu" } }],
    [browser, { session_options: { externalData: [] } }],
  ];
  for (const [env, options] of CASES)
    assert.equal((await lean(env, echo)("task", "model", options))[2], options);
  assert.equal((await lean(browser, echo)("task"))[2].session_options.externalData.length, 1);
  for (const args of [[echo], [browser], [browser, echo, { plain: false }]]) {
    assert.throws(() => lean(...args), { code: "INVALID_ARGUMENT" });
  }
});
