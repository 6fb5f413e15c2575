// `admit` and `acquire` wait in one queue.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertEmpty, KIB, MIB, settle, stateOf, statesOf } from "../support/pools.mjs";

const QUARTER = MIB / 4;

/** Each takes half of the pool, and gives what lets go of it. */
const LOOPS = {
  "acquire in a new session": (pool) => async () => {
    const session = pool.session();
    await session.acquire(MIB / 2);
    return session;
  },
  "acquire in one session": (pool) => {
    const session = pool.session();
    return () => session.acquire(MIB / 2);
  },
  admit: (pool) => () => pool.admit({ reserveBytes: MIB / 2 }),
};

for (const [name, loopIn] of Object.entries(LOOPS)) {
  test(`loops that ${name} starve nobody`, async () => {
    for (const bytes of [4 * KIB, MIB]) {
      for (const ask of [
        (pool) => pool.admit({ reserveBytes: bytes }),
        (pool) => pool.session().acquire(bytes),
      ]) {
        const pool = createPool({ maxBytes: MIB });
        let [served, isOver] = [0, false];
        const loops = [1, 2, 3].map(async (turns) => {
          for (const take = loopIn(pool); !isOver && served < 200; served++) {
            const held = await take();
            for (let turn = 0; turn < turns; turn++) await settle();
            held[Symbol.dispose]();
          }
        });
        await settle();
        const before = served;
        const held = await ask(pool);
        assert.ok(served - before <= 6, `${served - before} went first`);
        isOver = true;
        held[Symbol.dispose]();
        await Promise.all(loops);
        assertEmpty(pool);
      }
    }
  });
}

test("running sessions pass an arrival for as long as they are not what it waits for", async () => {
  const pool = createPool({ maxBytes: MIB });
  const [idle, busy] = [await pool.admit({ reserveBytes: 2 * QUARTER }), pool.session()];
  const arrival = pool.admit({ reserveBytes: MIB });
  for (let step = 0; step < 100; step++) (await busy.acquire(QUARTER)).release();
  const passed = await busy.acquire(QUARTER);
  idle.close();
  const late = pool.session().acquire(QUARTER);
  assert.deepEqual(await statesOf(arrival, late), ["waiting", "waiting"]);
  // The one that passed may need more to finish.
  const more = await busy.acquire(QUARTER);
  for (const grant of [passed, more]) grant.release();
  assert.deepEqual(await statesOf(arrival, late), ["granted", "waiting"]);
  (await arrival).close();
  await late;
});

test("a result that passed an arrival and is kept holds nobody back", async () => {
  const pool = createPool({ maxBytes: MIB });
  const older = await pool.admit({ reserveBytes: 2 * QUARTER });
  const arrival = pool.admit({ reserveBytes: MIB });
  const result = await pool.session().acquire(QUARTER);
  older.close();
  const next = pool.session().acquire(QUARTER);
  assert.equal(await stateOf(next), "waiting");
  result.moveTo(pool.root);
  assert.deepEqual(await statesOf(arrival, next), ["waiting", "granted"]);
});

test("an alignment that the pool can never meet holds nobody up", async () => {
  for (const heapBase of [undefined, 64]) {
    for (const prepare of [
      () => {},
      (pool) => pool.root.malloc(1),
      (pool) => pool.admit({ reserveBytes: KIB }),
    ]) {
      const pool = createPool({ maxBytes: MIB, heapBase });
      await prepare(pool);
      const asked = [{ alignment: 16 * MIB }, {}].map((it) => pool.session().acquire(4 * KIB, it));
      assert.deepEqual(await statesOf(...asked), ["OUT_OF_MEMORY", "granted"]);
    }
  }
});

test("a waiter whose searches are put off is still served, with no further change", async () => {
  const count = 8192;
  const pool = createPool({ maxBytes: count * KIB, compact: true });
  const tensors = Array.from({ length: count }, () => pool.root.empty("uint8", [KIB]));
  const pins = tensors.filter((_, index) => index % 2 === 1).map((tensor) => tensor.pin());
  for (const tensor of tensors.filter((_, index) => index % 2 === 0)) tensor.release();
  let isServed = false;
  const waiter = pool.session().acquire(4 * KIB);
  void waiter.then(() => (isServed = true));
  for (let step = 0; step < 50; step++) await pool.root.empty("uint8", [1]).release();
  for (const pin of pins.slice(0, 3)) pin.release();
  for (let step = 0; step < 10; step++) await null;
  assert.equal(isServed, false);
  await waiter;
});
