// The rewriter on random models and on damaged ones, with ORT's own load as the judge.
// For a longer search: FUZZ_RUNS=20000 FUZZ_SEED=7 node --test THIS_FILE
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { TensorHeapError } from "tensorheap";
import { createSession } from "tensorheap/onnxruntime";
import { outputsOf } from "../onnxruntime/feeds.js";
import { floats, loadOrt, model, node, onnx, TYPE, value, weight } from "../onnxruntime/onnx.mjs";

const SEARCH = {
  endOnFailure: true,
  numRuns: Number(process.env.FUZZ_RUNS ?? 300),
  seed: Number(process.env.FUZZ_SEED ?? 1),
};
const ort = loadOrt();
/** One element more than the least that the rewriter moves out. */
const LENGTH = 257;
const FEEDS = [0, 1].map((c) => ({
  x: { type: "float32", dims: [LENGTH], data: floats(LENGTH, 0) },
  c: { type: "bool", dims: [], data: new Uint8Array([c]) },
}));

/** Few names, so that graphs reuse and shadow them. */
const name = fc.constantFrom("a", "b", "c2", "é", "w".repeat(100));
const { graph: plans } = fc.letrec((tie) => ({
  graph: fc.record({
    weights: fc.uniqueArray(
      fc.record({
        name,
        seed: fc.nat(99),
        form: fc.constantFrom("raw", "packed", "constant", "small"),
      }),
      { selector: (one) => one.name, maxLength: 3 },
    ),
    steps: fc.array(
      fc.oneof(
        { maxDepth: 3 },
        fc.record({ operator: fc.constantFrom("Add", "Mul"), pick: fc.nat() }),
        fc.record({ operator: fc.constantFrom("Add", "Sub"), pick: fc.nat() }),
        fc.record({ branches: fc.tuple(tie("graph"), tie("graph")) }),
      ),
      { minLength: 1, maxLength: 3 },
    ),
  }),
}));

function modelOf(plan) {
  let count = 0;
  function build({ weights, steps }, start, outer) {
    const graph = { initializer: [], node: [] };
    // Only an initializer may shadow an outer name.
    const own = weights.filter(({ name, form }) => form !== "constant" || !outer.includes(name));
    for (const { name, seed, form } of own) {
      const raw = weight(name, [form === "small" ? 1 : LENGTH], seed);
      const packed = { ...raw, rawData: undefined, floatData: [...floats(LENGTH, seed)] };
      if (form === "constant") graph.node.push(node("Constant", [], name, { value: raw }));
      else graph.initializer.push(form === "packed" ? packed : raw);
    }
    const visible = [...outer, ...own.map((one) => one.name)];
    let last = start;
    for (const { operator, pick, branches } of steps) {
      const next = `v${count++}`;
      if (branches) {
        const [then_branch, else_branch] = branches.map((inner) => build(inner, last, visible));
        graph.node.push(node("If", ["c"], next, { then_branch, else_branch }));
      } else {
        graph.node.push(node(operator, [last, visible[pick % visible.length]], next));
      }
      last = next;
    }
    return { ...graph, output: [value(last)] };
  }
  return model({
    ...build(plan, "x", ["x"]),
    input: [value("x", [LENGTH]), value("c", [], TYPE.bool)],
  });
}

/** Whatever ORT can run gives the same bits, and what is not protobuf gets an error of ours. */
async function compare(bytes, tally) {
  const options = () => ({ logSeverityLevel: 4 });
  const [stock] = await Promise.allSettled([
    outputsOf(ort.InferenceSession.create(bytes, options()), ort, FEEDS),
  ]);
  const [lean] = await Promise.allSettled([
    outputsOf(createSession(ort, bytes, options()), ort, FEEDS),
  ]);
  tally[stock.status]++;
  if (stock.status === "fulfilled") return assert.deepEqual(lean, stock);
  if (lean.status === "fulfilled") return onnx.ModelProto.decode(bytes);
  const { reason } = lean;
  const isOrts = /ERROR_CODE|input|fetches|dims|tensor/i.test(reason.message);
  assert.ok(reason instanceof TensorHeapError || isOrts, reason);
}

test("random graphs with shadowed names and nested branches", async () => {
  const tally = { fulfilled: 0, rejected: 0 };
  await fc.assert(
    fc.asyncProperty(plans, async (plan) => void (await compare(modelOf(plan), tally))),
    SEARCH,
  );
  // ORT itself fails on some shadowed names.
  assert.ok(tally.fulfilled > 0.6 * SEARCH.numRuns, JSON.stringify(tally));
});

test("the same graphs with bytes changed, dropped, repeated or cut off", async () => {
  const edit = fc.record({
    kind: fc.constantFrom("flip", "flip", "set", "drop", "cut", "twice"),
    at: fc.nat(),
    byte: fc.nat(255),
  });
  const tally = { fulfilled: 0, rejected: 0 };
  const property = fc.asyncProperty(
    plans,
    fc.array(edit, { minLength: 1, maxLength: 2 }),
    async (plan, edits) => {
      let bytes = [...modelOf(plan)];
      for (const { kind, at, byte } of edits) {
        // Tags, lengths and names are mostly small bytes, and weights mostly not.
        const places = bytes.flatMap((one, index) =>
          one < 64 && bytes[index + 2] < 128 ? index : [],
        );
        const place = places[at % places.length];
        if (kind === "flip") bytes[place] ^= 1 << (byte % 8);
        if (kind === "set") bytes[place] = byte;
        if (kind === "drop") bytes.splice(place, 1 + (byte % 4));
        if (kind === "cut") bytes = bytes.slice(0, place);
        // Protobuf merges two messages that follow each other.
        if (kind === "twice")
          bytes = [...bytes, ...model({ initializer: [weight("more", [LENGTH], byte)] })];
      }
      await compare(new Uint8Array(bytes), tally);
    },
  );
  await fc.assert(property, SEARCH);
  assert.ok(
    Math.min(tally.fulfilled, tally.rejected) > 0.1 * SEARCH.numRuns,
    JSON.stringify(tally),
  );
});
