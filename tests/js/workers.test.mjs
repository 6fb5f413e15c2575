import assert from "node:assert/strict";
import { test } from "node:test";
import { Worker } from "node:worker_threads";
import * as tensorheap from "tensorheap";
import { assertAll, assertBalanced, bytesAt, filled, PAGE } from "../support/pools.mjs";
import { ALL_WELL, runWorkers } from "../support/threads.mjs";

const { createPool, viewOf } = tensorheap;
const { grow } = WebAssembly.Memory.prototype;
const sharedMemory = () => new WebAssembly.Memory({ initial: 1, maximum: 1024, shared: true });

test("four workers rent from one growing memory, and a terminated one stops nobody", async () => {
  const script = new URL("../support/threads.worker.mjs", import.meta.url);
  const start = (onMessage, onError) =>
    new Worker(script).on("message", onMessage).on("error", onError);
  assert.deepEqual(await runWorkers(tensorheap, start), ALL_WELL);
});

test("a pool that loses every race to grow takes none of the winner's pages", () => {
  const memory = sharedMemory();
  const pool = createPool({ memory });
  const foreign = [];
  memory.grow = (pages) => {
    foreign.push(grow.call(memory, 1));
    bytesAt(pool, foreign.at(-1) * PAGE, PAGE).fill(99);
    return grow.call(memory, pages);
  };
  const tensors = Array.from({ length: 12 }, (_, n) => filled(pool.root, 50_000 * (n + 1), n));
  tensors.at(-1).resize([2_000_000]).data.fill(11);
  pool.clearIdle();
  tensors.forEach((tensor, n) => assertAll(tensor.data, n));
  for (const page of foreign) assertAll(bytesAt(pool, page * PAGE, PAGE), 99);
  assertBalanced(pool);
});

test("viewOf copes with a buffer that is too short until the next grow, as V8's can be", () => {
  const memory = sharedMemory();
  const stale = memory.buffer;
  const { ptr, dtype, shape } = filled(createPool({ memory }).root, 100, 7);
  Object.defineProperty(memory, "buffer", { configurable: true, value: stale });
  memory.grow = (pages) => (delete memory.buffer, grow.call(memory, pages));
  assertAll(viewOf(memory, { ptr, dtype, shape }), 7);
});
