import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { createPool } from "tensorheap";
import {
  assertEmpty,
  failGrowth,
  MIB,
  PAGE,
  planOf,
  rejects,
  settle,
  stateOf,
  statesOf,
} from "../support/pools.mjs";

const UNIT = 4096;

function fullPool(units) {
  const pool = createPool({ maxBytes: units * UNIT });
  return { pool, held: Array.from({ length: units }, () => pool.root.empty("uint8", [UNIT])) };
}

test("acquire gives a workspace or a binding, in a microtask", async () => {
  const pool = createPool();
  const session = pool.session();
  const both = [session.acquire(5000, { label: "scratch" }), session.acquire(planOf(64, 100))];
  assert.equal(pool.stats().liveCount, 0);
  await null;
  assert.equal(pool.stats().liveCount, 2);
  const [workspace, binding] = await Promise.all(both);
  assert.deepEqual(
    [workspace.dtype, workspace.data.length, workspace.label],
    ["uint8", 8192, "scratch"],
  );
  assert.equal(binding.get(1).byteLength, 100);
  session.close();
  assertEmpty(pool);
});

test("requests are served first come first served, and synchronous rentals bypass them", async () => {
  const { pool, held } = fullPool(3);
  const [large, small] = [pool.session().acquire(2 * UNIT), pool.session().acquire(UNIT)];
  held[0].release();
  assert.deepEqual(await statesOf(large, small), ["waiting", "waiting"]);
  pool.session().workspace(UNIT).release();
  held[1].release();
  assert.deepEqual(await statesOf(large, small), ["granted", "waiting"]);
  held[2].release();
  assert.equal(await stateOf(small), "granted");
});

test("every way of making room wakes a waiter", async () => {
  const holders = {
    release: (s) => s.empty("uint8", [UNIT]),
    workspace: (s) => s.workspace(UNIT),
    region: (s) => s.region(UNIT),
    binding: (s) => s.bind(planOf(UNIT)),
    member: (s) => s.contiguous([{ dtype: "uint8", shape: [UNIT] }])[0],
    free: (s, pool) => ({ release: pool.free.bind(pool, s.malloc(UNIT)) }),
    close: (s) => (s.malloc(UNIT), { release: () => s.close() }),
    resize: (s) => {
      const tensor = s.empty("uint8", [UNIT]);
      return { release: () => tensor.resize([1]) };
    },
    unpin: (s) => [s.empty("uint8", [UNIT]).pin(), s.close()][0],
  };
  for (const [name, hold] of Object.entries(holders)) {
    const pool = createPool({ maxBytes: UNIT + 512 });
    const holder = hold(pool.session(), pool);
    const waiter = pool.session().acquire(UNIT);
    assert.equal(await stateOf(waiter), "waiting", name);
    holder.release();
    assert.equal(await stateOf(waiter), "granted", name);
  }
});

test("concurrent requests under a budget queue up, and none fails", async () => {
  const pool = createPool({ maxBytes: 3 * UNIT });
  const order = [];
  const request = (_, n) =>
    pool.run(async (session) => {
      const { data } = (await session.acquire(planOf(UNIT * (1 + (n % 3))))).get(0);
      order.push(n);
      data.fill(n);
      await settle();
      return data.every((byte) => byte === n);
    });
  assert.ok((await Promise.all(Array.from({ length: 100 }, request))).every(Boolean));
  assert.deepEqual(order, [...Array(100).keys()]);
  assertEmpty(pool);
});

test("a request that could never fit the pool is OUT_OF_MEMORY, whatever is live", async () => {
  const small = () => new WebAssembly.Memory({ initial: 1, maximum: 4 });
  for (const [options, wanted, wishes] of [
    [{ maxBytes: 2 * UNIT }, 2 * UNIT + 1],
    [{ maxBytes: 2 * UNIT - 64 }, UNIT + 1],
    [{ maxBytes: 2 * UNIT }, planOf(UNIT, UNIT, 1)],
    [{}, 2 ** 32 - 1],
    [{ memory: small(), heapBase: 64, heapEnd: 2 * UNIT }, 2 * UNIT],
    [{ maxBytes: 2 * UNIT }, 2 * UNIT, { guard: true }],
    [{ maxBytes: 2 * UNIT, debug: true }, 2 * UNIT],
    [{ memory: small() }, MIB],
  ]) {
    const pool = createPool(options);
    pool.root.malloc(1);
    const state = await stateOf(pool.session().acquire(wanted, wishes));
    assert.equal(state, "OUT_OF_MEMORY", JSON.stringify([options, wanted, wishes]));
    assert.equal(await stateOf(pool.session().acquire(planOf(64))), "granted");
  }
});

