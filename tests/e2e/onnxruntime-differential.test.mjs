// Every rewrite against ORT's own load, bit for bit: each pattern, in each place, on each ORT.
import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { createSession, openModels } from "tensorheap/onnxruntime";
import { intercepted, outputsOf } from "../onnxruntime/feeds.js";
import { loadOrt, ortPath, VERSIONS } from "../onnxruntime/onnx.mjs";
import { amongOthers, BALLAST, FEEDS, PATTERNS, PLACES } from "../onnxruntime/patterns.mjs";
import { writeFiles } from "../onnxruntime/samples.mjs";
import { temporaryFolder } from "../packaging/project.mjs";

const folder = temporaryFolder();
const QUIET = { logSeverityLevel: 4 };
const pathOf = (bytes, name = "model.onnx") => join(writeFiles(folder, { [name]: bytes }), name);
const ONE = { type: "int64", dims: [], data: BigInt64Array.of(1n) };

function lastPositions({ dims: [batch, length, width], data }) {
  const rows = Array.from({ length: batch }, (_, item) => [
    ...data.subarray(((item + 1) * length - 1) * width, (item + 1) * length * width),
  ]);
  return { dims: [batch, 1, width], data: Float32Array.from(rows.flat()) };
}

for (const version of VERSIONS) {
  describe(version, () => {
    const ort = loadOrt(version);
    const stock = (bytes, options, change) =>
      outputsOf(ort.InferenceSession.create(bytes, { ...QUIET, ...options }), ort, FEEDS, change);

    for (const [name, pattern] of Object.entries(PATTERNS)) {
      test(name, async () => {
        for (const [place, put] of Object.entries(PLACES)) {
          const bytes = put(pattern);
          const path = pathOf(bytes);
          const disabled = place === "at the top" ? [{ graphOptimizationLevel: "disabled" }] : [];
          for (const options of [{}, ...disabled]) {
            // ORT's own fusion of blocks fails on a weight that two branches name.
            const expected = await stock(bytes, options).catch(() => {
              assert.match(`${name} ${place}`, /blocks of .* in an If/);
            });
            if (!expected) continue;
            for (const weights of ["auto", "resident"]) {
              const models = [];
              const spy = intercepted(ort, (model) => void models.push(Buffer.from(model)));
              const session = createSession(spy, path, { ...QUIET, ...options, weights });
              assert.deepEqual(
                await outputsOf(session, ort, FEEDS),
                expected,
                `${place}, ${weights}`,
              );
              assert.ok(
                models.every(({ length }) => length < 2 ** 14),
                `${place}: it kept weights`,
              );
              const hasRows = weights === "auto" && pattern.hasRows === true;
              assert.equal(models[0].includes("ids@tensorheap"), hasRows, `${place}, ${weights}`);
            }
          }
          if (!pattern.hasHead || /Loop|Scan/.test(place)) continue;
          const session = createSession(ort, path, { ...QUIET, lastLogits: true });
          const feeds = FEEDS.map((own) => ({ ...own, num_logits_to_keep: ONE }));
          assert.deepEqual(
            await outputsOf(session, ort, feeds),
            await stock(bytes, {}, lastPositions),
            `${place}, last logits`,
          );
        }
      });
    }

    test("each pattern, in stages", async () => {
      const names = Object.keys(PATTERNS);
      const paths = names.map((name, at) => pathOf(amongOthers(PATTERNS[name]), `${at}.onnx`));
      pathOf(BALLAST.data, BALLAST.path);
      const worker = { ...QUIET, ortUrl: ortPath(version), wasm: { numThreads: 1 } };
      const models = await openModels(paths, {
        ...worker,
        weights: "streamed",
        maxBytes: 38 * 2 ** 20,
      });
      try {
        for (const [at, model] of models.entries()) {
          // Releasing one would release them all.
          const session = { run: (feeds) => model.run(feeds), release() {} };
          const expected = await stock(paths[at], { externalData: [BALLAST] });
          assert.ok(
            isDeepStrictEqual(await outputsOf(session, undefined, FEEDS), expected),
            names[at],
          );
          assert.ok(model.stats().readBytes > 2 ** 23, names[at]);
        }
      } finally {
        await models[0].release();
      }
    });
  });
}
