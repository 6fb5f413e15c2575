import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import {
  assertAll,
  assertEmpty,
  fails,
  filled,
  MIB,
  refuses,
  rejects,
  RENTALS,
  settle,
} from "../support/pools.mjs";

function resource(log, name, then) {
  return {
    dispose() {
      log.push(name);
      then?.();
    },
  };
}

test("a session has an id, a label and statistics of its own", () => {
  const pool = createPool();
  const [a, b] = [pool.session({ label: "a" }), pool.session()];
  assert.deepEqual([a.label, b.label, a.closed], ["a", undefined, false]);
  filled(a, 100, 1);
  filled(a, 1000, 1).release();
  filled(b, 7, 1);
  assert.deepEqual(a.stats(), {
    liveBytes: 100,
    peakLiveBytes: 1100,
    mappedBytes: 0,
    readBytes: 0,
    liveCount: 1,
    usedBytes: 128,
  });
  assert.equal(pool.stats().liveBytes, 107);
  assert.equal(pool.stats().sessionCount, 2);
});

test("getSession finds open sessions only, and ids are not reused", () => {
  const pool = createPool();
  const first = pool.session();
  assert.equal(pool.getSession(first.id), first);
  assert.equal(pool.getSession(pool.root.id), pool.root);
  first.close();
  assert.notEqual(pool.session().id, first.id);
  for (const id of [first.id, 99, -1, NaN]) assert.equal(pool.getSession(id), undefined);
});

test("sessions close in any order, each releasing only its own", () => {
  for (const order of ["012", "021", "102", "120", "201", "210"]) {
    const pool = createPool();
    const sessions = [pool.session(), pool.session(), pool.session()];
    const tensors = Array.from({ length: 12 }, (_, n) => filled(sessions[n % 3], 100 + n, n));
    for (const index of order) {
      sessions[index].close();
      tensors.forEach((tensor, n) => {
        assert.equal(tensor.released, sessions[n % 3].closed);
        if (!tensor.released) assertAll(tensor.data, n);
      });
    }
    assertEmpty(pool);
  }
});

test("close releases every kind of rental, whatever the counts, and only once", () => {
  const pool = createPool();
  const session = pool.session();
  for (const rent of Object.values(RENTALS)) rent(session, 1000).retain?.(5);
  session.close();
  assertEmpty(pool);
  const later = filled(pool.session(), 1000, 1);
  session.close();
  session[Symbol.dispose]();
  assert.equal(later.released, false);
});

test("a closed session refuses everything, also once its place is reused", async () => {
  const pool = createPool();
  const session = pool.session();
  session[Symbol.dispose]();
  pool.session();
  assert.equal(session.closed, true);
  for (const rent of Object.values(RENTALS))
    refuses(pool, "SESSION_CLOSED", () => rent(session, 1));
  refuses(pool, "SESSION_CLOSED", () => session.from(new Uint8Array(1)));
  refuses(pool, "SESSION_CLOSED", () => session.contiguous([]));
  await rejects("SESSION_CLOSED", session.acquire(1));
});

test("a budget charges padding and guards, and is exact", () => {
  const pool = createPool();
  const session = pool.session({ label: "request", maxBytes: 2048 });
  const guarded = filled(session, 1, 1, { guard: true });
  for (let count = 0; count < 8; count++) session.malloc(1);
  for (const rent of Object.values(RENTALS)) {
    const error = refuses(pool, "OUT_OF_MEMORY", () => rent(session, 1));
    assert.deepEqual([error.maxBytes, error.liveBytes], [2048, 9]);
    assert.match(error.message, /request/);
  }
  pool.session().malloc(MIB);
  guarded.release();
  session.malloc(1536);
});

test("bad session options are INVALID_ARGUMENT, and open nothing", () => {
  const pool = createPool();
  for (const options of [null, "x", { label: 1 }, { maxBytes: -1 }, { maxBytes: 0.5 }]) {
    fails("INVALID_ARGUMENT", () => pool.session(options));
    fails("INVALID_ARGUMENT", () => pool.run(assert.fail, options));
  }
  fails("INVALID_ARGUMENT", () => pool.run("not a function"));
  assert.equal(pool.stats().sessionCount, 0);
});

