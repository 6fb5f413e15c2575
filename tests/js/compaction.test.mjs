import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import {
  assertAll,
  assertBalanced,
  assertDisjoint,
  bytesAt,
  failGrowth,
  fails,
  filled,
  KIB,
  MIB,
  planOf,
  refuses,
  RENTALS,
  HEAP_BASE,
} from "../support/pools.mjs";

/** A pool whose first MiB is tensors of 64 KiB, with a hole of that size below each. */
function checkered(options) {
  const pool = createPool({ compact: true, ...options });
  const all = Array.from({ length: 16 }, (_, n) => filled(pool.root, 64 * KIB, n >> 1));
  const kept = all.filter((tensor, n) => n % 2 === 1 || tensor.release());
  const assertKept = () => kept.forEach((tensor, n) => assertAll(tensor.data, n));
  return { pool, kept, assertKept };
}

test("compact with shared or memory is INVALID_ARGUMENT, as is compact() without it", () => {
  fails("INVALID_ARGUMENT", () => createPool({ compact: true, shared: true }));
  fails("INVALID_ARGUMENT", () =>
    createPool({ compact: true, memory: new WebAssembly.Memory({ initial: 1 }) }),
  );
  const { pool, kept } = checkered({ compact: false });
  refuses(pool, "INVALID_ARGUMENT", () => pool.compact());
  const addresses = kept.map(({ ptr }) => ptr);
  pool.root.malloc(512 * KIB);
  assert.deepEqual([kept.map(({ ptr }) => ptr), pool.stats().movedBytes], [addresses, 0]);
});

test("any rental slides tensors rather than raise the high-water mark, and detaches old views", async () => {
  const acquire = (session, bytes) => session.acquire(bytes);
  const resize = (session, bytes) => session.empty("uint8", [1]).resize([bytes]);
  for (const [kind, rent] of Object.entries({ ...RENTALS, acquire, resize })) {
    const { pool, kept, assertKept } = checkered();
    const stale = kept[0].data;
    await rent(pool.root, 400 * KIB);
    assert.equal(pool.stats().highWaterBytes, MIB, kind);
    assert.ok(pool.stats().movedBytes > 0);
    assert.equal(stale.length, 0, kind);
    assertKept();
    assertBalanced(pool);
  }
});

test("the cheapest run moves, and nothing moves when a hole fits", () => {
  const pool = createPool({ compact: true });
  const sizes = [64, 300, 64, 500, 64, 8, 64, 200];
  const all = sizes.map((kib, n) => filled(pool.root, kib * KIB, n));
  for (const n of [0, 2, 4, 6]) all[n].release();
  const { data } = all[1];
  filled(pool.root, 64 * KIB, 9).release();
  assert.deepEqual([pool.stats().movedBytes, data.length], [0, 300 * KIB]);
  filled(pool.root, 128 * KIB, 9);
  assert.equal(pool.stats().movedBytes, 8 * KIB);
  for (const n of [1, 3, 5, 7]) assertAll(all[n].data, n);
});

test("compact() closes the holes, and views follow their block", () => {
  const { pool, kept, assertKept } = checkered();
  const view = kept[7].view("uint8", [10], 100);
  const stale = view.data;
  pool.root.workspace(1).release();
  pool.compact();
  const { largestFreeBytes, capacityBytes } = pool.stats();
  assert.equal(largestFreeBytes, capacityBytes - 512 * KIB);
  assert.deepEqual(
    [stale.length, view.ptr, view.data.byteOffset],
    [0, kept[7].ptr + 100, view.ptr],
  );
  assertKept();
});

test("pinned tensors, addresses, workspaces, regions, groups and bindings never move", () => {
  const pool = createPool({ compact: true });
  const { root } = pool;
  const holes = [];
  const fixed = [
    () => [root.empty("uint8", [4096])].find((tensor) => tensor.pin()),
    () => ({ ptr: root.malloc(4096) }),
    () => root.workspace(4096),
    () => root.region(8192).static("uint8", [4096]),
    () => RENTALS.contiguous(root, 4096),
    () => root.bind(planOf(4096)).get(0),
  ].map(
    (rent) => (
      holes.push(filled(root, 8192, 1)),
      rent(),
      holes.push(filled(root, 8192, 1)),
      rent()
    ),
  );
  const addresses = fixed.map(({ ptr }) => ptr);
  addresses.forEach((ptr, n) => bytesAt(pool, ptr, 4096).fill(n));
  for (const hole of holes) hole.release();
  pool.compact();
  filled(root, 64 * KIB, 99);
  assert.deepEqual(
    fixed.map(({ ptr }) => ptr),
    addresses,
  );
  addresses.forEach((ptr, n) => assertAll(bytesAt(pool, ptr, 4096), n));
  assert.equal(pool.stats().movedBytes, 0);
});

