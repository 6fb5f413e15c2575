// What tests need of the machine. Each helper fetches what is missing, as `npm test` does.
import { resolve } from "node:path";
import { ROOT } from "../../scripts/setup/commands.mjs";
import { installPackages } from "../../scripts/setup/packages.mjs";

/** The repository's folder. */
export { ROOT };

/**
 * `rustEnv()` is an `env` whose cargo builds for wasm32; `buildEnv()` also has wasm-bindgen.
 * `currentNode()` is the path of a current Node, or undefined where none can be had.
 */
export { buildEnv, currentNode, otherRuntime, rustEnv } from "../../scripts/setup/toolchain.mjs";

/** Installs the npm packages of a folder such as "examples/tfjs", and returns its full path. */
export function installExample(folder) {
  const path = resolve(ROOT, folder);
  installPackages(path);
  return path;
}

/**
 * The folder of Xenova/all-MiniLM-L6-v2, downloaded on first use. It holds onnx/model.onnx,
 * tokenizer.json and tokenizer_config.json.
 */
export async function modelFolder() {
  const { tsImport } = await import("tsx/esm/api");
  const { fetchModel } = await tsImport("../../examples/minilm/model-files.ts", import.meta.url);
  return fetchModel();
}
