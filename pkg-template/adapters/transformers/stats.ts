import type { Model, ModelStats } from "../onnxruntime/index.js";

/** The memory of a pipeline's worker, which is 0 where `lean` did not apply. */
export interface LeanStats extends ModelStats {
  /** Whether it runs in a worker of `lean`. */
  applied: boolean;
  /** Why it does not. */
  reason: string | undefined;
}

/** For each loaded object, its models, or why it has none. */
export const outcomes = new WeakMap<object, readonly Model[] | string>();

/** Tells whether `lean` applied to a pipeline or a model, and how much wasm memory that has now. */
export function leanStats(pipelineOrModel: object): LeanStats {
  const outcome = outcomes.get(pipelineOrModel) ?? "it was not loaded through lean()";
  if (typeof outcome === "string") {
    const nothing = { memoryBytes: 0, maxBytes: undefined, keptBytes: 0, readBytes: 0 };
    return { applied: false, reason: outcome, ...nothing };
  }
  // The models share a worker.
  return { applied: true, reason: undefined, ...outcome[0].stats() };
}
