import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import {
  assertAll,
  assertBalanced,
  assertEmpty,
  bytesAt,
  fails,
  filled,
  GIB,
  HAS_MEMORY64,
  HEAP_BASE,
  KIB,
  MIB,
  PAGE,
  refuses,
} from "../support/pools.mjs";

test("a new pool is usable at once and holds nothing", () => {
  const pool = createPool();
  assert.ok(pool.memory instanceof WebAssembly.Memory);
  assert.ok(pool.memory.buffer.byteLength <= HEAP_BASE + MIB);
  const { freeBytes, capacityBytes, largestFreeBytes, ...rest } = pool.stats();
  assert.deepEqual([freeBytes, largestFreeBytes], [capacityBytes, capacityBytes]);
  assert.deepEqual(rest, {
    liveBytes: 0,
    peakLiveBytes: 0,
    liveCount: 0,
    usedBytes: 0,
    cachedBytes: 0,
    highWaterBytes: 0,
    sessionCount: 0,
    growCount: 0,
    movedBytes: 0,
    mappedBytes: 0,
    readBytes: 0,
  });
  assert.equal(pool.root.malloc(1), HEAP_BASE);
});

test("maxBytes is exact, and does not count the bytes below heapBase", () => {
  for (const heapBase of [undefined, 0, 1, 1000, PAGE, MIB + 64]) {
    for (const maxBytes of [64, 4096, PAGE - 64, PAGE, PAGE + 64, 3 * MIB + 128]) {
      const pool = createPool({ maxBytes, heapBase });
      refuses(pool, "OUT_OF_MEMORY", () => pool.root.malloc(maxBytes + 1));
      assert.ok(filled(pool.root, maxBytes, 1).ptr >= Math.max(heapBase ?? 64, 1));
      assert.equal(pool.stats().capacityBytes, maxBytes);
      refuses(pool, "OUT_OF_MEMORY", () => pool.root.malloc(1));
      pool.dispose();
    }
  }
});

test("a maxBytes that is no multiple of 64 is never exceeded", () => {
  for (const maxBytes of [0, 63, 127, 1000]) {
    const pool = createPool({ maxBytes });
    for (let count = 0; count < Math.floor(maxBytes / 64); count++) pool.root.malloc(64);
    assert.equal(refuses(pool, "OUT_OF_MEMORY", () => pool.root.malloc(1)).maxBytes, maxBytes);
    assert.ok(pool.stats().capacityBytes <= maxBytes);
  }
});

test("nothing grows until initialBytes are used up", () => {
  for (const memory of [undefined, new WebAssembly.Memory({ initial: 3 })]) {
    const pool = createPool({ initialBytes: 4 * MIB, memory });
    const { buffer } = pool.memory;
    assert.ok(pool.stats().capacityBytes >= 4 * MIB);
    assert.equal(pool.stats().highWaterBytes, 0);
    for (let count = 0; count < 64; count++) pool.root.malloc(PAGE);
    assert.equal(pool.memory.buffer, buffer);
    const { growCount } = pool.stats();
    pool.root.malloc(2 * MIB);
    assert.equal(pool.stats().growCount, growCount + 1);
  }
});

test("growth takes at most 1/32 more than is needed, plus 1 MiB, and not page by page", () => {
  const pool = createPool({ shared: true });
  for (let count = 0; count < 4000; count++) {
    pool.root.malloc(100 * KIB);
    const needed = pool.stats().usedBytes;
    assert.ok(pool.memory.buffer.byteLength - HEAP_BASE <= needed + needed / 32 + MIB);
  }
  assert.ok(pool.stats().growCount < 200);
});

test("growth takes only what the free tail lacks", () => {
  const pool = createPool();
  pool.free(pool.root.malloc(40 * MIB));
  pool.root.malloc(48 * MIB);
  assert.equal(pool.stats().highWaterBytes, 48 * MIB);
  assert.ok(pool.stats().capacityBytes <= 50.5 * MIB);
});

test("shared makes a shared memory", () => {
  const pool = createPool({ shared: true, maxBytes: 8 * MIB });
  const tensor = filled(pool.root, 100, 7);
  assert.ok(tensor.data.buffer instanceof SharedArrayBuffer);
  assertAll(filled(pool.root, 4 * MIB, 8).data, 8);
  assertAll(tensor.data, 7);
  assert.ok(tensor.copy().buffer instanceof ArrayBuffer);
});

test("memory64 holds a tensor above 4 GiB, or is UNSUPPORTED", () => {
  if (!HAS_MEMORY64) return void fails("UNSUPPORTED", () => createPool({ memory64: true }));
  for (const shared of [false, true]) {
    const pool = createPool({ memory64: true, shared });
    const large = pool.root.empty("float32", [GIB + 16]);
    const above = pool.root.from(new Float64Array([1.5, 2.5]), [2], { guard: true });
    const address = pool.root.malloc(8);
    assert.ok(above.ptr > 4 * GIB && address > 4 * GIB);
    large.data[GIB + 15] = 3;
    assert.equal(new Float32Array(pool.memory.buffer, large.ptr + 4 * GIB + 60, 1)[0], 3);
    assert.deepEqual([...new Float64Array(pool.memory.buffer, above.ptr, 2)], [1.5, 2.5]);
    assert.equal(pool.stats().liveBytes, 4 * GIB + 64 + 16 + 8);
    assert.equal(pool.owns(address - 4 * GIB), false);
    assert.ok(pool.root.region(4096).dynamic("uint8", [1]).ptr > 4 * GIB);
    pool.free(address);
    refuses(pool, "OUT_OF_MEMORY", () => pool.root.malloc(12 * GIB));
    pool.root.malloc(11 * GIB);
    pool.dispose();
  }
});

