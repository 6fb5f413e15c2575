import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool, createPoolGroup } from "tensorheap";
import { collectUntil, fails, filled, MIB, planOf } from "../support/pools.mjs";

const isCollected = (reference) => collectUntil(() => reference.deref() === undefined);

/** One of everything that a caller can hold, with its views made. */
async function useFully(pool) {
  const session = pool.root.use(pool.session({ label: "s" }));
  const [region, binding] = [session.region(4096), await session.acquire(planOf(64))];
  const tensor = filled(session, 64, 1, { label: "t" });
  const tensors = [
    tensor,
    tensor.view("uint8", [1]),
    session.workspace(1),
    region.dynamic("uint8", [1]),
    binding.get(0),
    ...session.contiguous([{ dtype: "uint8", shape: [0] }]),
  ];
  for (const { data } of tensors) data.fill(1);
  const waiting = pool.root.acquire(MIB).catch((error) => error);
  const error = fails("OUT_OF_MEMORY", () => session.malloc(2 * MIB));
  return [session, region, binding, ...tensors, tensor.pin(), pool.record(), waiting, error];
}

for (const kind of ["plain", "debug", "compact", "shared"]) {
  const options = { maxBytes: MIB, ...(kind !== "plain" && { [kind]: true }) };

  test(`a forgotten ${kind} pool is collected`, async () => {
    const memory = await (async () => {
      const pool = createPool(options);
      await useFully(pool);
      return new WeakRef(pool.memory);
    })();
    assert.ok(await isCollected(memory));
  });

  test(`a disposed ${kind} pool lets go of its memory while dead handles remain`, async () => {
    const pool = createPool(options);
    const handles = await useFully(pool);
    const memory = new WeakRef(pool.memory);
    const buffer = new WeakRef(pool.memory.buffer);
    pool.dispose();
    assert.ok((await isCollected(memory)) && (await isCollected(buffer)));
    for (const handle of [pool, ...handles]) handle[Symbol.dispose]?.();
  });
}

test("a forgotten debug pool is collected even if a resource refers to its session", async (t) => {
  t.mock.method(console, "warn", () => {});
  const memory = (() => {
    const pool = createPool({ debug: true });
    const session = pool.session();
    session.use({ session, dispose() {} });
    return new WeakRef(pool.memory);
  })();
  assert.ok(await isCollected(memory));
});

test("forgotten pools are collected although the event loop does not turn", async () => {
  const before = process.memoryUsage().rss;
  for (let count = 1; count <= 64; count++) {
    filled(createPool().root, 8 * MIB, 1, { label: "kept" });
    await null;
    if (count % 8 === 0) gc();
  }
  assert.ok(process.memoryUsage().rss - before < 256 * MIB);
});

test("a tensor keeps a forgotten pool working", async () => {
  const tensor = filled(createPool().session(), 64, 7);
  await isCollected(new WeakRef({}));
  assert.equal(tensor.resize([2 * MIB]).data[63], 7);
  tensor.release();
});

test("a disposed group lets go of a caller's memory", async () => {
  const [group, memory] = (() => {
    const given = new WebAssembly.Memory({ initial: 1 });
    return [createPoolGroup({ memory: given }), new WeakRef(given)];
  })();
  const tensor = filled(group.pool(0).root, 1, 1);
  group.dispose();
  assert.ok(await isCollected(memory));
  assert.equal(tensor.released, true);
});

test("a closed session lets go of its resources, and the pool of the session", async () => {
  const pool = createPool();
  const kept = pool.session();
  const resource = new WeakRef(kept.use({ dispose() {} }));
  kept.close();
  const session = await pool.run(async (opened) => (await opened.acquire(1), new WeakRef(opened)));
  await pool.run(async (opened) => void (await opened.acquire(1)));
  assert.ok(await isCollected(resource));
  assert.equal(kept.closed, true);
  for (let count = 0; count < 100; count++) (await pool.root.acquire(1)).release();
  assert.ok(await isCollected(session));
  pool.dispose();
});
