import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertEmpty, fails, MIB, refuses, RENTALS } from "../support/pools.mjs";

test("addresses are aligned, unique and never 0, for 0 bytes too", () => {
  const pool = createPool({ heapBase: 0 });
  const addresses = Array.from({ length: 5000 }, (_, n) => pool.root.malloc(n % 3));
  assert.equal(new Set(addresses).size, 5000);
  assert.ok(addresses.every((ptr) => ptr > 0 && ptr % 64 === 0 && pool.owns(ptr)));
  for (const ptr of addresses) pool.free(ptr);
  assert.ok(!addresses.some((ptr) => pool.owns(ptr)));
  assertEmpty(pool);
});

test("free ignores 0, and any other unknown address is UNKNOWN_POINTER", () => {
  for (const debug of [false, true]) {
    const pool = createPool({ debug });
    const [ptr, freed] = [pool.root.malloc(256), pool.root.malloc(64)];
    const others = ["empty", "workspace", "contiguous"].map(
      (kind) => RENTALS[kind](pool.root, 64).ptr,
    );
    others.push(
      pool.root.region(512).dynamic("uint8", [1]).ptr,
      RENTALS.bind(pool.root, 64).get(0).ptr,
    );
    pool.free(freed);
    pool.free(0);
    assert.equal(pool.owns(0), false);
    const near = [1, 64, 0.5, 2 ** 32, -(2 ** 32), 2 ** 38, 2 ** 53].map(
      (distance) => ptr + distance,
    );
    for (const address of [freed, ...others, ...near, -ptr, -1, 0.5, NaN, Infinity]) {
      assert.equal(pool.owns(address), false, `${address}`);
      refuses(pool, "UNKNOWN_POINTER", () => pool.free(address));
    }
    for (const value of [String(ptr), BigInt(ptr), undefined, null, { valueOf: () => ptr }]) {
      assert.equal(pool.owns(value), false);
      refuses(pool, "INVALID_ARGUMENT", () => pool.free(value));
    }
    assert.equal(pool.owns(ptr), true);
  }
});

test("an address belongs to its session, and ends with it", () => {
  const pool = createPool();
  const session = pool.session();
  const [freed, forgotten] = [session.malloc(100), session.malloc(200)];
  pool.free(freed);
  assert.equal(session.stats().liveBytes, 200);
  session.close();
  assert.equal(pool.owns(forgotten), false);
  fails("UNKNOWN_POINTER", () => pool.free(forgotten));
  assertEmpty(pool);
});

test("the smallest hole that fits is used, and the top of the heap last", () => {
  const pool = createPool({ initialBytes: MIB });
  const holes = [8192, 4160, 4096, 70_000].map(
    (bytes) => [pool.root.malloc(bytes), pool.root.malloc(1)][0],
  );
  for (const ptr of [...holes, pool.root.malloc(2048)]) pool.free(ptr);
  const inHole = (bytes, index, holeBytes) => {
    const offset = pool.root.malloc(bytes) - holes[index];
    assert.ok(offset >= 0 && offset + bytes <= holeBytes);
  };
  inHole(4097, 1, 4160);
  inHole(2048, 2, 4096);
  inHole(8000, 0, 8192);
  inHole(9000, 3, 70_016);
});

test("a freed block merges with both neighbours", () => {
  const pool = createPool({ maxBytes: 4 * 4096 });
  const [a, b, c] = Array.from({ length: 4 }, () => pool.root.malloc(4096));
  for (const ptr of [a, c, b]) pool.free(ptr);
  assert.equal(pool.root.malloc(3 * 4096), a);
});
