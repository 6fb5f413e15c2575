// Graphs that are really run, and the real MiniLM's.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { createPool, planGraph } from "tensorheap";

const WIDTH = 3;

const map = (f) => (inputs, out) => out.forEach((_, i) => (out[i] = f(...inputs.map((x) => x[i]))));

/** Each takes its inputs' elements and its output's. One that copies is what a view spares. */
const KERNELS = {
  add: map((a, b) => a + b),
  multiply: map((a, b) => a * b),
  tanh: map(Math.tanh),
  /** Applies each of some square matrices to all rows. It writes while it still reads. */
  project([rows, matrices], out) {
    out.forEach((_, i) => {
      const column = WIDTH * (WIDTH * Math.floor(i / rows.length) + (i % WIDTH));
      const row = (i % rows.length) - (i % WIDTH);
      out[i] = 0;
      for (let k = 0; k < WIDTH; k++) out[i] += rows[row + k] * matrices[column + k];
    });
  },
  reshape: ([source], out) => out.set(source),
  firstHalf: ([source], out) => out.set(source.subarray(0, out.length)),
  secondHalf: ([source], out) => out.set(source.subarray(out.length)),
  concatenate: ([a, b], out) => out.set([...a, ...b]),
};

const tensor = (id, shape, fields) => ({ id, dtype: "float32", shape, ...fields });
const ROWS = ["seq", WIDTH];
const SECOND_HALF = [...ROWS, 4];
const op = (kernel, inputs, output) => ({ kernel, inputs, outputs: [output] });
const viewing = (...args) => ({ ...op(...args), isView: true });
const inPlaceIfSafe = (kernel, inputs, output) => ({
  ...op(kernel, inputs, output),
  mayInPlace: inputs.map((input) => [output, input]),
});

/** A gated layer: one projection is split in two, and two results are concatenated. */
const GRAPH = {
  tensors: [
    tensor("x", ROWS),
    tensor("up", [2, WIDTH, WIDTH], { external: true }),
    tensor("down", [WIDTH, WIDTH], { external: true }),
    tensor("both", [2, ...ROWS]),
    tensor("gate", ROWS, { viewOf: "both" }),
    tensor("value", ROWS, { viewOf: "both", byteOffset: SECOND_HALF }),
    tensor("flat", [WIDTH, "seq"], { viewOf: "value" }),
    ...["open", "gated", "mixed"].map((id) => tensor(id, ROWS)),
    tensor("joined", [2, ...ROWS]),
    tensor("left", ROWS, { viewOf: "joined" }),
    tensor("right", ROWS, { viewOf: "joined", byteOffset: SECOND_HALF }),
    ...["sum", "y"].map((id) => tensor(id, [2, ...ROWS])),
  ],
  ops: [
    op("project", ["x", "up"], "both"),
    viewing("firstHalf", ["both"], "gate"),
    viewing("secondHalf", ["both"], "value"),
    viewing("reshape", ["value"], "flat"),
    inPlaceIfSafe("tanh", ["gate"], "open"),
    inPlaceIfSafe("multiply", ["value", "open"], "gated"),
    op("project", ["gated", "down"], "mixed"),
    inPlaceIfSafe("add", ["x", "mixed"], "left"),
    inPlaceIfSafe("multiply", ["flat", "x"], "right"),
    viewing("concatenate", ["left", "right"], "joined"),
    inPlaceIfSafe("tanh", ["joined"], "sum"),
    op("project", ["sum", "down"], "y"),
  ],
  inputs: ["x"],
  outputs: ["y"],
};

/** Runs the graph from `binding`, or without one with a tensor for each value. */
function run(session, seq, binding) {
  const tensors = new Map();
  for (const { id, shape, external } of GRAPH.tensors) {
    const sizes = shape.map((size) => (size === "seq" ? seq : size));
    const isPlanned = binding && !external;
    tensors.set(
      id,
      isPlanned ? binding.get(id, "float32", sizes) : session.empty("float32", sizes),
    );
  }
  const data = (id) => tensors.get(id).data;
  ["x", "up", "down"].forEach((id, seed) =>
    data(id).set(data(id).map((_, i) => Math.sin(seed + i))),
  );
  for (const { kernel, inputs, outputs, isView } of GRAPH.ops) {
    if (!binding || !isView) KERNELS[kernel](inputs.map(data), data(outputs[0]));
  }
  return new Uint32Array(tensors.get("y").copy().buffer);
}

test("a graph with every feature gives the same bits from its plan as with a tensor a value", () => {
  const pool = createPool();
  for (const seq of [1, 5, 16, 33]) {
    const plan = JSON.parse(JSON.stringify(planGraph(GRAPH, { dims: { seq } })));
    const expected = pool.run((session) => run(session, seq));
    assert.deepEqual(
      pool.run((session) => run(session, seq, session.bind(plan))),
      expected,
    );
    assert.ok(new Set(expected).size > expected.length / 2);
    // "value" is read again, and "x" can lie in "joined" only where its half is aligned.
    const taken = plan.takenInPlace.map((pair) => pair.join(" in "));
    const last = seq === 16 ? ["right in x"] : [];
    assert.deepEqual(taken, [
      "open in gate",
      "gated in open",
      "left in mixed",
      ...last,
      "sum in joined",
    ]);
  }
});

test("MiniLM's graph is planned optimally, in less than 15 MiB at 512 tokens", () => {
  const path = new URL("../../examples/planned-minilm/minilm.json", import.meta.url);
  const graph = JSON.parse(readFileSync(path, "utf8"));
  for (const seq of [1, 7, 128, 333]) assert.ok(planGraph(graph, { dims: { seq } }).optimal);
  const plan = planGraph(graph, { dims: { seq: 512 } });
  // The attention scores, three hidden states and the mask's ids.
  const needBytes = 4 * (12 * 512 * 512 + 3 * 512 * 384) + 8 * 512;
  assert.deepEqual([plan.size, plan.lowerBound], [needBytes, needBytes]);
  assert.throws(() => planGraph(graph, { dims: { seq: 513 } }), /embeddings.position_ids/);
});
