// createSession in Node, against ORT's own load of the same model.
import assert from "node:assert/strict";
import { createReadStream, openAsBlob, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { createSession } from "tensorheap/onnxruntime";
import { intercepted, outputsOf } from "../onnxruntime/feeds.js";
import {
  bytesOf,
  external,
  loadOrt,
  model,
  node,
  tensor,
  TYPE,
  value,
  VERSIONS,
  weight,
} from "../onnxruntime/onnx.mjs";
import { quantisedMiniLM, TOKENS } from "../onnxruntime/minilm.mjs";
import {
  EXTERNAL_FILES,
  MATRIX_BYTES,
  SAMPLES,
  SQUARE,
  top,
  withExternal,
  writeFiles,
} from "../onnxruntime/samples.mjs";
import { temporaryFolder } from "../packaging/project.mjs";

const folder = writeFiles(temporaryFolder(), {
  ...EXTERNAL_FILES,
  "raw.onnx": SAMPLES.raw,
  "external.onnx": withExternal(),
});
const path = join(folder, "raw.onnx");
const minilm = join(await quantisedMiniLM(), "onnx/model_quantized.onnx");
const QUIET = { logSeverityLevel: 4 };

for (const version of VERSIONS) {
  describe(version, () => {
    const ort = loadOrt(version);
    const stock = (bytes, feeds) =>
      outputsOf(ort.InferenceSession.create(bytes, QUIET), ort, feeds);
    const lean = (source, options, runtime = ort) =>
      outputsOf(createSession(runtime, source, { ...QUIET, ...options }), ort);

    /** Also gives the size of each model that ORT was handed. */
    async function watched(source, feeds) {
      const sizes = [];
      const spy = intercepted(ort, (bytes) => void sizes.push(bytes.length));
      return { outputs: await outputsOf(createSession(spy, source, QUIET), ort, feeds), sizes };
    }

    for (const [name, bytes] of Object.entries(SAMPLES)) {
      test(`${name}: the same bits, from the structure alone`, async () => {
        const expected = await stock(bytes);
        // Node cannot read a blob without waiting, just as a page cannot.
        for (const source of [bytes, new Blob([bytes])]) {
          const { outputs, sizes } = await watched(source);
          assert.deepEqual(outputs, expected);
          assert.ok(
            sizes.every((size) => size < MATRIX_BYTES / 8),
            `${sizes}`,
          );
        }
      });
    }

    test("a list of sizes over 64 KiB reaches shape inference", async () => {
      const parts = Array.from({ length: 8200 }, (_, index) => `part${index}`);
      const sizes = BigInt64Array.from(parts, (_, index) => (index < 128 ? 1n : 0n));
      const bytes = top(
        [node("Split", ["x", "sizes"], parts, { axis: 1 }), node("Neg", ["part5"], "y")],
        [tensor("sizes", [parts.length], sizes, TYPE.int64)],
      );
      assert.deepEqual(await lean(bytes), await stock(bytes));
    });

    test("external data may be small, and may begin as a gzip file does", async () => {
      const [bias, shape] = [Float32Array.of(0.5), BigInt64Array.of(2n, 64n)].map(bytesOf);
      bias.set([0x1f, 0x8b, 0x08]);
      const nodes = [node("Add", ["x", "bias"], "h"), node("Reshape", ["h", "shape"], "y")];
      const outside = top(nodes, [
        external("bias", [1], { location: "small.bin" }),
        { ...external("shape", [2], { location: "small.bin", offset: 4 }), dataType: TYPE.int64 },
      ]);
      const inside = top(nodes, [
        tensor("bias", [1], bias),
        tensor("shape", [2], shape, TYPE.int64),
      ]);
      const externalData = [{ path: "small.bin", data: Buffer.concat([bias, shape]) }];
      assert.deepEqual(await lean(outside, { externalData }), await stock(inside));
    });

    test("an ORT that refuses a subgraph's external data gets those weights in the model", async () => {
      const bytes = SAMPLES["one name in both branches"];
      const strict = intercepted(ort, (model) => assert.ok(model.length > 2 * MATRIX_BYTES));
      assert.deepEqual(await lean(bytes, {}, strict), await stock(bytes));
    });

    test("an error of ORT's is not tried again, whatever its words", async () => {
      let count = 0;
      const failing = intercepted(ort, () => {
        throw new Error(`try ${++count}: no external data`);
      });
      await assert.rejects(lean(path, {}, failing), /try 1/);
    });

    test("MiniLM, quantised, gives the same bits", async () => {
      const { outputs, sizes } = await watched(minilm, [TOKENS]);
      assert.deepEqual(outputs, await stock(minilm, [TOKENS]));
      assert.ok(sizes.length === 1 && sizes[0] < 2 ** 19, `${sizes}`);
    });

    test("every kind of source gives ORT's own session", async () => {
      const padded = new Uint8Array([9, ...SAMPLES.raw, 9]);
      const sources = [
        ...[path, pathToFileURL(path), await openAsBlob(path), createReadStream(path)],
        ...[
          readFileSync(path),
          SAMPLES.raw.buffer,
          new DataView(padded.buffer, 1, padded.length - 2),
        ],
        ...[new Response(SAMPLES.raw), new Response(SAMPLES.raw).body],
        `data:application/octet-stream;base64,${Buffer.from(SAMPLES.raw).toString("base64")}`,
      ];
      const expected = await stock(SAMPLES.raw);
      for (const source of sources) assert.deepEqual(await lean(source), expected);
      const session = await createSession(ort, path);
      assert.ok(session instanceof ort.InferenceSession);
      await session.release();
    });

    test("external files are found beside the model, or in externalData", async () => {
      const expected = await stock(SAMPLES.raw);
      assert.deepEqual(await lean(join(folder, "external.onnx")), expected);
      const externalData = [
        { path: "./a.bin", data: join(folder, "a.bin") },
        { path: "data/b 1.bin", data: new Blob([EXTERNAL_FILES["data/b 1.bin"]]) },
      ];
      assert.deepEqual(await lean(withExternal(), { externalData }), expected);
    });

    test("external data inside a branch loads, which ORT alone refuses", async () => {
      const inBranches = (w) => {
        const branch = {
          node: [node("MatMul", ["x", "w"], "out")],
          initializer: [w],
          output: [value("out")],
        };
        return top([node("If", ["c"], "y", { then_branch: branch, else_branch: branch })]);
      };
      const bytes = inBranches(external("w", SQUARE, { location: "a.bin", offset: 8 }));
      const externalData = [{ path: "a.bin", data: EXTERNAL_FILES["a.bin"] }];
      assert.deepEqual(
        await lean(bytes, { externalData }),
        await stock(inBranches(weight("w", SQUARE, 1))),
      );
    });

    test("loads at once do not unmount each other's weights", async () => {
      const all = Object.values(SAMPLES).slice(0, 5);
      const results = await Promise.all(all.map((bytes) => watched(bytes)));
      for (const [index, { outputs, sizes }] of results.entries()) {
        assert.deepEqual(outputs, await stock(all[index]));
        // The last sample has branches, which may take another try.
        if (index < 4) assert.equal(sizes.length, 1);
      }
      assert.ok(!Object.hasOwn(Uint8Array.prototype, "set"));
    });

    const USES = {
      "copies its external data": (data) => new Uint8Array(data),
      "slices it": (data) => data.slice(),
      "views its buffer": (data) => new Uint8Array(data.buffer, data.byteOffset, data.byteLength),
      "clones it": (data) => structuredClone(data),
      "copies each tensor": (data) =>
        Object.defineProperties(new Uint8Array(), {
          byteLength: { value: data.byteLength },
          subarray: { value: (from, to) => Uint8Array.from(data.subarray(from, to)) },
        }),
    };
    for (const [name, use] of Object.entries(USES)) {
      test(`an ORT that ${name} gets all the weights at once`, async () => {
        const mounted = [];
        const other = intercepted(ort, (_, { externalData: [{ path, data }], ...options }) => {
          mounted.push(ArrayBuffer.isView(data));
          return { ...options, externalData: [{ path, data: use(data) }] };
        });
        assert.deepEqual(await lean(new Blob([SAMPLES.raw]), {}, other), await stock(SAMPLES.raw));
        assert.deepEqual(mounted, [false, true]);
        assert.ok(!Object.hasOwn(Uint8Array.prototype, "set"));
      });
    }

    test("a provider other than the CPU gets each tensor as a real array", async () => {
      const seen = [];
      const other = intercepted(ort, (_, options) => {
        seen.push(ArrayBuffer.isView(options.externalData[0].data.subarray(0, MATRIX_BYTES)));
        return { ...options, executionProviders: ["wasm"] };
      });
      assert.deepEqual(
        await lean(path, { executionProviders: ["webgpu"] }, other),
        await stock(SAMPLES.raw),
      );
      assert.deepEqual(seen, [true]);
    });

    test("a file that shrinks during the load fails it", async () => {
      const shrinking = join(
        writeFiles(folder, { "shrinking.onnx": SAMPLES.raw }),
        "shrinking.onnx",
      );
      const other = intercepted(ort, () => truncateSync(shrinking, 1000));
      await assert.rejects(lean(shrinking, {}, other), {
        code: "READ_FAILED",
        message: /has changed/,
      });
    });

    test("ORT's options reach it, and ours do not", async () => {
      let seen;
      const ours = { signal: new AbortController().signal, onProgress() {}, cache: false };
      const spy = intercepted(ort, (_, options) => void (seen = Object.keys(options)));
      await outputsOf(
        createSession(spy, path, { graphOptimizationLevel: "disabled", ...ours }),
        ort,
      );
      assert.deepEqual(seen, ["graphOptimizationLevel", "externalData"]);
    });

    test("an abort while ORT loads rejects with its reason", async () => {
      const controller = new AbortController();
      const spy = intercepted(ort, () => controller.abort("enough"));
      await assert.rejects(
        lean(path, { signal: controller.signal }, spy),
        (reason) => reason === "enough",
      );
    });

    test("a model that ORT refuses gives an Error, and the next load works", async () => {
      const wrong = [
        top([node("NoSuchOperator", ["x", "w"], "y")], [weight("w", SQUARE, 1)]),
        top([node("MatMul", ["x", "w"], "y")], [tensor("w", SQUARE, new Float32Array(999))]),
        model({ node: [], output: [value("y", [], TYPE.bool)] }),
      ];
      for (const bytes of wrong) await assert.rejects(lean(bytes), Error);
      assert.deepEqual(await lean(path), await stock(SAMPLES.raw));
    });
  });
}
