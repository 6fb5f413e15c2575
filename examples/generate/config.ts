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

/** The models that the example runs, and their names on the Hugging Face hub. */
export const MODELS = { distilgpt2: "distilbert/distilgpt2", gpt2: "openai-community/gpt2" };
export type ModelName = keyof typeof MODELS;

export const JSON_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json"];
export const WEIGHTS_FILE = "model.safetensors";

/** The file also holds a 4 MiB causal mask for each layer, which our kernel has no use for. */
export const isWeight = (name: string): boolean => !name.endsWith(".attn.bias");
