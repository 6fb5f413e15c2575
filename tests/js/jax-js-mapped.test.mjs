// jax-js on mapped weights, in a pool that is smaller than they are.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { createPool } from "tensorheap";
import { configure, fromMapped, mapOnnx, track } from "tensorheap/jax-js";
import "tensorheap/jax-js/register";
import { mapSafetensors } from "tensorheap/safetensors";
import { LAYER_BYTES, LAYERS, modelFiles, ROWS, WIDTH } from "../support/jax-js-model.mjs";
import { project, prints, REGISTER } from "../support/jax-js-project.mjs";
import { save } from "../support/safetensors.mjs";

const { blockUntilReady, grad, jit, numpy: np } = await import("@jax-js/jax");
const { ONNXModel } = await import("@jax-js/onnx");
const MAX_BYTES = 5 * LAYER_BYTES;
const pool = configure({ maxBytes: MAX_BYTES });

const folder = fs.mkdtempSync(join(tmpdir(), "tensorheap-jax-mapped-"));
after(() => fs.rmSync(folder, { recursive: true }));
afterEach(() => assert.deepEqual([pool.stats().liveBytes, pool.stats().mappedBytes], [0, 0]));

function write(files, to = fs.mkdtempSync(join(folder, "model-"))) {
  for (const [name, bytes] of Object.entries(files)) fs.writeFileSync(join(to, name), bytes);
  return join(to, Object.keys(files)[0]);
}

const FILES = modelFiles();
const PATH = write(FILES);
/** With a repeat, two neighbours, and two that are out of range. */
const IDS = [5, 4095, 5, 17, 18, -1, ROWS];
const ids = () => np.array(Int32Array.from(IDS));
const bits = (data) => Buffer.from(data.buffer).toString("base64");

const app = (load) => `
  import { readFileSync } from "node:fs";
  import { jit, numpy as np } from "@jax-js/jax";
  import { ONNXModel } from "@jax-js/onnx";
  const path = ${JSON.stringify(PATH)}, model = new ONNXModel(${load});
  const outputs = [model.run, jit((inputs) => model.run(inputs))].map((run) =>
    Buffer.from(run({ ids: np.array(Int32Array.of(${IDS})) }).y.dataSync().buffer).toString("base64"));
  process.stdout.write(outputs.join());`;
const [FROM_BYTES, MAPPED] = [
  app("readFileSync(path)"),
  app('await (await import("tensorheap/jax-js")).mapOnnx(path)'),
];
/** What jax-js alone gives. */
const STOCK = project({ after }).run("app.mjs", FROM_BYTES, []).stdout;
const [PLAIN, COMPILED] = STOCK.split(",");

test("a mapped model gives stock's bits, from each kind of source, with and without jit", async () => {
  const sources = [PATH, write(modelFiles({ external: true })), FILES["model.onnx"]];
  for (const source of [...sources, new Blob([FILES["model.onnx"]])]) {
    const model = new ONNXModel(await mapOnnx(source));
    const compiled = jit((inputs) => model.run(inputs));
    assert.equal(bits(await model.run({ ids: ids() }).y.data()), PLAIN);
    assert.equal(bits(await compiled({ ids: ids() }).y.data()), COMPILED);
    compiled.dispose();
    model.dispose();
  }
  assert.ok(pool.memory.buffer.byteLength <= MAX_BYTES);
});

test("it reads nothing at the load, only a table's rows, and less when it runs again", async () => {
  const { readBytes: before } = pool.stats();
  const model = new ONNXModel(await mapOnnx(PATH));
  assert.equal(pool.stats().readBytes, before);
  const readsOfRun = () => {
    const { readBytes } = pool.stats();
    assert.equal(bits(model.run({ ids: ids() }).y.dataSync()), PLAIN);
    return pool.stats().readBytes - readBytes;
  };
  // Four rows, the first element for what is out of range, and the bias.
  assert.equal(readsOfRun(), LAYERS * LAYER_BYTES + 4 * 4 * WIDTH + 4 + 4 * WIDTH);
  readsOfRun();
  assert.ok(readsOfRun() < (LAYERS - 1) * LAYER_BYTES);
  model.dispose();
});

test("the files close when the model and the arrays that need it are disposed", async () => {
  const path = write(modelFiles({ external: true }));
  const standIn = await mapOnnx(path);
  const [first, second] = [new ONNXModel(standIn), new ONNXModel(standIn)];
  first.dispose();
  const { y } = second.run({ ids: ids() });
  second.dispose();
  assert.equal(bits(await y.data()), PLAIN);
  assert.throws(() => new ONNXModel(standIn), /call mapOnnx\(\) again/);
});

