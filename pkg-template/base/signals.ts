/** `AbortSignal`s, of any realm. The global itself is not needed: an AudioWorklet has none. */
import { invalid } from "./errors.js";
import { describe } from "./text.js";

export function checkedSignal(value: unknown): AbortSignal | undefined {
  if (value === undefined) return undefined;
  const signal = value as Partial<AbortSignal> | null;
  const isSignal =
    typeof signal?.aborted === "boolean" &&
    typeof signal.addEventListener === "function" &&
    typeof signal.removeEventListener === "function";
  if (isSignal) return signal as AbortSignal;
  throw invalid(`signal must be an AbortSignal; got ${describe(value)}`);
}

/** One listener serves all callbacks of a signal: Node warns at the eleventh, and scans them all. */
class Listener {
  readonly callbacks = new Set<() => void>();

  handleEvent(): void {
    for (const callback of this.callbacks) callback();
  }
}

const listeners = new WeakMap<AbortSignal, Listener>();

/**
 * Calls `callback`, which must not throw, if `signal` aborts from now on. That can be at any time,
 * even inside a call of the pool. Returns the function that stops listening.
 */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  const listener = listeners.get(signal) ?? new Listener();
  if (listener.callbacks.size === 0) signal.addEventListener("abort", listener);
  listeners.set(signal, listener);
  listener.callbacks.add(callback);
  return () => {
    listener.callbacks.delete(callback);
    if (listener.callbacks.size === 0) signal.removeEventListener("abort", listener);
  };
}