test("a request that exceeds its session's budget is OUT_OF_MEMORY, wherever it queues", async () => {
  const pool = createPool({ maxBytes: 4 * UNIT });
  const session = pool.session({ maxBytes: 2 * UNIT });
  assert.equal((await rejects("OUT_OF_MEMORY", session.acquire(2 * UNIT + 1))).maxBytes, 2 * UNIT);
  session.malloc(2 * UNIT);
  assert.equal(await stateOf(session.acquire(1)), "OUT_OF_MEMORY");
  const blocked = pool.session().acquire(3 * UNIT);
  assert.deepEqual(await statesOf(blocked, session.acquire(1)), ["waiting", "OUT_OF_MEMORY"]);
});

test("when every session with a grant is waiting, the newest rejects", async () => {
  const pool = createPool({ maxBytes: 2 * UNIT });
  const [older, newer] = [pool.session(), pool.session()];
  await Promise.all([older.acquire(UNIT), newer.acquire(UNIT)]);
  const first = older.acquire(UNIT);
  assert.equal(await stateOf(first), "waiting");
  assert.deepEqual(await statesOf(first, newer.acquire(UNIT)), ["waiting", "OUT_OF_MEMORY"]);
  newer.close();
  assert.equal(await stateOf(first), "granted");
  assert.equal(await stateOf(older.acquire(UNIT)), "OUT_OF_MEMORY");
});

test("a deadlock is found when the last holder that could have helped leaves", async () => {
  const pool = createPool({ maxBytes: 5 * UNIT });
  const [a, b, c] = [pool.session(), pool.session(), pool.session()];
  await Promise.all([a.acquire(2 * UNIT), b.acquire(2 * UNIT), c.acquire(UNIT)]);
  const waiters = [a.acquire(2 * UNIT), b.acquire(2 * UNIT)];
  assert.deepEqual(await statesOf(...waiters), ["waiting", "waiting"]);
  c.close();
  assert.deepEqual(await statesOf(...waiters), ["waiting", "OUT_OF_MEMORY"]);
});

test("requests that each take two grants all end, without hanging", async () => {
  const pool = createPool({ maxBytes: 4 * UNIT });
  const request = () =>
    pool.run(async (session) => {
      await session.acquire(UNIT);
      await null;
      await session.acquire(2 * UNIT);
    });
  const states = await statesOf(...Array.from({ length: 30 }, request));
  assert.deepEqual(new Set(states), new Set(["granted", "OUT_OF_MEMORY"]));
  assertEmpty(pool);
});

test("close, abort and dispose reject, and the next waiter moves up", async () => {
  const { pool, held } = fullPool(3);
  held[0].release();
  const [session, controller] = [pool.session(), new AbortController()];
  const closed = session.acquire(2 * UNIT);
  const aborted = pool.session().acquire(2 * UNIT, { signal: controller.signal });
  const [small, last] = [pool.session().acquire(UNIT), pool.root.acquire(UNIT)];
  session.close();
  assert.deepEqual(await statesOf(closed, small), ["SESSION_CLOSED", "waiting"]);
  controller.abort("my reason");
  assert.deepEqual(await statesOf(aborted, small, last), ["my reason", "granted", "waiting"]);
  pool.dispose();
  await rejects("POOL_DISPOSED", last);
});

test("nothing is granted after an abort or a close in the same tick", async () => {
  const pool = createPool();
  const [session, controller] = [pool.session(), new AbortController()];
  const requests = [
    pool.root.acquire(1, { signal: AbortSignal.abort("early") }),
    pool.root.acquire(1, { signal: controller.signal }),
    session.acquire(1),
  ];
  controller.abort("late");
  session.close();
  assert.deepEqual(await statesOf(...requests), ["early", "late", "SESSION_CLOSED"]);
  assertEmpty(pool);
});

test("a grant leaves no listener on its signal, and outlives an abort", async () => {
  const controller = new AbortController();
  const workspace = await createPool().root.acquire(1, { signal: controller.signal });
  assert.equal(getEventListeners(controller.signal, "abort").length, 0);
  controller.abort();
  assert.equal(workspace.released, false);
});

test("bad arguments reject, and do not throw", async () => {
  const { root } = createPool();
  for (const args of [
    [-1],
    [0.5],
    ["1"],
    [null],
    [undefined],
    [{}],
    [1, { signal: {} }],
    [1, null],
  ]) {
    await rejects("INVALID_ARGUMENT", root.acquire(...args));
  }
});

