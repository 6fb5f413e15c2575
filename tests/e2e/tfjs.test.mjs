// The adapter on the real wasm backend, with small tensors. tfjs-esrgan.test.mjs has the model.
import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { createRequire } from "node:module";
import { join } from "node:path";
import { afterEach, test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { TensorHeapError } from "tensorheap";
import { attach, detach, getPool, track } from "tensorheap/tfjs";
import { installExample } from "../support/toolchain.mjs";

const require = createRequire(join(installExample("examples/tfjs"), "package.json"));
const tf = require("@tensorflow/tfjs-core");
require("@tensorflow/tfjs-backend-wasm");

const MIB = 2 ** 20;
const values = (tensor) => [...tensor.dataSync()];
const ptrOf = (tensor) => tf.backend().getMemoryOffset(tensor.dataId);
const memoryBytes = () => tf.backend().wasm.HEAPU8.length;
const failsWith = (code, message) => (error) => {
  assert.ok(error instanceof TensorHeapError, error);
  assert.equal(error.code, code);
  if (message) assert.match(error.message, message);
  return true;
};

afterEach(() => {
  detach();
  assert.equal(tf.memory().numTensors, 0, "a tensor is left");
  assert.equal(tf.findBackend("wasm").numDataIds(), 0, "a buffer is left");
});

test("attach says so when the wasm backend is not ready", async () => {
  const early = () => attach(tf, { maxBytes: MIB });
  assert.throws(early, failsWith("UNSUPPORTED", /await tf\.setBackend/));
  const starting = tf.setBackend("wasm");
  assert.throws(early, failsWith("UNSUPPORTED", /has not started/));
  await starting;
});

test("tensors are in the pool and 64-byte aligned, from the backend's first one on", () => {
  const pool = attach(tf, { maxBytes: MIB });
  assert.equal(getPool(), pool);
  const tensors = [0, 1, 3, 17, 1000].map((length) => tf.fill([length], length));
  for (const tensor of tensors) {
    assert.ok(pool.owns(ptrOf(tensor)));
    assert.equal(ptrOf(tensor) % 64, 0);
  }
  assert.deepEqual(values(tensors[2]), [3, 3, 3]);
  assert.equal(pool.stats().liveBytes, tf.memory().numBytes);
  tf.dispose(tensors);
  assert.equal(pool.stats().liveCount, 0);
});

test("bad arguments are refused, and leave the backend as it was", () => {
  const invalid = failsWith("INVALID_ARGUMENT");
  for (const options of [undefined, 5, {}, { maxBytes: -1 }, { maxBytes: "1" }]) {
    assert.throws(() => attach(tf, options), invalid);
  }
  for (const extra of [{ compact: true }, { debug: 1 }, { context: {} }, { context: null }]) {
    assert.throws(() => attach(tf, { maxBytes: MIB, ...extra }), invalid);
  }
  assert.throws(() => attach(tf.backend(), { maxBytes: MIB }), invalid);
  for (const maxBytes of [2 ** 32 - 70_000, 2 ** 32, 2 ** 32 + MIB]) {
    assert.throws(() => attach(tf, { maxBytes }), failsWith("OUT_OF_MEMORY", /4 GiB/));
  }
  assert.throws(getPool, failsWith("UNSUPPORTED"));

  const session = attach(tf, { maxBytes: MIB }).session();
  assert.throws(() => attach(tf, { maxBytes: MIB }), failsWith("INVALID_ARGUMENT", /already/));
  assert.throws(() => track({}, () => {}), invalid);
  assert.throws(() => track(session), invalid);
  assert.throws(() => track(session, async () => {}), failsWith("INVALID_ARGUMENT", /await/));
  session.close();
  assert.throws(() => track(session, () => {}), failsWith("SESSION_CLOSED"));
});

test("tensors from before attach stay right, and are freed by Emscripten", () => {
  const [small, large] = [tf.tensor([1, 2, 3]), tf.fill([MIB], 1)];
  const pool = attach(tf, { maxBytes: MIB });
  assert.deepEqual(
    tf.tidy(() => values(tf.add(small, 1))),
    [2, 3, 4],
  );
  const ptr = ptrOf(large);
  tf.dispose([small, large]);
  assert.equal(pool.stats().liveCount, 0);
  const { wasm } = tf.backend();
  const again = wasm._malloc(4 * MIB);
  assert.ok(Math.abs(again - ptr) < MIB, "the block was not given back");
  wasm._free(again);
});

test("results that a C++ kernel allocates stay outside the pool", () => {
  const pool = attach(tf, { maxBytes: MIB });
  tf.tidy(() => {
    const boxes = tf.tensor2d([0, 0, 1, 1, 0, 0, 1, 1.1, 5, 5, 6, 6], [3, 4]);
    const { selectedIndices } = tf.image.nonMaxSuppressionWithScore(boxes, [0.5, 0.9, 0.7], 3);
    assert.deepEqual(values(selectedIndices), [1, 2]);
    assert.ok(!pool.owns(ptrOf(selectedIndices)));
    assert.deepEqual(values(tf.tensor(["text"])), ["text"]);
  });
  assert.equal(pool.stats().liveCount, 0);
});

test("the pool stays right when Emscripten grows the memory", () => {
  const pool = attach(tf, { maxBytes: MIB });
  const [tensor, rented] = [tf.tensor([1, 2]), pool.root.from(Int32Array.of(3, 4))];
  const [{ wasm }, before] = [tf.backend(), memoryBytes()];
  wasm._free(wasm._malloc(before));
  assert.ok(memoryBytes() > before);
  assert.deepEqual([...values(tensor), ...rented.data], [1, 2, 3, 4]);
  tensor.dispose();
});

test("running out is OUT_OF_MEMORY, and changes nothing", () => {
  const pool = attach(tf, { maxBytes: MIB });
  const [bystander, before] = [tf.tensor([1, 2, 3, 4]), memoryBytes()];
  for (const length of [MIB, 2 ** 30, 2 ** 40]) {
    assert.throws(() => tf.fill([length], 7), {
      code: "OUT_OF_MEMORY",
      requestedBytes: 4 * length,
    });
  }
  assert.deepEqual(values(bystander), [1, 2, 3, 4]);
  assert.deepEqual([pool.stats().liveCount, memoryBytes()], [1, before]);
  bystander.dispose();
});

test("a kernel that runs out at any point leaks nothing", () => {
  const work = () =>
    tf.tidy(() => {
      const x = tf.reshape(tf.range(0, 512), [8, 8, 8]);
      const reduced = tf.sum(tf.matMul(x, x, true), [0, 2]);
      return values(tf.concat([reduced, tf.mean(tf.gather(x, [1, 0], 1), [0, 1])]));
    });
  const expected = work();
  let failures = 0;
  for (let maxBytes = 0; ; maxBytes += 64, failures++) {
    const pool = attach(tf, { maxBytes });
    try {
      assert.deepEqual(work(), expected);
      break;
    } catch (error) {
      failsWith("OUT_OF_MEMORY")(error);
      assert.equal(pool.stats().liveCount, 0, `with ${maxBytes} bytes`);
    } finally {
      detach();
    }
  }
  assert.ok(failures > 64);
});

test("a tensor from another backend moves into the pool, or beside it if that is full", async () => {
  // The least that the engine asks of a backend.
  const stored = new Map();
  const other = Object.assign(new tf.KernelBackend(), {
    write(data) {
      const id = {};
      stored.set(id, data);
      return id;
    },
    readSync: (id) => stored.get(id),
    refCount: () => 1,
    disposeData: (id) => stored.delete(id),
    dispose() {},
  });
  tf.registerBackend("other", () => other, 0);
  await tf.setBackend("other");
  const [small, large] = [tf.tensor([1, 2]), tf.tensor(new Float32Array(2000).fill(1))];
  await tf.setBackend("wasm");
  const pool = attach(tf, { maxBytes: 1024 });
  assert.deepEqual(
    tf.tidy(() => [small, large].flatMap((tensor) => values(tf.sum(tensor)))),
    [3, 2000],
  );
  assert.deepEqual([pool.owns(ptrOf(small)), pool.owns(ptrOf(large))], [true, false]);
  tf.dispose([small, large]);
  tf.removeBackend("other");
});

test("overlapping requests release exactly their own tensors", async () => {
  const pool = attach(tf, { maxBytes: MIB });
  const weights = tf.tensor([10]);
  const [first, second] = [pool.session(), pool.session()];
  const a = track(first, () => tf.add(weights, 1));
  const b = track(second, () => tf.add(weights, 2));
  await nextTurn();
  const untracked = tf.tensor([0]);
  const [sharesWithA, ofFirst] = track(second, () => [
    tf.reshape(a, [1, 1]),
    track(first, () => tf.reshape(weights, [])),
  ]);
  const [kept, variable] = track(first, () => [tf.keep(tf.neg(a)), tf.variable(tf.neg(b))]);

  first.close();
  assert.ok(a.isDisposed && ofFirst.isDisposed);
  assert.throws(() => a.dataSync(), /disposed/);
  const left = [weights, untracked, kept, variable];
  assert.deepEqual([b, sharesWithA, ...left].flatMap(values), [12, 11, 10, 0, -11, -12]);
  second.close();
  assert.equal(pool.stats().liveCount, left.length);
  tf.dispose(left);
});

test("a request's buffers count against its session, and survivors pass to the root", () => {
  const pool = attach(tf, { maxBytes: MIB });
  const [large, other] = [pool.session({ maxBytes: 10_000 }), pool.session()];
  const [shared, kept] = track(large, () => [tf.fill([1000], 2), tf.keep(tf.fill([500], 3))]);
  const alias = track(other, () => tf.reshape(shared, [10, 100]));
  const owners = () => pool.snapshot().blocks.flatMap(({ session }) => session ?? []);
  assert.deepEqual(owners(), [large.id, large.id]);
  assert.throws(() => track(large, () => tf.neg(shared)), {
    code: "OUT_OF_MEMORY",
    maxBytes: 10_000,
  });
  const negated = track(other, () => tf.neg(alias));
  assert.deepEqual([large.stats().liveBytes, other.stats().liveBytes], [6000, 4000]);

  large.close();
  assert.deepEqual(owners(), [0, 0, other.id]);
  other.empty("uint8", [MIB / 2]).data.fill(255);
  const distinct = (tensor) => [...new Set(tensor.dataSync())];
  assert.deepEqual([alias, kept, negated].flatMap(distinct), [2, 3, -2]);
  other.close();
  kept.dispose();
  assert.equal(pool.stats().liveCount, 0);
});

test("a request that throws, or makes many tensors, leaves none", async () => {
  const pool = attach(tf, { maxBytes: MIB });
  const request = pool.run(async (session) => {
    for (let step = 0; step < 500; step++) {
      const tensor = track(session, () => tf.tidy(() => tf.add(step, 1)));
      if (step % 2 === 0) tensor.dispose();
    }
    await nextTurn();
    track(session, () => tf.matMul(tf.ones([2, 3]), tf.ones([2, 3])));
  });
  await assert.rejects(request, /matMul/);
  assert.equal(pool.stats().liveCount, 0);
});

test("with a context, one track follows a request across await", async () => {
  const pool = attach(tf, { maxBytes: MIB, context: new AsyncLocalStorage() });
  async function handle(turns) {
    let sum = tf.scalar(0);
    for (let turn = 0; turn < turns; turn++) {
      await nextTurn();
      sum = tf.add(sum, 1);
    }
    return sum.array();
  }
  const request = (turns) => pool.run((session) => track(session, () => handle(turns)));
  assert.deepEqual(await Promise.all([9, 1, 5].map(request)), [9, 1, 5]);
  assert.equal(pool.stats().liveCount, 0);

  let late;
  pool.run((session) => track(session, () => void (late = nextTurn().then(() => tf.scalar(4)))));
  assert.deepEqual(values(await late), [4]);
  (await late).dispose();
});

for (const outcome of ["returns", "throws"]) {
  test(`what an aborted request goes on to make ends when its handler ${outcome}`, async () => {
    const pool = attach(tf, { maxBytes: MIB, context: new AsyncLocalStorage() });
    const session = pool.session();
    let kept;
    const handler = track(session, async () => {
      tf.ones([1000]);
      await nextTurn();
      const late = tf.ones([1000]);
      kept = tf.keep(tf.scalar(5));
      await nextTurn();
      if (outcome === "throws") throw new Error(outcome);
      return tf.sum(late).array();
    });
    session.close();
    assert.equal(
      await handler.catch(({ message }) => message),
      outcome === "throws" ? outcome : 1000,
    );
    assert.deepEqual([pool.stats().liveCount, values(kept)], [1, [5]]);
    kept.dispose();
  });
}

test("what work that nothing awaits makes after the close ends once it is unreachable", async () => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const pool = attach(tf, { maxBytes: MIB, context: new AsyncLocalStorage() });
  let late;
  const stray = () => {
    const source = tf.ones([1000]);
    const reachable = tf.reshape(source, [10, 100]);
    tf.tidy(() => void tf.reshape(source, [100, 10]));
    tf.neg(source);
    return reachable;
  };
  pool.run((session) => track(session, () => void (late = nextTurn().then(stray))));
  const reachable = await late;
  for (let turn = 0; turn < 100 && tf.memory().numTensors > 1; turn++) await nextTurn(collect());
  assert.deepEqual([tf.memory().numTensors, pool.stats().liveCount], [1, 1]);
  assert.equal(values(reachable).length, 1000);
  reachable.dispose();
});

