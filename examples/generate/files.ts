import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import { fetchModel } from "../shared/hub.js";

/** What the kernels need of config.json. */
export interface Config {
  n_layer: number;
  n_head: number;
  n_embd: number;
  n_positions: number;
  vocab_size: number;
  eos_token_id: number;
  layer_norm_epsilon: number;
}

export interface ModelFiles {
  config: Config;
  tokenizer: Tokenizer;
  weightsPath: string;
}

const FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"];

/** distilgpt2, downloaded on first use (336 MiB). */
export async function fetchDistilgpt2(): Promise<ModelFiles> {
  const folder = await fetchModel("distilbert/distilgpt2", FILES);
  const [config, tokenizer, tokenizerConfig, weightsPath] = FILES.map((file) => join(folder, file));
  const json = (path: string) => JSON.parse(readFileSync(path, "utf8"));
  return {
    config: json(config),
    tokenizer: new Tokenizer(json(tokenizer), json(tokenizerConfig)),
    weightsPath,
  };
}
