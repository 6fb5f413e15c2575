// Where the model's parts come from in Node.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import { buildKernels } from "../shared/cargo.js";
import { fetchModel } from "../shared/hub.js";
import { JSON_FILES, MODELS, WEIGHTS_FILE, type ModelName } from "./config.js";
import type { ModelParts } from "./model.js";

export const compileKernels = (): Uint8Array => buildKernels(import.meta.url, "gpt2_kernels");

/** The model's folder. It is downloaded on first use: 336 MiB for distilgpt2, and 523 for gpt2. */
export function fetchFolder(name: ModelName): Promise<string> {
  return fetchModel(MODELS[name], [...JSON_FILES, WEIGHTS_FILE]);
}

export async function fetchParts(name: ModelName): Promise<ModelParts & { weights: string }> {
  const folder = await fetchFolder(name);
  const [config, tokenizer, tokenizerConfig] = JSON_FILES.map((file) =>
    JSON.parse(readFileSync(join(folder, file), "utf8")),
  );
  return {
    kernels: compileKernels(),
    config,
    tokenizer: new Tokenizer(tokenizer, tokenizerConfig),
    weights: join(folder, WEIGHTS_FILE),
  };
}
