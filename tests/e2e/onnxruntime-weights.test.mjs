// The option `weights` and `tensorheap inspect`, as a caller sees them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { createSession, openModel } from "tensorheap/onnxruntime";
import { bitsOf, outputsOf } from "../onnxruntime/feeds.js";
import { quantisedMiniLM, TOKENS } from "../onnxruntime/minilm.mjs";
import {
  bytesOf,
  external,
  floats,
  loadOrt,
  model,
  node,
  ortPath,
  tensor,
  TYPE,
  value,
  VERSIONS,
  weight,
} from "../onnxruntime/onnx.mjs";
import { FEEDS, feedsOf, PATTERNS, PLACES, ROWS, WIDTH } from "../onnxruntime/patterns.mjs";
import { writeFiles } from "../onnxruntime/samples.mjs";
import { temporaryFolder } from "../packaging/project.mjs";

const MIB = 2 ** 20;
const INT32 = 6;
const ort = loadOrt();
const folder = temporaryFolder();
const QUIET = { logSeverityLevel: 4 };
const WORKER = { ...QUIET, ortUrl: ortPath(VERSIONS[0]), wasm: { numThreads: 1 } };

const pathOf = (name, bytes) => join(writeFiles(folder, { [name]: bytes }), name);
const stock = (path, feeds) => outputsOf(ort.InferenceSession.create(path, QUIET), ort, feeds);
const streamed = (path, maxBytes) => openModel(path, { ...WORKER, weights: "streamed", maxBytes });
const inspect = (...args) =>
  execFileSync(process.execPath, ["pkg/cli.js", "inspect", ...args], { encoding: "utf8" });
const asOrt = (feeds) =>
  Object.fromEntries(
    Object.entries(feeds).map(([name, { type, data, dims }]) => [
      name,
      new ort.Tensor(type, data, dims),
    ]),
  );

const tied = pathOf("tied.onnx", PLACES["at the top"](PATTERNS["a tied table"]));

describe("a table in its file", () => {
  const lookUp = (type) =>
    pathOf(
      `table-${type}.onnx`,
      model({
        input: [value("ids", ["count"], type)],
        output: [value("rows")],
        node: [node("Gather", ["table", "ids"], "rows")],
        initializer: [weight("table", [ROWS, WIDTH], 1)],
      }),
    );
  const ids = (...list) => ({
    ids: { type: "int32", dims: [list.length], data: Int32Array.from(list) },
  });

  test("takes int32 ids and an empty batch, and reads each row once", async () => {
    const [path, feeds] = [lookUp(INT32), [ids(), ids(3, -1, 3, 4, ROWS - 1)]];
    const opened = await openModel(path, WORKER);
    await opened.run(feeds[1]);
    assert.equal(opened.stats().readBytes, 3 * WIDTH * 4);
    assert.deepEqual(await outputsOf(opened, undefined, feeds), await stock(path, feeds));
  });

  test("refuses an id out of range, and a wrong or missing feed, as ORT does", async () => {
    const session = await createSession(ort, lookUp(TYPE.int64), QUIET);
    const run = (id) => session.run({ ids: new ort.Tensor("int64", [0n, BigInt(id)]) });
    for (const id of [ROWS, -ROWS - 1, 2n ** 62n + 1n])
      await assert.rejects(
        run(id),
        new RegExp(`out of data bounds, idx=${id} .*\\[-${ROWS},${ROWS - 1}]`),
      );
    await assert.rejects(session.run(asOrt(ids(1))), /Unexpected input data type/);
    await assert.rejects(session.run({}), /'ids' is missing/);
    assert.deepEqual((await run(1)).rows.dims, [2, WIDTH]);
    await session.release();
    await assert.rejects(run(1), { code: "USE_AFTER_RELEASE" });
  });

  test("leaves the caller the model's own inputs, outputs and session", async () => {
    const [own, ours] = [await ort.InferenceSession.create(tied), await createSession(ort, tied)];
    assert.ok(ours instanceof ort.InferenceSession);
    for (const key of ["inputNames", "outputNames", "inputMetadata", "outputMetadata"])
      assert.deepEqual(ours[key], own[key]);
    const results = await Promise.all(FEEDS.map((feeds) => ours.run(asOrt(feeds), ["logits"])));
    assert.deepEqual(
      results.map(({ logits }) => [bitsOf(logits)]),
      await outputsOf(own, ort, FEEDS),
    );
    await ours.release();
  });

  test('is read from the open file, but not with "resident" or from bytes', async () => {
    const [bytes, expected] = [fs.readFileSync(tied), await stock(tied, FEEDS)];
    const path = pathOf("shrinking.onnx", bytes);
    const sessions = [
      await createSession(ort, path, { weights: "resident" }),
      await createSession(ort, bytes),
    ];
    const reading = await createSession(ort, path);
    fs.truncateSync(path, 100);
    bytes.fill(0);
    for (const session of sessions)
      assert.deepEqual(await outputsOf(session, ort, FEEDS), expected);
    await assert.rejects(outputsOf(reading, ort, FEEDS), { code: "READ_FAILED" });
  });
});