test("a model that is cut off, or that jax-js refuses, is named and leaves nothing", async () => {
  const cut = modelFiles({ external: true });
  cut["model.data"] = cut["model.data"].subarray(0, 1 << 20);
  await assert.rejects(mapOnnx(write(cut)), { code: "INVALID_ARGUMENT", message: /cut off/ });
  const edited = (edit) => write(modelFiles({ external: true, edit }));
  const misshapen = edited(({ initializer }) => (initializer[1].dims[0] += 1n));
  await assert.rejects(mapOnnx(misshapen), { code: "INVALID_ARGUMENT", message: /w0/ });
  const quantised = await mapOnnx(
    edited(({ initializer }) => Object.assign(initializer[2], { dataType: 3, dims: [1n << 18n] })),
  );
  assert.throws(() => new ONNXModel(quantised), /Unsupported ONNX dtype/);
});

test("an @jax-js/onnx that is not as expected still loads bytes, and refuses a mapped model", (t) => {
  const { run, editJax } = project(t);
  assert.deepEqual(run("app.mjs", MAPPED), prints(STOCK));
  editJax(
    (source) => source.replace("tensor.dims.map(Number)", "tensor.dims.map((n) => Number(n))"),
    "onnx",
  );
  assert.deepEqual(run("app.mjs", FROM_BYTES), prints(STOCK));
  assert.match(run("app.mjs", MAPPED).stderr, /supports @jax-js\/onnx 0\.1\.2[^]*UNSUPPORTED/);
});

test("the manual's lines run a model", (t) => {
  const source = `const path = ${JSON.stringify(PATH)}, ids = Int32Array.of(${IDS});
    import { numpy as np } from "@jax-js/jax";
    import { ONNXModel } from "@jax-js/onnx";
    import { configure, mapOnnx } from "tensorheap/jax-js";

    configure({ maxBytes: 16 * 2 ** 20 });
    const model = new ONNXModel(await mapOnnx(path)); // in place of the file's bytes
    const { y } = model.run({ ids: np.array(ids) }); // the names are your model's
    const output = await y.data();
    process.stdout.write(Buffer.from(output.buffer).toString("base64"));`;
  assert.deepEqual(project(t).run("app.mjs", source), prints(PLAIN));
});

test("the CommonJS builds run a mapped model too", (t) => {
  const source = `const { numpy: np } = require("@jax-js/jax"), { ONNXModel } = require("@jax-js/onnx");
    require("tensorheap/jax-js").mapOnnx(${JSON.stringify(PATH)}).then((mapped) => {
      const { y } = new ONNXModel(mapped).run({ ids: np.array(Int32Array.of(${IDS})) });
      process.stdout.write(Buffer.from(y.dataSync().buffer).toString("base64"));
    });`;
  assert.deepEqual(project(t).run("app.cjs", source), prints(PLAIN));
});

test("a model that was given a file's bytes does not keep them, and still shows them", (t) => {
  const source = `${app("(globalThis.bytes = readFileSync(path))")}
    import { toBinary } from "@bufbuild/protobuf"; import { ModelProtoSchema } from "onnx-buf";
    const file = new WeakRef(globalThis.bytes.buffer);
    delete globalThis.bytes;
    await new Promise((resolve) => setTimeout(resolve));
    gc();
    const isSame = readFileSync(path).equals(toBinary(ModelProtoSchema, model.model));
    process.stdout.write(\` \${file.deref()} \${isSame}\`);`;
  const outcome = project(t).run("app.mjs", source, ["--expose-gc", ...REGISTER]);
  assert.deepEqual(outcome, prints(`${STOCK} undefined true`));
});

const ramp = (length) => Float32Array.from({ length }, (_, i) => i % 1013);

/** A file of one ramp, which can only be read asynchronously, and can be made to fail. */
function slowFile(length) {
  const bytes = new Uint8Array(ramp(length).buffer);
  return {
    fails: false,
    async read(target, offset) {
      await setImmediate();
      if (this.fails) throw new Error("unplugged");
      target.set(bytes.subarray(offset, offset + target.length));
    },
  };
}

const mapRamp = (session, file, shape) =>
  track(session, () => fromMapped(np, session.map(file, { offset: 0, dtype: "float32", shape })));

