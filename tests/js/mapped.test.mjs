import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertFileBytes, fill, mapAll, stalledFile, syncFile, use } from "../support/mapped.mjs";
import {
  assertAll,
  assertBalanced,
  assertEmpty,
  failGrowth,
  fails,
  filled,
  GIB,
  KIB,
  MIB,
  rejects,
  RENTALS,
  settle,
  stateOf,
} from "../support/pools.mjs";

const TABLE = { offset: 1001, dtype: "float32", shape: [100, 16], label: "table" };
const ROW_BYTES = 64;

/** A pool of 1 MiB, filled by 16 mapped tensors. */
function fullPool(options) {
  const pool = createPool({ maxBytes: MIB, ...options });
  const weights = mapAll(pool.session(), syncFile(), Array(16).fill(64 * KIB));
  weights.forEach(use);
  assert.equal(pool.stats().mappedBytes, MIB);
  return { pool, weights };
}

test("mapping rents nothing, and a pin reads once", () => {
  const [pool, file] = [createPool(), syncFile()];
  const mapped = pool.root.map(file, TABLE);
  assert.deepEqual([mapped.dtype, mapped.shape, mapped.byteLength], ["float32", [100, 16], 6400]);
  assert.deepEqual([pool.stats().highWaterBytes, file.readBytes, mapped.resident], [0, 0, false]);

  const { ptr, data, release } = mapped.pin();
  assert.ok(data instanceof Float32Array && data.byteOffset === ptr && ptr % 64 === 0);
  assertFileBytes(data, 1001);
  release();
  fails("USE_AFTER_RELEASE", release);
  mapped.pin().release();
  for (const { mappedBytes, readBytes, usedBytes, liveCount } of [
    pool.stats(),
    pool.root.stats(),
  ]) {
    assert.deepEqual([mappedBytes, readBytes, usedBytes, liveCount], [6400, 6400, 0, 0]);
  }
  assert.equal(String(mapped), 'MappedTensor "table" float32[100, 16] (6.25 KiB, resident)');
  assert.deepEqual(pool.leaks(), []);
  assertEmpty(pool);
  assert.equal(mapped.resident, false);
});

test("offsets go past 4 GiB, and a tensor may be larger than any pool", () => {
  const pool = createPool({ maxBytes: MIB });
  const mapped = pool.root.map(syncFile(), { offset: GIB, dtype: "uint8", shape: [6 * MIB, KIB] });
  fails("OUT_OF_MEMORY", () => mapped.pin());
  assertFileBytes(mapped.rows(5 * MIB, 3).pin().data, 6 * GIB);
});

test("bad arguments are refused", () => {
  const pool = createPool();
  const refused = (call) => fails("INVALID_ARGUMENT", call).message;
  for (const file of [undefined, "model.bin", {}, Promise.resolve()]) {
    assert.match(
      refused(() => pool.root.map(file, TABLE)),
      /openFile/,
    );
  }
  const bad = [{ offset: -1 }, { offset: 2 ** 53 }, { dtype: "f" }, { shape: [0.5] }, { size: 1 }];
  for (const change of bad) refused(() => pool.root.map(syncFile(), { ...TABLE, ...change }));
  const short = { ...syncFile(), name: "a.bin", sizeBytes: 7400 };
  assert.match(
    refused(() => pool.root.map(short, TABLE)),
    /7401, past the end of a.bin/,
  );

  const mapped = pool.root.map(syncFile(), TABLE);
  const row = pool.root.empty("float32", [16]);
  refused(() => mapped.rows(99, 2));
  refused(() => mapped.rows(-1, 2));
  refused(() => pool.root.map(syncFile(), { ...TABLE, shape: [] }).rows(0, 0));
  refused(() => pool.root.map(syncFile(), { ...TABLE, dtype: "int4", shape: [2, 3] }).rows(1, 1));
  for (const indices of [[100], [-1], [0.5], [0, 1], 0])
    refused(() => mapped.gatherSync(indices, row));
  refused(() => mapped.gatherSync([0], pool.root.empty("int32", [16])));
  refused(() => mapped.gatherSync([0], row.data));
  assert.match(
    refused(() => pool.root.map(stalledFile(), TABLE).pin()),
    /await load\(\)/,
  );
  assert.equal(pool.stats().readBytes + pool.stats().mappedBytes, 0);
});

