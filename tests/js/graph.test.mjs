import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { createPool, planGraph } from "tensorheap";
import { ROOT } from "../support/toolchain.mjs";

const bytes = (sizes) =>
  Object.entries(sizes).map(([id, size]) => ({ id, dtype: "uint8", shape: [size] }));
const op = (inputs, outputs, rest) => ({ inputs: [...inputs], outputs: [...outputs], ...rest });
const graph = (sizes, ops, outputs, rest) => ({
  tensors: bytes(sizes),
  ops,
  inputs: ["a"],
  outputs: [...outputs],
  ...rest,
});
const offsetsOf = (plan) => Object.fromEntries(plan.buffers.map((b, i) => [b.id, plan.offsets[i]]));

test("scenario: a graph that changes between runs gets a plan of its own", () => {
  const changing = graph({ a: 4096, b: 4096, c: 4096 }, [op("a", "b"), op("b", "c")], "c");
  const pool = createPool();
  const distinct = (plan) =>
    pool.run((session) => {
      const binding = session.bind(plan);
      return new Set([..."abc"].map((id) => binding.get(id).ptr)).size;
    });
  const first = planGraph(changing);
  assert.deepEqual([first.size, distinct(first)], [8192, 2]);
  changing.ops[1].inputs.push("a");
  const second = planGraph(changing);
  assert.deepEqual([second.size, distinct(second)], [12288, 3]);
});

test("scenario: a smaller output replaces a larger input in place", () => {
  const ops = [op("a", "b", { inPlace: [["b", "a"]] }), op("b", "c")];
  const plan = planGraph(graph({ a: 1000, b: 900, c: 100 }, ops, "c"));
  const { a, b, c } = offsetsOf(plan);
  assert.ok(a === b && b % 64 === 0 && c % 64 === 0);
  assert.ok(c >= b + 960 || c + 100 <= b);
  assert.deepEqual([plan.size, plan.optimal, plan.buffers[1].aliasOf], [1088, true, "a"]);
});

test("scenario: a pool of exactly the reported size runs the graph", () => {
  const ops = [op("a", "b", { workspaces: ["w"] })];
  const plan = planGraph(graph({ a: 4096, b: 4096, w: 10_000 }, ops, "b"));
  assert.equal(plan.size, 4096 + 4096 + 10_048);
  const binding = createPool({ maxBytes: plan.size }).root.bind(plan);
  const tensors = [..."abw"].map((id) => binding.get(id));
  tensors.forEach(({ data }, index) => data.fill(index + 1));
  tensors.forEach(({ data }, index) => assert.ok(data.every((byte) => byte === index + 1)));
});

test("scenario: a plan that does not fit the pool is an error that changes nothing", () => {
  const MiB = 2 ** 20;
  const pool = createPool({ maxBytes: 16 * MiB });
  pool.root.empty("uint8", [10 * MiB]);
  const before = pool.stats();
  const planOf = (size) => planGraph(graph({ a: size / 2, b: size / 2 }, [op("a", "b")], "b"));
  assert.throws(() => pool.root.bind(planOf(8 * MiB)), {
    code: "OUT_OF_MEMORY",
    requestedBytes: 8 * MiB,
    liveBytes: 10 * MiB,
    maxBytes: 16 * MiB,
  });
  assert.equal(pool.stats().usedBytes, before.usedBytes);
  assert.equal(pool.root.bind(planOf(MiB)).get("b").byteLength, MiB / 2);
});

test("lifetimes follow the ops, the graph's own lists and lifelong tensors", () => {
  const ops = [op("ak", "b", { workspaces: ["w"] }), op("b", "c"), op("b", "d")];
  const described = graph({ a: 1, b: 1, c: 1, d: 1, w: 1, unused: 1 }, ops, "c");
  described.tensors.push({ id: "k", dtype: "float32", shape: [2, 3], lifelong: true });
  assert.deepEqual(
    planGraph(described).buffers.map(
      ({ id, lower, upper, size }) => `${id} ${lower}-${upper} ${size}`,
    ),
    ["a 0-1 1", "b 0-3 1", "c 1-3 1", "d 2-3 1", "w 0-1 1", "unused 0-0 1", "k 0-3 24"],
  );
});

