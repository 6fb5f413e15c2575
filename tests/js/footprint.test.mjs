import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { HEAP_BASE, MIB } from "../support/pools.mjs";

const FOLDER = new URL("../../traces/", import.meta.url);

/** High-water mark over peak live bytes of simulated exact best fit, the heap's top used last. */
const BEST_FIT = {
  "gpt2-kv": 1.011,
  "jax-minilm": 1.0,
  "jax-minilm-late": 1.002,
  minilm: 1.08,
  "model-swap": 1.003,
  resnet18: 1.0,
  "rten-minilm": 1.0,
  "rten-reload": 1.009,
  "tfjs-convnet": 1.001,
  "whisper-tiny": 1.044,
};

function replay(name, options) {
  const text = readFileSync(new URL(`${name}.trace`, FOLDER), "utf8");
  const pool = createPool(options);
  const tensors = [];
  let [rentedBytes, liveBytes, peakLiveBytes] = [0, 0, 0];
  for (const [, event, id, bytes] of text.matchAll(/^([af]) (\d+)(?: (\d+))?/gm)) {
    if (event === "a") {
      tensors[id] = pool.root.empty("uint8", [Number(bytes)]);
      rentedBytes += Number(bytes);
      peakLiveBytes = Math.max(peakLiveBytes, (liveBytes += Number(bytes)));
    } else {
      liveBytes -= tensors[id].byteLength;
      tensors[id].release();
    }
  }
  const { highWaterBytes, movedBytes, ...stats } = pool.stats();
  assert.deepEqual([stats.liveBytes, stats.peakLiveBytes], [liveBytes, peakLiveBytes]);
  assert.ok(
    pool.memory.buffer.byteLength - HEAP_BASE <= highWaterBytes + highWaterBytes / 32 + MIB,
  );
  pool.dispose();
  return { ratio: highWaterBytes / peakLiveBytes, movedShare: movedBytes / rentedBytes };
}

test("every trace has a figure to meet", () => {
  const files = readdirSync(FOLDER).filter((file) => file.endsWith(".trace"));
  assert.deepEqual(
    files.sort(),
    Object.keys(BEST_FIT)
      .map((name) => `${name}.trace`)
      .sort(),
  );
});

for (const [name, bestFit] of Object.entries(BEST_FIT)) {
  test(`${name} is as tight as best fit`, () => {
    const { ratio } = replay(name);
    assert.ok(ratio <= bestFit + 0.005, `${ratio}`);
  });

  test(`${name} with compaction is within 1% of its live bytes, and moves at most 20%`, (t) => {
    // Only the placement is judged here, so gigabytes need not really be copied.
    Uint8Array.prototype.copyWithin = function () {
      return this;
    };
    t.after(() => delete Uint8Array.prototype.copyWithin);
    const { ratio, movedShare } = replay(name, { compact: true });
    assert.ok(ratio <= 1.01 && movedShare <= 0.2, `${ratio}, ${movedShare}`);
  });
}

test("zeros does not commit the pages that it grows, and clears all older ones", () => {
  const pool = createPool();
  pool.root.malloc(1);
  new Uint8Array(pool.memory.buffer).fill(0xff);
  const residentBytes = process.memoryUsage.rss();
  const { data } = pool.root.zeros("uint8", [256 * MIB]);
  assert.ok(process.memoryUsage.rss() - residentBytes < 64 * MIB);
  assert.ok(data.subarray(0, MIB).every((byte) => byte === 0));
  pool.dispose();
});
