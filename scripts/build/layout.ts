import { resolve } from "node:path";
import { ROOT } from "../setup/commands.mjs";

/** The absolute form of a path in the repository. */
export const at = (...path: string[]): string => resolve(ROOT, ...path);

export interface Entry {
  /** Its files' name in pkg/esm and pkg/node. */
  name: string;
  /** Its path in pkg-template and pkg/types, without the extension. */
  source: string;
  nodeOnly?: true;
  browserOnly?: true;
}

/** The modules that `exports` in package.json points to. */
export const ENTRIES: Entry[] = [
  { name: "index", source: "index" },
  { name: "slim", source: "slim" },
  { name: "files", source: "io/index" },
  { name: "safetensors", source: "models/safetensors/index" },
  { name: "jax-js", source: "adapters/jax-js/index" },
  { name: "jax-js-register", source: "adapters/jax-js/register", nodeOnly: true },
  // Not exported: the entry above hands it to Node.
  { name: "jax-js-hooks", source: "adapters/jax-js/hooks", nodeOnly: true },
  { name: "jax-js-plugin", source: "adapters/jax-js/plugin", nodeOnly: true },
  { name: "tfjs", source: "adapters/tfjs/index" },
  { name: "onnxruntime", source: "adapters/onnxruntime/index" },
  // The entry above starts one of these for each model. Its isolate.ts explains the folder.
  { name: "onnxruntime-worker", source: "adapters/onnxruntime/worker", nodeOnly: true },
  {
    name: "tensorheap/onnxruntime-worker",
    source: "adapters/onnxruntime/worker",
    browserOnly: true,
  },
  {
    name: "tensorheap/onnxruntime-bundled-worker",
    source: "adapters/onnxruntime/bundled-worker",
    browserOnly: true,
  },
  { name: "transformers", source: "adapters/transformers/index" },
];

/** The built modules and their glue, by the names that the source imports. A .wasm is inlined as text. */
export const BUILT: Record<string, string> = {
  "#glue": at("build/wasm/tensorheap.js"),
  "#wasm-text": at("build/wasm/pool.wasm"),
  "#onnx-glue": at("build/onnx/factory.js"),
  "#onnx-text": at("build/onnx/onnx_bg.wasm"),
  "#planner-glue": at("build/wasm/planner.js"),
  "#planner-text": at("build/wasm/planner.wasm"),
};
