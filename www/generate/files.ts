/** Where the model's parts come from in a browser. They are kept in the origin's private files. */
import { Tokenizer } from "@huggingface/tokenizers";
import { openFile, type FileProgress } from "tensorheap/files";
import { mapSafetensors } from "tensorheap/safetensors";
import kernels from "#gpt2-kernels";
import { isWeight, JSON_FILES, MODELS, WEIGHTS_FILE } from "../../examples/generate/config.js";
import type { ModelParts } from "../../examples/generate/model.js";

/** To host the model yourself, build with VITE_GPT2_URL set to its folder's full address. */
const FOLDER: string =
  import.meta.env.VITE_GPT2_URL || `https://huggingface.co/${MODELS.distilgpt2}/resolve/main`;

async function readJson(name: string) {
  const file = await openFile(`${FOLDER}/${name}`);
  const bytes = new Uint8Array(file.sizeBytes);
  await file.read(bytes, 0).finally(() => file.close());
  return JSON.parse(new TextDecoder().decode(bytes));
}

export async function openParts(onProgress: (progress: FileProgress) => void): Promise<ModelParts> {
  const [config, tokenizer, tokenizerConfig] = await Promise.all(JSON_FILES.map(readJson));
  return {
    kernels,
    config,
    tokenizer: new Tokenizer(tokenizer, tokenizerConfig),
    weights: (session) =>
      mapSafetensors(session, `${FOLDER}/${WEIGHTS_FILE}`, { filter: isWeight, onProgress }),
  };
}