test("arrays from safetensors take part in kernels, routines, jit and grad", async () => {
  const data = ramp(1 << 12);
  const path = write({ "w.safetensors": save([["w", "F32", [64, 64], Buffer.from(data.buffer)]]) });
  const uses = [
    (w) => w,
    (w) => w.transpose(),
    (w) => w.slice([3, 9], [1, 50]),
    (w) => np.sort(w),
    (w) => np.take(w, np.array(Int32Array.of(9, 2, 9)), 1),
    (w) => jit((x) => np.matmul(x.ref, x).sum(0))(w),
    (w) => grad((x) => np.sin(x).sum())(w),
  ];
  await pool.run(async (session) => {
    const tensor = (await mapSafetensors(session, path)).get("w");
    for (const use of uses) {
      pool.trim();
      const expected = use(np.array(data, { shape: [64, 64] })).dataSync();
      assert.deepEqual(await use(fromMapped(np, tensor)).data(), expected);
    }
  });
});

test("a scattered gather reads the weight whole, and one that is ready takes no room", async () => {
  await pool.run(async (session) => {
    const weight = mapRamp(session, slowFile(1 << 16), [4096, 16]);
    await blockUntilReady(weight);
    assert.equal(pool.stats().mappedBytes, 0);
    const column = await np.take(weight, np.array(Int32Array.of(3)), 1).data();
    assert.deepEqual(
      column,
      ramp(1 << 16).filter((_, i) => i % 16 === 3),
    );
    assert.equal(pool.stats().mappedBytes, 4 << 16);
  });
});

test("many rows of a file whose reads are dear, as a Blob's are, take few reads", async () => {
  const [file, rows] = [
    slowFile(ROWS * WIDTH),
    Int32Array.from({ length: 300 }, (_, i) => (i * 997) % ROWS),
  ];
  let readCount = 0;
  const dear = { prefersAsync: true, read: (...args) => (readCount++, file.read(...args)) };
  await pool.run(async (session) => {
    const taken = await np.take(mapRamp(session, dear, [ROWS, WIDTH]), np.array(rows), 0).data();
    const expected = (_, i) => (rows[Math.floor(i / WIDTH)] * WIDTH + (i % WIDTH)) % 1013;
    assert.deepEqual(taken, Float32Array.from({ length: rows.length * WIDTH }, expected));
    assert.equal(readCount, 2);
  });
});

test("without a synchronous read, a synchronous flush throws and an asynchronous one works", async () => {
  await pool.run(async (session) => {
    const sum = mapRamp(session, slowFile(1000), [1000]).mul(2).sum();
    const refusal = { code: "UNSUPPORTED", message: /await array\.data\(\)/ };
    assert.throws(() => sum.ref.js(), refusal);
    const read = sum.ref.jsAsync();
    assert.throws(() => sum.ref.js(), refusal);
    assert.equal(await read, 999_000);
    assert.equal(sum.js(), 999_000);
  });
});

test("requests that overlap wait for their weights in turn, within the budget", async () => {
  const [file, length] = [slowFile(1 << 16), 1 << 16];
  const model = pool.session();
  const layers = Array.from({ length: 8 }, () => mapRamp(model, file, [length]));
  const forward = (start) => layers.reduce((x, layer) => layer.ref.add(x), start).max();
  const request = (start) => pool.run((session) => track(session, () => forward(start)).jsAsync());
  const abandoned = pool.session();
  const lost = assert.rejects(track(abandoned, () => forward(0)).data());
  const reads = Promise.all([1, 2, 3].map(request));
  while (pool.stats().mappedBytes === 0) await setImmediate();
  abandoned.close();
  assert.deepEqual(await reads, [8097, 8098, 8099]);
  await lost;
  model.close();
});

test("a read that fails is READ_FAILED, and the next use reads again", async () => {
  await pool.run(async (session) => {
    const file = Object.assign(slowFile(1000), { fails: true });
    const sum = mapRamp(session, file, [1000]).sum();
    await assert.rejects(sum.ref.jsAsync(), { code: "READ_FAILED", message: /unplugged/ });
    file.fails = false;
    assert.equal(await sum.jsAsync(), 499_500);
  });
});

test("fromMapped refuses what jax-js cannot use, and a released tensor fails its reads", async () => {
  const [file, options] = [slowFile(1000), { offset: 0, dtype: "float32", shape: [1000] }];
  const tensor = pool.root.map(file, options);
  assert.throws(() => fromMapped(tensor), /needs jax-js's numpy first/);
  assert.throws(() => fromMapped(np, ramp(4)), /needs a mapped tensor/);
  assert.throws(() => fromMapped(np, createPool().root.map(file, options)), /another pool/);
  pool.run((session) => {
    const halves = session.map(file, { ...options, dtype: "bfloat16" });
    assert.throws(() => fromMapped(np, halves), { code: "UNSUPPORTED", message: /bfloat16/ });
  });
  const array = fromMapped(np, tensor);
  tensor.release();
  assert.throws(() => fromMapped(np, tensor), { code: "USE_AFTER_RELEASE" });
  await assert.rejects(array.sum().data(), { code: "USE_AFTER_RELEASE" });
});