test("a caller's 64-bit memory is recognised, where the engine has one", () => {
  const memory32 = new WebAssembly.Memory({ initial: 1 });
  fails("INVALID_ARGUMENT", () => createPool({ memory: memory32, memory64: true }));
  if (!HAS_MEMORY64) return;
  const pool = createPool({ memory: new WebAssembly.Memory({ address: "i64", initial: 1n }) });
  pool.root.malloc(5 * GIB);
  assert.ok(filled(pool.root, 64, 1).ptr > 5 * GIB);
});

test("with memory, the pool takes only pages that it grows itself", () => {
  const memory = new WebAssembly.Memory({ initial: 2 });
  new Uint8Array(memory.buffer).fill(9);
  const pool = createPool({ memory });
  assert.equal(pool.memory, memory);
  const foreign = [0, 1];
  for (let round = 0; round < 8; round++) {
    filled(pool.root, 50_000 * (round + 1), round);
    const page = memory.grow(1);
    bytesAt(pool, page * PAGE, PAGE).fill(9);
    foreign.push(page);
  }
  pool.clearIdle();
  for (const page of foreign) assertAll(bytesAt(pool, page * PAGE, PAGE), 9);
  assert.equal(pool.stats().capacityBytes, memory.buffer.byteLength - foreign.length * PAGE);
  assertBalanced(pool);
});

test("a memory of no pages never gives address 0", () => {
  for (const heapBase of [undefined, 0]) {
    const pool = createPool({ memory: new WebAssembly.Memory({ initial: 0 }), heapBase });
    assert.ok(pool.root.malloc(0) > 0);
    assertAll(filled(pool.root, PAGE, 1).data, 1);
  }
});

test("pools that share a memory stay apart, and follow each other's growth", () => {
  const memory = new WebAssembly.Memory({ initial: 1 });
  const pools = [createPool({ memory }), createPool({ memory })];
  const tensors = Array.from({ length: 40 }, (_, n) => filled(pools[n % 2].root, 9000 * n + 1, n));
  tensors.forEach((tensor, n) => assertAll(tensor.data, n));
  assertAll(pools[0].root.from(tensors[39].data).data, 39);
  pools[0].dispose();
  assertAll(tensors[39].data, 39);
  assertBalanced(pools[1]);
});

test("heapBase gives the pool the rest of the memory, and nothing below", () => {
  const memory = new WebAssembly.Memory({ initial: 4 });
  new Uint8Array(memory.buffer).fill(9, 0, 70_001);
  const pool = createPool({ memory, heapBase: 70_001, debug: true });
  const tensor = filled(pool.root, 2 * PAGE, 1);
  assert.equal(memory.buffer.byteLength, 4 * PAGE);
  tensor.release();
  filled(pool.root, MIB, 2).release();
  pool.clearIdle();
  assertAll(bytesAt(pool, 0, 70_001), 9);
  assertEmpty(pool);
});

test("a memory that the pool creates covers heapBase", () => {
  const pool = createPool({ heapBase: MIB });
  assert.ok(pool.memory.buffer.byteLength >= MIB);
  assert.equal(pool.root.malloc(1), MIB);
});

test("a caller's memory that reaches its maximum gives OUT_OF_MEMORY, with every page used", () => {
  const pool = createPool({ memory: new WebAssembly.Memory({ initial: 1, maximum: 100 }) });
  for (let page = 1; page < 100; page++) pool.root.malloc(PAGE);
  refuses(pool, "OUT_OF_MEMORY", () => pool.root.malloc(1));
});

test("bad options are INVALID_ARGUMENT", () => {
  const memory = new WebAssembly.Memory({ initial: 1 });
  for (const name of ["maxBytes", "initialBytes", "heapBase", "heapEnd"]) {
    for (const value of [-1, 1.5, NaN, "64", 64n, null, {}]) {
      const error = fails("INVALID_ARGUMENT", () => createPool({ heapBase: 0, [name]: value }));
      assert.match(error.message, new RegExp(name));
    }
  }
  for (const options of [
    null,
    5,
    { memory: {} },
    { memory: memory.buffer },
    { debug: "yes" },
    { maxbytes: 64 },
    { heapEnd: 4096 },
    { heapBase: 4096, heapEnd: 64 },
    { memory, heapBase: PAGE + 1 },
    { memory, heapBase: 0, heapEnd: PAGE + 1 },
    { initialBytes: 128, maxBytes: 64 },
    { memory, shared: true },
    { heapBase: 5 * GIB },
  ]) {
    fails("INVALID_ARGUMENT", () => createPool(options));
  }
  assert.equal(memory.buffer.byteLength, PAGE);
});

test("initialBytes that cannot be had are OUT_OF_MEMORY", () => {
  fails("OUT_OF_MEMORY", () => createPool({ initialBytes: 5 * GIB }));
  const memory = new WebAssembly.Memory({ initial: 1, maximum: 2 });
  fails("OUT_OF_MEMORY", () => createPool({ memory, initialBytes: MIB }));
});