test("only dispose closes the root", () => {
  const pool = createPool();
  const { root } = pool;
  const weights = filled(root, 64, 1);
  fails("INVALID_ARGUMENT", () => root.close());
  root[Symbol.dispose]();
  assert.deepEqual([root.closed, weights.released], [false, false]);
  pool.dispose();
  assert.deepEqual([root.closed, weights.released], [true, true]);
  root.close();
});

test("run closes its session on return and on throw", () => {
  const pool = createPool();
  const copy = pool.run(
    (session) => {
      assert.equal(session.label, "request");
      refuses(pool, "OUT_OF_MEMORY", () => session.malloc(65));
      return filled(session, 8, 3).copy();
    },
    { label: "request", maxBytes: 64 },
  );
  assertAll(copy, 3);
  const failure = new Error("mine");
  const throwing = (session) => {
    session.malloc(1);
    throw failure;
  };
  assert.throws(
    () => pool.run(throwing),
    (error) => error === failure,
  );
  assert.equal(pool.stats().sessionCount, 0);
  assertEmpty(pool);
});

test("run closes its session when the promise settles, not before", async () => {
  const pool = createPool();
  const result = pool.run(async (session) => {
    const tensor = filled(session, 8, 3);
    await settle();
    return tensor.data[0];
  });
  assert.equal(pool.stats().liveBytes, 8);
  assert.equal(await result, 3);
  assert.equal(await pool.run((s) => ({ then: (resolve) => resolve(s.closed) })), false);
  await assert.rejects(
    pool.run(async (s) => Promise.reject(s.malloc(1) && "no")),
    /^no$/,
  );
  assert.equal(pool.stats().sessionCount, 0);
  assertEmpty(pool);
});

class OtherRuntimesTensor {
  constructor(data) {
    this.data = data;
  }
}

test("returning what run frees is USE_AFTER_RELEASE", async () => {
  for (const options of [{}, { shared: true, maxBytes: 64 * MIB }, { debug: true }]) {
    for (const callback of [
      (s) => filled(s, 64, 1),
      (s) => filled(s, 64, 1).retain(),
      (s) => filled(s, 64, 1).data,
      (s) => filled(s, 64, 1).data.subarray(63),
      (s) => filled(s, 64, 1).view("int32", [2], 8),
      (s) => s.workspace(1).data,
      (s) => s.region(1024).static("uint8", [1]),
      (s) => s.region(1024).dynamic("uint8", [1]).data,
      (s) => RENTALS.bind(s, 64).get(0).data,
      (s) => RENTALS.contiguous(s, 3, { packed: true }).data,
      (s) => s.region(1024),
      (s) => [1, filled(s, 64, 1)],
      (s) => new OtherRuntimesTensor(filled(s, 64, 1).data),
      (s) => ({ outputs: { logits: filled(s, 64, 1).data } }),
      (s) => [filled(s, 64, 1).data, s.malloc(2 * MIB)][0],
    ]) {
      const pool = createPool(options);
      fails("USE_AFTER_RELEASE", () => pool.run(callback));
      await rejects(
        "USE_AFTER_RELEASE",
        pool.run(async (session) => callback(session)),
      );
      assertEmpty(pool);
      pool.dispose();
    }
  }
});

test("run may return what outlives it", () => {
  const pool = createPool();
  const weights = filled(pool.root, 64, 1);
  const cyclic = {};
  cyclic.self = cyclic;
  for (const value of [undefined, null, 0, weights, weights.data, new Uint8Array(999), cyclic]) {
    assert.equal(
      pool.run((session) => (session.malloc(4096), value)),
      value,
    );
  }
  assertAll(pool.run((s) => filled(s, 64, 2).moveTo(pool.root)).data, 2);
  assertAll(
    pool.run((s) => filled(s, 64, 3).moveTo(pool.root).data),
    3,
  );
  pool.run((outer) => assertAll(pool.run(() => filled(outer, 64, 4)).data, 4));
  assert.equal(
    pool.run((session) => (session.close(), 5)),
    5,
  );
});

