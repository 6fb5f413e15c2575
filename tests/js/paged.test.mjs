import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import {
  assertAll,
  assertEmpty,
  bytesAt,
  failGrowth,
  fails,
  filled,
  HAS_MEMORY64,
  KIB,
  liveBlocks,
  MIB,
  refuses,
} from "../support/pools.mjs";

/** Appends rows that hold `base` plus their index. */
function write(cache, count, base = 0) {
  const first = cache.append(count);
  for (let index = first; index < first + count; index++) cache.row(index).fill(base + index);
  return cache;
}

const range = (length) => [...Array(length).keys()];
const firsts = (cache) => range(cache.length).map((index) => cache.row(index)[0]);
const addresses = (cache) => range(cache.length).map((index) => cache.row(index).byteOffset);
const pagesOf = (cache) => [...cache.pageTable.data];

test("append numbers the rows, and never moves one", () => {
  const pool = createPool({ compact: true });
  const cache = pool.root.paged("float32", [2, 3], { rowsPerPage: 4, label: "keys" });
  assert.deepEqual(
    [cache.dtype, cache.rowShape, cache.rowBytes, cache.rowsPerPage, cache.length, cache.label],
    ["float32", [2, 3], 24, 4, 0, "keys"],
  );
  assert.deepEqual([cache.append(), cache.append(0), cache.append(6)], [0, 1, 1]);
  cache.truncate(0);
  const seen = [];
  for (let index = 0; index < 300; index++) {
    const scratch = filled(pool.root, 1000 + index, 1);
    seen.push(write(cache, 1).row(index).byteOffset);
    scratch.release();
    pool.compact();
  }
  assert.deepEqual([addresses(cache), firsts(cache)], [seen, range(300)]);
  assert.deepEqual(cache.row(5), new Float32Array(6).fill(5));
  assert.equal(String(cache), 'Paged cache "keys" (300 rows of float32[2, 3])');
  cache.release();
  assertEmpty(pool);
});

for (const memory64 of HAS_MEMORY64 ? [false, true] : [false]) {
  test(`the page table is one tensor that follows the cache, with memory64 ${memory64}`, () => {
    const pool = createPool({ memory64 });
    const cache = pool.root.paged("int16", [5], { rowsPerPage: 16 });
    const table = cache.pageTable;
    assert.deepEqual([table.dtype, table.shape], [memory64 ? "uint64" : "uint32", [0]]);
    for (const length of [1, 16, 17, 1000, 33, 0, 5]) {
      if (length > cache.length) write(cache, length - cache.length);
      else cache.truncate(length);
      assert.equal(cache.pageTable, table);
      assert.deepEqual(table.shape, [Math.ceil(length / 16)]);
      const inMemory = new table.data.constructor(pool.memory.buffer, table.ptr, table.shape[0]);
      const listed = (row) => Number(inMemory[row >> 4]) + (row % 16) * cache.rowBytes;
      assert.deepEqual(range(length).map(listed), addresses(cache));
    }
  });
}

test("the page table is borrowed, and the pool never trusts it", () => {
  const pool = createPool();
  const cache = write(pool.root.paged("uint8", [8]), 20);
  const table = cache.pageTable;
  for (const misuse of [
    () => table.release(),
    () => table.resize([9]),
    () => table.moveTo(pool.session()),
    () => table.view("uint8", [1]),
    () => pool.root.share(table),
  ]) {
    refuses(pool, "INVALID_ARGUMENT", misuse);
  }
  table.data.fill(0);
  assert.deepEqual(firsts(cache.fork(pool.root)), range(20));
  cache.release();
  fails("USE_AFTER_RELEASE", () => table.data);
});

test("rows may be scalars, empty, or an odd number of 4-bit elements", () => {
  const { root } = createPool();
  const lengthOf = (dtype, shape) => write(root.paged(dtype, shape), 20).row(19).length;
  assert.deepEqual(
    [lengthOf("float64", []), lengthOf("int8", [0]), lengthOf("int4", [3])],
    [1, 0, 2],
  );
});

