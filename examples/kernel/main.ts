// npm run example:kernel: a Rust kernel (src/lib.rs) works on tensors in a pool's memory.
import assert from "node:assert/strict";
import { instantiate } from "tensorheap";
import { buildKernels } from "../shared/cargo.js";

interface Kernels {
  /** Takes the addresses of q, k, v, out and scratch, then the rows and columns. */
  attention(...args: number[]): void;
}

const WIDTH = 64;
const bytes = buildKernels(import.meta.url, "attention_kernel");
const { pool, exports: kernels } = await instantiate<Kernels>(bytes, { maxBytes: 512 * 2 ** 20 });

function attention(inputs: Float32Array[], tokens: number) {
  return pool.run((session) => {
    // Rent everything, then read ptr or data.
    const [q, k, v] = inputs.map((values) => session.from(values, [tokens, WIDTH]));
    const out = session.empty("float32", [tokens, WIDTH]);
    const scratch = session.workspace(tokens * 4);
    kernels.attention(q.ptr, k.ptr, v.ptr, out.ptr, scratch.ptr, tokens, WIDTH);
    return out.copy();
  });
}

/** One element of the result, straight from the definition. */
function expected([q, k, v]: Float32Array[], tokens: number, row: number, column: number): number {
  const query = q.subarray(row * WIDTH, (row + 1) * WIDTH);
  const weights = Array.from({ length: tokens }, (_, token) => {
    const dot = query.reduce((sum, value, i) => sum + value * k[token * WIDTH + i], 0);
    return Math.exp(dot / Math.sqrt(WIDTH));
  });
  const weighted = weights.reduce((sum, w, token) => sum + w * v[token * WIDTH + column], 0);
  return weighted / weights.reduce((sum, weight) => sum + weight);
}

for (const tokens of [7, 300, 64, 1100, 129]) {
  const inputs = [1, 2, 3].map((seed) =>
    Float32Array.from({ length: tokens * WIDTH }, (_, i) => Math.sin((seed * i * i) % 101)),
  );
  const result = attention(inputs, tokens);
  for (const row of [0, tokens >> 1, tokens - 1]) {
    const error = result[row * WIDTH + (row % WIDTH)] - expected(inputs, tokens, row, row % WIDTH);
    assert.ok(Math.abs(error) < 1e-4, `row ${row} of ${tokens} is off by ${error}`);
  }
  console.log(`attention over ${tokens} tokens agrees with plain JavaScript`);
}

const { peakLiveBytes, highWaterBytes, liveBytes } = pool.stats();
console.log(
  `peak live ${peakLiveBytes} B, high-water ${highWaterBytes} B, live now ${liveBytes} B`,
);
