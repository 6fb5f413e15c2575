import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertDisjoint, assertEmpty, fails, MIB, RENTALS } from "../support/pools.mjs";

test("a workspace is a uint8 tensor of whole 4096-byte pages", () => {
  const { root } = createPool();
  root.malloc(1);
  for (const [bytes, length] of [
    [0, 4096],
    [1, 4096],
    [4096, 4096],
    [4097, 8192],
  ]) {
    for (const options of [undefined, { label: "scratch" }]) {
      const { dtype, shape, byteLength, data, ptr } = root.workspace(bytes, options);
      assert.deepEqual(
        [dtype, shape, byteLength, data.length, ptr % 64],
        ["uint8", [length], length, length, 0],
      );
    }
  }
});

test("released pages are cached, reused last in first out, and given back by trim", () => {
  const pool = createPool();
  const [a, b] = [pool.root.workspace(8192), pool.root.workspace(8192)];
  const addresses = [a.ptr, b.ptr];
  b.release();
  a.release();
  assert.deepEqual([pool.stats().cachedBytes, pool.stats().usedBytes], [16_384, 0]);
  pool.run((session) => {
    assert.deepEqual([session.workspace(8192).ptr, session.workspace(5000).ptr], addresses);
    assert.equal(pool.stats().cachedBytes, 0);
    fails("USE_AFTER_RELEASE", () => a.data);
  });
  assert.equal(pool.stats().cachedBytes, 16_384);
  pool.trim();
  assert.equal(pool.stats().cachedBytes, 0);
  assertEmpty(pool);
});

test("cached pages go back to the heap before the high-water mark rises", () => {
  for (const rent of Object.values(RENTALS)) {
    const pool = createPool();
    pool.run((session) => [MIB, 4096, MIB].forEach((bytes) => session.workspace(bytes)));
    rent(pool.root, 2 * MIB);
    assert.equal(pool.stats().highWaterBytes, 2 * MIB + 4096);
  }
});

test("cached pages stand in the way of no rental, resize or budget", () => {
  const pool = createPool({ maxBytes: MIB });
  const session = pool.session({ maxBytes: MIB });
  const tensor = session.empty("uint8", [4096]);
  session.workspace(MIB - 4096).release();
  assert.equal(session.stats().usedBytes, 4096);
  tensor.resize([MIB]);
});

test("workspaces of many sizes, released in any order, never overlap", () => {
  const pool = createPool();
  let live = [];
  for (let round = 1; round <= 6; round++) {
    for (let n = 0; n < 200; n++) live.push(pool.root.workspace(((n * round * 37) % 150) * 4096));
    assertDisjoint(live);
    live = live.filter((workspace, n) => n % 3 === 0 || workspace.release());
  }
  for (const workspace of live) workspace.release();
  assertEmpty(pool);
});

test("a workspace is counted, moved, resized and pinned like any tensor", () => {
  const pool = createPool();
  const workspace = pool.run((session) => session.workspace(1).retain().moveTo(pool.root));
  workspace.resize([5000]).release();
  const pin = workspace.pin();
  workspace.release();
  assert.equal(pool.stats().cachedBytes, 0);
  pin.release();
  assertEmpty(pool);
});
