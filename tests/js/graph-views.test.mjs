import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { createPool, plan, planGraph } from "tensorheap";

const invalid = (message) => ({ code: "INVALID_ARGUMENT", message });
/** A tensor is a number of floats, or that with its other fields. Ids are single letters. */
const graph = (tensors, ops, outputs, rest) => ({
  tensors: Object.entries(tensors).map(([id, tensor]) => {
    const [length, fields] = [tensor].flat();
    return { id, dtype: "float32", shape: [length], ...fields };
  }),
  ops,
  inputs: ["x"],
  outputs: [...outputs],
  ...rest,
});
const view = (length, viewOf, at = 0) => [length, { viewOf, byteOffset: 4 * at }];
const op = (inputs, outputs, rest) => ({ inputs: [...inputs], outputs: [...outputs], ...rest });
const pairs = (texts) => texts.split(" ").map((text) => [...text]);
const must = (inputs, output) => op(inputs, output, { inPlace: [[output, inputs[0]]] });
const may = (inputs, output) =>
  op(inputs, output, { mayInPlace: [...inputs].map((input) => [output, input]) });

/** Binds a copy of the plan, and gives each buffer's address. */
function addresses(made) {
  const binding = createPool({ maxBytes: made.size }).root.bind(JSON.parse(JSON.stringify(made)));
  const inside = made.buffers.filter(({ external }) => !external);
  return Object.fromEntries(inside.map(({ id }) => [id, binding.get(id).ptr]));
}

test("views chain, need no op, and keep their source's bytes", () => {
  const tensors = { x: 64, s: view(32, "x", 3), t: view(8, "s", 2), a: 64, b: 64, y: 16 };
  const made = planGraph(
    graph(tensors, [op("x", "s"), op("x", "a"), op("a", "b"), op("tb", "y")], "y"),
  );
  const { x, s, t } = addresses(made);
  assert.deepEqual([made.version, made.size, s - x, t - x], [2, 3 * 256, 12, 20]);
  assert.deepEqual(made.buffers[0], { id: "x", lower: 0, upper: 4, size: 256 });
  assert.deepEqual(made.buffers[2], {
    id: "t",
    lower: 3,
    upper: 4,
    size: 32,
    viewOf: "x",
    byteOffset: 20,
  });
  assert.equal(plan(made.buffers).size, made.size);
});

test("parts are made inside their whole, with or without an op that joins them", () => {
  const tensors = { x: 16, w: 32, p: view(5, "w"), q: view(27, "w", 5), y: 16 };
  for (const join of [[], [op("pq", "w")]]) {
    const made = planGraph(
      graph(tensors, [op("x", "p"), op("x", "q"), ...join, op("wp", "y")], "y"),
    );
    const { w, p, q } = addresses(made);
    assert.deepEqual([made.size, p - w, q - w, made.buffers[1].lower], [192, 0, 20, 0]);
  }
  assert.equal(planGraph(graph(tensors, [op("x", "wpq"), op("pq", "y")], "y")).size, 192);
});

test("an optional pair is taken exactly where it is safe", () => {
  const halves = { x: 32, l: view(16, "x"), r: view(16, "x", 16), a: 16, b: 16 };
  const parts = { x: 16, w: 32, p: view(16, "w"), q: view(16, "w", 16), a: 16, b: 16 };
  const plain = { x: 16, a: 16, b: 16, c: 64 };
  const cases = [
    [plain, [may("x", "a"), may("a", "b"), may("b", "c")], "c", "ax ba cb"],
    [plain, [may("x", "a"), may("xa", "b")], "b", "bx"],
    [plain, [may("x", "a"), may("xa", "b")], "xb", "ba"],
    [{ ...plain, x: [16, { lifelong: true }] }, [may("x", "a")], "a"],
    [{ ...plain, x: [16, { external: true }] }, [may("x", "a")], "a"],
    [{ ...plain, v: view(16, "x") }, [op("x", "v"), may("v", "a"), may("a", "b")], "b", "av ba"],
    [{ ...plain, v: view(4, "x") }, [may("x", "a"), op("va", "b")], "b"],
    [{ ...plain, v: view(4, "x") }, [may("xv", "a")], "a"],
    [halves, [may("r", "a"), may("l", "b")], "ab", "ar bl"],
    [halves, [may("r", "a")], "ax"],
    [{ ...halves, a: 17 }, [may("l", "a")], "ar"],
    // The output would lose the plan's alignment.
    [{ ...halves, r: view(16, "x", 15) }, [may("r", "a")], "a"],
    [parts, [op("x", "p"), op("x", "a"), may("a", "b"), may("b", "q")], "w", "ba qb"],
    [{ ...parts, a: 32 }, [op("x", "q"), op("x", "a"), may("a", "p")], "w"],
    [plain, [op("x", "ab"), may("a", "c")], "bc", undefined, { contiguous: pairs("ab") }],
    [plain, [op("x", "ab"), may("b", "c")], "ac", "cb", { contiguous: pairs("ab") }],
  ];
  for (const [tensors, ops, outputs, taken, rest] of cases) {
    const made = planGraph(graph(tensors, ops, outputs, rest));
    assert.deepEqual(made.takenInPlace, taken ? pairs(taken) : [], JSON.stringify(ops));
    const at = addresses(made);
    for (const [output, input] of made.takenInPlace) assert.equal(at[output], at[input]);
  }
});

