// Faults that users of other allocators and runtimes have met. Each test is named after one.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Worker } from "node:worker_threads";
import { createPool } from "tensorheap";
import {
  assertAll,
  assertBalanced,
  assertDisjoint,
  assertEmpty,
  collectUntil,
  failGrowth,
  fails,
  filled,
  GIB,
  HEAP_BASE,
  KIB,
  MIB,
  PAGE,
  planOf,
  refuses,
  rejects,
  RENTALS,
  settle,
} from "../support/pools.mjs";

const withGrowthStep = (bytes) => bytes + bytes / 32 + MIB;

test("overlapping blocks and traps in a long-running app", () => {
  const holes = [17 * MIB];
  for (let k = 16; k <= 30; k++) holes.push(2 ** k - 64, 2 ** k, 2 ** k + 64);
  for (const holeBytes of holes) {
    // Growing a shared memory costs no garbage collection in Node 20.
    const pool = createPool({ shared: holeBytes !== 17 * MIB });
    pool.root.empty("uint8", [holeBytes]).release();
    const tensors = [40 * MIB, ...Array(100).fill(MIB)].map((bytes) =>
      pool.root.empty("uint8", [bytes]),
    );
    const ends = ({ data }) => [data.subarray(0, 64), data.subarray(-64)];
    tensors.forEach((tensor, n) => ends(tensor).forEach((end) => end.fill(n + 1)));
    assertDisjoint(tensors);
    tensors.forEach((tensor, n) => ends(tensor).forEach((end) => assertAll(end, n + 1)));
    assertBalanced(pool);
    pool.dispose();
  }
});

test("a steadily growing buffer holds 10 times the memory it needs", () => {
  for (const [releasesFirst, limitBytes] of [
    [true, 16 * MIB],
    [false, 48 * MIB],
  ]) {
    const pool = createPool();
    let last;
    for (let pages = 1; pages <= 256; pages++) {
      if (releasesFirst) last?.release();
      const next = pool.root.empty("uint8", [pages * PAGE]);
      if (!releasesFirst) last?.release();
      last = next;
    }
    assert.ok(pool.memory.buffer.byteLength <= HEAP_BASE + withGrowthStep(limitBytes));
  }
});

test("two large blocks rented and freed in a loop use ever more memory", () => {
  const pool = createPool();
  let firstBytes;
  for (let round = 0; round < 100_000; round++) {
    const pair = [90_000, 84_000].map((bytes) => pool.root.empty("uint8", [bytes]));
    pair[round % 2].release();
    const { usedBytes, cachedBytes, freeBytes, capacityBytes } = pool.stats();
    assert.equal(usedBytes + cachedBytes + freeBytes, capacityBytes);
    pair[1 - (round % 2)].release();
    assert.equal(pool.memory.buffer.byteLength, (firstBytes ??= pool.memory.buffer.byteLength));
  }
});

test("a small convolution asks for 3.6 GB; huge or negative sizes appear to succeed", async () => {
  const pool = createPool();
  const session = pool.session();
  const [tensor, region] = [filled(session, 64, 1), session.region(4096)];
  const before = pool.snapshot();
  const entries = [
    ...Object.values(RENTALS),
    (_, bytes) => tensor.resize([bytes]),
    (_, bytes) => region.static("uint8", [bytes]),
    (_, bytes) => region.dynamic("uint8", [bytes]),
  ];
  for (const bytes of [-1, NaN, 1.5, 2 ** 32 - 1, 2 ** 32 - 4095, 2 ** 32 + 64]) {
    const code = bytes > 2 ? "OUT_OF_MEMORY" : "INVALID_ARGUMENT";
    for (const rent of entries) fails(code, () => rent(session, bytes));
    await rejects(code, session.acquire(bytes));
    fails("INVALID_ARGUMENT", () => session.from(new Uint8Array(64), [bytes]));
    fails("INVALID_ARGUMENT", () => tensor.view("uint8", [bytes]));
  }
  for (const method of ["empty", "zeros"])
    fails("OUT_OF_MEMORY", () => session[method]("float32", [65_536, 65_536]));
  const half = { dtype: "uint8", shape: [2 ** 31] };
  fails("OUT_OF_MEMORY", () => session.contiguous([half, half]));
  fails("OUT_OF_MEMORY", () => session.bind(planOf(2 ** 31, 2 ** 31)));
  assert.deepEqual(pool.snapshot(), before);
});

