// jax-js on a pool, in this process. How it gets there is in jax-js-register.test.mjs.
import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { createPool, TensorHeapError } from "tensorheap";
import { configure, getPool, keep, track } from "tensorheap/jax-js";
import "tensorheap/jax-js/register";

const { blockUntilReady, grad, jit, lax, nn, numpy: np, tree, vmap } = await import("@jax-js/jax");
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

test("with debug, a buffer's site is its operation, not the read that placed it", async () => {
  const makeSines = () => np.sin(ramp());
  const sines = await blockUntilReady(makeSines());
  // Here the package is not in node_modules, and its frames would count as the app's.
  assert.match(pool.leaks()[0].site, /makeSines/);
  sines.dispose();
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

test("keep takes a tree, as a training loop's parameters are", () => {
  const loss = ({ w, rest: [b] }, x) => np.square(w.mul(x).add(b)).mean();
  const step = jit((params, x) =>
    tree.map((p, slope) => p.sub(slope.mul(5)), params, grad(loss)(tree.ref(params), x)),
  );
  let params = { w: ramp(), rest: [ramp()] };
  let expected = tree.ref(params);
  for (let i = 0; i < 3; i++) {
    params = pool.run((session) => track(session, () => keep(step(params, ramp()))));
    expected = step(expected, ramp());
  }
  const values = (arrays) => tree.leaves(arrays).map((array) => array.dataSync());
  assert.deepEqual(values(params), values(expected));
});

test("keep returns its tree, and passes over other leaves and cycles", () => {
  const state = pool.run((session) =>
    track(session, () => {
      const state = { step: 3, name: "a", none: null, dispose: [[ramp()]] };
      state.self = state;
      assert.equal(keep(state), state);
      return state;
    }),
  );
  assert.equal(state.dispose[0][0].sum().js(), 2997);
});

test("an argument of a transformation is not exempt", () => {
  const weights = ramp();
  const product = (w, x) => w.mul(x).sum();
  for (const transformed of [
    grad(product),
    grad(jit(product)),
    jit(grad(product)),
    vmap(product),
  ]) {
    const x = pool.run((session) =>
      track(session, () => {
        const x = ramp();
        transformed(weights.ref, x.ref).dataSync();
        return x;
      }),
    );
    assert.equal(x.refCount, 0);
  }
  weights.dispose();
});

test("of a captured array, only the cached function's reference outlives the session", () => {
  const capturing = () => {
    const shift = ramp();
    const shifted = jit((x) => x.add(shift.ref).sum());
    shifted(ramp()).dispose();
    return shifted;
  };
  const shifted = pool.run((session) => track(session, capturing));
  assert.equal(shifted(ramp()).js(), 2 * 2997);
  shifted.dispose();
  assert.equal(pool.stats().liveBytes, 0);
  pool.run((session) => track(session, () => capturing().dispose()));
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
  assert.equal(ramp().sum().js(), 2997);
});

test("a chain of operations holds two buffers at a time, and an unread one none", async () => {
  const chain = (x) => Array.from({ length: 40 }).reduce((y) => np.sort(np.sin(y)), x);
  const input = () => ramp(1 << 12);
  const reads = [(y) => y.dataSync(), (y) => y.data(), (y) => y.dispose()];
  for (const run of [chain, jit(chain)]) {
    for (const read of reads) {
      const ballast = pool.root.malloc(MAX_BYTES - (40 << 10));
      const output = run(input());
      assert.equal(pool.stats().liveCount, 2, "the ballast and the input");
      await read(output);
      pool.free(ballast);
    }
  }
});

test("an array that had no room is computed at its next use, with all that it needs", async () => {
  const steps = (x) => Array.from({ length: 300 }).reduce((y) => y.add(1), np.sort(x));
  const [input, ballast] = [ramp(1 << 14), pool.root.malloc(MAX_BYTES - (3 << 15))];
  const [weights, small] = [steps(input.ref), input.sum()];
  const noRoom = (liveBytes) => ({ code: "OUT_OF_MEMORY", liveBytes });
  await assert.rejects(blockUntilReady(weights), noRoom(pool.stats().liveBytes));
  assert.equal(small.js(), 49_146);
  assert.throws(() => weights.ref.max().js(), noRoom(pool.stats().liveBytes));
  pool.free(ballast);
  assert.equal(await weights.ref.max().jsAsync(), 306);
  assert.equal(pool.stats().liveBytes, 4 << 14);
  assert.equal(weights.min().js(), 300);
});

test("a failed read consumes its array, and what only that array needed", async () => {
  const ballast = pool.root.malloc(MAX_BYTES - (3 << 19));
  const failed = np.cos(np.sin(ramp(1 << 18)));
  await assert.rejects(failed.jsAsync(), withCode("OUT_OF_MEMORY"));
  assert.equal(failed.refCount, 0);
  pool.free(ballast);
});

test("a session's budget holds for kept arrays that are computed after its close", () => {
  const make = () =>
    keep(Array.from({ length: 4 }, (_, i) => np.arange(100_000 + i).add(ramp(2).sum())));
  const kept = pool.run((session) => track(session, make), { maxBytes: 1 << 20 });
  const compute = (array) => array.ref.sum().js();
  kept.slice(0, 2).forEach(compute);
  assert.throws(() => compute(kept[2]), { code: "OUT_OF_MEMORY", maxBytes: 1 << 20 });
  assert.ok(pool.stats().liveBytes <= 1 << 20);
  tree.dispose(kept.splice(0, 2));
  assert.equal(kept[0].ref.max().js(), 100_002);
  tree.dispose(kept);
});

test("a size that can never fit throws at the operation, which consumes its arguments", () => {
  const outer = (x) => x.ref.reshape([-1, 1]).mul(x);
  for (const operation of [outer, jit((x) => np.sort(outer(np.sort(x))).sum())]) {
    const input = ramp(2000);
    assert.throws(() => operation(input), { code: "OUT_OF_MEMORY", requestedBytes: 16e6 });
    assert.equal(pool.stats().liveBytes, 0);
  }
  assert.throws(() => np.arange(1 << 22).dataSync(), withCode("OUT_OF_MEMORY"));
});

test("a request's buffers are its session's, in statistics, snapshots and traces", async () => {
  const recording = pool.record();
  const [weights, session] = [ramp(500), pool.session()];
  // The read comes outside `track`, and gives the flipped view a buffer too.
  const output = track(session, () => np.flip(np.sin(ramp())));
  assert.equal(session.stats().liveBytes, 4000);
  await output.ref.data();
  assert.deepEqual([session.stats().peakLiveBytes, pool.root.stats().liveBytes], [8000, 2000]);
  const live = pool.snapshot().blocks.filter(({ state }) => state === "live");
  assert.deepEqual(live.map((block) => block.session).sort(), [0, session.id]);
  session.close();
  weights.dispose();
  const owners = [...recording.stop().matchAll(/^a \d+ \d+ (\d+)$/gm)].map(([, id]) => +id);
  assert.deepEqual(owners, [0, session.id, session.id, session.id]);
});

test("a request past its budget fails alone, and spoils nothing that it shares", async () => {
  const weights = ramp(1 << 14)
    .reshape([128, 128])
    .transpose();
  const layer = jit((w, x) => np.matmul(x, w).add(np.arange(128)));
  const request = (rows) =>
    pool.run(
      (session) => track(session, () => layer(weights.ref, np.ones([rows, 128])).sum()).jsAsync(),
      { maxBytes: 40_000 },
    );
  const [large, small] = await Promise.allSettled([request(64), request(2)]);
  assert.deepEqual([large.reason.code, large.reason.maxBytes], ["OUT_OF_MEMORY", 40_000]);
  assert.equal(small.value, 2 * (49_146 + 8128));
  assert.throws(() => request(100), { code: "OUT_OF_MEMORY", requestedBytes: 51_200 });
  layer.dispose();
  weights.dispose();
});

test("buffers that outlive the close pass to the root, whenever they are placed", () => {
  const shifted = jit((x) => x.add(ramp()));
  const outlivers = (session) => {
    const [placed, unplaced] = track(session, () => keep([ramp(), shifted(ramp())]));
    assert.equal(session.stats().liveBytes, 12_000);
    return [placed, unplaced, track(session, ramp).add(1)];
  };
  const arrays = pool.run(outlivers, { maxBytes: 24_000 });
  assert.equal(pool.root.stats().liveBytes, 16_000);
  pool.run((session) => void session.empty("uint8", [1 << 20]).data.fill(255));
  assert.deepEqual(
    arrays.map((array) => array.sum().js()),
    [2997, 2 * 2997, 3997],
  );
  shifted.dispose();
});

test("a session of another pool can track arrays, and the root pays for them", () => {
  createPool().run((session) => {
    track(session, ramp);
    assert.deepEqual([session.stats().liveBytes, pool.root.stats().liveBytes], [0, 4000]);
  });
});

test("misuse is refused before anything runs", () => {
  const session = pool.session();
  for (const call of [
    () => track(session, async () => assert.fail()),
    () => track(session),
    () => track(undefined, assert.fail),
    () => keep(null),
    () => keep(Promise.resolve()),
    () => keep(new Map()),
    () => configure({}),
    () => configure(null),
  ]) {
    assert.throws(call, withCode("INVALID_ARGUMENT"));
  }
  assert.throws(() => configure({ compact: true }), /not "compact"/);
  assert.throws(() => configure({}), /once, before getPool\(\) and jax-js's first array/);
  session.close();
  assert.throws(() => track(session, assert.fail), withCode("SESSION_CLOSED"));
  const controller = new AbortController();
  const cancelled = getPool().session({ signal: controller.signal });
  controller.abort("gone");
  assert.throws(() => track(cancelled, assert.fail), { code: "SESSION_CLOSED", cause: "gone" });
});
