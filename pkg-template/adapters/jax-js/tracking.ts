// Ties jax-js's arrays to sessions.
import { invalid } from "../../base/errors.js";
import type { Session } from "../../index.js";
import { describe } from "../../base/text.js";
import type { Account } from "../tracking/account.js";
import { checkTracked, Tracker, type Runtime } from "../tracking/tracker.js";
import { getPool } from "./backend.js";

/** What the adapter uses of a jax-js array. */
export interface JaxArray {
  readonly refCount: number;
  dispose(): void;
}

const kept = new WeakSet<object>();
/** The constants of each traced function that is not yet disposed. */
const cachedLists = new WeakSet<object[]>();
/** How many of an array's references those functions hold: one each. */
const cachedCounts = new WeakMap<object, number>();

const cachedCount = (array: object): number => cachedCounts.get(array) ?? 0;

/** Who pays for each array that was made inside `track`. */
const accounts = new WeakMap<object, Account>();

const RUNTIME: Runtime<JaxArray> = {
  isDue: (array) => array.refCount > 0 && !kept.has(array),
  dispose(array) {
    while (array.refCount > cachedCount(array)) array.dispose();
  },
  asyncAdvice: "call it again after each await",
};

/** Made when it is first needed, since it makes the pool, and `configure` must come before that. */
let tracker: Tracker<JaxArray> | undefined;
const getTracker = () => (tracker ??= new Tracker(getPool(), RUNTIME));

/**
 * Who pays for a new buffer: the running request or, if it is to spell out an `array` that exists
 * already, that array's request. The constants of a cached function serve all, so the root pays.
 * @internal
 */
export function accountFor(array: JaxArray | undefined): Account {
  if (array === undefined) return getTracker().account;
  return (cachedCount(array) === 0 ? accounts.get(array) : undefined) ?? getTracker().rootAccount;
}

/**
 * Calls `fn`, and gives `session` every array that is made until it returns. Their buffers count
 * against its budget. When it closes, those that are still alive are disposed, whatever their
 * reference counts.
 *
 * `fn` is synchronous, as jax-js's operations are, so requests that overlap never take each other's
 * arrays. After an `await`, call `track` again; an async function is refused.
 *
 * - Closing disposes of arrays through jax-js, and never frees an address. A buffer that a worker
 *   still reads returns when the worker is done, and a later use of the array is jax-js's own error.
 * - A buffer that outlives the close passes to `pool.root`, but the session's `maxBytes` still limits
 *   all such buffers together, whenever they are computed.
 * - A function from `jit` or `makeJaxpr` holds one reference to each array that it captures. That
 *   reference alone survives the close, until the function's `dispose()`. The functions that `vjp`
 *   and `linearize` return end with the session.
 * - References to an array that was made outside `track` are not seen. A `weights.ref` that nothing
 *   consumes leaks, as it does in jax-js alone.
 * - With a session of another pool, `pool.root` pays for the buffers.
 */
export function track<T>(session: Session, fn: () => T): T {
  checkTracked(session, fn);
  return getTracker().track(session, fn);
}

function isBranch(node: unknown): node is object {
  if (typeof node !== "object" || node === null) return false;
  const prototype: unknown = Object.getPrototypeOf(node);
  // A plain object, of this realm or another, has at most one prototype.
  return Array.isArray(node) || prototype === null || Object.getPrototypeOf(prototype) === null;
}

const isArray = (node: unknown): node is JaxArray =>
  typeof (node as Partial<JaxArray> | null | undefined)?.dispose === "function";

/**
 * Lets arrays outlive the session that tracks them. Disposing them is then up to the caller.
 * `tree` is an array of jax-js, or nested arrays and plain objects, whose other leaves are ignored.
 * As in jax-js, an instance of a class is such a leaf, so pass its fields. Returns `tree`.
 */
export function keep<T extends object>(tree: T): T {
  if (!isArray(tree) && !isBranch(tree)) {
    const found = typeof tree === "object" && tree ? "an instance of a class" : describe(tree);
    throw invalid(`keep() needs a jax-js array, or arrays and plain objects of them, not ${found}`);
  }
  // A set's iterator also visits what is added on the way, and each node once.
  const nodes = new Set<unknown>([tree]);
  for (const node of nodes) {
    if (isBranch(node)) for (const child of Object.values(node)) nodes.add(child);
    else if (isArray(node)) kept.add(node);
  }
  return tree;
}

/**
 * What the patched jax-js reports.
 * @internal
 */
export const observer = {
  onArray(array: JaxArray): void {
    const request = tracker?.current;
    if (request === undefined) return;
    request.add(array);
    accounts.set(array, request.account);
  },
  /** `jit` caches a traced function with its constants, for later requests to use. */
  onTraced(constants: object[]): void {
    cachedLists.add(constants);
    for (const constant of constants) cachedCounts.set(constant, cachedCount(constant) + 1);
  },
  onTraceDisposed(constants: object[]): void {
    if (!cachedLists.delete(constants)) return;
    for (const constant of constants) cachedCounts.set(constant, cachedCount(constant) - 1);
  },
};
