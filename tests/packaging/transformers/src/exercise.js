import { env, pipeline } from "@huggingface/transformers";
import { lean, leanStats } from "tensorheap/transformers";

env.remoteHost = `${location.origin}/hub/`;
env.remotePathTemplate = "{model}@{revision}/";
// As with `?url` imports, the names say nothing of the build, and no other lies beside them.
env.backends.onnx.wasm.wasmPaths = { mjs: "/assets/1a2b.mjs", wasm: "/assets/3c4d.wasm" };

export async function exercise() {
  const load = lean(env, pipeline, { maxBytes: 32 * 2 ** 20 });
  const extractor = await load("feature-extraction", "made/encoder", { dtype: "fp32" });
  const { dims } = await extractor("w1 w2 w3");
  await extractor.dispose();
  return { applied: leanStats(extractor).applied, dims };
}
