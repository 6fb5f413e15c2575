// MiniLM (86 MiB) in 32 MiB, in a process of its own that ends with the release: npm run budget
import { join } from "node:path";
import { TensorHeapError } from "tensorheap";
import { openModel } from "tensorheap/onnxruntime";
import { fetchModel } from "../shared/hub.js";

const FILE = "onnx/model.onnx";
const path = join(await fetchModel("Xenova/all-MiniLM-L6-v2", [FILE]), FILE);

const BATCHES = [
  [32, 512],
  [2, 16],
];

function feedsFor(dims: number[]) {
  const filled = (id: bigint) => ({
    type: "int64",
    dims,
    data: new BigInt64Array(dims[0] * dims[1]).fill(id),
  });
  return { input_ids: filled(4937n), attention_mask: filled(1n), token_type_ids: filled(0n) };
}

const model = await openModel(path, { maxBytes: 32 * 2 ** 20, weights: "streamed" });
const { last_hidden_state } = await model.run(feedsFor([1, 16]));
console.log("1 × 16 gives", last_hidden_state.dims, "in", model.stats().memoryBytes, "bytes");

for (const dims of BATCHES) {
  const batch = dims.join(" × ");
  try {
    const outputs = await model.run(feedsFor(dims));
    console.log(
      batch,
      "gives",
      outputs.last_hidden_state.dims,
      "in",
      model.stats().memoryBytes,
      "bytes",
    );
  } catch (error) {
    if (!(error instanceof TensorHeapError && error.code === "OUT_OF_MEMORY")) throw error;
    console.log(batch, "is too much:", error.message); // the next, smaller batch works
  }
}
await model.release(); // all of its memory is back with the system
console.log("released:", model.stats().memoryBytes, "bytes");
