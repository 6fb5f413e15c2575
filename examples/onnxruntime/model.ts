import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import * as ort from "onnxruntime-web";
import { createSession } from "tensorheap/onnxruntime";
import { fetchModel } from "../shared/hub.js";

/** The model card's limit. Longer text is cut. */
const MAX_TOKENS = 256;
const FILES = ["onnx/model.onnx", "tokenizer.json", "tokenizer_config.json"];

/** Loads Xenova/all-MiniLM-L6-v2, which is downloaded on first use. */
export async function loadMiniLM() {
  const folder = await fetchModel("Xenova/all-MiniLM-L6-v2", FILES);
  const [path, ...jsonPaths] = FILES.map((file) => join(folder, file));
  const [vocabulary, config] = await Promise.all(jsonPaths.map((file) => readFile(file, "utf8")));
  const tokenizer = new Tokenizer(JSON.parse(vocabulary), JSON.parse(config));
  ort.env.wasm.numThreads = 1;
  const model = await createSession(ort, path); // in place of ort.InferenceSession.create(path)
  return {
    model,
    tokenize(text: string): number[] {
      const { ids } = tokenizer.encode(text);
      return ids.length <= MAX_TOKENS ? ids : [...ids.slice(0, MAX_TOKENS - 1), ...ids.slice(-1)];
    },
  };
}
