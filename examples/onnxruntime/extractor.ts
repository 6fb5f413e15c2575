// A transformers.js pipeline with the lean load, for a page or a worker.
import { env, pipeline, type ProgressCallback } from "@huggingface/transformers";
import { lean } from "tensorheap/transformers";

export function loadExtractor(progress_callback?: ProgressCallback) {
  const leanPipeline = lean(env, pipeline); // takes and gives what `pipeline` does
  return leanPipeline("feature-extraction", "Xenova/all-MiniLM-L6-v2", {
    dtype: "q8",
    progress_callback,
  });
}
