import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool, TensorHeapError } from "tensorheap";
import { fails, HEAP_BASE, MIB, refuses, RENTALS } from "../support/pools.mjs";

test("errors are TensorHeapErrors, with a code and the caller in their stack", () => {
  const error = fails("INVALID_ARGUMENT", () => createPool().root.malloc(-1));
  assert.ok(error instanceof TensorHeapError && error instanceof Error);
  assert.match(error.stack, /^TensorHeapError: .*-1.*errors\.test\.mjs/s);
});

test("malformed sizes are INVALID_ARGUMENT, and huge ones OUT_OF_MEMORY", () => {
  const pool = createPool();
  const tensor = pool.root.empty("uint8", [1]);
  const resize = (_, bytes) => tensor.resize([bytes]);
  const { bind, ...sized } = { ...RENTALS, resize };
  for (const rent of Object.values(sized)) {
    for (const options of [undefined, { guard: true, alignment: 4096 }]) {
      for (const bytes of [
        -1,
        -(2 ** 32),
        0.5,
        NaN,
        -Infinity,
        "64",
        64n,
        null,
        undefined,
        true,
        [64],
      ]) {
        refuses(pool, "INVALID_ARGUMENT", () => rent(pool.root, bytes, options));
      }
      for (const bytes of [2 ** 32, 2 ** 38 + 64, 2 ** 53 - 1, 2 ** 64, Number.MAX_VALUE]) {
        const error = refuses(pool, "OUT_OF_MEMORY", () => rent(pool.root, bytes, options));
        assert.equal(error.requestedBytes, bytes);
      }
    }
  }
  refuses(pool, "OUT_OF_MEMORY", () => pool.root.empty("float64", [1e200, 1e200]));
  refuses(pool, "OUT_OF_MEMORY", () => pool.root.malloc(1, { alignment: 2 ** 32 }));
  assert.ok(pool.memory.buffer.byteLength <= HEAP_BASE + 2 * MIB);
});

test("OUT_OF_MEMORY names the largest holders by session and tensor label", () => {
  const pool = createPool({ maxBytes: 8 * MIB });
  for (let count = 0; count < 100; count++)
    pool.session({ label: "small" }).malloc(64, { label: "crumb" });
  pool.root.malloc(2 * MIB, { label: "weights" });
  const session = pool.session({ label: "decoder" });
  for (let count = 0; count < 5; count++) session.malloc(MIB, { label: "kv-cache" });
  const { message } = fails("OUT_OF_MEMORY", () => pool.session().malloc(MIB));
  assert.match(message, /decoder.*kv-cache.*5\.00 MiB.*root.*weights/s);
  assert.ok(message.length < 1000);
});

test("an error tells of its own call, not of an earlier one", () => {
  const pool = createPool({ maxBytes: 4096 });
  const damaged = pool.root.malloc(1, { guard: true });
  new Uint8Array(pool.memory.buffer)[damaged + 1] ^= 1;
  fails("GUARD_CORRUPTED", () => pool.free(damaged));
  fails("UNKNOWN_POINTER", () => pool.free(damaged));
  fails("OUT_OF_MEMORY", () => pool.root.malloc(8192));
  fails("INVALID_ARGUMENT", () => pool.compact());
  fails("UNKNOWN_POINTER", () => pool.free(-64));
});

test("a misspelt option is refused, not ignored", async () => {
  const pool = createPool();
  const misspelt = { code: "INVALID_ARGUMENT", message: /"(maxbytes|guards)" is not an option/ };
  assert.throws(() => pool.session({ maxbytes: 1 }), misspelt);
  assert.throws(() => pool.record({ maxbytes: 1 }), misspelt);
  assert.throws(() => pool.root.empty("uint8", [1], { guards: true }), misspelt);
  assert.throws(() => pool.root.contiguous([], { guards: true }), misspelt);
  await assert.rejects(pool.root.acquire(1, { guards: true }), misspelt);
  assert.equal(pool.stats().liveCount, 0);
});

test("running out says what the figures alone would not", () => {
  const pool = createPool({ maxBytes: 50 * 1024 });
  assert.throws(() => pool.session({ maxBytes: 1000 }).malloc(1000), /Padding, alignment and/);
  for (let count = 0; count < 50; count++) pool.session().malloc(1024);
  assert.throws(() => pool.root.malloc(1), /47 more open sessions: 47.0 KiB$/);
  assert.throws(() => createPool().root.malloc(2 ** 33), /memory64/);
});

test("a pool that has not grown yet says how much room it has", () => {
  const { root } = createPool({ maxBytes: MIB });
  const { message } = fails("OUT_OF_MEMORY", () => root.malloc(2 * MIB));
  assert.match(message, /0 B live, room to grow by 1.00 MiB, limit/);
});
