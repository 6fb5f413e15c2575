// The page's two models. Only this file knows of tensorheap.
import { env, pipeline } from "@huggingface/transformers";
import { lean, leanStats } from "tensorheap/transformers";

const MIB = 2 ** 20;

export const EMBEDDER = ["feature-extraction", "Xenova/all-MiniLM-L6-v2", "q8"];
export const WRITER = ["text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct", "q4"];

/** Enough for prompts of about a thousand tokens. */
export const BUDGETS = {
  embedder: { maxBytes: 64 * MIB },
  writer: { maxBytes: 384 * MIB },
  streamedWriter: { maxBytes: 64 * MIB, weights: "streamed" },
};

// A server of your own, with the hub's layout, in its place.
if (import.meta.env.VITE_HUB) env.remoteHost = new URL(import.meta.env.VITE_HUB, location).href;

export function load([task, name, dtype], budget, { signal, progress_callback } = {}) {
  const leanPipeline = lean(env, pipeline, { ...budget, signal });
  return leanPipeline(task, name, { dtype, progress_callback });
}

/** The wasm memory of a pipeline's worker, and the keys and values that it holds beside that. */
export function bytesInUse(loaded) {
  const { memoryBytes, keptBytes } = leanStats(loaded);
  return memoryBytes + keptBytes;
}
