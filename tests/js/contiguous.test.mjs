import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertAll, assertBalanced, assertEmpty, filled, refuses } from "../support/pools.mjs";

const MIXED = [
  { dtype: "uint8", shape: [3] },
  { dtype: "float32", shape: [5, 5] },
  { dtype: "int16", shape: [0] },
  { dtype: "float64", shape: [] },
  { dtype: "bool", shape: [200] },
  { dtype: "int16", shape: [1] },
];

const bytesOf = (...sizes) => sizes.map((bytes) => ({ dtype: "uint8", shape: [bytes] }));
const offsetsOf = (tensors) => tensors.map(({ ptr }) => ptr - tensors[0].ptr);

test("members lie in order, each 64-byte aligned, or packed to their element size", () => {
  for (const debug of [false, true]) {
    const { root } = createPool({ debug });
    const [aligned, packed] = [root.contiguous(MIXED), root.contiguous(MIXED, { packed: true })];
    assert.deepEqual(
      aligned.map(({ dtype, shape }) => ({ dtype, shape })),
      MIXED,
    );
    assert.deepEqual(offsetsOf(aligned), [0, 64, 192, 192, 256, 512]);
    assert.deepEqual(offsetsOf(packed), [0, 4, 104, 104, 112, 312]);
    assert.deepEqual([aligned[0].ptr % 64, packed[0].ptr % 64], [0, 0]);
    assert.deepEqual([root.stats().liveBytes, root.stats().liveCount], [2 * 313, 12]);
  }
});

test("a group is one run, even where holes would take its members singly", () => {
  const pool = createPool();
  const holes = [0, 1].map(() => [pool.root.malloc(1024), pool.root.malloc(1)][0]);
  for (const ptr of holes) pool.free(ptr);
  assert.deepEqual(offsetsOf(pool.root.contiguous(bytesOf(1024, 1024))), [0, 1024]);
});

test("members are released one by one in any order, and the others keep their bytes", () => {
  for (const [packed, debug] of [
    [false, false],
    [true, false],
    [false, true],
    [true, true],
  ]) {
    for (const order of ["012345", "543210", "135024", "240531", "304152"]) {
      const pool = createPool({ debug });
      const members = pool.root.contiguous(MIXED, { packed });
      members.forEach(({ data }, n) => data.fill(n + 1));
      for (const index of order) {
        members[index].release();
        pool.run((session) => [1, 64, 64, 128].forEach((bytes) => filled(session, bytes, 99)));
        pool.clearIdle();
        members.forEach((t, n) => t.released || t.byteLength === 0 || assertAll(t.data, n + 1));
        assertBalanced(pool);
      }
      assertEmpty(pool);
      pool.dispose();
    }
  }
});

test("a released member's bytes can be rented again", () => {
  const pool = createPool({ maxBytes: 3072 });
  const [, middle] = pool.root.contiguous(bytesOf(1024, 1024, 1024));
  const { ptr } = middle;
  middle.release();
  assert.equal(pool.root.malloc(1024), ptr);
});

test("empty lists and empty members work", () => {
  const pool = createPool();
  assert.deepEqual(pool.root.contiguous([]), []);
  for (const packed of [false, true]) {
    for (const sizes of [[0], [0, 0, 0], [0, 64, 0], [64, 0, 0]]) {
      const members = pool.root.contiguous(bytesOf(...sizes), { packed });
      assert.deepEqual(
        members.map(({ data }) => data.length),
        sizes,
      );
      for (const member of members) member.release();
      assertEmpty(pool);
    }
  }
});

test("each member has a count and an owner of its own", () => {
  const pool = createPool();
  const kept = pool.run((session) => {
    const [first, second] = session.contiguous(bytesOf(10, 10), { packed: true });
    assert.deepEqual([first.retain().refCount, second.refCount], [2, 1]);
    second.data.fill(5);
    return second.moveTo(pool.root);
  });
  assertAll(kept.data, 5);
  kept.release();
  assertEmpty(pool);
});

test("a group is rented whole or not at all", () => {
  const pool = createPool({ maxBytes: 4096 });
  refuses(pool, "OUT_OF_MEMORY", () => pool.root.contiguous(bytesOf(2048, 2049)));
  refuses(pool, "OUT_OF_MEMORY", () => pool.session({ maxBytes: 127 }).contiguous(bytesOf(1, 64)));
  for (const wrong of [null, undefined, 1, {}, { dtype: "uint8", shape: [-1] }]) {
    refuses(pool, "INVALID_ARGUMENT", () => pool.root.contiguous([...bytesOf(1), wrong]));
  }
  refuses(pool, "INVALID_ARGUMENT", () => pool.root.contiguous("ab"));
  refuses(pool, "INVALID_ARGUMENT", () => pool.root.contiguous([], { packed: 1 }));
  pool.root.contiguous(bytesOf(2048, 2048));
});