test("the same rows are the same bytes, and end with their whole", () => {
  const pool = createPool();
  const mapped = pool.root.map(syncFile(), TABLE);
  const band = mapped.rows(10, 4);
  assert.deepEqual(band.shape, [4, 16]);
  assert.equal(mapped.rows(8, 20).rows(2, 4), band);
  const pin = band.pin();
  assertFileBytes(pin.data, 1001 + 10 * ROW_BYTES);
  assert.equal(pool.stats().mappedBytes, 4 * ROW_BYTES);

  const all = mapped.rows(0, 100);
  all.pin().release();
  all.release();
  assert.deepEqual([all.released, mapped.resident], [true, true]);
  assert.equal(mapped.rows(0, 0).pin().data.length, 0);

  mapped.release();
  for (const dead of [mapped, band, all]) fails("USE_AFTER_RELEASE", () => dead.pin());
  filled(pool.root, MIB, 7);
  assertFileBytes(pin.data, 1001 + 10 * ROW_BYTES);
});

test("gather copies rows and keeps nothing", async () => {
  const indices = [7, 8, 9, 99, 0, 8];
  const asyncFile = { read: async (target, offset) => fill(target, offset) };
  for (const file of [syncFile(), asyncFile]) {
    const pool = createPool();
    const mapped = pool.root.map(file, TABLE);
    for (const readBytes of [5 * ROW_BYTES, 105 * ROW_BYTES]) {
      const out = pool.root.zeros("float32", [6, 16]);
      await mapped.gather(BigInt64Array.from(indices, BigInt), out);
      indices.forEach((row, place) =>
        assertFileBytes(out.data.subarray(16 * place, 16 * place + 16), 1001 + row * ROW_BYTES),
      );
      assert.equal(pool.stats().readBytes, readBytes);
      assert.equal(pool.stats().mappedBytes, readBytes > 6400 ? 6400 : 0);
      (await mapped.load()).release();
    }
  }
});

for (const [name, rent] of Object.entries({
  ...RENTALS,
  append: (session, bytes) => session.paged("uint8", [KIB]).append(bytes / KIB),
  resize: (session, bytes) => session.empty("uint8", [0.6 * bytes]).resize([bytes]),
  acquire: (session, bytes) => session.acquire(bytes),
  moveTo: (session, bytes, pool) => pool.root.empty("uint8", [bytes]).moveTo(session),
})) {
  test(`${name} evicts before it fails or waits, in a pool and in a session`, async () => {
    for (const compact of [false, true]) {
      const { pool, weights } = fullPool({ compact });
      assert.equal(await stateOf(Promise.resolve(rent(pool.root, 800 * KIB, pool))), "granted");
      assert.ok(pool.stats().mappedBytes >= 64 * KIB, "it evicted more than it needed");
      weights.forEach(use);
      assertBalanced(pool);
    }
    const pool = createPool();
    const session = pool.session({ maxBytes: MIB });
    mapAll(session, syncFile(), Array(20).fill(64 * KIB)).forEach(use);
    assert.equal(session.stats().mappedBytes, MIB);
    await rent(session, 500 * KIB, pool);
    const { usedBytes, mappedBytes } = session.stats();
    assert.ok(usedBytes + mappedBytes <= MIB && usedBytes + mappedBytes > MIB - 64 * KIB);
  });
}

test("admit counts unpinned bytes as room, and waits for pinned ones", async () => {
  const { pool, weights } = fullPool();
  const pin = weights[0].pin();
  const admitted = pool.admit({ reserveBytes: MIB });
  assert.equal(await stateOf(admitted), "waiting");
  pin.release();
  const session = await admitted;
  fails("OUT_OF_MEMORY", () => weights[1].pin());
  filled(session, MIB, 1);
});

test("admitted requests can pin the weights that they share, from the first on", async () => {
  const pool = createPool({ maxBytes: 8 * MIB });
  const weights = pool.root.map(syncFile(), { offset: 0, dtype: "uint8", shape: [32, MIB] });
  async function request(pinCount) {
    const session = await pool.admit({ reserveBytes: 2 * MIB });
    filled(session, 2 * MIB, 1);
    for (let row = 0; row < 30; row++) {
      const pins = Array.from({ length: pinCount }, (_, at) => weights.rows(row + at, 1).pin());
      assertFileBytes(pins[0].data, row * MIB);
      for (const pin of pins) pin.release();
      await settle();
    }
    session.close();
  }
  await Promise.all(Array.from({ length: 8 }, () => request(1)));
  await request(3);
  await Promise.all(Array.from({ length: 8 }, () => request(3)));
});

