import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertEmpty, fails, refuses } from "../support/pools.mjs";

test("a sliding window holds its own rows and a small table, however long it slides", () => {
  const [pool, windowRows] = [createPool(), 512];
  const cache = pool.root.paged("uint32", [16]);
  const { pageTable, rowsPerPage, rowBytes } = cache;
  for (let token = 0; token < 40_000; token++) {
    cache.row(cache.append()).fill(token);
    const oldest = Math.max(cache.length - windowRows, 0);
    cache.dropBefore(oldest);
    const page = pageTable.data[Math.floor((oldest - cache.firstRow) / rowsPerPage)];
    const ptr = page + (oldest % rowsPerPage) * rowBytes;
    assert.equal(new DataView(pool.memory.buffer).getUint32(ptr, true), oldest);
  }
  assert.deepEqual([cache.length, cache.firstRow], [40_000, 40_000 - windowRows]);
  assert.ok(pool.stats().highWaterBytes < 1.1 * windowRows * rowBytes);
  cache.release();
  assertEmpty(pool);
});

test("only whole pages are dropped, and forks keep theirs", () => {
  const pool = createPool();
  const cache = pool.root.paged("uint8", [1], { rowsPerPage: 4 });
  for (let row = 0; row < 10; row++) cache.row(cache.append())[0] = row;
  const before = cache.fork(pool.root);
  cache.dropBefore(7);
  cache.dropBefore(2);
  const after = cache.fork(pool.root);
  for (const each of [cache, after]) {
    assert.deepEqual([each.firstRow, each.length, each.row(4)[0]], [4, 10, 4]);
    assert.deepEqual(each.pageTable.data, before.pageTable.data.subarray(1));
    assert.match(fails("INVALID_ARGUMENT", () => each.row(3)).message, /dropped the first 4/);
  }
  assert.deepEqual([before.firstRow, before.row(3)[0]], [0, 3]);
});

test("a cache that has dropped all its rows goes on", () => {
  const pool = createPool();
  const cache = pool.root.paged("uint8", [1]);
  for (let round = 1; round <= 40; round++) {
    cache.row(cache.append(8)).fill(round);
    assert.equal(cache.row(cache.firstRow)[0], round);
    cache.dropBefore(cache.length);
    assert.deepEqual([cache.pageTable.data.length, pool.stats().liveBytes], [0, 64]);
  }
});

test("a bad index, a pin and a truncation into dropped rows are refused", () => {
  const pool = createPool();
  const cache = pool.root.paged("uint8", [1]);
  cache.append(20);
  cache.dropBefore(8);
  for (const index of [21, -1, 0.5, NaN, "8", undefined]) {
    refuses(pool, "INVALID_ARGUMENT", () => cache.dropBefore(index));
  }
  refuses(pool, "INVALID_ARGUMENT", () => cache.truncate(7));
  cache.pageTable.pin();
  refuses(pool, "INVALID_ARGUMENT", () => cache.dropBefore(16));
  cache.release();
  fails("USE_AFTER_RELEASE", () => cache.dropBefore(0));
});