test("a tensor moves again once it is unpinned", () => {
  const { pool, kept } = checkered();
  const pin = kept[0].pin();
  pool.compact();
  assert.equal(kept[0].ptr, pin.ptr);
  pin.release();
  pool.compact();
  assert.equal(kept[0].ptr, HEAP_BASE);
});

test("moved tensors keep their alignment and their guards", () => {
  const pool = createPool({ compact: true });
  const holes = [filled(pool.root, 5000, 0)];
  const guarded = filled(pool.root, 100, 1, { guard: true });
  holes.push(filled(pool.root, 5000, 0));
  const aligned = filled(pool.root, 100, 2, { alignment: 4096 });
  const { ptr } = guarded;
  for (const hole of holes) hole.release();
  pool.compact();
  assert.deepEqual([guarded.ptr < ptr, aligned.ptr % 4096], [true, 0]);
  assertAll(aligned.data, 2);
  bytesAt(pool, guarded.ptr + 100, 1)[0] ^= 1;
  assert.equal(fails("GUARD_CORRUPTED", () => guarded.release()).offset, 100);
});

test("the pool compacts before it reports OUT_OF_MEMORY", () => {
  const limited = checkered({ maxBytes: MIB });
  const stuck = checkered();
  failGrowth(stuck.pool.memory);
  for (const { pool, kept, assertKept } of [limited, stuck]) {
    const { freeBytes } = pool.stats();
    fails("OUT_OF_MEMORY", () => pool.root.malloc(freeBytes + 1));
    assertDisjoint([...kept, filled(pool.root, freeBytes, 99)]);
    assertKept();
  }
});

test("resize compacts before it reports OUT_OF_MEMORY", () => {
  for (const index of [0, 3, 7]) {
    const { pool, kept } = checkered({ maxBytes: MIB });
    kept[index].resize([512 * KIB]);
    kept.forEach((tensor, n) => assertAll(tensor.data.subarray(0, 64 * KIB), n));
    assertBalanced(pool);
  }
});

test("from copies a view of the pool that the rental moves", () => {
  const pool = createPool({ compact: true, maxBytes: 256 * KIB });
  const below = filled(pool.root, 64 * KIB, 0);
  const expected = Uint32Array.from({ length: 32 * KIB }, (_, n) => n);
  const source = pool.root.from(expected);
  below.release();
  assert.deepEqual(pool.root.from(source.data).data, expected);
  assert.deepEqual(source.data, expected);
  assert.ok(pool.stats().movedBytes > 0);
});

test("data follows a move even where the memory's buffer is resizable", () => {
  const { pool, assertKept } = checkered();
  pool.memory.toResizableBuffer?.();
  assertKept();
  pool.compact();
  assertKept();
});

test("a tensor that fills most of the pool grows by sliding its neighbours both ways", () => {
  const pool = createPool({ compact: true, maxBytes: MIB });
  const sizes = [KIB, KIB, 600_000, 64, KIB, KIB];
  const [lowHole, low, large, small, highHole, high] = sizes.map((bytes, n) =>
    filled(pool.root, bytes, n),
  );
  const stale = small.data;
  large.resize([600_064]);
  assert.equal(stale.length, 0);
  for (const hole of [lowHole, highHole]) hole.release();
  const mostBytes = MIB - 2 * KIB - 64;
  refuses(pool, "OUT_OF_MEMORY", () => large.resize([mostBytes + 1]));
  large.resize([mostBytes]);
  assertDisjoint([low, large, small, high]);
  assertAll(large.data.subarray(0, 600_000), 2);
  for (const [tensor, byte] of [
    [low, 1],
    [small, 3],
    [high, 5],
  ])
    assertAll(tensor.data, byte);
  assertBalanced(pool);
});