test("eight forks hold a prompt once, and outlive it", () => {
  const pool = createPool();
  const origin = pool.session();
  const prompt = write(origin.paged("float32", [768]), 512);
  const promptBytes = 512 * prompt.rowBytes;
  const sessions = range(8).map(() => pool.session({ maxBytes: 64 * KIB }));
  const forks = sessions.map((session) => prompt.fork(session));
  assert.equal(origin.stats().liveBytes, promptBytes + 256);
  origin.close();
  assert.equal(pool.root.stats().liveBytes, promptBytes);
  assert.equal(pool.stats().liveBytes, promptBytes + 8 * 256);
  for (const [index, fork] of forks.entries()) write(fork, 1, 1000 * index);
  for (const [index, fork] of forks.entries()) {
    assert.deepEqual(firsts(fork), [...range(512), 1000 * index + 512]);
    sessions[index].close();
  }
  assertEmpty(pool);
});

test("appending copies only a shared page that is partly filled", () => {
  const pool = createPool();
  const origin = write(pool.root.paged("int32", [4], { rowsPerPage: 4 }), 6);
  const [fork, [full, partial]] = [origin.fork(pool.session()), pagesOf(origin)];
  fork.append(0);
  assert.deepEqual(pagesOf(fork), [full, partial]);
  write(fork, 1, 100);
  assert.equal(pagesOf(fork)[0], full);
  assert.notEqual(pagesOf(fork)[1], partial);
  write(origin, 1, 200);
  assert.deepEqual(pagesOf(origin), [full, partial]);

  fork.truncate(2);
  write(fork, 1, 300);
  assert.deepEqual(firsts(fork), [0, 1, 302]);
  assert.deepEqual(firsts(origin), [0, 1, 2, 3, 4, 5, 206]);
});

test("beams in one session stay within its budget", () => {
  const pool = createPool();
  const session = pool.session({ maxBytes: 64 * KIB });
  let beam = session.paged("uint8", [KIB], { rowsPerPage: 4 });
  fails("OUT_OF_MEMORY", () => {
    for (let step = 0; step < 100; step++) {
      const next = write(beam.fork(session), 1);
      beam.release();
      beam = next;
    }
  });
  assert.deepEqual([beam.length > 50, pool.root.stats().liveBytes], [true, 0]);
});

test("an append that does not fit adds nothing", () => {
  for (const [poolOptions, sessionOptions] of [[{ maxBytes: MIB }], [{}, { maxBytes: MIB }], []]) {
    const pool = createPool(poolOptions);
    const cache = write(pool.session(sessionOptions).paged("uint8", [KIB]), 20);
    pool.root.empty("uint8", [64 * KIB]).release();
    if (poolOptions === undefined) failGrowth(pool.memory);
    const fork = cache.fork(pool.root);
    for (const count of [1024, 2 ** 32, 2 ** 53, 1e300]) {
      refuses(pool, "OUT_OF_MEMORY", () => cache.append(count));
    }
    assert.deepEqual([cache.length, pagesOf(cache)], [20, pagesOf(fork)]);
    assert.deepEqual(firsts(write(cache, 1)), range(21));
  }
  const pool = createPool();
  const full = pool.session({ maxBytes: 0 });
  const cache = write(pool.root.paged("uint8", [1]), 1);
  refuses(pool, "OUT_OF_MEMORY", () => cache.fork(full));
  refuses(pool, "OUT_OF_MEMORY", () => full.paged("uint8", [1]));
});

test("bad arguments and dead handles are refused", () => {
  const pool = createPool();
  const [session, closed] = [pool.session(), pool.session()];
  closed.close();
  const cache = write(session.paged("uint8", [8]), 3);
  for (const bad of [-1, 0.5, NaN, "1", null, 1n]) {
    refuses(pool, "INVALID_ARGUMENT", () => cache.append(bad));
    refuses(pool, "INVALID_ARGUMENT", () => cache.row(bad));
    refuses(pool, "INVALID_ARGUMENT", () => cache.truncate(bad));
    refuses(pool, "INVALID_ARGUMENT", () => cache.fork(bad));
    refuses(pool, "INVALID_ARGUMENT", () => session.paged("uint8", [bad]));
    refuses(pool, "INVALID_ARGUMENT", () => session.paged("uint8", [1], { rowsPerPage: bad }));
  }
  fails("INVALID_ARGUMENT", () => cache.row(3));
  fails("INVALID_ARGUMENT", () => cache.truncate(4));
  fails("INVALID_ARGUMENT", () => cache.fork(createPool().root));
  fails("INVALID_ARGUMENT", () => session.paged("uint8", [1], { rowsPerPage: 0 }));
  fails("INVALID_ARGUMENT", () => session.paged("uint8", [1], { pageSize: 4 }));
  fails("SESSION_CLOSED", () => cache.fork(closed));
  fails("SESSION_CLOSED", () => closed.paged("uint8", [1]));
  session.close();
  for (const method of ["append", "row", "truncate", "release"]) {
    fails("USE_AFTER_RELEASE", () => cache[method](0));
  }
  fails("USE_AFTER_RELEASE", () => cache.fork(pool.root));
  fails("USE_AFTER_RELEASE", () => cache.pageTable);
  cache[Symbol.dispose]();
  assertEmpty(pool);
});

