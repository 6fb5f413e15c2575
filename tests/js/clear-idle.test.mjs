import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertAll, bytesAt, filled, MIB, PAGE, planOf } from "../support/pools.mjs";

const SECRET = 0x5a;

function assertNoSecret(pool) {
  assert.equal(new Uint8Array(pool.memory.buffer).indexOf(SECRET), -1);
}

test("nothing of a closed session is left, whatever it rented", () => {
  for (const options of [{}, { debug: true }, { compact: true }, { shared: true }]) {
    const pool = createPool(options);
    const kept = pool.run((session) => {
      filled(session, 1001, SECRET);
      session.workspace(9000).data.fill(SECRET);
      const weights = filled(pool.root, 100, 1);
      bytesAt(pool, session.malloc(70), 70).fill(SECRET);
      session.region(4096).static("uint8", [900]).data.fill(SECRET);
      session.bind(planOf(100, 200)).get(1).data.fill(SECRET);
      filled(session, 5000, SECRET).resize([10]).resize([MIB]);
      const members = [7, 9, 70].map((bytes) => ({ dtype: "uint8", shape: [bytes] }));
      const group = session.contiguous(members, { packed: true });
      group.forEach(({ data }, n) => data.fill(n === 1 ? 1 : SECRET));
      return [weights, group[1].moveTo(pool.root)];
    });
    pool.clearIdle();
    assertNoSecret(pool);
    for (const tensor of kept) assertAll(tensor.data, 1);
    for (const { state, address, size } of pool.snapshot().blocks) {
      if (state !== "live") assertAll(bytesAt(pool, address, size), 0);
    }
  }
});

test("a live tensor's padding and a live region's free room are idle too", () => {
  const pool = createPool();
  filled(pool.root, 64, SECRET).release();
  filled(pool.root, 1, 1);
  const region = pool.root.region(4096);
  const weights = region.static("uint8", [100]);
  weights.data.fill(1);
  region.dynamic("uint8", [2000]).data.fill(SECRET);
  region.resetDynamic();
  pool.clearIdle();
  assertNoSecret(pool);
  assertAll(weights.data, 1);
});

test("what compaction left behind is cleared", () => {
  const pool = createPool({ compact: true });
  const [hole, moved] = [filled(pool.root, 4096, 1), filled(pool.root, 1000, SECRET)];
  hole.release();
  pool.compact();
  moved.data.fill(1);
  pool.clearIdle();
  assertNoSecret(pool);
});

test("guards and accounts are left as they are", () => {
  const pool = createPool();
  const session = pool.session();
  filled(session, 1, 1, { guard: true });
  session.region(4096).dynamic("uint8", [1], { guard: true });
  const before = pool.stats();
  pool.clearIdle();
  assert.deepEqual(pool.stats(), before);
  session.close();
});

// A mark that survives shows that its byte was not written, and so that its page stayed as it was.
test("pages above the high-water mark are not touched", () => {
  const pool = createPool({ initialBytes: 4 * MIB, heapBase: 64 });
  new Uint8Array(pool.memory.buffer).fill(9);
  pool.free(pool.root.malloc(PAGE - 64));
  pool.clearIdle();
  assertAll(bytesAt(pool, 64, PAGE - 64), 0);
  assertAll(bytesAt(pool, PAGE, 4 * MIB - PAGE), 9);
});

test("a free tail that another's growth cut off is not touched", () => {
  const pool = createPool({ memory: new WebAssembly.Memory({ initial: 1 }), initialBytes: MIB });
  pool.memory.grow(1);
  new Uint8Array(pool.memory.buffer).fill(9);
  const [first, end] = [pool.root.malloc(PAGE), pool.memory.buffer.byteLength];
  pool.root.malloc(2 * MIB);
  pool.free(first);
  pool.clearIdle();
  assertAll(bytesAt(pool, first, PAGE), 0);
  assertAll(bytesAt(pool, first + PAGE, end - first - PAGE), 9);
});

test("renting and releasing touch no byte", () => {
  const pool = createPool({ initialBytes: MIB });
  new Uint8Array(pool.memory.buffer).fill(9);
  pool.run((session) => {
    session.empty("uint8", [100]).release();
    session.workspace(100);
    session.malloc(100);
    session.region(4096).dynamic("uint8", [1]);
    session.bind(planOf(100, 100));
    session.contiguous([100, 100].map((bytes) => ({ dtype: "uint8", shape: [bytes] })));
  });
  pool.trim();
  assertAll(new Uint8Array(pool.memory.buffer), 9);
});

test("appended rows, and the bytes that resize adds, are zeros", () => {
  for (const options of [{}, { debug: true }, { compact: true }]) {
    const pool = createPool(options);
    filled(pool.root, MIB, SECRET).release();
    const cache = pool.root.paged("uint8", [99]);
    for (const count of [1, 1, 6, 1, 30, 2]) {
      for (let row = cache.append(count); row < cache.length; row++) {
        assertAll(cache.row(row), 0);
        cache.row(row).fill(SECRET);
      }
      if (count === 30) cache.fork(pool.root);
      if (count > 1) cache.truncate(cache.length - 1);
    }
    const tensor = filled(pool.root, 100, SECRET).resize([10]);
    for (const bytes of [60, 5000, 2 * MIB]) {
      assertAll(tensor.resize([bytes]).data.subarray(10), 0);
      filled(pool.root, 1, SECRET);
    }
  }
});

test("the rows of a live page that no cache uses are idle", () => {
  const pool = createPool();
  const origin = pool.root.paged("uint8", [100]);
  for (let row = 0; row < 8; row++) origin.row(origin.append()).fill(row < 5 ? 1 : SECRET);
  const [short, long] = [2, 5].map((length) => {
    const fork = origin.fork(pool.root);
    fork.truncate(length);
    return fork;
  });
  pool.clearIdle();
  assertAll(origin.row(7), SECRET);
  origin.release();
  pool.clearIdle();
  assertNoSecret(pool);
  for (const row of [short.row(1), long.row(4)]) assertAll(row, 1);
});
