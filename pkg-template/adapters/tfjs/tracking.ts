// Ties the tensors of TensorFlow.js to sessions.
import type { Pool } from "../../pool/pool.js";
import { Tracker, type Context, type Runtime } from "../tracking/tracker.js";
import type { Engine, Hooks, TfTensor } from "./internals.js";

const RUNTIME: Runtime<TfTensor> = {
  isDue: ({ isDisposed, kept }) => !isDisposed && !kept,
  dispose: (tensor) => tensor.dispose(),
  asyncAdvice:
    "call it again after each await, or give attach() an AsyncLocalStorage as its context",
};

/**
 * A context outlives its request in a timer, or in a promise that nothing awaits, and nobody sees
 * that work end. The function that this returns has a tensor disposed once it is unreachable.
 */
function disposingWhenCollected(engine: Engine, hooks: Hooks): (tensor: TfTensor) => void {
  // The engine disposes by a tensor's fields, so a copy can stand in for the one that is gone.
  const collected = new FinalizationRegistry<TfTensor>((copy) => {
    // Without the hook below, there is no knowing whether the app has disposed of it.
    if (!hooks.removed) engine.disposeTensor(copy);
  });
  hooks.add(engine, "disposeTensor", (disposeTensor) => (tensor) => {
    collected.unregister(tensor);
    disposeTensor(tensor);
  });
  return (tensor) => collected.register(tensor, { ...tensor }, tensor);
}

export function trackTensors(
  pool: Pool,
  engine: Engine,
  hooks: Hooks,
  context: Context | undefined,
): Tracker<TfTensor> {
  const tracker = new Tracker(pool, RUNTIME, context);
  const disposeWhenCollected = context && disposingWhenCollected(engine, hooks);
  hooks.add(engine, "track", (track) => (tensor) => {
    const request = tracker.current;
    if (request?.ended) disposeWhenCollected?.(tensor);
    else request?.add(tensor);
    return track(tensor);
  });
  return tracker;
}
