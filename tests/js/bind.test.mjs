import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool, plan, planGraph } from "tensorheap";
import {
  assertAll,
  assertDisjoint,
  assertEmpty,
  fails,
  filled,
  KIB,
  MIB,
  planOf,
  refuses,
} from "../support/pools.mjs";

const CHAIN = [
  { id: "a", lower: 0, upper: 2, size: 1000 },
  { id: "b", lower: 1, upper: 3, size: 4096 },
  { id: "c", lower: 2, upper: 4, size: 24 },
  { id: "none", lower: 0, upper: 4, size: 0 },
];

/** A full pool but for holes of these sizes, and the tensors between them. */
function poolWithHoles(...sizes) {
  const pool = createPool({ maxBytes: sizes.reduce((sum, bytes) => sum + bytes + 64, 0) });
  const pairs = sizes.map((bytes) => [pool.root.malloc(bytes), filled(pool.root, 64, 9)]);
  for (const [ptr] of pairs) pool.free(ptr);
  return { pool, walls: pairs.map(([, wall]) => wall) };
}

test("a binding is one block, with each buffer at its planned offset", () => {
  for (const debug of [false, true]) {
    const pool = createPool({ debug });
    const stored = JSON.parse(JSON.stringify(plan(CHAIN)));
    const binding = pool.root.bind(stored);
    const bases = [0, 1, 2].map((n) => binding.get(CHAIN[n].id).ptr - stored.offsets[n]);
    assert.equal(new Set(bases).size, 1);
    assert.deepEqual([pool.stats().liveBytes, pool.stats().liveCount], [stored.size, 1]);
    for (const { id } of CHAIN) binding.get(id).data.fill(1);
    binding.release();
    assertEmpty(pool);
  }
});

test("get gives uint8 over the whole buffer, or a dtype and shape that fit", () => {
  const pool = createPool();
  const binding = pool.root.bind(plan(CHAIN));
  const described = ({ dtype, shape }) => [dtype, shape];
  assert.deepEqual(described(binding.get("a")), ["uint8", [1000]]);
  assert.deepEqual(described(binding.get("a", "float32")), ["float32", [250]]);
  assert.deepEqual(described(binding.get("b", "int16", [2, 3])), ["int16", [2, 3]]);
  assert.equal(binding.get("none").data.length, 0);
  for (const args of [
    ["z"],
    [0],
    ["toString"],
    ["a", "float32", [251]],
    ["a", "real"],
    ["a", "uint8", [-1]],
  ]) {
    refuses(pool, "INVALID_ARGUMENT", () => binding.get(...args));
  }
  assert.equal(pool.root.bind(plan([{ lower: 0, upper: 1, size: 5 }])).get(0).byteLength, 5);
});

test("maxBytes: plan.size is enough, at any alignment and again after a release", () => {
  for (const alignment of [64, 256, 4096, 65_536]) {
    const planned = plan(CHAIN, { alignment });
    const pool = createPool({ maxBytes: planned.size });
    for (let round = 0; round < 2; round++) {
      pool.run((s) => assert.equal(s.bind(planned).get("b").ptr % alignment, 0), {
        maxBytes: planned.size,
      });
    }
  }
  for (const nothing of [plan([]), planOf(0, 0)]) createPool().root.bind(nothing).release();
});

test("a buffer's own alignment holds in memory", () => {
  const binding = createPool().root.bind(
    plan([...CHAIN, { id: "page", lower: 0, upper: 4, size: 8, alignment: 4096 }]),
  );
  assert.equal(binding.get("page").ptr % 4096, 0);
});

test("with no room for one block, the pieces go to separate holes", () => {
  const { pool, walls } = poolWithHoles(4 * KIB, 16 * KIB, 8 * KIB);
  const binding = pool.root.bind(planOf(8 * KIB, 4 * KIB - 1, 0, 16 * KIB), { label: "graph" });
  const tensors = [0, 1, 2, 3].map((id) => binding.get(id));
  assertDisjoint([...tensors, ...walls]);
  for (const { data } of tensors) data.fill(1);
  for (const wall of walls) assertAll(wall.data, 9);
  assert.deepEqual([pool.stats().liveCount, pool.stats().liveBytes], [4, 28 * KIB + 192]);
  assert.equal(pool.leaks()[0].bytes, 28 * KIB);
  for (const rental of [binding, ...walls]) rental.release();
  assertEmpty(pool);
});

test("if a piece finds no hole, the binding is rolled back", () => {
  const { pool } = poolWithHoles(8 * KIB, 8 * KIB, 8 * KIB);
  const before = pool.snapshot().blocks;
  const tooMany = planOf(5 * KIB, 5 * KIB, 5 * KIB, 5 * KIB);
  assert.equal(
    refuses(pool, "OUT_OF_MEMORY", () => pool.root.bind(tooMany)).requestedBytes,
    20 * KIB,
  );
  assert.deepEqual(pool.snapshot().blocks, before);
  refuses(pool, "OUT_OF_MEMORY", () =>
    pool.session({ maxBytes: 9 * KIB }).bind(planOf(5 * KIB, 5 * KIB)),
  );
});