test("in-place sets are transitive, lists keep their order, and both survive JSON", () => {
  const ops = [
    op("a", "b", { inPlace: [["b", "a"]] }),
    op("b", "c", { inPlace: [["c", "b"]] }),
    op("c", "de"),
  ];
  const sizes = { a: 256, b: 256, c: 256, d: 10, e: 100 };
  const plan = planGraph(graph(sizes, ops, "de", { contiguous: [["e", "c", "d"]] }));
  assert.deepEqual(offsetsOf(plan), { e: 0, a: 128, b: 128, c: 128, d: 384 });
  const stored = JSON.parse(JSON.stringify(plan));
  assert.deepEqual(stored, plan);
  const binding = createPool().root.bind(stored);
  assert.equal(binding.get("d").ptr - binding.get("e").ptr, 384);
});

test("a plan binds in separate holes, unless a contiguous list holds it together", () => {
  const pool = createPool({ maxBytes: 3 * 4096 });
  const blocks = [0, 1, 2].map(() => pool.root.empty("uint8", [4096]));
  blocks[0].release();
  blocks[2].release();
  const pair = (rest) => planGraph(graph({ a: 4096, b: 4096 }, [op("a", "b")], "b", rest));
  assert.throws(() => pool.root.bind(pair({ contiguous: [["a", "b"]] })), {
    code: "OUT_OF_MEMORY",
  });
  const binding = pool.root.bind(pair());
  assert.equal(Math.abs(binding.get("a").ptr - binding.get("b").ptr), 8192);
});

test("errors name the op and the tensor", () => {
  const inPlace = op("a", "b", { inPlace: [["b", "a"]] });
  const cases = [
    [[op("a", "b"), op("c", "")], /^op 1: tensor "c" is read before it is made/],
    [[op("a", "b"), op("x", "c")], /^op 1: inputs: unknown tensor "x"/],
    [[op("a", "b"), op("a", "b")], /^op 1: tensor "b" is made twice/],
    [[op("a", "b", { workspaces: ["b"] })], /^op 0: tensor "b" is a workspace/],
    [[inPlace, op("a", "c")], /^op 0: tensor "a" is overwritten in place, but is read later/],
    [[op("a", "b", { inPlace: [["a", "b"]] })], /^op 0: tensor "a" is misplaced in inPlace/],
    [[op("a", "b", { inPlace: ["b", "a"] })], /^op 0: inPlace must be \[output, input\] pairs/],
    [[op("a", "c")], /^the graph's outputs: tensor "b" is read before it is made/],
    [[op("a", "b")], /contiguous\[0\] must be a known id; got "x"/, { contiguous: [["x"]] }],
    [[op("a", "b")], /listed only once; got "a"/, { contiguous: [["a", "b"], ["a"]] }],
    [[inPlace], /cannot lie where its contiguous list puts it/, { contiguous: [["a", "b"]] }],
    [[], /^tensor "a": shape\[0\]/, { tensors: bytes({ a: -1 }) }],
    [[], /^tensor "a": dtype/, { tensors: [{ id: "a", dtype: "f32", shape: [] }] }],
    [
      [inPlace],
      /^op 0: tensor "a" is lifelong/,
      { tensors: bytes({ a: 1, b: 1 }).map((t) => ({ ...t, lifelong: t.id === "a" })) },
    ],
  ];
  for (const [ops, message, rest] of cases) {
    assert.throws(() => planGraph(graph({ a: 64, b: 64, c: 64 }, ops, "b", rest)), {
      code: "INVALID_ARGUMENT",
      message,
    });
  }
});

test("the example network gives the same output from a plan as from separate rentals", () => {
  const args = ["--import", "tsx", "examples/planned-network/main.ts"];
  const output = execFileSync(process.execPath, args, { cwd: ROOT, encoding: "utf8" });
  assert.match(output, /512 outputs of 12 kernels are identical/);
  const [planned, bound, separate] = output.match(/\d+(?= B)/g).map(Number);
  assert.ok(planned === bound && planned < separate / 2, output);
});

test("a slip for one of our fields is refused, and the caller's own fields are not", () => {
  const tensors = ["x", "y", "scratch"].map((id) => ({ id, dtype: "uint8", shape: [64] }));
  const graph = (op, extra) => ({
    tensors: tensors.map((tensor) => ({ ...tensor, ...extra })),
    ops: [{ inputs: ["x"], outputs: ["y"], ...op }],
    inputs: ["x"],
    outputs: ["y"],
  });
  assert.throws(() => planGraph(graph({ workspace: ["scratch"] })), /op 0 .*write workspaces/);
  assert.throws(() => planGraph(graph({}, { alignment: 4096 })), /one alignment/);
  assert.throws(() => planGraph(graph({}), { timeout: 5 }), /"timeout" is not an option/);
  assert.equal(planGraph(graph({ name: "relu" }, { name: "t" })).size, 128);
});
