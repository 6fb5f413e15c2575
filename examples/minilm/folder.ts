// A copy of the model's repository on disk.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";

export const MODEL = "Xenova/all-MiniLM-L6-v2";
export const FILES = ["tokenizer.json", "tokenizer_config.json", "onnx/model.onnx"];

async function readJson(path: string): Promise<object> {
  const text = new TextDecoder().decode(await readFile(path));
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new Error(`${path} is not JSON`, { cause });
  }
}

/** Reads the tokenizer, and finds model.onnx, which may also lie beside it. */
export async function readFolder(folder: string) {
  const [tokenizer, tokenizerConfig, nested] = FILES.map((file) => join(folder, file));
  const onnx = [nested, join(folder, "model.onnx")].find(existsSync) ?? nested;
  const missing = [tokenizer, tokenizerConfig, onnx].filter((path) => !existsSync(path));
  if (missing.length > 0) {
    throw new Error(`${folder} is not a copy of ${MODEL}. Missing: ${missing.join(", ")}`);
  }
  return {
    tokenizer: await readJson(tokenizer),
    tokenizerConfig: await readJson(tokenizerConfig),
    onnxPath: onnx,
  };
}