for (const debug of [false, true]) {
  test(`detach keeps live tensors and gives the reservation back (debug: ${debug})`, () => {
    const backend = tf.backend();
    const hooked = () => [Object.keys(backend), Object.keys(tf.engine()), backend.wasm._free];
    const stock = hooked();
    const pool = attach(tf, { maxBytes: 64 * MIB, debug });
    const filter = tf.tensor4d([2, 3], [1, 1, 1, 2]);
    const convolved = () => tf.tidy(() => values(tf.conv2d(tf.ones([1, 1, 1]), filter, 1, "same")));
    const [flags, empty] = [tf.tensor([true, false, true]), tf.tensor([])];
    const [alias, variable] = [tf.reshape(flags, [3, 1]), tf.variable(filter)];
    const ofOpenSession = track(pool.session(), () => tf.ones([9]));
    pool.root.zeros("uint8", [1000]);
    assert.deepEqual(convolved(), [2, 3]);
    const before = memoryBytes();

    detach();
    assert.ok(pool.disposed && ofOpenSession.isDisposed);
    assert.deepEqual(hooked(), stock);
    tf.fill([15 * MIB], 7).dispose();
    assert.equal(memoryBytes(), before);
    flags.dispose();
    assert.deepEqual([alias, empty, variable].map(values), [[1, 0, 1], [], [2, 3]]);
    assert.deepEqual(convolved(), [2, 3]);
    tf.dispose([filter, alias, empty, variable]);
  });
}

