// openModel in Node, where each model is a child process.
import assert from "node:assert/strict";
import childProcess, { spawnSync } from "node:child_process";
import { utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, describe, mock, test } from "node:test";
import { createPool, TensorHeapError } from "tensorheap";
import { openModel } from "tensorheap/onnxruntime";
import { FEEDS, hungryFeeds, outputsOf } from "../onnxruntime/feeds.js";
import {
  loadOrt,
  model,
  node,
  ortPath,
  PACKAGES,
  TYPE,
  value,
  VERSIONS,
} from "../onnxruntime/onnx.mjs";
import {
  EXTERNAL_FILES,
  HUNGRY,
  SAMPLES,
  withExternal,
  writeFiles,
} from "../onnxruntime/samples.mjs";
import { temporaryFolder } from "../packaging/project.mjs";

const MIB = 2 ** 20;
const folder = writeFiles(temporaryFolder(), {
  ...EXTERNAL_FILES,
  "external.onnx": withExternal(),
  "hungry.onnx": HUNGRY,
});
const open = (source, options, version = VERSIONS[0]) =>
  openModel(source, {
    ortUrl: ortPath(version),
    wasm: { numThreads: 1 },
    logSeverityLevel: 4,
    ...options,
  });

const fork = mock.method(childProcess, "fork");
const children = () => fork.mock.calls.map(({ result }) => result);
afterEach(() => {
  assert.deepEqual(
    children()
      .filter(({ exitCode, signalCode }) => exitCode === null && !signalCode)
      .map(({ pid }) => pid),
    [],
  );
  fork.mock.resetCalls();
});

for (const version of VERSIONS) {
  describe(version, () => {
    test("gives the same bits as ORT in this process", async () => {
      const ort = loadOrt(version);
      for (const [source, same] of [
        [new Blob([SAMPLES.loop]), SAMPLES.loop],
        [join(folder, "external.onnx"), SAMPLES.raw],
      ]) {
        assert.deepEqual(
          await outputsOf(open(source, {}, version)),
          await outputsOf(ort.InferenceSession.create(same), ort),
        );
      }
    });

    test("a run past maxBytes rejects, and those behind it work", async () => {
      const maxBytes = 48 * MIB;
      const hungry = await open(HUNGRY, { maxBytes }, version);
      const expected = await hungry.run(hungryFeeds(10));
      // Too much for a tensor inside, and for a feed.
      for (const feeds of [hungryFeeds(4096), hungryFeeds(10, 16 * MIB)]) {
        const [large, small] = [hungry.run(feeds), hungry.run(hungryFeeds(10))];
        await assert.rejects(large, (error) => {
          assert.ok(error instanceof TensorHeapError);
          assert.deepEqual([error.code, error.maxBytes], ["OUT_OF_MEMORY", maxBytes]);
          assert.ok(error.requestedBytes >= 64 * MIB);
          assert.match(
            error.message,
            /run: ORT asked to grow .* to \d+\.\d MiB \(limit 48\.0 MiB\)/,
          );
          return true;
        });
        assert.deepEqual(await small, expected);
      }
      const before = hungry.stats().memoryBytes;
      await hungry.run(hungryFeeds(2048));
      const { memoryBytes } = hungry.stats();
      assert.ok(before < memoryBytes && memoryBytes <= maxBytes);
      await hungry.release();
    });

    test("a load past maxBytes rejects", async () => {
      const large = model({
        input: [value("x")],
        output: [value("y")],
        node: [node("Add", ["x", "w"], "y")],
        initializer: [
          { name: "w", dims: [8 * MIB], dataType: 1, rawData: new Uint8Array(32 * MIB) },
        ],
      });
      for (const [source, maxBytes] of [
        [large, 24 * MIB],
        [large, 33 * MIB],
        [HUNGRY, MIB],
        [HUNGRY, 0],
      ]) {
        await assert.rejects(open(source, { maxBytes }, version), (error) => {
          return (
            error.code === "OUT_OF_MEMORY" &&
            error.maxBytes === maxBytes &&
            error.requestedBytes > maxBytes
          );
        });
      }
    });

    test("a run that ORT refuses is no OUT_OF_MEMORY, and the next works", async () => {
      const hungry = await open(HUNGRY, { maxBytes: 48 * MIB }, version);
      const isPlain = (error) => error instanceof Error && error.code === undefined;
      await assert.rejects(hungry.run({}), /'n' is missing/);
      await assert.rejects(hungry.run(hungryFeeds(-1)), isPlain);
      assert.equal((await hungry.run(hungryFeeds(1))).y.type, "float32");
      await hungry.release();
    });
  });
}

