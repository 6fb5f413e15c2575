import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import {
  assertAll,
  assertEmpty,
  bytesAt,
  filled,
  PAGE,
  refuses,
  RENTALS,
} from "../support/pools.mjs";

/** As from another module's malloc, which aligns to 8 bytes. */
const [BASE, END] = [10_008, 110_008];

function fixedPool(options, descriptor) {
  const memory = new WebAssembly.Memory({ initial: 4, maximum: 64, ...descriptor });
  new Uint8Array(memory.buffer).fill(9);
  return createPool({ memory, heapBase: BASE, heapEnd: END, ...options });
}

test("a fixed range is used to its ends and never grows the memory", () => {
  const pool = fixedPool();
  const granules = Math.floor(END / 64) - Math.ceil(BASE / 64);
  const tensors = Array.from({ length: granules }, () => filled(pool.root, 64, 1));
  for (const rent of Object.values(RENTALS))
    refuses(pool, "OUT_OF_MEMORY", () => rent(pool.root, 1));
  refuses(pool, "OUT_OF_MEMORY", () => tensors.at(-1).resize([65]));
  assert.equal(pool.memory.buffer.byteLength, 4 * PAGE);
  assert.equal(pool.stats().growCount, 0);
  for (const tensor of tensors) tensor.release();
  assertEmpty(pool);
});

test("nothing outside the range is written, by guards, poison or clearing", () => {
  const pool = fixedPool({ debug: true });
  pool.run((session) => {
    for (const rent of Object.values(RENTALS)) rent(session, 3000);
    filled(session, Math.floor(pool.stats().largestFreeBytes / 512) * 512 - 1024, 1);
  });
  pool.clearIdle();
  assertAll(bytesAt(pool, 0, BASE), 9);
  assertAll(bytesAt(pool, END, 4 * PAGE - END), 9);
});

for (const shared of [false, true]) {
  test(`data stays right when the module grows its ${shared ? "shared " : ""}memory`, () => {
    const pool = fixedPool({}, { shared });
    const tensor = filled(pool.root, 1000, 1);
    const view = tensor.view("uint8", [10], 100);
    const item = pool.root.region(1024).static("uint8", [100]);
    const guarded = filled(pool.root, 10, 1, { guard: true });
    const { capacityBytes } = pool.stats();
    for (let round = 2; round < 6; round++) {
      pool.memory.grow(round - 2);
      for (const each of [tensor, item]) each.data.fill(round);
      assertAll(bytesAt(pool, tensor.ptr, 1000), round);
      assertAll(bytesAt(pool, item.ptr, 100), round);
      assertAll(view.data, round);
      pool.memory.grow(1);
      assertAll(pool.root.zeros("uint8", [100]).data, 0);
    }
    pool.memory.grow(1);
    guarded.release();
    assert.equal(pool.stats().capacityBytes, capacityBytes);
  });
}

test("maxBytes limits a fixed range further", () => {
  const pool = fixedPool({ maxBytes: 4096 });
  pool.root.malloc(4096);
  refuses(pool, "OUT_OF_MEMORY", () => pool.root.malloc(1));
});

test("a range too small for anything is an empty pool", () => {
  for (const heapEnd of [BASE, BASE + 63]) {
    const pool = fixedPool({ heapEnd });
    refuses(pool, "OUT_OF_MEMORY", () => pool.root.malloc(1));
  }
});

test("a memory that the pool creates covers its fixed range", () => {
  const pool = createPool({ heapBase: PAGE, heapEnd: 3 * PAGE });
  assert.equal(filled(pool.root, 2 * PAGE, 1).ptr, PAGE);
  refuses(pool, "OUT_OF_MEMORY", () => pool.root.malloc(1));
});
