import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import {
  assertEmpty,
  fails,
  KIB,
  MIB,
  PAGE,
  refuses,
  rejects,
  RENTALS,
  settle,
  statesOf,
} from "../support/pools.mjs";

const HALF = { reserveBytes: MIB / 2 };

test("three requests of half the pool all finish", async () => {
  const pool = createPool({ maxBytes: MIB });
  let mostAtOnce = 0;
  const serve = async () => {
    const session = await pool.admit(HALF);
    mostAtOnce = Math.max(mostAtOnce, pool.stats().sessionCount);
    session.empty("uint8", [256 * KIB]);
    await settle();
    await session.acquire(256 * KIB);
    session.close();
  };
  await Promise.all([serve(), serve(), serve()]);
  assert.equal(mostAtOnce, 2);
  assertEmpty(pool);
});

test("a refusal names the session whose reservation is in the way", async () => {
  const pool = createPool({ maxBytes: MIB });
  const session = await pool.admit({ reserveBytes: 900 * KIB, label: "forgotten" });
  session.malloc(100 * KIB);
  assert.match(
    fails("OUT_OF_MEMORY", () => pool.root.malloc(200 * KIB)).message,
    /session 1 "forgotten": 900.0 KiB\n.*100.0 KiB in 1 rental\n +reserved, .*: 800.0 KiB$/,
  );
});

test("the manual's reservation for a cache is enough", async () => {
  const [rowBytes, pageBytes] = [100, 832];
  for (let pages = 1; pages <= 70; pages++) {
    const bytes = pages * (pageBytes + 64);
    const session = await createPool().admit({ reserveBytes: bytes, maxBytes: bytes });
    const cache = session.paged("uint8", [rowBytes]);
    while (cache.length < 8 * pages) cache.append();
    assert.ok(session.stats().usedBytes <= bytes);
  }
});

test("no other session can take reserved room, in any way", async () => {
  const pool = createPool({ maxBytes: MIB });
  const session = await pool.admit({ reserveBytes: MIB - 8 * KIB, label: "chat" });
  const other = pool.session();
  const [small, cache] = [other.empty("uint8", [1]), other.paged("uint8", [KIB])];
  const attempts = Object.values(RENTALS).map((rent) => () => rent(other, 8 * KIB));
  for (const attempt of [...attempts, () => small.resize([8 * KIB]), () => cache.append()]) {
    assert.match(refuses(pool, "OUT_OF_MEMORY", attempt).message, /reserved/);
  }
  const waiting = other.acquire(8 * KIB);
  assert.deepEqual(await statesOf(waiting), ["waiting"]);
  for (let round = 0; round < 2; round++) session.empty("uint8", [MIB - 8 * KIB]).release();
  assert.deepEqual([session.label, await statesOf(waiting)], ["chat", ["waiting"]]);
  session.close();
  await waiting;
});

test("a session may go past its reservation, up to its budget", async () => {
  const pool = createPool({ maxBytes: MIB });
  const session = await pool.admit({ reserveBytes: KIB, maxBytes: 64 * KIB });
  session.empty("uint8", [64 * KIB]);
  assert.match(fails("OUT_OF_MEMORY", () => session.malloc(1)).message, /budget/);
});

test("requests are admitted first come first served, as room comes back", async () => {
  const pool = createPool({ maxBytes: MIB });
  const [weights, running] = [pool.root.empty("uint8", [MIB / 2]), await pool.admit(HALF)];
  const queue = [MIB, 1, 0].map((reserveBytes) => pool.admit({ reserveBytes }));
  running.close();
  assert.deepEqual(await statesOf(...queue), ["waiting", "waiting", "waiting"]);
  weights.release();
  assert.deepEqual(await statesOf(...queue), ["granted", "waiting", "waiting"]);
  (await queue[0]).close();
  assert.deepEqual(await statesOf(...queue), ["granted", "granted", "granted"]);
});

test("those who wait never hold up a session within its reservation", async () => {
  const pool = createPool({ maxBytes: MIB });
  const session = await pool.admit(HALF);
  const waiting = [pool.admit({ reserveBytes: MIB }), pool.session().acquire(MIB)];
  const states = await statesOf(...waiting, session.acquire(MIB / 2));
  assert.deepEqual(states, ["waiting", "waiting", "granted"]);
  pool.dispose();
  for (const each of waiting) await rejects("POOL_DISPOSED", each);
  await rejects("POOL_DISPOSED", pool.admit(HALF));
});

test("admitted sessions that all wait for more do not hang", async () => {
  const pool = createPool({ maxBytes: MIB });
  const sessions = [await pool.admit(HALF), await pool.admit(HALF)];
  const [older, newer] = sessions.map((session) => session.acquire(MIB));
  await rejects("OUT_OF_MEMORY", newer);
  sessions[1].close();
  await older;
});