test("tensors of every type pass through, from ORT, from a pool and from an earlier run", async () => {
  const types = Object.keys(TYPE);
  const echo = await open(
    model({
      input: types.map((type) => value(type, undefined, TYPE[type])),
      output: types.map((type) => value(`${type}Out`, undefined, TYPE[type])),
      node: types.map((type) => node("Identity", [type], `${type}Out`)),
    }),
  );
  assert.deepEqual([echo.inputNames, echo.outputNames], [types, types.map((type) => `${type}Out`)]);
  const ort = loadOrt();
  const session = createPool({ shared: true }).session();
  const [feeds, expected] = [{}, {}];
  for (const type of types) {
    const dims = type === "int8" ? [0, 2] : [3, 1];
    feeds[type] =
      type === "string" ? new ort.Tensor(["a", "é", ""], dims) : session.empty(type, dims);
    const data =
      type === "string"
        ? feeds[type].data
        : feeds[type].data.fill(type === "int64" ? 1n : 1).slice();
    expected[`${type}Out`] = { type, data, dims };
  }
  const pending = echo.run(feeds);
  session.close();
  const outputs = await pending;
  assert.deepEqual(outputs, expected);
  assert.equal(outputs.float32Out.data.buffer.byteLength, 12);

  const again = Object.fromEntries(types.map((type) => [type, outputs[`${type}Out`]]));
  assert.deepEqual(await echo.run(again, ["boolOut"]), { boolOut: expected.boolOut });
  assert.deepEqual(outputs, expected);
  await assert.rejects(echo.run(feeds), { code: /USE_AFTER_RELEASE|SESSION_CLOSED/ });
  const wrong = [
    null,
    new Float32Array(1),
    { type: "int64", data: new Float64Array(1), dims: [1] },
    { type: "string", data: [1], dims: [1] },
  ];
  for (const feed of wrong)
    await assert.rejects(echo.run({ x: feed }), { code: "INVALID_ARGUMENT", message: /feed "x"/ });
  await echo.release();
});

test("closing a session releases its model, and pending runs reject", async () => {
  const session = createPool().session();
  const opened = session.use(await open(SAMPLES.raw));
  assert.ok(opened.stats().memoryBytes >= 16 * MIB);
  const pending = [opened.run(FEEDS[0]), opened.run(FEEDS[0])];
  session.close();
  await Promise.all(
    [...pending, opened.run(FEEDS[0])].map((run) =>
      assert.rejects(run, { code: "USE_AFTER_RELEASE" }),
    ),
  );
  assert.equal(opened.stats().memoryBytes, 0);
  await opened.release();
});

test("when its process dies, every call rejects", async () => {
  const opened = await open(SAMPLES.raw);
  children()[0].kill("SIGKILL");
  const failed = { code: "WORKER_FAILED", message: /SIGKILL/ };
  await Promise.all(FEEDS.map((feeds) => assert.rejects(opened.run(feeds), failed)));
  await assert.rejects(opened.run(FEEDS[0]), failed);
  await opened.release();
});

test("a load that is aborted or fails leaves no process", async () => {
  const controller = new AbortController();
  const onProgress = () => setImmediate(() => controller.abort("enough"));
  await assert.rejects(
    open(join(folder, "hungry.onnx"), { signal: controller.signal, onProgress }),
    (reason) => reason === "enough",
  );
  await assert.rejects(open(HUNGRY, { ortUrl: join(folder, "missing.js") }), /missing\.js/);
  await assert.rejects(open(HUNGRY, { extra: () => {} }), { code: "INVALID_ARGUMENT" });
  assert.equal(children().length, 2);
});

test("a file that has changed is not loaded again after a failed run", async () => {
  const path = join(writeFiles(folder, { "changing.onnx": HUNGRY }), "changing.onnx");
  const hungry = await open(path, { maxBytes: 32 * MIB });
  await assert.rejects(hungry.run(hungryFeeds(4096)), { code: "OUT_OF_MEMORY" });
  utimesSync(path, 0, 0);
  await assert.rejects(hungry.run(hungryFeeds(1)), { code: "READ_FAILED", message: /has changed/ });
  await hungry.release();
});

test("an app finds its own ORT, finishes its runs, and ends without a release", () => {
  const input = `
    import { openModel } from "tensorheap/onnxruntime";
    import { hungryFeeds } from "${new URL("../onnxruntime/feeds.js", import.meta.url)}";
    const model = await openModel(${JSON.stringify(join(folder, "hungry.onnx"))}, { wasm: { numThreads: 2 } });
    model.run(hungryFeeds(9)).then(({ y }) => console.log(y.type));`;
  // The child shares the app's output, so this returns only once that has ended too.
  const options = { cwd: dirname(PACKAGES), input, encoding: "utf8", timeout: 120_000 };
  const { status, stdout, stderr, error } = spawnSync(
    process.execPath,
    ["--input-type=module"],
    options,
  );
  assert.deepEqual([error, status, stdout], [undefined, 0, "float32\n"], stderr);
});
