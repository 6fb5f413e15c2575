// Where the model's files come from in Node: the cache, the hub, or a folder of the user's.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import * as hub from "../shared/hub.js";

export const MODEL = "Xenova/all-MiniLM-L6-v2";
const FILES = ["tokenizer.json", "tokenizer_config.json", "onnx/model.onnx"];

/** Downloads what the cache lacks of the model, and returns its folder. */
export const fetchModel = (): Promise<string> => hub.fetchModel(MODEL, FILES);

async function readJson(path: string): Promise<object> {
  const text = new TextDecoder().decode(await readFile(path));
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new Error(`${path} is not JSON`, { cause });
  }
}

/** Reads a copy of the model's repository. model.onnx may also lie beside the tokenizer. */
export async function readModel(folder: string) {
  const [tokenizer, tokenizerConfig, nested] = FILES.map((file) => join(folder, file));
  const onnx = [nested, join(folder, "model.onnx")].find(existsSync) ?? nested;
  const missing = [tokenizer, tokenizerConfig, onnx].filter((path) => !existsSync(path));
  if (missing.length > 0) {
    throw new Error(`${folder} is not a copy of ${MODEL}. Missing: ${missing.join(", ")}`);
  }
  return {
    tokenizer: await readJson(tokenizer),
    tokenizerConfig: await readJson(tokenizerConfig),
    onnx: await readFile(onnx),
  };
}