test("a required pair wins over an optional one, and may leave the plan's alignment", () => {
  const tensors = { x: 32, l: view(3, "x"), r: view(3, "x", 3), a: 3, b: 3 };
  const both = op("r", "ab", { mayInPlace: pairs("ar"), inPlace: pairs("br") });
  const made = planGraph(graph(tensors, [both], "lab"));
  const { x, b } = addresses(made);
  assert.deepEqual([b - x, made.takenInPlace], [12, []]);
});

test("an external tensor and its views take no room, and a binding does not have them", () => {
  const tensors = { x: 16, w: [2 ** 40, { external: true }], v: view(16, "w", 16), y: 16 };
  const made = planGraph(graph(tensors, [op("w", "v"), op("xvw", "y")], "y"));
  assert.deepEqual([made.size, made.lowerBound, made.offsets.length], [128, 128, 4]);
  const binding = createPool().root.bind(made);
  for (const id of "wv") assert.throws(() => binding.get(id), invalid(/"[wv]" is external/));
});

test("named dimensions are bound by dims, in shapes and in offsets", () => {
  const named = graph({ x: "seq", y: [0, { shape: [2, "seq"] }] }, [op("x", "y")], "y");
  const made = planGraph(named, { dims: { seq: 48, unused: 0 } });
  assert.deepEqual(made, planGraph(graph({ x: 48, y: 96 }, [op("x", "y")], "y")));
  assert.equal(made.version, 1);
  named.tensors.push({
    id: "v",
    dtype: "float32",
    shape: ["seq"],
    viewOf: "y",
    byteOffset: ["seq", 4],
  });
  assert.equal(planGraph(named, { dims: { seq: 5 } }).buffers[2].byteOffset, 20);

  assert.throws(() => planGraph(named), invalid(/^tensor "x": the dimension "seq" has no value/));
  assert.throws(
    () => planGraph(graph({ x: "toString" }, [], ""), { dims: {} }),
    /"toString" has no/,
  );
  for (const seq of [-1, 1.5, "8", NaN, null]) {
    assert.throws(() => planGraph(named, { dims: { seq } }), invalid(/^dims\["seq"\] must be/));
  }
  for (const dims of [null, 5, [5], new Map([["seq", 5]])]) {
    assert.throws(() => planGraph(named, { dims }), invalid(/^dims must be/));
  }
  assert.throws(() => plan([], { dims: {} }), invalid(/"dims" is not an option/));
});

test("packed and 8-bit floats have their sizes", () => {
  const tensors = ["int4", "uint4", "float8e4m3fn"].map((id) => ({ id, dtype: id, shape: [3, 3] }));
  const { buffers } = planGraph({ tensors, ops: [], inputs: [], outputs: [] });
  assert.deepEqual(
    buffers.map(({ size }) => size),
    [5, 5, 9],
  );
});

test("what cannot be planned is refused, with the tensors named", () => {
  const whole = { w: 32, p: view(16, "w"), q: view(16, "w", 16) };
  const cases = [
    [{ v: view(16, "x", 1) }, [], /^tensor "v" is a view that ends past .* "x"/],
    [{ v: view(8, "x"), u: view(8, "v", 1) }, [], /^tensor "u" is a view that ends past .* "v"/],
    [{ v: view(4, "v") }, [], /^tensor "v" is a view of "v".* cycle/],
    [{ v: view(4, "u"), u: view(4, "v") }, [], /^tensor "u" is a view of "v".* cycle/],
    [{ v: view(4, "z") }, [], /^tensor "v": viewOf must be a known id; got "z"/],
    [{ v: view(4, "x", 0.5) }, [], /^tensor "v" would start at an offset in "x" that is not/],
    [{ v: view(4, "x", -1) }, [], /^tensor "v": byteOffset must be a whole number/],
    [{ v: [4, { viewOf: "x", byteOffset: [] }] }, [], /^tensor "v": the number of/],
    [{ v: [4, { byteOffset: 8 }] }, [], /^tensor "v": it has a byteOffset, but no viewOf/],
    [{ v: [4, { viewOf: "x", external: true }] }, [], /^tensor "v" is external.* "x"/],
    [{ v: [4, { external: 1 }] }, [], /^tensor "v": external must be true or false/],
    [
      { v: [16, { external: true }] },
      [must("v", "a")],
      /^op 0: tensor "v" is lifelong or external/,
    ],
    [{ v: view(4, "a") }, [op("v", "b")], /^op 0: tensor "v" is read before it is made/],
    [{ v: view(4, "x") }, [op("v", "a"), op("x", "v")], /^op 0: tensor "v" is read before/],
    [whole, [op("x", "p"), op("w", "a"), op("x", "q")], /^op 1: tensor "w" is read before/],
    [
      { v: view(4, "x") },
      [must("x", "a"), op("v", "b")],
      /^op 0: tensor "x" is overwritten .* "v"/,
    ],
    [
      { v: view(4, "x") },
      [must("v", "a"), op("x", "b")],
      /^op 0: tensor "v" is overwritten .* "x"/,
    ],
    [{ v: view(4, "x") }, [op("", "v"), op("x", "b")], /^op 0: tensor "v" is written over .* "x"/],
    [{ v: view(4, "x") }, [op("x", "a", { workspaces: ["v"] })], /"v" is written over .* "x"/],
    [
      { ...whole, q: view(16, "w", 8) },
      [op("x", "p"), op("x", "q"), op("p", "a")],
      /^op 1: tensor "q" is written over .* "p"/,
    ],
    [{ ...whole, a: 32 }, [op("x", "qa"), must("a", "p")], /^op 1: tensor "a" cannot lie .* "q"/],
    [whole, [op("x", "p"), must("p", "q")], /^op 1: tensor "q" cannot take the offset of "p"/],
    [
      {},
      [op("x", "a", { mayInPlace: pairs("xa") })],
      /^op 0: tensor "x" is misplaced in mayInPlace/,
    ],
    [{}, [op("x", "a", { mayInPlace: ["a", "x"] })], /^op 0: mayInPlace must be \[output, input\]/],
    [{ v: view(4, "x") }, [], /"v" cannot lie where its contiguous/, { contiguous: pairs("av") }],
  ];
  for (const [tensors, ops, message, rest] of cases) {
    const refused = graph({ x: 16, a: 16, b: 16, ...tensors }, ops, "", rest);
    assert.throws(() => planGraph(refused), invalid(message), String(message));
  }
});

