import { Tokenizer } from "@huggingface/tokenizers";
import { env, InferenceSession } from "onnxruntime-web";
import { fetchModel, readModel } from "../minilm/model-files.js";

/** The model card's limit. Longer text is cut. */
const MAX_TOKENS = 256;

/** Loads Xenova/all-MiniLM-L6-v2, which is downloaded on first use. */
export async function loadMiniLM() {
  const files = await readModel(await fetchModel());
  const tokenizer = new Tokenizer(files.tokenizer, files.tokenizerConfig);
  env.wasm.numThreads = 1;
  return {
    model: await InferenceSession.create(files.onnx),
    tokenize(text: string): number[] {
      const { ids } = tokenizer.encode(text);
      return ids.length <= MAX_TOKENS ? ids : [...ids.slice(0, MAX_TOKENS - 1), ...ids.slice(-1)];
    },
  };
}