test("with debug, a kernel that overruns its tensor is reported", () => {
  const pool = attach(tf, { maxBytes: MIB, debug: true });
  const tensor = tf.tensor([1]);
  tf.backend().wasm.HEAPU8[ptrOf(tensor) + 4] ^= 1;
  assert.throws(() => tensor.dispose(), failsWith("GUARD_CORRUPTED"));
  assert.equal(pool.stats().liveCount, 0);
});

test("tensors above 2 GiB stay right", () => {
  const { wasm } = tf.backend();
  const ballast = [wasm._malloc(1024 * MIB), wasm._malloc(1024 * MIB)];
  const pool = attach(tf, { maxBytes: 256 * MIB });
  const tensor = tf.tidy(() => tf.add([1, 2], 1));
  assert.ok(ptrOf(tensor) > 2 ** 31 && pool.owns(ptrOf(tensor)));
  pool.dispose();
  assert.deepEqual(values(tensor), [2, 3]);
  tensor.dispose();
  for (const ptr of ballast) wasm._free(ptr);
});

test("removing the backend detaches, and its successor can be attached", async () => {
  const [pool, factory] = [attach(tf, { maxBytes: MIB }), tf.findBackendFactory("wasm")];
  track(pool.session(), () => tf.ones([4]));
  tf.removeBackend("wasm");
  assert.ok(pool.disposed);
  tf.registerBackend("wasm", factory);
  await tf.setBackend("wasm");
  const next = attach(tf, { maxBytes: MIB });
  tf.tidy(() => assert.ok(next.owns(ptrOf(tf.ones([4])))));
});