test("acquire waits for an unpin", async () => {
  const { pool, weights } = fullPool();
  const pin = weights[8].pin();
  const granted = pool.root.acquire(MIB);
  assert.equal(await stateOf(granted), "waiting");
  pin.release();
  assert.equal(await stateOf(granted), "granted");
});

test("nothing is evicted while there is room", () => {
  const pool = createPool({ maxBytes: 8 * MIB });
  const [large] = mapAll(pool.root, syncFile(), [7 * MIB]);
  use(large);
  filled(pool.root, MIB, 1);
  assert.equal(large.resident, true);

  const { pool: full, weights } = fullPool();
  weights.splice(5, 1)[0].release();
  filled(full.root, 64 * KIB, 1);
  weights.forEach(use);
  assert.equal(full.stats().readBytes, MIB);
});

test("holes between mapped bytes are joined before anything is evicted", () => {
  for (const take of [
    (root) => root.malloc(2 * MIB),
    (root) => use(...mapAll(root, syncFile(), [2 * MIB])),
  ]) {
    const pool = createPool({ maxBytes: 11 * MIB });
    const weights = mapAll(pool.root, syncFile(), [3 * MIB, MIB, 3 * MIB, MIB, 3 * MIB]);
    weights.forEach(use);
    for (const small of [weights[1], weights[3]]) small.release();
    take(pool.root);
    const kept = weights.filter(({ resident }) => resident);
    assert.equal(kept.length, 3);
    kept.forEach(use);
  }
});

test("the memory grows in few steps, and not for a table that is only gathered from", () => {
  const pool = createPool();
  const table = pool.root.map(syncFile(), { offset: 0, dtype: "uint8", shape: [MIB, KIB] });
  table.gatherSync([5], pool.root.empty("uint8", [KIB]));
  mapAll(pool.root, syncFile(), Array(300).fill(MIB)).forEach(use);
  const { growCount, capacityBytes } = pool.stats();
  assert.ok(growCount <= 6 && capacityBytes < 310 * MIB, `${growCount}, ${capacityBytes}`);
});

test("a memory that will not grow is a limit too, and is not asked again and again", () => {
  const pool = createPool();
  const limitBytes = pool.memory.buffer.byteLength + 12 * MIB;
  let refusals = 0;
  failGrowth(pool.memory, (pages) => {
    return pool.memory.buffer.byteLength + pages * 64 * KIB > limitBytes && ++refusals;
  });
  const weights = mapAll(pool.root, syncFile(), Array(100).fill(MIB));
  for (let pass = 0; pass < 3; pass++) weights.forEach(use);
  filled(pool.root, 2 * MIB, 1);
  assert.ok(refusals < 50, `${refusals}`);
});

test("OUT_OF_MEMORY tells of mapped bytes, and a hopeless request evicts nothing", () => {
  const { pool, weights } = fullPool();
  weights.slice(0, 12).forEach((mapped) => mapped.pin());
  const error = fails("OUT_OF_MEMORY", () => pool.root.malloc(512 * KIB));
  assert.equal(error.mappedBytes, MIB);
  assert.match(error.message, /1.00 MiB mapped of which 768.0 KiB pinned[^]*pinned: 768.0 KiB/);
  pool.trim();
  assert.equal(pool.stats().mappedBytes, 768 * KIB);
});

test("pinned bytes outlive their session", () => {
  const pool = createPool();
  const session = pool.session();
  const mapped = session.map(syncFile(), TABLE);
  const pin = mapped.pin();
  session.close();
  fails("USE_AFTER_RELEASE", () => mapped.pin());
  fails("SESSION_CLOSED", () => session.map(syncFile(), TABLE));
  filled(pool.root, MIB, 7).release();
  assertFileBytes(pin.data, 1001);
  pin.release();
  assertEmpty(pool);

  const last = pool.root.map(syncFile(), TABLE).pin();
  pool.dispose();
  fails("POOL_DISPOSED", () => last.data);
  last.release();
});

test("debug reports a write at the unpin, and reads the bytes again", () => {
  const pool = createPool({ debug: true });
  const mapped = pool.root.map(syncFile(), TABLE);
  mapped.pin().release();
  const pin = mapped.pin();
  pin.data[1599] = 1;
  const error = fails("GUARD_CORRUPTED", () => pin.release());
  assert.match(error.message, /"table" is read-only.*\n {2}mapped at .*mapped\.test\.mjs/);
  assert.equal(pool.stats().mappedBytes, 0);
  assertFileBytes(mapped.pin().data, 1001);
});

