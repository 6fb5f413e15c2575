import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { createPool } from "tensorheap";
import { programs, runProgram } from "../support/operations.mjs";
import {
  assertAll,
  assertBalanced,
  assertEmpty,
  failGrowth,
  fails,
  filled,
  MIB,
  PAGE,
  planOf,
  refuses,
  RENTALS,
} from "../support/pools.mjs";

function assertWorks(pool) {
  assertBalanced(pool);
  pool.run((session) => {
    for (const rent of Object.values(RENTALS)) rent(session, 70_000);
    assertAll(filled(session, 100, 1).data, 1);
  });
  assertBalanced(pool);
}

test("a grow may fail at any point of a program, once or for good", async () => {
  // Each of these needs more than the memory has, and a random program then carries on.
  const growing = [
    "empty",
    "resize",
    "from",
    "workspace",
    "malloc",
    "contiguous",
    "region",
    "bind",
    "acquire",
    "settle",
  ].map((name, n) => ({ name, a: 0, b: 3, bytes: 100_000 * (n + 1) }));
  const steps = [...growing, ...fc.sample(programs(19, 10), { seed: 1, numRuns: 3 }).flat()];
  for (const optionsOf of [
    () => ({}),
    () => ({ compact: true, debug: true }),
    () => ({ memory: new WebAssembly.Memory({ initial: 1 }) }),
  ]) {
    for (const failures of [1, Infinity]) {
      let point = 0;
      for (let reached = true; reached; point++) {
        const options = optionsOf();
        const pool = createPool(options);
        let calls = 0;
        const restore = failGrowth(pool.memory, () => ++calls > point && calls <= point + failures);
        await runProgram(pool, options, steps, true);
        reached = calls > point;
        restore();
        assertWorks(pool);
        pool.dispose();
      }
      assert.ok(point > 3, "the program hardly grew the memory");
    }
  }
});

test("a failed grow is OUT_OF_MEMORY for every rental, whatever the engine throws", async () => {
  const from = (session, bytes) => session.from(new Uint8Array(bytes));
  for (const thrown of [new RangeError("no"), "out of memory", undefined]) {
    const pool = createPool();
    const tensor = filled(pool.root, 100, 1);
    pool.memory.grow = () => {
      throw thrown;
    };
    for (const rent of [...Object.values(RENTALS), from, (_, bytes) => tensor.resize([bytes])]) {
      assert.equal(refuses(pool, "OUT_OF_MEMORY", () => rent(pool.root, 2 * MIB)).cause, thrown);
    }
    delete pool.memory.grow;
    assertAll(tensor.data, 1);
    assertWorks(pool);
  }
});

test("thousands of failed grows leak no stack", () => {
  const pool = createPool();
  const restore = failGrowth(pool.memory);
  for (let count = 0; count < 3000; count++)
    fails("OUT_OF_MEMORY", () => pool.root.malloc(2 * MIB));
  restore();
  assertWorks(pool);
});

test("when a generous grow fails, the least that is needed is tried", () => {
  const pool = createPool();
  const asked = [];
  failGrowth(pool.memory, (pages) => (asked.push(pages), pages > 1));
  for (let count = 0; count < 200; count++) pool.root.malloc(20_000);
  const generous = [...asked.keys()].filter((index) => asked[index] > 1);
  assert.ok(generous.length > 10, "hardly any generous grow was tried");
  for (const index of generous) assert.equal(asked[index + 1], 1);
  const { usedBytes, capacityBytes } = pool.stats();
  assert.ok(capacityBytes - usedBytes < PAGE);
});

/** What a caller's code can do to a pool when the pool calls it. */
const INTRUSIONS = {
  throws: () => {
    throw new Error("mine");
  },
  "grows the memory": ({ pool }) => pool.free(pool.root.malloc(pool.stats().capacityBytes + MIB)),
  "rents in the session": ({ session }) => session.malloc(100),
  "releases the tensor": ({ tensor }) => tensor[Symbol.dispose](),
  "resizes the tensor": ({ tensor }) => tensor.released || tensor.resize([1]),
  "releases the containers": ({ region, binding }) =>
    [region, binding].forEach((each) => each[Symbol.dispose]()),
  "closes the session": ({ session }) => session.close(),
  "reuses the session's place": ({ pool, session }) => (
    session.close(),
    pool.session({ label: "heir" })
  ),
  "adopts a resource": ({ session }) => session.use({ dispose() {} }),
  compacts: ({ pool }) => pool.compact(),
  "disposes of the pool": ({ pool }) => pool.dispose(),
};

function scene() {
  const pool = createPool({ compact: true });
  const session = pool.session();
  const hole = filled(pool.root, 4096, 0);
  const [kept, tensor] = [filled(pool.root, 256, 7), filled(session, 256, 8)];
  hole.release();
  return {
    pool,
    session,
    kept,
    tensor,
    region: session.region(4096),
    binding: session.bind(planOf(256)),
  };
}