test("an output array is unusable after a call that takes large scratch space", () => {
  for (const options of [{}, { compact: true }, { shared: true }]) {
    const pool = createPool(options);
    const output = filled(pool.root, 4 * MIB, 7);
    pool.root.workspace(64 * MIB);
    assert.equal(output.data.length, 4 * MIB);
    assertAll(output.data, 7);
    const { growCount } = pool.stats();
    assertAll(pool.root.from(output.data.subarray(1)).data, 7);
    assert.ok(pool.stats().growCount > growCount);
  }
});

test("a threaded example reads bad data after a view-cache speed-up", async () => {
  const memory = new WebAssembly.Memory({ initial: 16, maximum: 1024, shared: true });
  const pool = createPool({ memory, heapBase: 64 });
  const cached = filled(pool.root, 64, 1);
  const growing = "require('node:worker_threads').workerData.grow(128)";
  await once(new Worker(growing, { eval: true, workerData: memory }), "exit");
  const tensor = pool.root.empty("uint8", [4 * MIB]);
  tensor.data[4 * MIB - 1] = 42;
  assert.ok(tensor.ptr >= 9 * MIB);
  assert.equal(new Uint8Array(memory.buffer)[tensor.ptr + 4 * MIB - 1], 42);
  assertAll(cached.data, 1);
});

test("models above 2 GiB throw a RangeError or hit a ceiling", () => {
  const pool = createPool();
  const tensors = [GIB, GIB, GIB, 4096].map((bytes) => pool.root.empty("uint8", [bytes]));
  assert.deepEqual(
    [pool.stats().liveBytes, pool.stats().highWaterBytes],
    [3 * GIB + 4096, 3 * GIB + 4096],
  );
  const address = pool.root.malloc(64);
  assert.ok(address > 3 * GIB && pool.owns(address));
  pool.free(address);
  tensors.push(
    pool.root.empty("uint8", [GIB - HEAP_BASE - 4096 - 64]),
    pool.root.empty("uint8", [64]),
  );
  assert.equal(pool.memory.buffer.byteLength, 4 * GIB);
  for (const rent of Object.values(RENTALS))
    refuses(pool, "OUT_OF_MEMORY", () => rent(pool.root, 1));
  tensors.forEach(({ data }, n) => (data[0] = data[data.length - 1] = n + 1));
  tensors.forEach(({ ptr, byteLength }, n) => {
    assert.ok(ptr > 0 && ptr % 64 === 0);
    const view = new DataView(pool.memory.buffer, ptr, byteLength);
    assert.deepEqual([view.getUint8(0), view.getUint8(byteLength - 1)], [n + 1, n + 1]);
  });
  assertDisjoint(tensors);
  for (const tensor of tensors) tensor.release();
  assertEmpty(pool);
});

test("threaded builds fail at start on iOS, even with a tiny model", (t) => {
  const { Memory } = WebAssembly;
  t.mock.method(WebAssembly, "Memory", function (descriptor) {
    if (descriptor.maximum * PAGE > 512 * MIB) throw new RangeError("Out of memory");
    return new Memory(descriptor);
  });
  assert.match(fails("OUT_OF_MEMORY", () => createPool({ shared: true })).message, /maxBytes/);
  createPool({ shared: true, maxBytes: 256 * MIB }).root.malloc(256 * MIB);
});

