/** The wasm module of src/onnx. Each job gets a new instance, whose memory goes with it. */
import text from "#onnx-text";
import newGlue from "#onnx-glue";
import { invalid } from "../../base/errors.js";
import { inert } from "../../base/text.js";
import { fromText } from "../../bridge/wasm/ascii.js";

let compiled: Promise<WebAssembly.Module> | undefined;

export async function newPasses(): Promise<ReturnType<typeof newGlue>> {
  compiled ??= WebAssembly.compile(fromText(text) as BufferSource);
  const passes = newGlue();
  passes.initSync({ module: await compiled });
  return passes;
}

/** Makes a call of the module, which refuses a model by throwing the rest of a sentence. */
export function judging<T>(fileName: string, call: () => T): T {
  try {
    return call();
  } catch (thrown) {
    throw typeof thrown === "string" ? invalid(`${fileName} ${inert(thrown)}`) : thrown;
  }
}
