// Planning a flush. Each load runs in a process of its own, since a high-water mark never falls.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { IMPORTS, project } from "../support/jax-js-project.mjs";

const PRELUDE = `${IMPORTS} import { grad, jit, tree } from "@jax-js/jax";
  // As on a very busy machine, which must change no address.
  let nowMs = 0; Date.now = () => (nowMs += 60_000);
  const pool = getPool(), recording = pool.record();
  const ramp = (...shape) =>
    np.array(new Float32Array(shape.reduce((a, b) => a * b)).map((_, i) => (i % 7) / 8), { shape });`;

/** Runs `source`, which sets `result`. Also replays its rentals, to see what best fit would take. */
function measure(t, source) {
  const report =
    "console.log(JSON.stringify({ result, ...pool.stats(), trace: recording.stop() }))";
  const { stdout, stderr } = project(t).run("app.mjs", `${PRELUDE} ${source}; ${report}`);
  assert.equal(stderr, "");
  const { trace, ...figures } = JSON.parse(stdout);
  const [replay, ptrs] = [createPool(), []];
  for (const [, id, bytes] of trace.matchAll(/^[af] (\d+)(?: (\d+))?/gm)) {
    if (bytes) ptrs[id] = replay.root.malloc(Number(bytes));
    else replay.free(ptrs[id]);
  }
  return { ...figures, bestFitBytes: replay.stats().highWaterBytes };
}

/** Each step is a little larger than the last, so best fit can reuse no hole at once. */
const GROWING = `const growing = (x) => [1, 2, 3, 4, 5].reduce((y) => np.pad(y, 4096).add(1), x).sum();`;

test("a flush whose holes best fit cannot reuse takes no more than is live", (t) => {
  const source = `${GROWING} const result = await growing(ramp(1 << 18)).jsAsync()`;
  const { result, highWaterBytes, peakLiveBytes, bestFitBytes } = measure(t, source);
  assert.equal(result, 786_429 / 8 + 5 * 2 ** 18 + 15 * 8192);
  assert.ok(
    highWaterBytes < 1.03 * peakLiveBytes && bestFitBytes > 1.3 * peakLiveBytes,
    `${[highWaterBytes, peakLiveBytes, bestFitBytes]}`,
  );
});

test("a buffer whose planned place is taken gets another", (t) => {
  // The intruder comes between the plan and the second kernel.
  const source = `${GROWING} const { Instance } = WebAssembly; let intruder;
    WebAssembly.Instance = function (...args) {
      if (args[1].env?.memory) intruder ??= pool.root.from(new Uint8Array(1 << 16).fill(9));
      return new Instance(...args);
    };
    const result = [growing(ramp(1 << 18)).js(), intruder.data.every((byte) => byte === 9)];
    intruder.release()`;
  const { result, liveBytes } = measure(t, source);
  assert.deepEqual([result, liveBytes], [[786_429 / 8 + 5 * 2 ** 18 + 15 * 8192, true], 0]);
});

test("results that pile up do not make later flushes climb", (t) => {
  const source = `${GROWING} const kept = [];
    for (let i = 0; i < 30; i++) kept.push(await growing(ramp(1 << 18)).blockUntilReady());
    const result = kept.length`;
  const { highWaterBytes, bestFitBytes } = measure(t, source);
  assert.ok(highWaterBytes < 1.1 * bestFitBytes, `${highWaterBytes / bestFitBytes}`);
});

test("a training loop, which is hard to plan, is about as tight as by best fit", (t) => {
  const source = `const loss = (ws, x) => ws.reduce((h, w) => np.tanh(h.mul(w)), x).mean();
    const step = jit((ws, x) => tree.map((w, s) => w.sub(s), ws, grad(loss)(tree.ref(ws), x)));
    let weights = [ramp(1 << 14), ramp(2, 1 << 14), ramp(4, 1, 1 << 14), ramp(1 << 14)];
    for (let i = 0; i < 15; i++) {
      weights = step(weights, ramp(1 << 14));
      await weights[0].blockUntilReady();
    }
    const result = 0`;
  const { highWaterBytes, bestFitBytes } = measure(t, source);
  assert.ok(highWaterBytes < 1.1 * bestFitBytes, `${highWaterBytes / bestFitBytes}`);
});