test("adopted resources are disposed newest first, while the rentals still live", () => {
  const pool = createPool();
  const [session, log] = [pool.session(), []];
  const tensor = filled(session, 1, 7);
  const first = resource(log, "first", () => log.push(tensor.data[0]));
  assert.equal(session.use(first), first);
  session.use({ [Symbol.dispose]: () => log.push("symbol") });
  session.disown(session.use(resource(log, "disowned")));
  session.use(session.use(resource(log, "twice")));
  session.close();
  session.close();
  assert.deepEqual(log, ["twice", "symbol", "first", 7]);
});

test("a session can adopt the package's own handles", () => {
  const [pool, other] = [createPool(), createPool()];
  const [tensor, inner] = [filled(pool.root, 1, 1), pool.session()];
  pool.run((session) => [tensor, inner, other].forEach((each) => session.use(each)));
  assert.deepEqual([tensor.released, inner.closed, other.root.closed], [true, true, true]);
});

test("use refuses what cannot be disposed", () => {
  const session = createPool().session();
  for (const value of [undefined, null, 1, {}, { dispose: 1 }]) {
    fails("INVALID_ARGUMENT", () => session.use(value));
  }
});

test("a closed session disposes what it is given, and throws", () => {
  const [session, log] = [createPool().session(), []];
  session.close();
  fails("SESSION_CLOSED", () => session.use(resource(log, "late")));
  fails("SESSION_CLOSED", () => session.use(resource(log, "throwing", assert.fail)));
  assert.deepEqual(log, ["late", "throwing"]);
});

test("close completes, then throws the first error; in run the callback's wins", async () => {
  const [pool, log] = [createPool(), []];
  const adopt = (session) => {
    session.malloc(1);
    for (const name of ["older", "newer"])
      session.use(resource(log, name, () => assert.fail(name)));
    return session;
  };
  const session = adopt(pool.session());
  assert.throws(() => session.close(), /newer/);
  assert.deepEqual([log, session.closed], [["newer", "older"], true]);
  session.close();
  assert.throws(() => pool.run((s) => void adopt(s)), /newer/);
  await assert.rejects(
    pool.run(async (s) => void adopt(s)),
    /newer/,
  );
  assert.throws(() => pool.run((s) => adopt(s) && assert.fail("callback")), /callback/);
  await assert.rejects(
    pool.run(async (s) => adopt(s) && assert.fail("callback")),
    /callback/,
  );
  assertEmpty(pool);
});

test("dispose closes every session, and the pool then refuses everything", async () => {
  const [pool, log] = [createPool({ compact: true }), []];
  const session = pool.session();
  const [tensor, address] = [filled(session, 1, 1), session.malloc(1)];
  const pin = tensor.pin();
  pool.root.use(resource(log, "root"));
  session.use(resource(log, "session"));
  pool[Symbol.dispose]();
  assert.deepEqual([log, session.closed, tensor.released], [["session", "root"], true, true]);
  for (const method of [
    "session",
    "stats",
    "leaks",
    "snapshot",
    "record",
    "trim",
    "clearIdle",
    "compact",
  ]) {
    fails("POOL_DISPOSED", () => pool[method]());
  }
  fails("POOL_DISPOSED", () => pool.run(assert.fail));
  fails("POOL_DISPOSED", () => pool.free(address));
  for (const rent of Object.values(RENTALS)) fails("POOL_DISPOSED", () => rent(pool.root, 1));
  await rejects("POOL_DISPOSED", session.acquire(1));
  fails("USE_AFTER_RELEASE", () => tensor.data);
  pin.release();
  pool.dispose();
  for (const handle of [pool, session, tensor, pin]) handle[Symbol.dispose]();
});

test("a run that is pending when the pool is disposed still settles", async () => {
  const pool = createPool();
  const pending = pool.run(async (session) => (await settle(), session.malloc(1)));
  pool.dispose();
  await rejects("POOL_DISPOSED", pending);
});