test("no field that would change a plan is ignored", () => {
  const planWith = (tensor, step, rest) =>
    planGraph(graph({ x: 16, y: [16, tensor] }, [op("x", "y", step)], "y", rest));
  for (const key of [
    "aliasOf",
    "offset",
    "lower",
    "upper",
    "view_of",
    "viewof",
    "External",
    "inPlace",
  ]) {
    assert.throws(
      () => planWith({ [key]: 0 }),
      invalid(new RegExp(`^tensors\\[1\\] has "${key}"`)),
    );
  }
  assert.throws(() => planWith({ size: 4096 }), invalid(/^tensor "y": size must be left out/));
  assert.throws(() => planWith({}, { may_in_place: [] }), invalid(/write mayInPlace/));
  assert.throws(() => planWith({}, {}, { dims: {} }), invalid(/"dims": that is an option/));
  assert.throws(() => plan([{ lower: 0, upper: 1, size: 1, lifelong: true }]), invalid(/lifelong/));
  for (const size of [16, 64]) assert.equal(planWith({ size, aliasOf: undefined }).size, 128);
});

test("long chains of views and of pairs, and wide splits, take no quadratic time", () => {
  const count = 30_000;
  const tensors = [{ id: "x", dtype: "uint8", shape: [64 * count] }];
  const ops = [];
  for (let index = 0; index < count; index++) {
    const [rest, head, out] = ["rest", "head", "out"].map((name) => name + index);
    const viewOf = index === 0 ? "x" : `rest${index - 1}`;
    tensors.push(
      { id: rest, dtype: "uint8", shape: [64 * (count - index - 1)], viewOf, byteOffset: 64 },
      { id: head, dtype: "uint8", shape: [64], viewOf },
      { id: out, dtype: "uint8", shape: [64] },
    );
    ops.push({ inputs: [head, rest], outputs: [out], mayInPlace: [[out, head]] });
  }
  const made = planGraph({ tensors: tensors.reverse(), ops, inputs: ["x"], outputs: [] });
  assert.deepEqual([made.size, made.takenInPlace.length], [64 * count, count]);
});

const sample = () => JSON.parse(readFileSync(new URL("../samples/plan-v2.json", import.meta.url)));

test("a stored version-2 plan binds", () => {
  const at = addresses(sample());
  const ids = ["query", "key", "scaled", "scores", "probabilities"];
  assert.deepEqual(
    ids.map((id) => at[id] - at.projected),
    [0, 256, 256, 512, 512],
  );
});

test("a stored view or external buffer is verified, also after a change", () => {
  const { root } = createPool();
  const key = (p) => p.buffers.find(({ id }) => id === "key");
  const changes = [
    (p) => (p.offsets[p.buffers.indexOf(key(p))] += 4),
    (p) => (key(p).byteOffset = 0),
    (p) => (key(p).size += 1),
    (p) => (key(p).upper += 9),
    (p) => (key(p).viewOf = "query"),
    (p) => (key(p).viewOf = "key"),
    (p) => delete key(p).viewOf,
    (p) => (key(p).external = true),
    (p) => (p.version = 1),
  ];
  for (const change of changes) {
    const stored = sample();
    root.bind(stored).release();
    change(stored);
    assert.throws(() => root.bind(stored), invalid(/"key" is not a valid view|has version 2/));
  }
});
