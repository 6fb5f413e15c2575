import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertEmpty, bytesAt, fails, filled, planOf, RENTALS } from "../support/pools.mjs";

const GUARDED = { guard: true, label: "victim" };

function damage(pool, address) {
  bytesAt(pool, address, 1)[0] ^= 0xff;
}

test("a guarded rental takes its size rounded up to 512, plus 512 on each side", () => {
  for (const [bytes, usedBytes] of [
    [0, 1024],
    [1, 1536],
    [512, 1536],
    [513, 2048],
  ]) {
    for (const kind of ["empty", "zeros", "malloc", "contiguous"]) {
      const pool = createPool({ maxBytes: usedBytes });
      RENTALS[kind](pool.root, bytes, GUARDED);
      assert.deepEqual([pool.stats().liveBytes, pool.stats().usedBytes], [bytes, usedBytes], kind);
    }
  }
});

test("writing all of the data is no damage", () => {
  const pool = createPool();
  for (const bytes of [1, 511, 512, 513]) filled(pool.root, bytes, 0, GUARDED).release();
  assertEmpty(pool);
});

test("damage names the tensor, the side and the first offset, after the release", () => {
  const pool = createPool();
  for (const [offset, side] of [
    [-512, "before"],
    [-1, "before"],
    [100, "after"],
    [1023, "after"],
  ]) {
    const tensor = filled(pool.root, 100, 1, GUARDED);
    damage(pool, tensor.ptr + offset);
    if (offset < 1023) damage(pool, tensor.ptr + 1023);
    const error = fails("GUARD_CORRUPTED", () => tensor.release());
    assert.deepEqual([error.label, error.side, error.offset], ["victim", side, offset]);
    assert.match(error.message, new RegExp(`${side}.*"victim".*${offset}`));
    assert.equal(tensor.released, true);
    assertEmpty(pool);
  }
});

test("every kind of rental can be guarded", () => {
  const pool = createPool();
  const copy = (session) => session.from(new Uint8Array(4096), undefined, GUARDED);
  for (const [kind, rent] of Object.entries({ ...RENTALS, copy })) {
    for (const offset of [-1, 4096]) {
      const rental = rent(pool.root, 4096, GUARDED);
      const first = rental.get?.(0) ?? rental.dynamic?.("uint8", [1]) ?? rental;
      damage(pool, (first.ptr ?? first) + offset);
      const error = fails("GUARD_CORRUPTED", () =>
        kind === "malloc" ? pool.free(rental) : rental.release(),
      );
      assert.deepEqual([error.label, error.offset], ["victim", offset], kind);
      assertEmpty(pool);
    }
  }
  fails("UNKNOWN_POINTER", () => pool.free(64));
});

test("every way of ending a rental checks its guards, and completes", () => {
  for (const end of [
    ({ tensor }) => tensor.setRefCount(0),
    ({ tensor }) => tensor[Symbol.dispose](),
    ({ tensor }) => [tensor.view("uint8", [1]), tensor.release()][0].release(),
    ({ session }) => session.close(),
    ({ pool }) => pool.dispose(),
    ({ pool, tensor }) => pool.run((session) => void tensor.moveTo(session)),
  ]) {
    const pool = createPool();
    const session = pool.session();
    const tensor = filled(session, 100, 1, GUARDED);
    damage(pool, tensor.ptr + 100);
    assert.equal(fails("GUARD_CORRUPTED", () => end({ pool, session, tensor })).label, "victim");
    assert.equal(tensor.released, true);
    if (!pool.root.closed) assertEmpty(pool);
  }
});

test("a close with several damaged rentals releases them all, and throws once", () => {
  const pool = createPool();
  const session = pool.session();
  for (let count = 0; count < 3; count++) damage(pool, session.malloc(8, GUARDED) + 8);
  session.bind(planOf(64, 64));
  fails("GUARD_CORRUPTED", () => session.close());
  session.close();
  filled(pool.root, 8, 1, GUARDED).release();
  assertEmpty(pool);
});

test("damage done while only a pin holds the block is found at the unpin", () => {
  const pool = createPool();
  const tensor = filled(pool.root, 100, 1, GUARDED);
  const pin = tensor.pin();
  tensor.release();
  damage(pool, pin.ptr + 100);
  assert.equal(fails("GUARD_CORRUPTED", () => pin.release()).label, "victim");
  assertEmpty(pool);
});

test("in a region the guard starts after the 32 spare bytes", () => {
  const pool = createPool();
  const region = pool.root.region(8192);
  for (const bytes of [100, 500, 512]) {
    bytesAt(pool, region.dynamic("uint8", [bytes], GUARDED).ptr, bytes + 32).fill(1);
    region.resetDynamic();
    for (const offset of [-1, bytes + 32]) {
      const item = region.dynamic("uint8", [bytes], GUARDED);
      damage(pool, item.ptr + offset);
      const error = fails("GUARD_CORRUPTED", () => region.resetDynamic());
      assert.deepEqual([error.label, error.offset, item.released], ["victim", offset, true]);
    }
  }
  damage(pool, region.static("uint8", [100], { guard: true, label: "weights" }).ptr + 132);
  region.resetDynamic();
  assert.equal(fails("GUARD_CORRUPTED", () => region.release()).label, "weights");
  assertEmpty(pool);
});

test("resize does not hide damage", () => {
  const pool = createPool();
  const tensor = filled(pool.root, 100, 1, GUARDED);
  damage(pool, tensor.ptr + 100);
  fails("GUARD_CORRUPTED", () => tensor.resize([2000]).release());
});
