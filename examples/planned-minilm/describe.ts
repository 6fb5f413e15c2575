// node scripts/run.mjs examples/planned-minilm/describe.ts > examples/planned-minilm/minilm.json
// Prints the graph of Xenova/all-MiniLM-L6-v2 (Apache-2.0), with a line for each tensor and op.
import { fetchModel, readModel } from "../minilm/model-files.js";
import { graphOf } from "./from-onnx.js";

const { onnx } = await readModel(await fetchModel());
const graph = graphOf(onnx, { batch_size: 1, sequence_length: "seq" });
const lists = Object.entries(graph).map(([key, items]: [string, unknown[]]) => {
  return `"${key}": [\n${items.map((item) => JSON.stringify(item)).join(",\n")}\n]`;
});
console.log(`{\n${lists.join(",\n")}\n}`);