test("lastLogits lists an input that may be left out", async () => {
  const session = await createSession(ort, tied, { lastLogits: true });
  assert.deepEqual(session.inputNames, ["x", "ids", "c", "num_logits_to_keep"]);
  const feeds = asOrt(FEEDS[1]);
  const keeping = async (count) =>
    (await session.run({ ...feeds, num_logits_to_keep: new ort.Tensor("int64", [count], []) }))
      .logits.dims[1];
  assert.deepEqual([await keeping(2n), await keeping(0n), await keeping(9n)], [2, 3, 3]);
  assert.deepEqual(await outputsOf(session, ort, FEEDS), await stock(tied, FEEDS));
});

describe("stages", () => {
  const SIDE = 1024;
  const matrix = weight("", [SIDE, SIDE], 1);
  /** Layers of 4 MiB, from `x` to `out`. */
  const layers = (count, op) => ({
    initializer: Array.from({ length: count }, (_, at) => ({ ...matrix, name: `w${at}` })),
    node: Array.from({ length: count }, (_, at) => [
      node("MatMul", [at ? `h${at}` : "x", `w${at}`], `p${at}`),
      node(op, [`p${at}`], at + 1 < count ? `h${at + 1}` : "out"),
    ]).flat(),
    output: [value("out")],
  });
  const input = [value("x", ["rows", SIDE]), value("c", [], TYPE.bool)];
  const chain = pathOf("chain.onnx", model({ input, ...layers(12, "Sin") }));
  const rows = (count, c = 0) => ({
    x: { type: "float32", dims: [count, SIDE], data: floats(count * SIDE, 2) },
    c: feedsOf([1, 1], [0], c).c,
  });

  test("read less in a larger budget, and nothing in one that holds the model", async () => {
    const feeds = [rows(0), rows(1), rows(3)];
    const [expected, readMiB] = [await stock(chain, feeds), []];
    for (const maxBytes of [28 * MIB, 64 * MIB, 160 * MIB]) {
      const opened = await streamed(chain, maxBytes);
      assert.deepEqual([opened.inputNames, opened.outputNames], [["x", "c"], ["out"]]);
      await assert.rejects(opened.run({ x: feeds[1].x }), /['"]c['"] is missing/);
      await assert.rejects(opened.run(feeds[1], ["h1"]), /h1/);
      await opened.run(feeds[1]);
      readMiB.push(opened.stats().readBytes / MIB);
      assert.deepEqual(await outputsOf(opened, undefined, feeds), expected);
    }
    assert.ok(
      readMiB[0] === 48 && readMiB[1] > 0 && readMiB[1] <= 36 && readMiB[2] === 0,
      `${readMiB}`,
    );
  });

  test("a budget that cannot be met names one that can", async () => {
    await assert.rejects(openModel(chain, { ...WORKER, maxBytes: 40 * MIB }), {
      code: "OUT_OF_MEMORY",
      message: /"streamed"/,
    });
    const { code, message, requestedBytes } = await streamed(chain, 17 * MIB).catch(
      (error) => error,
    );
    assert.ok(code === "OUT_OF_MEMORY" && message.includes(`maxBytes: ${requestedBytes}`), message);
    assert.deepEqual(
      await outputsOf(streamed(chain, requestedBytes), undefined, [rows(2)]),
      await stock(chain, [rows(2)]),
    );
  });

  test("a run that needs the room of resident weights gets it, and keeps what was kept", async () => {
    const hungry = [
      node("Expand", ["out", "size"], "all"),
      node("ReduceMax", ["all"], "y", { axes: [0] }),
    ];
    const graph = layers(12, "Sin");
    const path = pathOf(
      "hungry.onnx",
      model({
        ...graph,
        node: [...graph.node, ...hungry],
        input: [input[0], value("size", [2], TYPE.int64)],
        output: [value("y")],
      }),
    );
    const sized = (x, count) => ({
      x,
      size: { type: "int64", dims: [2], data: BigInt64Array.of(count, 1n) },
    });
    const opened = await streamed(path, 64 * MIB);
    const { y } = await opened.run(sized(rows(1).x, 1n), { keep: ["y"] });
    const expected = await opened.run(sized(y, 1n));
    assert.ok(opened.stats().readBytes < 48 * MIB);
    assert.deepEqual(await opened.run(sized(y, 10_000n)), expected);
    assert.equal(opened.stats().readBytes, 48 * MIB);
    await assert.rejects(opened.run(sized(y, 20_000n)), {
      code: "OUT_OF_MEMORY",
      message: /smaller batch/,
    });
    await opened.release();
  });

  test("cut each branch of a merged decoder", async () => {
    const choice = node("If", ["c"], "y", {
      then_branch: layers(4, "Sin"),
      else_branch: layers(4, "Cos"),
    });
    const path = pathOf("merged.onnx", model({ input, node: [choice], output: [value("y")] }));
    const feeds = [rows(1, 0), rows(2, 1)];
    assert.deepEqual(
      await outputsOf(streamed(path, 28 * MIB), undefined, feeds),
      await stock(path, feeds),
    );
  });

  test("split a weight that is larger than the budget", async () => {
    const wide = floats(SIDE * 7001, 3);
    const path = pathOf(
      "wide.onnx",
      model({
        input,
        initializer: [
          tensor("a", [SIDE, 7001], wide),
          tensor("b", [7001, SIDE], wide),
          weight("bias", [7001], 4),
        ],
        node: [
          node("MatMul", ["x", "a"], "y"),
          node("Gemm", ["x", "b", "bias"], "z", { transB: 1 }),
        ],
        output: [value("y"), value("z")],
      }),
    );
    const feeds = [rows(1), rows(2)];
    assert.deepEqual(
      await outputsOf(streamed(path, 28 * MIB), undefined, feeds),
      await stock(path, feeds),
    );
  });

  test("run a model past 4 GiB", async () => {
    // The file takes no room: only its last matrix is written.
    const [COUNT, WIDE] = [65, 4096];
    const matrixBytes = 4 * WIDE * WIDE;
    const names = Array.from({ length: COUNT }, (_, at) => `w${at}`);
    const path = pathOf(
      "huge.onnx",
      model({
        input: [value("x", ["rows", WIDE])],
        initializer: names.map((name, at) =>
          external(name, [WIDE, WIDE], { location: "huge.bin", offset: at * matrixBytes }),
        ),
        node: names.flatMap((name, at) => [
          node("MatMul", [at ? `h${at}` : "x", name], `p${at}`),
          node("Max", [`p${at}`, "x"], `h${at + 1}`),
        ]),
        output: [value(`h${COUNT}`)],
      }),
    );
    const file = fs.openSync(join(folder, "huge.bin"), "w");
    const lastRow = bytesOf(Float32Array.from({ length: WIDE }, (_, at) => at + 1));
    fs.writeSync(file, lastRow, 0, lastRow.length, COUNT * matrixBytes - lastRow.length);
    fs.closeSync(file);
    const opened = await streamed(path, 256 * MIB);
    const outputs = await opened.run({
      x: { type: "float32", dims: [1, WIDE], data: new Float32Array(WIDE).fill(1) },
    });
    await opened.release();
    assert.deepEqual(bytesOf(outputs[`h${COUNT}`].data), lastRow);
  });
});

describe("tensorheap inspect", () => {
  test("gives budgets in which MiniLM loads, and not much less", async () => {
    const path = join(await quantisedMiniLM(), "onnx/model_quantized.onnx");
    const { leastBytes } = JSON.parse(inspect("--json", path));
    for (const [weights, maxBytes] of Object.entries(leastBytes)) {
      assert.deepEqual(
        await outputsOf(openModel(path, { ...WORKER, weights, maxBytes }), undefined, [TOKENS]),
        await stock(path, [TOKENS]),
      );
      await assert.rejects(
        openModel(path, { ...WORKER, weights, maxBytes: Math.floor(0.7 * maxBytes) }),
        { code: "OUT_OF_MEMORY" },
      );
    }
  });

  test("says which rewrites apply, and why the others do not", () => {
    assert.match(
      inspect(tied),
      /5\.08 MiB {2}float32 \[4160, 320\] {2}table\n[^]*tied table: table: applies/,
    );
    const summed = pathOf(
      "summed.onnx",
      PLACES["at the top"](PATTERNS["a table that is also summed"]),
    );
    assert.match(inspect(summed), /table: does not apply, since it is also read by ReduceSum/);
  });
});