test("what can never fit is refused at once, even behind others", async () => {
  const memory = new WebAssembly.Memory({ initial: 0, maximum: MIB / PAGE + 1 });
  for (const pool of [createPool({ maxBytes: MIB }), createPool({ memory })]) {
    await pool.admit({ reserveBytes: MIB });
    const queue = [MIB, 2 * MIB, 2 ** 64].map((reserveBytes) => pool.admit({ reserveBytes }));
    assert.deepEqual(await statesOf(...queue), ["waiting", "OUT_OF_MEMORY", "OUT_OF_MEMORY"]);
    assert.equal((await rejects("OUT_OF_MEMORY", queue[1])).requestedBytes, 2 * MIB);
  }
});

test("reserving grows the memory by what is missing, and touches none of it", async () => {
  const pool = createPool({ memory: new WebAssembly.Memory({ initial: 0 }), maxBytes: 64 * MIB });
  await pool.admit({ reserveBytes: 40 * MIB });
  pool.memory.grow(1);
  await pool.admit({ reserveBytes: 24 * MIB });
  assert.deepEqual([pool.stats().capacityBytes, pool.stats().highWaterBytes], [64 * MIB, 0]);
});

test("bytes that leave a session take their part of its reservation", async () => {
  const pool = createPool({ maxBytes: MIB });
  const [first, second] = [await pool.admit(HALF), await pool.admit(HALF)];
  first.empty("uint8", [MIB / 2]).moveTo(pool.root);
  fails("OUT_OF_MEMORY", () => first.malloc(1));
  second.empty("uint8", [MIB / 2]);
});

test("a signal ends the wait, or closes the session", async () => {
  const pool = createPool({ maxBytes: MIB });
  const controllers = [new AbortController(), new AbortController()];
  const [running, waiting] = controllers.map(({ signal }) =>
    pool.admit({ reserveBytes: MIB, signal }),
  );
  const last = pool.admit({ reserveBytes: MIB });
  const session = await running;
  controllers[1].abort("too slow");
  assert.deepEqual(await statesOf(waiting, last), ["too slow", "waiting"]);
  controllers[0].abort("gone");
  assert.equal(fails("SESSION_CLOSED", () => session.malloc(1)).cause, "gone");
  (await last).close();
  assert.deepEqual(await statesOf(pool.admit({ ...HALF, signal: AbortSignal.abort("late") })), [
    "late",
  ]);
  assert.equal(pool.stats().sessionCount, 0);
});

test("an abort at any moment leaves no session open", async () => {
  for (let ticks = 0; ticks < 8; ticks++) {
    const [pool, controller] = [createPool(), new AbortController()];
    const state = statesOf(pool.admit({ ...HALF, signal: controller.signal }));
    for (let tick = 0; tick < ticks; tick++) await null;
    controller.abort("gone");
    assert.match(String(await state), /^(gone|granted)$/);
    assert.equal(pool.stats().sessionCount, 0);
  }
});

test("bad options are rejected", async () => {
  const pool = createPool();
  const sizes = [undefined, -1, 0.5, NaN, Infinity, "1"].map((reserveBytes) => ({ reserveBytes }));
  const others = [{ maxBytes: 1 }, { signal: {} }, { label: 1 }, { reserve: 1 }];
  for (const options of [
    undefined,
    null,
    5,
    ...sizes,
    ...others.map((bad) => ({ ...HALF, ...bad })),
  ]) {
    await rejects("INVALID_ARGUMENT", pool.admit(options));
  }
});

test("paged caches never run out of reservations that add up to the whole pool", async () => {
  for (const [rowBytes, mostPages, cacheCount, isVaried] of [
    [3072, 40, 1, false],
    [3072, 40, 1, true],
    [1000, 33, 3, false],
    [8, 200, 2, true],
    [512, 2, 1, false],
  ]) {
    const bytesFor = (pages) => cacheCount * pages * (Math.ceil(rowBytes / 8) * 64 + 64);
    const pool = createPool({ maxBytes: 5 * bytesFor(mostPages) });
    const request = async (_, index) => {
      const pages = isVaried ? 1 + ((index * 37) % mostPages) : mostPages;
      const session = await pool.admit({ reserveBytes: bytesFor(pages) });
      try {
        const caches = Array.from({ length: cacheCount }, () => session.paged("uint8", [rowBytes]));
        for (let page = 0; page < pages; page++) {
          for (const cache of caches) cache.append(8);
          if ((index * page) % 3 === 0) await null;
        }
        // Requests end out of step, and are mostly full when another starts.
        for (let turn = (index * 101) % (6 * mostPages); turn > 0; turn--) await null;
      } finally {
        session.close();
      }
    };
    await Promise.all(Array.from({ length: 300 }, request));
    assert.equal(pool.stats().cachedBytes, 0);
    assertEmpty(pool);
  }
});

test("a crowd of refusals does not look at every session each time", async () => {
  const count = 3000;
  const pool = createPool({ maxBytes: (count + 1) * KIB });
  const admitting = (_, index) => pool.admit({ reserveBytes: index === 7 ? 2 * KIB : KIB });
  const sessions = await Promise.all(Array.from({ length: count }, admitting));
  const messages = sessions.map((s) => fails("OUT_OF_MEMORY", () => s.malloc(4 * KIB)).message);
  assert.ok(messages.every((message) => /holders:\n {2}session 8: 2.00 KiB/.test(message)));
  assert.ok(messages.filter((message) => message.includes("Largest holders")).length < count / 10);
});