test("run refuses to return a cache or a row that it frees", () => {
  const pool = createPool();
  const make = (session) => write(session.paged("uint8", [8]), 3, 1);
  fails("USE_AFTER_RELEASE", () => pool.run(make));
  fails("USE_AFTER_RELEASE", () => pool.run((session) => make(session).row(0)));
  assertAll(
    pool.run((session) => make(session).fork(pool.root).row(0)),
    1,
  );
});

test("a pin on the table keeps every page, and the cache as it is", () => {
  const pool = createPool({ debug: true });
  const session = pool.session();
  const cache = write(session.paged("uint8", [8]), 20, 1);
  const [pin, last] = [cache.pageTable.pin(), addresses(cache)[19]];
  refuses(pool, "INVALID_ARGUMENT", () => cache.append());
  refuses(pool, "INVALID_ARGUMENT", () => cache.truncate(0));
  session.close();
  assertAll(bytesAt(pool, last, 8), 20);
  pin.release();
  assertEmpty(pool);
});

test("a page's guard is checked when its last holder lets go", () => {
  const pool = createPool();
  const cache = write(pool.root.paged("uint8", [8], { guard: true, label: "values" }), 32);
  const fork = cache.fork(pool.root);
  bytesAt(pool, addresses(cache)[31] + 8, 1)[0] = 1;
  cache.release();
  const { label, side } = fails("GUARD_CORRUPTED", () => fork.truncate(16));
  assert.deepEqual([label, side, fork.length], ["values", "after", 16]);
  fork.release();
  assertEmpty(pool);
});

test("snapshots, leaks and traces list each page once, under the cache's label", () => {
  const pool = createPool();
  const [recording, session] = [pool.record(), pool.session()];
  write(session.paged("uint8", [100], { label: "keys", rowsPerPage: 16 }), 32).fork(pool.session());
  const pages = liveBlocks(pool).filter(({ bytes }) => bytes === 1600);
  const page = ["tensor", "keys", session.id, 2];
  assert.deepEqual(
    pages.map((block) => [block.kind, block.label, block.session, block.refCount]),
    [page, page],
  );
  assert.deepEqual([pool.leaks()[0].label, pool.leaks()[0].bytes], ["keys", 3200 + 64]);
  pool.dispose();
  const trace = recording.stop();
  assert.equal(trace.match(/^a \d+ 1600 1$/gm).length, 2);
  assert.equal(trace.match(/^a /gm).length, trace.match(/^f /gm).length);
});

test("pages that are added one by one keep the label, the budget and the reservations", async () => {
  const pool = createPool({ maxBytes: MIB });
  const admitted = await pool.admit({ reserveBytes: MIB / 2 });
  const fill = (session) => {
    const cache = session.paged("uint8", [KIB], { label: "keys" });
    fails("OUT_OF_MEMORY", () => range(2000).forEach(() => write(cache, 1)));
    assert.deepEqual(
      pagesOf(cache),
      addresses(cache).filter((_, row) => row % 8 === 0),
    );
    return cache.length;
  };
  assert.equal(pool.run(fill, { maxBytes: 256 * KIB }), 248);
  assert.deepEqual([fill(pool.root), fill(admitted)], [504, 512]);
  assert.deepEqual([...new Set(liveBlocks(pool).map(({ label }) => label))], ["keys"]);
});

test("a page at a high address is listed whole", () => {
  const [pool, height] = [createPool({ memory64: HAS_MEMORY64 }), 2 ** (HAS_MEMORY64 ? 32 : 31)];
  pool.root.malloc(height);
  const cache = pool.root.paged("uint8", [8], { rowsPerPage: 1 });
  for (let row = 0; row < 20; row++) cache.append();
  assert.deepEqual(pagesOf(cache).map(Number), addresses(cache));
  assert.ok(addresses(cache)[19] > height);
});