test("no piece ends inside a buffer or a contiguous list", () => {
  const { pool } = poolWithHoles(4 * KIB, 4 * KIB);
  const halves = planOf(4 * KIB, 4 * KIB);
  const straddled = {
    ...halves,
    offsets: [...halves.offsets, 3 * KIB],
    buffers: [...halves.buffers, { id: 2, lower: 1, upper: 2, size: 2 * KIB }],
  };
  const tensors = ["q", "k"].map((id) => ({ id, dtype: "uint8", shape: [4 * KIB] }));
  const graph = { tensors, ops: [], inputs: ["q", "k"], outputs: ["q", "k"] };
  for (const whole of [straddled, planGraph({ ...graph, contiguous: [["q", "k"]] })]) {
    refuses(pool, "OUT_OF_MEMORY", () => pool.root.bind(JSON.parse(JSON.stringify(whole))));
  }
  pool.root.bind(planGraph(graph));
});

test("overlaps, unknown versions and malformed plans are refused, also after a good bind", () => {
  const pool = createPool();
  for (const spoil of [
    (p) => (p.version = 3),
    (p) => delete p.version,
    (p) => (p.offsets[1] = 0),
    (p) => (p.offsets[1] = 129),
    (p) => (p.offsets[0] = -64),
    (p) => p.offsets.pop(),
    (p) => (p.size = 128),
    (p) => (p.size = NaN),
    (p) => (p.buffers[0].size = 129),
    (p) => (p.buffers[1].id = 0),
    (p) => (p.buffers = null),
    (p) => (p.alignment = 0),
  ]) {
    const edited = planOf(128, 64);
    const binding = pool.root.bind(edited);
    spoil(edited);
    refuses(pool, "INVALID_ARGUMENT", () => pool.root.bind(edited));
    assert.equal(binding.get(1).ptr - binding.get(0).ptr, 128);
  }
  for (const value of [undefined, null, 64, "{}", [], {}]) {
    refuses(pool, "INVALID_ARGUMENT", () => pool.root.bind(value));
  }
});

test("asking again gives what is asked for now, until the binding ends", () => {
  const binding = createPool().root.bind(plan([{ id: "a", lower: 0, upper: 1, size: 64 }]));
  const shape = [2, 8];
  const first = binding.get("a", "float32", shape);
  assert.equal(binding.get("a", "float32", [2, 8]).ptr, first.ptr);
  shape[1] = 4;
  assert.deepEqual(
    [binding.get("a", "float32", shape).shape, first.shape],
    [
      [2, 4],
      [2, 8],
    ],
  );
  assert.equal(binding.get("a", "int32", shape).dtype, "int32");
  assert.deepEqual([binding.get("a", "int32").shape, binding.get("a").shape], [[16], [64]]);
  fails("INVALID_ARGUMENT", () => binding.get("a", "uint8", null));
  binding.release();
  fails("USE_AFTER_RELEASE", () => binding.get("a"));
});

test("tensors borrow from their binding, which is moved and released whole", () => {
  const pool = createPool();
  const binding = pool.run((session) => session.bind(planOf(64, 64)).moveTo(pool.root));
  const tensor = binding.get(1);
  for (const call of [
    () => tensor.retain(),
    () => tensor.release(),
    () => tensor.setRefCount(1),
    () => tensor.moveTo(pool.root),
    () => tensor.resize([1]),
  ]) {
    refuses(pool, "INVALID_ARGUMENT", call);
  }
  tensor.data.fill(1);
  pool.root.malloc(2 * MIB);
  assertAll(tensor.data, 1);
  binding.release();
  for (const call of [() => tensor.data, () => binding.get(0), () => binding.release()]) {
    fails("USE_AFTER_RELEASE", call);
  }
  binding[Symbol.dispose]();
  pool.root.bind(planOf(64))[Symbol.dispose]();
  assert.equal(pool.stats().liveCount, 1);
});

test("a binding in several holes counts only its pieces, each in its own block", () => {
  const pool = createPool({ maxBytes: 12 * KIB });
  const [below, , above] = [0, 1, 2].map(() => pool.root.empty("uint8", [4 * KIB]));
  for (const hole of [below, above]) hole.release();
  const recording = pool.record();
  const spread = { ...planOf(4096, 4000), size: 64 * KIB, offsets: [0, 60 * KIB], optimal: false };
  const binding = pool.root.bind(spread, { label: "step" });
  const { blocks, stats } = pool.snapshot();
  assert.deepEqual(
    blocks.map(({ bytes, state }) => bytes ?? state),
    [4096, 4096, 4032, "free"],
  );
  assert.deepEqual([stats.liveBytes, stats.liveCount], [4096 + 8128, 2]);
  assert.deepEqual(pool.leaks()[0], { session: 0, label: "step", count: 1, bytes: 8128 });
  assert.match(recording.stop(), /^a 1 8128 0$/m);
  binding.release();
  assert.equal(pool.stats().liveBytes, 4096);
});
