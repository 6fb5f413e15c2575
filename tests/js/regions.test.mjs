import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertAll, assertEmpty, bytesAt, fails, MIB, refuses } from "../support/pools.mjs";

const ENDS = ["static", "dynamic"];

test("an item takes its size plus 32, rounded up to 512, at a 512-aligned address", () => {
  for (const debug of [false, true]) {
    const pool = createPool({ debug });
    pool.root.malloc(1);
    for (const [bytes, taken] of [
      [0, 512],
      [1, 512],
      [480, 512],
      [481, 1024],
      [992, 1024],
      [993, 1536],
    ]) {
      const region = pool.root.region(8192);
      const [low, next] = [region.dynamic("uint8", [bytes]), region.dynamic("uint8", [1])];
      const high = region.static("uint8", [bytes]);
      assert.deepEqual(
        [low.ptr % 512, next.ptr - low.ptr, high.ptr - low.ptr],
        [0, taken, 8192 - taken],
      );
      assert.equal(high.ptr - region.static("uint8", [bytes]).ptr, taken);
    }
  }
});

test("a guarded item takes its size rounded up to 512, plus 512 on each side", () => {
  for (const [bytes, taken] of [
    [0, 1024],
    [1, 1536],
    [512, 1536],
    [513, 2048],
  ]) {
    const region = createPool().root.region(8192);
    const base = region.dynamic("uint8", [0]).ptr;
    assert.equal(region.dynamic("uint8", [bytes], { guard: true }).ptr, base + 1024);
    assert.equal(region.dynamic("uint8", [0]).ptr, base + 512 + taken);
    assert.equal(region.static("uint8", [bytes], { guard: true }).ptr, base + 8192 - taken + 512);
  }
});

test("items take a label and a larger alignment", () => {
  const region = createPool().root.region(65_536);
  for (const end of [...ENDS, ...ENDS]) {
    const item = region[end]("float32", [3], { label: "w", alignment: 4096 });
    assert.deepEqual([item.ptr % 4096, item.label, item.data.length], [0, "w", 3]);
  }
});

test("when the two ends would cross, that is OUT_OF_MEMORY", () => {
  const pool = createPool();
  const region = pool.root.region(2048);
  region.static("uint8", [480]);
  region.dynamic("uint8", [480]);
  for (const end of ENDS) {
    for (const bytes of [993, 2 ** 32 - 1, 2 ** 32 + 64, 2 ** 64]) {
      assert.equal(
        refuses(pool, "OUT_OF_MEMORY", () => region[end]("uint8", [bytes])).requestedBytes,
        bytes,
      );
    }
  }
  region.dynamic("uint8", [992]);
  for (const end of ENDS) {
    fails("OUT_OF_MEMORY", () => region[end]("uint8", [0]));
    fails("OUT_OF_MEMORY", () => pool.root.region(0)[end]("uint8", [0]));
  }
});

test("resetDynamic kills the dynamic handles and keeps the static ones", () => {
  const region = createPool().root.region(4096);
  const weights = region.static("uint8", [100]);
  weights.data.fill(1);
  const first = region.dynamic("uint8", [3000]);
  const [{ ptr }, view] = [first, first.view("uint8", [1])];
  for (let step = 0; step < 300; step++) {
    region.resetDynamic();
    const item = region.dynamic("uint8", [3000]);
    item.data.fill(2);
    assert.deepEqual([item.ptr, first.released, view.released], [ptr, true, true]);
  }
  for (const dead of [first, view]) fails("USE_AFTER_RELEASE", () => dead.data);
  assertAll(weights.data, 1);
});

test("a region counts once, whole, and is all that its budget needs", () => {
  const pool = createPool({ maxBytes: MIB });
  const region = pool.session({ maxBytes: MIB }).region(MIB);
  for (const end of ENDS) region[end]("uint8", [100]);
  const { liveBytes, usedBytes, liveCount } = pool.stats();
  assert.deepEqual([liveBytes, usedBytes, liveCount], [MIB, MIB, 1]);
});

test("items are borrowed: counting, moveTo and resize are INVALID_ARGUMENT", () => {
  const pool = createPool();
  const region = pool.session().region(4096);
  const items = ENDS.map((end) => region[end]("uint8", [8]));
  for (const item of [...items, items[0].view("uint8", [1])]) {
    for (const call of [
      () => item.retain(),
      () => item.release(),
      () => item.setRefCount(0),
      () => item.moveTo(pool.root),
      () => item.resize([1]),
    ]) {
      refuses(pool, "INVALID_ARGUMENT", call);
    }
    item[Symbol.dispose]();
    assert.equal(item.released, false);
  }
});

test("releasing a region, or closing its session, kills it and its items", () => {
  for (const end of [(r) => r.release(), (r) => r[Symbol.dispose](), (_, s) => s.close()]) {
    const pool = createPool();
    const session = pool.session();
    const region = session.region(4096);
    const items = ENDS.map((each) => region[each]("uint8", [8]));
    end(region, session);
    assertEmpty(pool);
    pool.root.region(4096);
    for (const item of items) fails("USE_AFTER_RELEASE", () => item.ptr);
    for (const each of ENDS) refuses(pool, "USE_AFTER_RELEASE", () => region[each]("uint8", [1]));
    for (const method of ["resetDynamic", "release"])
      refuses(pool, "USE_AFTER_RELEASE", () => region[method]());
    refuses(pool, "USE_AFTER_RELEASE", () => region.moveTo(pool.root));
    region[Symbol.dispose]();
    assert.equal(pool.stats().liveCount, 1);
  }
});

test("moveTo takes a region's items along", () => {
  const pool = createPool();
  const item = pool.run((session) => {
    const region = session.region(4096);
    const kept = region.static("uint8", [8]);
    region.moveTo(pool.root)[Symbol.dispose]();
    return kept;
  });
  assert.deepEqual([item.released, pool.root.stats().liveBytes], [false, 4096]);
});

test("a pinned item is not reused by a reset or after the region's release", () => {
  for (const debug of [false, true]) {
    const pool = createPool({ debug });
    const region = pool.root.region(4096);
    const item = region.dynamic("uint8", [600]);
    item.data.fill(7);
    const pin = item.pin();
    region.resetDynamic();
    region.dynamic("uint8", [600]).data.fill(8);
    region.resetDynamic();
    region.release();
    pool.root.zeros("uint8", [4096]).release();
    pool.clearIdle();
    assertAll(bytesAt(pool, pin.ptr, 600), 7);
    pin.release();
    assertEmpty(pool);
  }
});

test("after the last unpin, a reset gives the whole region again", () => {
  const region = createPool().root.region(1024);
  const pin = region.dynamic("uint8", [992]).pin();
  region.resetDynamic();
  fails("OUT_OF_MEMORY", () => region.dynamic("uint8", [1]));
  pin.release();
  assert.equal(region.dynamic("uint8", [992]).ptr, pin.ptr);
});