test("releasing a session does not lower the tab's memory", async () => {
  const pool = createPool();
  const dead = [];
  let firstBytes;
  for (let round = 0; round < 50; round++) {
    const session = pool.session();
    const tensor = session.empty("uint8", [200 * MIB]);
    tensor.data[0] = 1;
    session.close();
    dead.push(session, tensor);
    const { liveBytes, capacityBytes } = pool.stats();
    assert.deepEqual([liveBytes, capacityBytes], [0, (firstBytes ??= capacityBytes)]);
  }
  const memory = new WeakRef(pool.memory);
  pool.dispose();
  assert.ok(await collectUntil(() => memory.deref() === undefined));
  assert.ok(dead.every((handle) => handle.closed ?? handle.released));
});

test('an image model dies with a bare "unreachable" trap', () => {
  const half = { dtype: "uint8", shape: [4 * MIB] };
  for (const [rent, maxBytes] of [
    [(session) => session.empty("uint8", [8 * MIB]), 16 * MIB],
    [(session) => session.contiguous([half, half]), 16 * MIB],
    [(session) => session.bind(planOf(4 * MIB, 4 * MIB)), 16 * MIB],
    [(session) => session.empty("uint8", [8 * MIB]), 64 * MIB],
  ]) {
    const pool = createPool({ maxBytes });
    pool.root.malloc(10 * MIB);
    const restore = maxBytes > 16 * MIB ? failGrowth(pool.memory) : undefined;
    const before = pool.snapshot();
    const error = fails("OUT_OF_MEMORY", () => rent(pool.root));
    assert.deepEqual(
      [error.requestedBytes, error.liveBytes, error.largestFreeBytes, error.maxBytes],
      [8 * MIB, 10 * MIB, before.stats.largestFreeBytes, maxBytes],
    );
    assert.deepEqual(pool.snapshot(), before);
    restore?.();
    assertAll(filled(pool.root, MIB, 1).data, 1);
  }
});

test("speech recognition gains about 650 MB of GPU memory per audio chunk", () => {
  const pool = createPool();
  for (let chunk = 0; chunk < 100; chunk++) {
    pool.run((session) => {
      for (let count = 0; count < 24; count++) session.empty("uint8", [256 * KIB]);
      session.empty("uint8", [4 * KIB], { label: "transcript" }).moveTo(pool.root);
    });
  }
  assert.equal(pool.stats().liveBytes, 400 * KIB);
  assert.deepEqual(pool.leaks(), [
    { session: pool.root.id, label: "transcript", count: 100, bytes: 400 * KIB },
  ]);
});

test("a tensor is disposed before an async consumer reads it", async () => {
  const pool = createPool();
  const a = pool.run(async (session) => {
    filled(session, MIB, 1);
    await settle();
    throw new Error("A failed");
  });
  const b = pool.run(async (session) => {
    await null;
    const tensor = filled(session, MIB, 2);
    assert.equal(pool.stats().liveBytes, 2 * MIB);
    await assert.rejects(a, /A failed/);
    assert.equal(pool.stats().liveBytes, MIB);
    filled(pool.root, MIB, 3).release();
    return tensor.copy();
  });
  assertAll(await b, 2);
  assertEmpty(pool);
});

test("a tensor marked to keep in an inner scope is disposed by the outer one", () => {
  const pool = createPool();
  const kept = pool.run((outer) => {
    const tensor = filled(outer, 4096, 5);
    return pool.run(() => tensor.moveTo(pool.root));
  });
  assertAll(kept.data, 5);
  kept.release();
  assertEmpty(pool);
});

test("sliced and complex tensors leak", () => {
  // Three of the four references are dropped through the same handle, so there are four orders.
  for (const viewsTurn of [0, 1, 2, 3]) {
    const pool = createPool();
    const tensor = filled(pool.root, 8192, 1).retain().retain();
    const view = tensor.view("float32", [16], 4096);
    for (let turn = 0; turn < 4; turn++) {
      assert.equal(pool.stats().liveBytes, 8192);
      (turn === viewsTurn ? view : tensor).release();
    }
    assertEmpty(pool);
    for (const handle of [tensor, view]) fails("USE_AFTER_RELEASE", () => handle.release());
  }
});
