// Puts the wasm backend of TensorFlow.js on a pool. It is handed `tf`, and imports none of it.
import "../../index.js";
import { checkedBytes, checkedFlag, checkedOptions } from "../../base/arguments.js";
import { invalid, TensorHeapError } from "../../base/errors.js";
import type { Pool, Session } from "../../index.js";
import { describe } from "../../base/text.js";
import { checkTracked, type Tracker } from "../tracking/tracker.js";
import { Hooks, internalsOf, type TfTensor } from "./internals.js";
import { reserve } from "./reservation.js";
import { rollBackFailedKernels } from "./rollback.js";
import { trackTensors } from "./tracking.js";

/** The namespace of `@tensorflow/tfjs` or `@tensorflow/tfjs-core`. */
export interface Tfjs {
  engine(): unknown;
  backend(): unknown;
  getBackend(): string;
}

/** What the adapter uses of an `AsyncLocalStorage`. */
export interface AsyncContext {
  run<T>(store: unknown, fn: () => T): T;
  getStore(): unknown;
}

export interface TfjsPoolOptions {
  /** The size of the reservation, which is taken at once and never grows. */
  maxBytes: number;
  /** As for `createPool`. */
  debug?: boolean | undefined;
  /** An `AsyncLocalStorage` for the adapter alone. With one, `track` follows async functions. */
  context?: AsyncContext | undefined;
}

/** TensorFlow.js has one engine in each thread, however many copies of it are loaded. */
let attached: { pool: Pool; tracker: Tracker<TfTensor> } | undefined;

function attachment(): NonNullable<typeof attached> {
  if (attached) return attached;
  throw new TensorHeapError("UNSUPPORTED", "TensorFlow.js is not on a pool: call attach() first");
}

function checkedContext(value: unknown): AsyncContext | undefined {
  const context = value as AsyncContext | undefined;
  const fits = typeof context?.run === "function" && typeof context.getStore === "function";
  if (fits || context === undefined) return context;
  throw invalid(`context must be an AsyncLocalStorage, not ${describe(value)}`);
}

/**
 * Reserves `maxBytes` of the wasm backend's memory, and returns the pool that holds every tensor
 * made from now on, aligned to 64 bytes. You may rent from it too. Call it after
 * `await tf.setBackend("wasm")`, or it throws `UNSUPPORTED`.
 */
export function attach(tf: Tfjs, options: TfjsPoolOptions): Pool {
  const internals = internalsOf(tf);
  const { maxBytes, debug, context } = checkedOptions(options, ["maxBytes", "debug", "context"]);
  const size = { maxBytes: checkedBytes(maxBytes, "maxBytes"), debug: checkedFlag(debug, "debug") };
  const asyncContext = checkedContext(context);
  if (attached) throw invalid("TensorFlow.js is on a pool already: call detach() first");

  const hooks = new Hooks();
  const pool: Pool = reserve(internals, size, {
    // A tensor that comes from another backend was made earlier, by whoever it was.
    accountFor: (isNew) => (isNew ? tracker.account : tracker.rootAccount),
    onDetached() {
      attached = undefined;
      hooks.remove();
    },
  });
  const tracker = trackTensors(pool, internals.engine, hooks, asyncContext);
  rollBackFailedKernels(internals, hooks);
  attached = { pool, tracker };
  return pool;
}

/** The pool that `attach` returned on this thread. Throws if the adapter is not on. */
export function getPool(): Pool {
  return attachment().pool;
}

/**
 * Closes the pool's sessions, moves the tensors that are left to the backend's own heap, and gives
 * the reservation back. `pool.dispose()` and `tf.removeBackend("wasm")` do the same. A second call
 * does nothing.
 */
export function detach(): void {
  attached?.pool.dispose();
}

/**
 * Calls `fn`, and gives `session` every tensor that is made until it returns. Their buffers count
 * against its budget. When it closes, those that are still alive are disposed, except variables and
 * what `tf.keep` was given.
 *
 * `fn` is synchronous, so requests that overlap never take each other's tensors. After an `await`,
 * call `track` again. If `attach` was given a `context`, `fn` may be async instead.
 *
 * Closing disposes of tensors through TensorFlow.js and never frees an address, so a late use is its
 * "Tensor is disposed". A buffer that is kept, or that another request's tensor shares, passes to
 * `pool.root`.
 *
 * If the session closes while an async `fn` still runs, the tensors that it makes afterwards are
 * disposed when its promise settles. Those of work that it did not await, such as a timer, are
 * disposed only when they are collected, so await that work or dispose of them yourself.
 */
export function track<T>(session: Session, fn: () => T): T {
  checkTracked(session, fn);
  return attachment().tracker.track(session, fn);
}
