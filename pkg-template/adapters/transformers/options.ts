import { checkedFlag, checkedOptions, optionalBytes } from "../../base/arguments.js";
import { invalid } from "../../base/errors.js";
import { checkedSignal } from "../../base/signals.js";
import { describe } from "../../base/text.js";
import type { ModelOptions } from "../onnxruntime/index.js";

/** What `lean` takes. It holds for each pipeline or model that the returned function loads. */
export interface LeanOptions {
  /**
   * The most that a pipeline's wasm memory may grow to. A load or call that needs more rejects with
   * `OUT_OF_MEMORY`, and the pipeline works again afterwards.
   */
  maxBytes?: number | undefined;
  /** As for `openModel`. With `"streamed"`, weights that do not fit `maxBytes` are read for each run. */
  weights?: ModelOptions["weights"];
  /** Cancels loads, which reject with its reason. Pipelines that have loaded are not affected. */
  signal?: AbortSignal | undefined;
  /**
   * Whether long prompts and large batches run in parts. By default they do under `maxBytes`, unless
   * the model quantises its activations dynamically, since the parts would change its outputs.
   */
  split?: boolean | undefined;
  /** @deprecated It has no effect: the worker has ORT's plain build, and the page keeps its own. */
  plainWasm?: boolean | undefined;
}

const NAMES = ["maxBytes", "weights", "signal", "split", "plainWasm"];
const WEIGHTS: unknown[] = [undefined, "auto", "resident", "streamed"];

/** Checked here, since a load that goes through unchanged would never look at them. */
export function checkedLeanOptions(options: unknown): LeanOptions {
  const { maxBytes, weights, signal, split } = checkedOptions(options, NAMES);
  if (!WEIGHTS.includes(weights)) {
    throw invalid(`weights must be "auto", "resident" or "streamed"; got ${describe(weights)}`);
  }
  return {
    maxBytes: optionalBytes(maxBytes, "maxBytes"),
    weights: weights as LeanOptions["weights"],
    signal: checkedSignal(signal),
    split: split === undefined ? undefined : checkedFlag(split, "split"),
  };
}
