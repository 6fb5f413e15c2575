// Outputs that stay in openModel's worker, and several models in one worker.
import assert from "node:assert/strict";
import { test } from "node:test";
import { openModel, openModels } from "tensorheap/onnxruntime";
import { hungryFeeds } from "../onnxruntime/feeds.js";
import { model, node, ortPath, value, VERSIONS } from "../onnxruntime/onnx.mjs";
import { HUNGRY } from "../onnxruntime/samples.mjs";

const GROWING = model({
  input: [value("past", ["length"]), value("token", [1])],
  output: [value("present", ["total"]), value("sum", [])],
  node: [
    node("Concat", ["past", "token"], "present", { axis: 0 }),
    node("ReduceSum", ["present"], "sum", { keepdims: 0 }),
  ],
});
const vector = (...items) => ({
  type: "float32",
  data: Float32Array.from(items),
  dims: [items.length],
});
const optionsFor = (version = VERSIONS[0]) => ({
  ortUrl: ortPath(version),
  wasm: { numThreads: 1 },
  logSeverityLevel: 4,
  maxBytes: 32 * 2 ** 20,
});
const FIRST = { past: vector(), token: vector(7) };
const KEEP = { keep: ["present"] };

for (const version of VERSIONS) {
  test(`${version}: a kept output is fed back, read and released`, async () => {
    const decoder = await openModel(GROWING, optionsFor(version));
    assert.deepEqual(decoder.inputMetadata[0], {
      name: "past",
      isTensor: true,
      type: "float32",
      shape: ["length"],
    });
    let past = (await decoder.run(FIRST, KEEP)).present;
    for (const token of [vector(1), vector(2)]) {
      const step = decoder.run({ past, token }, { keep: ["present"] });
      past.release(); // once that run has ended
      past = (await step).present;
    }
    assert.deepEqual([past.dims, past.data], [[3], undefined]);
    assert.deepEqual(await past.read(), vector(7, 1, 2));
    assert.equal(decoder.stats().keptBytes, 12);
    const { sum } = await decoder.run({ past, token: vector(10) }, ["sum"]);
    assert.equal(sum.data[0], 20);

    past.release();
    past.release();
    await assert.rejects(past.read(), { code: "USE_AFTER_RELEASE" });
    await assert.rejects(decoder.run({ ...FIRST, past }), { code: "USE_AFTER_RELEASE" });
    await decoder.run(FIRST);
    assert.equal(decoder.stats().keptBytes, 0);
    for (const wrong of [{ keep: ["absent"] }, { keep: "present" }, { kept: [] }, "sum"]) {
      await assert.rejects(decoder.run(FIRST, wrong), { code: "INVALID_ARGUMENT" });
    }
    await decoder.release();
  });
}

test("models of one worker share its kept tensors, which survive a failed run, and its release", async () => {
  const [decoder, hungry] = await openModels([GROWING, HUNGRY], optionsFor());
  const stranger = await openModel(GROWING, optionsFor());
  const { present } = await decoder.run(FIRST, KEEP);
  assert.ok((await hungry.run({ ...hungryFeeds(1), x: present })).y.data[0] > 8);
  await assert.rejects(stranger.run({ ...FIRST, past: present }), { code: "INVALID_ARGUMENT" });
  await stranger.release();

  const spare = (await decoder.run(FIRST, KEEP)).present;
  await assert.rejects(hungry.run(hungryFeeds(4096)), { code: "OUT_OF_MEMORY" });
  // Kept tensors outlive the worker that this has ended.
  assert.equal(decoder.stats().keptBytes, 8);
  spare.release();
  (await present.read()).data.fill(0);
  const next = (await decoder.run({ past: present, token: vector(5) }, KEEP)).present;
  assert.deepEqual([await present.read(), await next.read()], [vector(7), vector(7, 5)]);
  assert.equal(decoder.stats().keptBytes, 12);

  await hungry.release();
  await assert.rejects(decoder.run(FIRST), { code: "USE_AFTER_RELEASE" });
  await assert.rejects(next.read(), { code: "USE_AFTER_RELEASE" });
  await assert.rejects(openModels([]), { code: "INVALID_ARGUMENT" });
});
