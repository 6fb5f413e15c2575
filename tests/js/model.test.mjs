// For a long run with new seeds: TENSORHEAP_MODEL_SECONDS=300 node --expose-gc tests/js/model.test.mjs
import { test } from "node:test";
import fc from "fast-check";
import { createPool } from "tensorheap";
import { programs, runProgram } from "../support/operations.mjs";
import { HAS_MEMORY64, KIB, MIB } from "../support/pools.mjs";

const memoryOf = (initial, shared = false) =>
  new WebAssembly.Memory({ initial, maximum: 65_536, shared });

/** The largest size as a power of two, and the options. Pools that fill or move bytes stay small. */
const POOLS = {
  "the whole 4 GiB": [32, () => ({})],
  "small sizes": [10, () => ({ heapBase: 0 })],
  "a tight limit": [16, () => ({ maxBytes: 100 * KIB + 1 })],
  "a shared memory": [32, () => ({ shared: true, initialBytes: MIB })],
  "a memory that others grow": [
    19,
    () => ({ memory: memoryOf(2), heapBase: 70_001, maxBytes: MIB }),
  ],
  "a shared memory that others grow": [31, () => ({ memory: memoryOf(0, true) })],
  "a fixed range": [16, () => ({ memory: memoryOf(3), heapBase: 1000, heapEnd: 150_000 })],
  compaction: [18, () => ({ compact: true })],
  "compaction under a limit": [15, () => ({ compact: true, maxBytes: 64 * KIB })],
  debug: [16, () => ({ debug: true, maxBytes: 200 * KIB })],
  "debug and compaction": [14, () => ({ debug: true, compact: true })],
  "the widest memory of this engine": [33, () => ({ memory64: HAS_MEMORY64 })],
  "the widest memory, with compaction": [18, () => ({ memory64: HAS_MEMORY64, compact: true })],
  "the widest memory, with debug": [16, () => ({ memory64: HAS_MEMORY64, debug: true })],
};

const longMs = Number(process.env.TENSORHEAP_MODEL_SECONDS ?? 0) * 1000;
const parameters = longMs
  ? { numRuns: Infinity, interruptAfterTimeLimit: longMs / Object.keys(POOLS).length }
  : { numRuns: 8, seed: 1 };

for (const [name, [sizeBits, optionsOf]] of Object.entries(POOLS)) {
  test(`random programs agree with the shadow: ${name}`, async (t) => {
    let [runCount, stepCount] = [0, 0];
    const property = fc.asyncProperty(programs(sizeBits, longMs ? 400 : 200), async (steps) => {
      const options = optionsOf();
      const pool = createPool(options);
      await runProgram(pool, options, steps);
      pool.dispose();
      stepCount += steps.length;
      // Engines are slow to collect memories that have grown.
      if (++runCount % 100 === 0) gc();
    });
    await fc.assert(property, {
      ...parameters,
      seed: parameters.seed && parameters.seed + name.length,
      includeErrorInReport: true,
    });
    t.diagnostic(`${stepCount} steps in ${runCount} programs`);
  });
}
