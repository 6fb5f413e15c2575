// Ties jax-js's arrays to sessions. Closing one disposes arrays and never frees an address, so
// jax-js's own counts still decide when bytes return, and a late use is its error, not corruption.
import { invalid, TensorHeapError } from "../errors.js";
import type { Session } from "../index.js";
import { describe } from "../text.js";
import { getPool } from "./backend.js";

/** What the adapter uses of a jax-js array. */
export interface JaxArray {
  readonly refCount: number;
  dispose(): void;
}

const MIN_SWEEP_COUNT = 64;

const kept = new WeakSet<object>();

/** The arrays that were made for one session. */
class Arrays {
  #arrays: JaxArray[] = [];
  #sweepAtCount = MIN_SWEEP_COUNT;

  add(array: JaxArray): void {
    // Most arrays are consumed at once, and each holds on to the kernels that led to it.
    if (this.#arrays.length >= this.#sweepAtCount) this.#sweep();
    this.#arrays.push(array);
  }

  #sweep(): void {
    this.#arrays = this.#arrays.filter((array) => array.refCount > 0 && !kept.has(array));
    this.#sweepAtCount = Math.max(MIN_SWEEP_COUNT, 2 * this.#arrays.length);
  }

  dispose(): void {
    this.#sweep();
    const errors: unknown[] = [];
    for (const array of this.#arrays.splice(0)) {
      try {
        while (array.refCount > 0) array.dispose();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  }
}

const arraysOf = new WeakMap<Session, Arrays>();
let current: Arrays | undefined;

/**
 * Calls `fn`, and gives `session` every array that is made until it returns. When the session
 * closes, those that are still alive are disposed, whatever their reference counts.
 *
 * `fn` is synchronous, as jax-js's operations are, so requests that overlap never take each other's
 * arrays. After an `await`, call `track` again.
 */
export function track<T>(session: Session, fn: () => T): T {
  if (typeof session?.use !== "function") {
    throw invalid(`track() needs a session, not ${describe(session)}`);
  }
  if (typeof fn !== "function") throw invalid(`track() needs a function, not ${describe(fn)}`);
  if (Object.prototype.toString.call(fn) === "[object AsyncFunction]") {
    throw invalid("track() cannot follow an async function: call it again after each await");
  }
  if (session.closed) throw new TensorHeapError("SESSION_CLOSED", "track() needs an open session");
  // Without the adapter no array would be seen.
  getPool();

  const outer = current;
  current = arraysOf.get(session) ?? session.use(new Arrays());
  arraysOf.set(session, current);
  try {
    return fn();
  } finally {
    current = outer;
  }
}

/** Lets an array outlive the session that tracks it. Disposing it is then up to the caller. */
export function keep<T extends JaxArray>(array: T): T {
  if (typeof array?.dispose !== "function") {
    throw invalid(`keep() needs a jax-js array, not ${describe(array)}`);
  }
  kept.add(array);
  return array;
}

/**
 * What the patched jax-js reports.
 * @internal
 */
export const observer = {
  onArray: (array: JaxArray): void => current?.add(array),
  /** `jit` caches a traced function with its constants, for later requests to use. */
  onConstants(constants: object[]): void {
    for (const constant of constants) kept.add(constant);
  },
};
