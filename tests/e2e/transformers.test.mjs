import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { lean, leanStats } from "tensorheap/transformers";
import { PACKAGES } from "../onnxruntime/onnx.mjs";
import { site } from "../onnxruntime/site.mjs";
import { browserMissing, runInPage } from "../support/browsers.mjs";
import { ROOT } from "../support/toolchain.mjs";
import { HUB } from "../transformers/repositories.mjs";

const MIB = 2 ** 20;
const folder = site(HUB);
// The package is served as it is, as for a page without a bundler.
await build({
  entryPoints: [join(ROOT, "tests/transformers/page.js")],
  outfile: join(folder, "app.js"),
  nodePaths: [PACKAGES],
  alias: { "tensorheap/transformers": "/pkg/esm/transformers.js" },
  external: ["/pkg/*"],
  bundle: true,
  format: "esm",
});

function allAlike([first, ...others]) {
  assert.ok(first && others.length > 0);
  for (const other of others) assert.deepEqual(other, first);
}

function checkEvents(events) {
  const [name, file] = ["Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"];
  const size = HUB[`hub/${name}@main/${file}`].length;
  const own = events.filter((event) => event.file === file);
  assert.match(own.map(({ status }) => status).join(" "), /^initiate download( progress)+ done$/);
  const whole = { progress: 100, loaded: size, total: size };
  assert.deepEqual(own.at(-2), { status: "progress", name, file, ...whole });
  const totals = events.filter(({ status }) => status === "progress_total");
  totals.forEach(({ total, loaded }, index) => {
    assert.ok(total > size && loaded >= (totals[index - 1]?.loaded ?? 0));
  });
  assert.deepEqual([totals.at(-1).progress, events.at(-1).status], [100, "ready"]);
}

/** For each scenario of the page, what it shows, and the check of its report. */
const CHECKS = {
  untouched: [
    "env and the page's ORT, which WebGPU may need, are left alone",
    (report) => assert.deepEqual(report, { isSameMeanwhile: true, isSame: true, pageWasm: [] }),
  ],
  failedLoad: [
    "a failed load leaves no worker, and later loads work",
    ({ failure, workersLeft, bits }) => {
      assert.match(failure, /tokenizer\.json/);
      assert.equal(workersLeft, 0);
      allAlike(bits);
    },
  ],
  atOnce: [
    "lean and plain loads at the same moment, one of a task's default",
    ({ applied, bits }) => {
      assert.deepEqual(applied, [true, true, false, true, false]);
      allAlike(bits);
    },
  ],
  littleStorage: [
    "with little storage, nothing is cached under the model's URL",
    ({ bits, storedModels }) => {
      allAlike(bits);
      assert.deepEqual(storedModels, []);
    },
  ],
  appsFetch: ["an env.fetch that is set during a load stays", (stays) => assert.equal(stays, true)],
  externalData: [
    "external data is found under any remotePathTemplate, and only beside the model",
    ({ bits, escaping }) => {
      allAlike(bits);
      assert.match(escaping, /^INVALID_ARGUMENT/);
    },
  ],
  sharedCache: [
    "what is cached is not downloaded again, with or without lean",
    (downloads) => assert.deepEqual(downloads, []),
  ],
  largeFile: ["a file of many chunks is cached unchanged", allAlike],
  damage: [
    "a damaged file leaves the cache, and a sound one stays",
    ({ cut, page, bits, badOption, missing, kept }) => {
      assert.match(cut, /^INVALID_ARGUMENT.*cut off/);
      assert.match(page, /^INVALID_ARGUMENT.*http:.*model\.onnx.*a web page/);
      allAlike(bits);
      assert.match(badOption, /^INVALID_ARGUMENT.*maxBytes/);
      assert.match(missing, /^READ_FAILED.*model_q4\.onnx.*404/);
      assert.deepEqual(kept, ["/hub/made/raw@main/onnx/model.onnx"]);
    },
  ],
  pair: [
    "an encoder and its decoder share a worker",
    ({ keys, workers, bits }) => {
      assert.deepEqual([keys, workers], [["model", "decoder_model_merged"], 1]);
      allAlike(bits);
    },
  ],
  progress: ["progress_callback gets the real sizes", (visits) => visits.forEach(checkEvents)],
  abort: ["signal cancels a load", (reasons) => assert.deepEqual(reasons, ["enough", "enough"])],
  otherOrt: ["an ORT that reads its external data in another way gets it whole", allAlike],
  pageBuild: [
    "plain loads after lean ones get the build that WebGPU needs",
    (paths) => assert.match(paths.join(), /^[^,]*asyncify\.wasm$/),
  ],
  noWorker: [
    "a worker that cannot find ORT is reported, and fails a load with a budget",
    ({ stats, budget }) => {
      assert.equal(stats.applied, false);
      assert.match(stats.reason, /cannot import onnxruntime-web/);
      assert.match(budget, /^UNSUPPORTED.*maxBytes/);
    },
  ],
  streaming: [
    "streamers and stopping criteria",
    (both) => {
      allAlike(both);
      assert.ok(both[0].pieces.length >= 5 && both[0].pieces.length < 9);
    },
  ],
  kept: [
    "keys and values stay in the worker, and are freed even if a callback throws",
    ({ during, failure, after }) => {
      // The callback comes between a step and the release of the step before.
      const tokens = during.map((bytes) => bytes / (2 * 32 * 4));
      assert.deepEqual(tokens, [100, 100 + 101, 101 + 102, 102 + 103, 103 + 104, 104 + 105]);
      assert.deepEqual([failure, after], ["Error: mine", 0]);
    },
  ],
  callersCache: ["the caller's cache and outputs are plain tensors", allAlike],
  tagger: ["an encoder with logits for each position keeps them all", allAlike],
  positions: [
    "generation asks for the last logits alone, and a direct call gets all",
    ([ours, plain]) => {
      assert.deepEqual(plain.counts, [9, 9]);
      assert.deepEqual(ours, { ...plain, counts: [1, 9] });
    },
  ],
  longPrompt: ["a long prompt fits a budget, with the same logits", allAlike],
  twoPrompts: ["a batch of prompts gives the same logits", allAlike],
  outOfMemory: [
    "past the budget is OUT_OF_MEMORY, all works afterwards, and dispose ends the worker",
    ({ before, failure, after, stats, disposed, afterDispose, atLoad }) => {
      assert.match(failure, /^OUT_OF_MEMORY.*limit 32\.0 MiB/);
      allAlike([before, after]);
      assert.deepEqual([stats.applied, stats.maxBytes], [true, 32 * MIB]);
      assert.ok(stats.memoryBytes >= 16 * MIB && stats.memoryBytes <= 32 * MIB);
      assert.deepEqual([disposed.memoryBytes, disposed.workers], [0, 0]);
      assert.match(afterDispose, /^USE_AFTER_RELEASE/);
      assert.match(atLoad, /^OUT_OF_MEMORY/);
    },
  ],
  batch: [
    "a batch is sliced, but with dynamic quantisation only when asked",
    ({ sliced, plain, quantized, plainQuantized, tooLarge, asked }) => {
      allAlike([sliced, plain]);
      allAlike([quantized, plainQuantized]);
      assert.match(tooLarge, /^OUT_OF_MEMORY/);
      assert.notEqual(asked, quantized);
    },
  ],
};