/** Runs `call`, which may fail with the intruder's error or a typed one, and checks the pool. */
async function assertSurvives({ pool, session, kept }, name, call) {
  try {
    const result = await call();
    for (const rental of [result].flat()) {
      if (rental?.dtype && !rental.released)
        assert.equal(rental.data.byteLength, rental.byteLength);
    }
  } catch (error) {
    assert.ok(
      error.message === "mine" || error.name === "TensorHeapError",
      `${name}: ${error.stack}`,
    );
  }
  if (pool.root.closed) return void fails("POOL_DISPOSED", () => pool.stats());
  session.close();
  assertAll(kept.data, 7);
  kept.release();
  assertEmpty(pool);
  assertWorks(pool);
  pool.dispose();
}

test("a resource's dispose() may throw or call back into the pool", async () => {
  for (const [name, intrude] of Object.entries(INTRUSIONS)) {
    for (const end of [({ session }) => session.close(), ({ pool }) => pool.dispose()]) {
      const state = scene();
      const disposed = [];
      state.session.use({ dispose: () => disposed.push("older") });
      state.session.use({ dispose: () => (disposed.push("intruder"), intrude(state)) });
      await assertSurvives(state, name, () => end(state));
      assert.deepEqual([disposed, state.tensor.released], [["intruder", "older"], true], name);
    }
  }
});

/** Each passes the API a value that runs `trap` when it is read. */
const CALLS = [
  ...Object.values(RENTALS).map(
    (rent) =>
      ({ session }, trap) =>
        rent(session, 64, trap({}, "label", "x")),
  ),
  ({ session }, trap) => session.empty("uint8", trap([], 0, 64)),
  ({ session }, trap) => session.zeros("uint8", trap([], 0, 64)),
  ({ session, tensor }, trap) => session.from(tensor.data, trap([], 0, 256)),
  ({ session, kept }, trap) => {
    const copy = session.from(kept.data, undefined, trap({}, "guard", true));
    assertAll(copy.data, 7);
  },
  ({ session }, trap) => session.contiguous(trap([], 0, { dtype: "uint8", shape: [64] })),
  ({ session }, trap) => session.contiguous([trap({ shape: [64] }, "dtype", "uint8")]),
  ({ session }, trap) => session.bind(trap(planOf(64), "size", 64)),
  ({ session }, trap) => session.bind({ ...planOf(64), offsets: trap([], 0, 0) }),
  ({ session }, trap) => session.acquire(64, trap({}, "signal", undefined)),
  ({ session }, trap) => session.acquire(trap(planOf(64), "size", 64)),
  ({ session }, trap) => void session.use(trap({}, "dispose", () => {})),
  ({ tensor }, trap) => tensor.view("uint8", trap([], 0, 256)).data.fill(9),
  ({ tensor }, trap) => tensor.resize(trap([], 0, 9000)),
  ({ region }, trap) => region.dynamic("uint8", trap([], 0, 64)),
  ({ region }, trap) => region.static("uint8", [64], trap({}, "guard", true)),
  ({ binding }, trap) => binding.get(0, "uint8", trap([], 0, 64)),
  ({ pool }, trap) => pool.session(trap({}, "label", "x")).close(),
  ({ pool }, trap) => pool.run((session) => (session.malloc(1), trap({}, "then", undefined))),
  ({ pool }, trap) => pool.record(trap({}, "maxBytes", 1000)).stop(),
];

for (const [name, intrude] of Object.entries(INTRUSIONS)) {
  test(`a getter in any argument ${name}`, async () => {
    for (const call of CALLS) {
      const state = scene();
      let reads = 0;
      const trap = (object, key, value) =>
        Object.defineProperty(object, key, {
          enumerable: true,
          get: () => (reads++ || intrude(state), value),
        });
      await assertSurvives(state, String(call), () => call(state, trap));
      assert.ok(reads > 0, String(call));
    }
  });
}

test("a dimension that changes between reads cannot outgrow its block", () => {
  const { root } = createPool();
  let size = 0;
  const tensor = root.empty("uint8", Object.defineProperty([], 0, { get: () => (size += 64) }));
  assert.deepEqual(
    [tensor.shape, tensor.data.length],
    [[root.stats().liveBytes], root.stats().liveBytes],
  );
});

test("garbage over the whole tensor memory changes no decision of the pool", () => {
  const transcript = (options, scribble) => {
    const pool = createPool(options);
    const sessions = [pool.session(), pool.session()];
    const rents = Object.values(RENTALS);
    const snapshots = Array.from({ length: 60 }, (_, n) => {
      const rental = rents[n % rents.length](sessions[n % 2], (n * 997) % 9000);
      if (scribble) new Uint32Array(pool.memory.buffer).fill([0, -1, 64, 0x9e3779b9][n % 4]);
      if (n % 3 === 0) (rental.release ?? (() => pool.free(rental))).call(rental);
      return pool.snapshot();
    });
    for (const session of sessions) session.close();
    assertEmpty(pool);
    assertWorks(pool);
    return snapshots;
  };
  for (const options of [{ heapBase: 0 }, { compact: true }]) {
    assert.deepEqual(transcript(options, true), transcript(options, false));
  }
});

test("garbage in a debug pool is GUARD_CORRUPTED, and all is released", () => {
  const pool = createPool({ debug: true });
  const session = pool.session();
  for (const rent of Object.values(RENTALS)) rent(session, 1000).static?.("uint8", [1]);
  new Uint8Array(pool.memory.buffer).fill(1);
  fails("GUARD_CORRUPTED", () => session.close());
  assertEmpty(pool);
  assertWorks(pool);
});
