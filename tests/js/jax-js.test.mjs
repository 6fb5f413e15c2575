// jax-js on a pool, in this process. How it gets there is in jax-js-register.test.mjs.
import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { createPool, TensorHeapError } from "tensorheap";
import { configure, getPool, keep, track } from "tensorheap/jax-js";
import "tensorheap/jax-js/register";

const { grad, jit, lax, nn, numpy: np } = await import("@jax-js/jax");
const MAX_BYTES = 8 << 20;
const pool = configure({ maxBytes: MAX_BYTES, initialBytes: MAX_BYTES, debug: true });

/** Long enough that jax-js gives it a buffer. */
const ramp = (length = 1000) => np.array(Float32Array.from({ length }, (_, i) => i % 7));
const withCode = (code) => (error) => error instanceof TensorHeapError && error.code === code;

afterEach(() => assert.equal(pool.stats().liveBytes, 0));

test("an array's bytes are rented from the pool, and return when it is disposed", () => {
  assert.equal(getPool(), pool);
  const array = ramp();
  assert.equal(pool.stats().liveBytes, 4000);
  array.dispose();
});

test("an empty array takes no block", async () => {
  assert.equal((await ramp().slice([0, 0]).add(1).data()).length, 0);
});

test("the app can rent from the same pool", () => {
  pool.run((session) => {
    const array = ramp();
    session.empty("uint8", [1 << 20]).data.fill(255);
    assert.deepEqual([...array.dataSync().subarray(0, 3)], [0, 1, 2]);
  });
});

test("no operation relies on zeroed bytes, or writes past its buffer", () => {
  const matrix = (rows, columns) =>
    np.sin(np.square(np.arange(rows * columns).astype(np.float32))).reshape([rows, columns]);
  const positive = () => np.matmul(matrix(13, 13), matrix(13, 13).transpose()).add(np.eye(13));
  const operations = {
    zeros: () => np.zeros([777]).add(ramp(777).mul(0)),
    matmul: () => np.matmul(matrix(37, 130), matrix(130, 44)),
    softmax: () => nn.softmax(matrix(9, 33)),
    pad: () => np.pad(matrix(15, 15), 3),
    concatenate: () => np.concatenate([matrix(15, 11), matrix(3, 11)]),
    sort: () => np.sort(matrix(5, 41)),
    scatter: () => grad((x) => np.take(x, np.array([3, 3, 9], { dtype: np.int32 })).sum())(ramp()),
    cholesky: () => lax.linalg.cholesky(positive()),
    solve: () => np.linalg.solve(positive(), matrix(13, 2)),
  };
  // Nothing is live, so every byte may be overwritten. Debug mode checks the guards at each free.
  const over = (byte, operation) => {
    new Uint8Array(pool.memory.buffer).fill(byte);
    return pool.run((session) => track(session, () => operation().dataSync()));
  };
  for (const [name, operation] of Object.entries(operations)) {
    assert.deepEqual(over(0xff, operation), over(0, operation), name);
  }
});

test("a session disposes the arrays that a request forgets, and skips those it consumed", () => {
  const forgotten = pool.run((session) =>
    track(session, () => {
      assert.equal(ramp().add(1).sum().js(), 3997);
      for (let i = 0; i < 300; i++) ramp().mul(2).ref;
      return ramp().ref.ref;
    }),
  );
  assert.equal(pool.stats().liveBytes, 0);
  assert.throws(() => forgotten.dataSync(), /freed/);
  assert.throws(() => forgotten.dispose(), /freed/);
});

test("weights and kept results outlive the session, even if not yet computed", () => {
  const weights = ramp();
  const result = pool.run((session) => track(session, () => keep(weights.ref.add(ramp()).mul(2))));
  pool.run((session) => void session.empty("uint8", [1 << 20]).data.fill(255));
  assert.deepEqual([...result.dataSync().subarray(0, 3)], [0, 4, 8]);
  assert.equal(weights.sum().js(), 2997);
});

test("the constants of a function that is first traced in a request serve later ones", () => {
  const shifted = jit((x) => x.add(ramp()).sum());
  for (let request = 0; request < 2; request++) {
    assert.equal(
      pool.run((session) => track(session, () => shifted(ramp()).js())),
      2 * 2997,
    );
  }
  shifted.dispose();
});

test("overlapping requests lose only their own arrays", async () => {
  const request = (factor, turns) =>
    pool.run(async (session) => {
      let array = track(session, ramp);
      for (let turn = 0; turn < turns; turn++) {
        await setImmediate();
        array = track(session, () => array.ref.mul(factor));
      }
      if (factor === 0) throw new Error("cancelled");
      return track(session, () => array.sum()).jsAsync();
    });
  const [failed, ...sums] = await Promise.allSettled([request(0, 1), request(2, 3), request(3, 2)]);
  assert.equal(failed.reason.message, "cancelled");
  assert.deepEqual(
    sums.map(({ value }) => value),
    [8 * 2997, 9 * 2997],
  );
});

test("an inner track takes its own arrays, and the outer one resumes after a throw", () => {
  const [outer, inner] = [pool.session(), pool.session()];
  track(outer, () => {
    assert.throws(() => track(inner, () => assert.fail(ramp(500).toString())));
    ramp();
  });
  inner.close();
  assert.equal(pool.stats().liveBytes, 4000);
  outer.close();
});

test("closing a session under a pending read fails that read, and nothing else", async () => {
  const session = pool.session();
  const read = track(session, () => ramp().mul(5)).data();
  session.close();
  const next = ramp();
  await assert.rejects(read);
  assert.equal(next.sum().js(), 2997);
});

test("running out is OUT_OF_MEMORY, and the session takes back the request", () => {
  const request = (session) => track(session, () => Array.from({ length: 9 }, () => ramp(1 << 18)));
  assert.throws(() => pool.run(request), withCode("OUT_OF_MEMORY"));
  // Here the failure comes inside an operation, with kernels pending.
  const chain = () => Array.from({ length: 9 }).reduce((x) => np.sin(x).add(1), ramp(1 << 18));
  assert.throws(() => pool.run((session) => track(session, chain)), withCode("OUT_OF_MEMORY"));
  assert.equal(ramp().sum().js(), 2997);
});

test("a session of another pool can track arrays", () => {
  createPool().run((session) => void track(session, ramp));
});

test("misuse is refused before anything runs", () => {
  const session = pool.session();
  for (const call of [
    () => track(session, async () => assert.fail()),
    () => track(session),
    () => track(undefined, assert.fail),
    () => keep(null),
    () => configure({}),
    () => configure(null),
  ]) {
    assert.throws(call, withCode("INVALID_ARGUMENT"));
  }
  assert.throws(() => configure({ compact: true }), /not "compact"/);
  session.close();
  assert.throws(() => track(session, assert.fail), withCode("SESSION_CLOSED"));
});