/** Those that depend on the engine's workers and storage. */
const FEW = ["untouched", "externalData", "sharedCache", "largeFile", "streaming", "outOfMemory"];

for (const [browser, where, names] of [
  ["chromium", "page", Object.keys(CHECKS)],
  ["chromium", "worker", FEW],
  ["firefox", "page", FEW],
  ["webkit", "page", FEW],
]) {
  test(`lean in a ${where} of ${browser}`, { skip: browserMissing(browser) }, async (t) => {
    const report = await runInPage("/app.js", { browser, folder, args: [where, names] });
    for (const name of names) {
      const [title, check] = CHECKS[name];
      await t.test(title, () => {
        assert.equal(report[name].thrown, undefined);
        check(report[name]);
      });
    }
    assert.equal(report.workersLeft, 0);
  });
}

test("loads that are not for wasm in a browser go through unchanged, and say why", async (t) => {
  globalThis.Worker = class {};
  t.after(() => delete globalThis.Worker);
  const browser = { backends: { onnx: { wasm: {} } }, fetch };
  const echo = async (...args) => args;
  for (const [env, options, reason] of [
    [{ ...browser, useFS: true }, {}, /native ORT/],
    [browser, { device: "webgpu" }, /webgpu/],
    [browser, { device: { encoder_model: "wasm", decoder_model_merged: "webgpu" } }, /webgpu/],
    [browser, { session_options: { executionProviders: [{ name: "webnn" }] } }, /webnn/],
  ]) {
    const loaded = await lean(env, echo, { plainWasm: false })("task", "model", options);
    assert.equal(loaded[2], options);
    assert.equal(leanStats(loaded).applied, false);
    assert.match(leanStats(loaded).reason, reason);
  }
  const unknown = async (_task, _model, { subfolder = "onnx" }) => ({ path: `${subfolder}/` });
  const loaded = await lean(browser, unknown)("task", "model");
  assert.equal(loaded.path, "onnx/");
  assert.match(leanStats(loaded).reason, /unknown way/);
});

test("bad arguments, and an old transformers.js, are refused", async () => {
  const [env, echo] = [{ backends: {} }, async () => ({})];
  const options = [{ plain: false }, { maxBytes: -1 }, { weights: "lazy" }, { split: 1 }];
  for (const args of [[echo], [env], ...options.map((one) => [env, echo, one])]) {
    assert.throws(() => lean(...args), { code: "INVALID_ARGUMENT" });
  }
  await assert.rejects(lean({ ...env, version: "3.8.1" }, echo)("task"), {
    code: "UNSUPPORTED",
    message: /4\.0 or newer; this is 3\.8\.1/,
  });
});
