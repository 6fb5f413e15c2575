import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertEmpty, bytesAt, fails, MIB, rejects, settle } from "../support/pools.mjs";

const REASON = new Error("the client has gone");
const isReason = (error) => error === REASON;

function assertCancelled(error) {
  assert.match(error.message, /session 1 "chat" was cancelled/);
  assert.equal(error.cause, REASON);
}

function cancellable(options) {
  const controller = new AbortController();
  return {
    pool: createPool(options),
    options: { label: "chat", signal: controller.signal },
    abort: () => controller.abort(REASON),
  };
}

test("an abort closes the session at once, and later uses say why", () => {
  const { pool, options, abort } = cancellable();
  const session = pool.session(options);
  const [tensor, region] = [session.empty("float32", [4]), session.region(1024)];
  const disposed = [];
  session.use({ dispose: () => disposed.push(tensor.released) });
  abort();
  assert.deepEqual([session.closed, disposed], [true, [false]]);
  assertEmpty(pool);
  assertCancelled(fails("SESSION_CLOSED", () => session.empty("float32", [4])));
  assertCancelled(fails("USE_AFTER_RELEASE", () => tensor.data));
  assertCancelled(fails("USE_AFTER_RELEASE", () => region.dynamic("uint8", [1])));
  session.close();
});

test("what ended before the abort is not said to be cancelled", () => {
  const { pool, options, abort } = cancellable();
  const [session, closed] = [pool.session(options), pool.session(options)];
  const [released, kept] = [session.empty("uint8", [1]), session.empty("uint8", [1])];
  released.release();
  kept.moveTo(pool.root);
  closed.close();
  abort();
  assert.equal(kept.released, false);
  assert.equal("cause" in fails("USE_AFTER_RELEASE", () => released.data), false);
  assert.equal("cause" in fails("SESSION_CLOSED", () => closed.stats()), false);
});

test("run rejects with the reason, though its callback never ends", async () => {
  const { pool, options, abort } = cancellable();
  const running = pool.run((session) => new Promise(() => session.workspace(1)), options);
  abort();
  await assert.rejects(running, isReason);
  assert.equal(pool.stats().liveCount, 0);
});

test("run reports the reason, whatever its callback does after the abort", async () => {
  for (const finish of [() => 1, (session) => session.empty("uint8", [1])]) {
    const inside = cancellable();
    const synchronous = (session) => (inside.abort(), finish(session));
    assert.throws(() => inside.pool.run(synchronous, inside.options), isReason);

    for (const waitsFirst of [true, false]) {
      const { pool, options, abort } = cancellable();
      const callback = async (session) => {
        if (waitsFirst) await settle();
        abort();
        await settle();
        return finish(session);
      };
      await assert.rejects(pool.run(callback, options), isReason);
      await settle();
    }
  }
});

test("a signal that has aborted opens no session", async () => {
  const { pool, options, abort } = cancellable();
  abort();
  assert.throws(() => pool.session(options), isReason);
  assert.throws(() => pool.run(() => assert.fail(), options), isReason);
  await assert.rejects(
    pool.run(async () => assert.fail(), options),
    isReason,
  );
  assert.equal(pool.stats().sessionCount, 0);
});

test("an abort ends the session's wait for room", async () => {
  const { pool, options, abort } = cancellable({ maxBytes: 4096 });
  pool.root.workspace(1);
  const waiting = pool.session(options).acquire(1);
  abort();
  assertCancelled(await rejects("SESSION_CLOSED", waiting));
});

test("sessions share one listener, and leave none behind", async () => {
  const { pool, options } = cancellable();
  const listeners = () => getEventListeners(options.signal, "abort").length;
  const sessions = Array.from({ length: 20 }, () => pool.session(options));
  assert.equal(listeners(), 1);
  for (const session of sessions) session.close();
  assert.equal(await pool.run(async () => 5, options), 5);
  await assert.rejects(
    pool.run(() => Promise.reject(REASON), options),
    isReason,
  );
  assert.equal(listeners(), 0);
  pool.session(options);
  pool.dispose();
  assert.equal(listeners(), 0);
});

test("an error of the closing is kept for close()", () => {
  const { pool, options, abort } = cancellable();
  const session = pool.session(options);
  bytesAt(pool, session.empty("uint8", [8], { guard: true }).ptr + 8, 1)[0] = 1;
  abort();
  assertEmpty(pool);
  fails("GUARD_CORRUPTED", () => session.close());
  session.close();
});

test("so is one of a cancelled run, which rejects with the reason", async () => {
  const { pool, options, abort } = cancellable();
  let session;
  const callback = async (own) => {
    session = own;
    bytesAt(pool, own.empty("uint8", [8], { guard: true }).ptr + 8, 1)[0] = 1;
    abort();
  };
  await assert.rejects(pool.run(callback, options), isReason);
  await settle();
  fails("GUARD_CORRUPTED", () => session.close());
});

test("an abort from inside the memory's grow closes the session just after", async () => {
  const { pool, options, abort } = cancellable();
  const session = pool.session(options);
  const { memory } = pool;
  memory.grow = (pages) => (abort(), WebAssembly.Memory.prototype.grow.call(memory, pages));
  session.empty("uint8", [MIB]);
  await null;
  assertCancelled(fails("SESSION_CLOSED", () => session.stats()));
  assertEmpty(pool);
});

test("only a signal is taken for one", () => {
  const pool = createPool();
  for (const signal of [null, {}, new AbortController(), "abort"]) {
    fails("INVALID_ARGUMENT", () => pool.session({ signal }));
    fails("INVALID_ARGUMENT", () => pool.run(() => 1, { signal }));
  }
  assert.equal(pool.stats().sessionCount, 0);
});