test("a read that fails leaves nothing, and can be tried again", async () => {
  const cause = new Error("the disk is gone");
  const faults = [
    () => assert.fail(cause),
    (target) => target.length - 1,
    (target) => ({ bytesRead: target.length - 1 }),
  ];
  for (const method of ["readSync", "read"]) {
    const pool = createPool();
    const left = [...faults];
    const file = { [method]: (target, offset) => (left.shift() ?? fill)(target, offset) };
    const mapped = pool.root.map(file, TABLE);
    assert.equal((await rejects("READ_FAILED", mapped.load())).cause, cause);
    await rejects("READ_FAILED", mapped.load());
    await rejects("READ_FAILED", mapped.gather([1], pool.root.empty("float32", [16])));
    assert.deepEqual([pool.stats().mappedBytes, pool.stats().readBytes], [0, 0]);
    assertFileBytes((await mapped.load()).data, 1001);
  }
  const asyncBySlip = { readSync: async () => {} };
  fails("READ_FAILED", () => createPool().root.map(asyncBySlip, TABLE).pin());
});

test("the memory may grow during a read", async () => {
  const [pool, file] = [createPool(), stalledFile()];
  const mapped = pool.root.map(file, TABLE);
  const loads = [mapped.load(), mapped.load()];
  filled(pool.root, 4 * MIB, 1);
  assert.equal(file.pending.length, 1);
  file.pending.pop().finish();
  for (const pin of await Promise.all(loads)) assertFileBytes(pin.data, 1001);

  const growing = {
    readSync(target, offset) {
      growing.scratch ??= pool.root.malloc(8 * MIB);
      fill(target, offset);
    },
  };
  assertFileBytes(pool.root.map(growing, TABLE).pin().data, 1001);
});

test("a pin need not wait for a load", async () => {
  const [pool, stalled] = [createPool(), stalledFile()];
  const mapped = pool.root.map({ ...stalled, ...syncFile() }, TABLE);
  const load = mapped.load();
  assertFileBytes(mapped.pin().data, 1001);
  assertFileBytes((await load).data, 1001);
});

for (const [name, [end, code]] of Object.entries({
  "an abort": [({ controller }) => controller.abort("no"), "no"],
  "a release": [({ mapped }) => mapped.release(), "USE_AFTER_RELEASE"],
  "closing the session": [({ session }) => session.close(), "USE_AFTER_RELEASE"],
})) {
  test(`${name} ends pending reads at once, and their bytes land nowhere`, async () => {
    const [pool, file, controller] = [createPool(), stalledFile(), new AbortController()];
    const session = pool.session();
    const mapped = session.map(file, TABLE);
    const out = pool.root.zeros("float32", [16]);
    const { signal } = controller;
    const calls = [mapped.rows(0, 50).load({ signal }), mapped.gather([3], out, { signal })];
    end({ controller, mapped, session });
    assert.deepEqual(await Promise.all(calls.map(stateOf)), [code, code]);
    assert.equal(pool.stats().mappedBytes, 0);
    const successor = filled(pool.root, 6400, 9);
    for (const read of file.pending) read.finish();
    await settle();
    assertAll(successor.data, 9);
    assertAll(out.data, 0);
  });
}

test("one caller's abort leaves the read to the other, and disposal ends both", async () => {
  const [pool, file, controller] = [createPool(), stalledFile(), new AbortController()];
  const [first, second] = mapAll(pool.root, file, [100, 100]);
  const loads = [first.load({ signal: controller.signal }), first.load(), second.load()];
  controller.abort("no");
  assert.equal(await stateOf(loads[0]), "no");
  file.pending[0].finish();
  assertFileBytes((await loads[1]).data, 0);
  pool.dispose();
  await rejects("USE_AFTER_RELEASE", loads[2]);
});

test("large loads take turns, and those that were given up hold nobody back", async () => {
  const [pool, file, controller] = [createPool(), stalledFile(), new AbortController()];
  const weights = mapAll(pool.root, file, Array(10).fill(5 * MIB));
  const stuck = weights.map((mapped) => mapped.load({ signal: controller.signal }));
  await settle();
  assert.equal(file.pending.splice(0).length, 4);
  controller.abort();
  await Promise.allSettled(stuck);
  const loads = Promise.all(weights.map((mapped) => mapped.load()));
  while ((await stateOf(loads)) === "waiting") file.pending.pop().finish();
  (await loads).forEach((pin, index) => assertFileBytes(pin.data, weights[index].offset));
});