test("in a compacting pool, unpinning a live tensor wakes a waiter", async () => {
  const pool = createPool({ maxBytes: 3 * UNIT, compact: true });
  const [below, tensor, above] = [0, 1, 2].map(() => pool.root.empty("uint8", [UNIT]));
  const pin = tensor.pin();
  for (const hole of [below, above]) hole.release();
  const waiter = pool.session().acquire(2 * UNIT);
  assert.equal(await stateOf(waiter), "waiting");
  pin.release();
  assert.equal(await stateOf(waiter), "granted");
});

test("a hopeless request is refused at once, even behind one that waits", async () => {
  const small = () => new WebAssembly.Memory({ initial: 0, maximum: 4 });
  const fenced = (pool) => {
    pool.memory.grow(1);
    pool.root.malloc(PAGE);
  };
  for (const [options, wanted, wishes, prepare] of [
    [{ maxBytes: 4 * PAGE }, UNIT, { alignment: 2 ** 30 }],
    [{ maxBytes: 4 * PAGE }, planOf(UNIT), { alignment: 2 ** 30 }],
    [{ maxBytes: 2 * UNIT + 63 }, planOf(2 * UNIT + 1)],
    [{ maxBytes: 2 * UNIT + 63 }, { ...planOf(2 * UNIT + 1), size: 2 * UNIT + 1 }],
    [{ maxBytes: 4 * PAGE, heapBase: 64 }, 3 * PAGE + UNIT, { alignment: 2 * PAGE }],
    [{ memory: small() }, MIB],
    [
      { memory: new WebAssembly.Memory({ initial: 1 }), heapBase: 64, maxBytes: 3 * PAGE },
      3 * PAGE - UNIT,
      {},
      fenced,
    ],
  ]) {
    const pool = createPool(options);
    pool.root.malloc(UNIT);
    prepare?.(pool);
    const room = prepare ? 2 * PAGE : (options.maxBytes ?? 4 * PAGE - UNIT);
    pool.root.malloc(64);
    const blocked = pool.session().acquire(room - (room % UNIT));
    assert.deepEqual(
      await statesOf(blocked, pool.session().acquire(wanted, wishes)),
      ["waiting", "OUT_OF_MEMORY"],
      JSON.stringify([options, wanted, wishes]),
    );
  }
});

test("a grant that is moved counts for its new session", async () => {
  const pool = createPool({ maxBytes: 2 * UNIT });
  const [first, second] = [pool.session(), pool.session()];
  const grants = await Promise.all([first.acquire(UNIT), first.acquire(UNIT)]);
  grants[0].moveTo(second);
  const waiter = first.acquire(UNIT);
  assert.equal(await stateOf(waiter), "waiting");
  grants[0].moveTo(first);
  assert.equal(await stateOf(waiter), "OUT_OF_MEMORY");
});

test("a crowd of deadlocked sessions gives up newest first, in whatever order it waited", async () => {
  const count = 300;
  const pool = createPool({ maxBytes: count * UNIT });
  const sessions = Array.from({ length: count }, () => pool.session());
  await Promise.all(sessions.map((session) => session.acquire(UNIT)));
  const rejected = [];
  const shuffled = sessions.map((_, index) => sessions[(index * 7) % count]);
  const giveUp = (session) => (rejected.push(session.id), session.close());
  await Promise.all(shuffled.map((s) => s.acquire(count * UNIT).catch(() => giveUp(s))));
  assert.deepEqual(rejected, sessions.map(({ id }) => id).reverse());
  assertEmpty(pool);
});

test("any number of waiters share one listener on their signal", async () => {
  const { pool } = fullPool(1);
  const controller = new AbortController();
  const { signal } = controller;
  const waiters = Array.from({ length: 20 }, () => pool.session().acquire(1, { signal }));
  assert.equal(getEventListeners(signal, "abort").length, 1);
  controller.abort("stop");
  assert.deepEqual(await statesOf(...waiters), Array(20).fill("stop"));
  assert.equal(getEventListeners(signal, "abort").length, 0);
});

test("a signal may abort while the memory grows for its request", async () => {
  const pool = createPool();
  const controller = new AbortController();
  failGrowth(pool.memory, () => void controller.abort("late"));
  const [first, second] = [0, 1].map(() => pool.root.acquire(MIB, { signal: controller.signal }));
  assert.deepEqual(await statesOf(first, second), ["granted", "late"]);
  (await first).release();
  assertEmpty(pool);
});
