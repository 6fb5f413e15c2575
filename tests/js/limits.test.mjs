import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertEmpty, fails, refuses, RENTALS } from "../support/pools.mjs";

test("a pool holds 4,194,304 live rentals", () => {
  const pool = createPool({ initialBytes: 2 ** 29 });
  const session = pool.session();
  let last;
  for (let count = 0; count < 4_194_304; count++) last = session.malloc(1);
  for (const rent of [RENTALS.malloc, RENTALS.bind]) {
    assert.match(fails("OUT_OF_MEMORY", () => rent(pool.root, 1)).message, /4194304/);
  }
  pool.free(last);
  fails("OUT_OF_MEMORY", () => pool.root.contiguous(Array(2).fill({ dtype: "uint8", shape: [] })));
  session.empty("uint8", []);
  session.close();
  assertEmpty(pool);
  pool.dispose();
});

test("a pool holds 1,048,576 open sessions", () => {
  const pool = createPool();
  let last;
  for (let count = 0; count < 1_048_576; count++) last = pool.session();
  assert.match(fails("OUT_OF_MEMORY", () => pool.session()).message, /1048576/);
  last.close();
  pool.run((session) => session.malloc(1));
  assert.equal(pool.stats().sessionCount, 1_048_575);
});

test("a shape has at most 64 dimensions", () => {
  const pool = createPool();
  assert.equal(pool.root.empty("uint8", Array(64).fill(1)).shape.length, 64);
  for (const shape of [Array(65).fill(1), Array(2 ** 32 - 1)]) {
    assert.match(
      refuses(pool, "INVALID_ARGUMENT", () => pool.root.empty("uint8", shape)).message,
      /64/,
    );
  }
});

test("a label has at most 1,024 characters", () => {
  const pool = createPool();
  const label = "é".repeat(1024);
  for (const make of [
    (options) => pool.session(options),
    (options) => pool.root.workspace(1, options),
  ]) {
    assert.equal(make({ label }).label, label);
    assert.match(
      refuses(pool, "INVALID_ARGUMENT", () => make({ label: `${label}x` })).message,
      /1024/,
    );
  }
});

test("a group with more members than a pool can hold is refused before it is read", () => {
  const members = Object.defineProperty(Array(2 ** 32 - 1), 0, { get: assert.fail });
  fails("INVALID_ARGUMENT", () => createPool().root.contiguous(members));
});

test("a block's pins are counted without wrapping", () => {
  const pool = createPool();
  const tensor = pool.root.empty("uint8", [1]);
  const pins = Array.from({ length: 65_535 }, () => tensor.pin());
  fails("INVALID_ARGUMENT", () => tensor.pin());
  tensor.release();
  for (const pin of pins) pin.release();
  assertEmpty(pool);
});
