// npm run bench:onnx-backend -- FOLDER: ONNX's backend test models, in each setting beside stock ORT.
// FOLDER is onnx/backend/test/data of the `onnx` wheel, which has all of them up to version 1.20.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { globbySync } from "globby";
import { createSession } from "tensorheap/onnxruntime";
import { DATA_TYPES } from "../pkg-template/models/onnx/data-types.js";
import { outputsOf } from "../tests/onnxruntime/feeds.js";
import { loadOrt, onnx } from "../tests/onnxruntime/onnx.mjs";
import { record } from "./record.js";

const [folder] = process.argv.slice(2);
if (!folder || !existsSync(folder)) throw new Error("Name the folder onnx/backend/test/data");
const ort = loadOrt();
const QUIET = { logSeverityLevel: 4 };
const SETTINGS = ["auto", "resident", "streamed"] as const;

/** Throws for an input that is no tensor of numbers. */
function feedOf(path: string) {
  const { dataType, dims, rawData } = onnx.TensorProto.decode(readFileSync(path));
  const [type, Elements] = DATA_TYPES[dataType];
  const { buffer } = new Uint8Array(rawData);
  const data = new Elements!(buffer, 0, buffer.byteLength / Elements!.BYTES_PER_ELEMENT);
  return { type, data, dims: dims.map(Number) };
}

async function outputs(opening: Promise<{ inputNames: string[] }>, dataSet: string) {
  const feeds = readdirSync(dataSet)
    .filter((name) => name.startsWith("input"))
    .map((_, index) => feedOf(join(dataSet, `input_${index}.pb`)));
  const named = (await opening).inputNames.map((name, index) => [name, feeds[index]]);
  return String(await outputsOf(opening, ort, [Object.fromEntries(named)]));
}

const paths = globbySync("**/model.onnx", { cwd: folder, absolute: true }).sort();
const differing = [];
let runCount = 0;
for (const path of paths) {
  const dataSet = join(path, "../test_data_set_0");
  const run = async (open: () => Promise<never>) => {
    const opening = open();
    await opening;
    return outputs(opening, dataSet);
  };
  const stock = () => run(() => ort.InferenceSession.create(path, QUIET)).catch(() => undefined);
  const expected = await stock();
  // A random operator does not even agree with itself.
  if (expected === undefined || expected !== (await stock())) continue;
  runCount++;
  for (const weights of SETTINGS) {
    const given = await run(() => createSession<never>(ort, path, { ...QUIET, weights })).catch(
      String,
    );
    if (given !== expected) differing.push(`${path}, ${weights}: ${given.slice(0, 200)}`);
  }
}
if (differing.length > 0) throw new Error(`These differ from stock:\n${differing.join("\n")}`);
record(
  "bench:onnx-backend",
  `## ONNX's backend tests

Stock ORT gives repeatable outputs for ${runCount} of the ${paths.length} models in the \`onnx\` wheel. Each setting of \`weights\`
gives the same bits for all of those. They are too small to have tables or stages, so this tests the load.`,
);
