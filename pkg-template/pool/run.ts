/** `pool.run`: a session that lasts as long as a callback. */
import type { RentedBlock } from "../bridge/blocks.js";
import { close } from "./closing.js";
import type { Core, Owner } from "../bridge/core.js";
import { isShared } from "../base/memories.js";
import { onAbort } from "../base/signals.js";
import { TensorHeapError } from "../base/errors.js";
import { Handle } from "./handle.js";
import { ownerOf } from "./owners.js";
import type { Session } from "./session.js";
import { openSession, type Terms } from "./sessions.js";
import { Tensor } from "./tensor.js";

/** How far into a result's arrays and objects we look for what is about to be freed. */
const EXAMINED_DEPTH = 4;
const EXAMINED_VALUES = 10_000;

export function run(
  core: Core,
  terms: Terms,
  site: string | undefined,
  callback: (session: Session) => unknown,
): unknown {
  const { signal } = terms;
  if (signal?.aborted && isAsync(callback)) return orAborted(signal, new Promise(() => {}));
  const session = openSession(core, terms);
  const outcome = runIn(ownerOf(session), site, () => callback(session));
  return signal && outcome instanceof Promise ? orAborted(signal, outcome) : outcome;
}

/** Its caller expects a rejection and no exception, even if it is never called. */
function isAsync(callback: object): boolean {
  return Object.prototype.toString.call(callback) === "[object AsyncFunction]";
}

/** Settles as `promise` does, unless the signal aborts first. */
async function orAborted(signal: AbortSignal, promise: Promise<unknown>): Promise<unknown> {
  let stopListening: (() => void) | undefined;
  const aborted = new Promise<void>((resolve) => {
    if (signal.aborted) resolve();
    else stopListening = onAbort(signal, resolve);
  });
  const reason = aborted.then(() => {
    throw signal.reason;
  });
  try {
    return await Promise.race([reason, promise]);
  } finally {
    stopListening?.();
  }
}

function runIn<T>(owner: Owner, site: string | undefined, callback: () => T): unknown {
  const fail = (error: unknown): never => {
    try {
      // What a cancellation's closing ran into is left for the session's own `close()`.
      if (!owner.closing) close(owner, site);
    } catch {
      // The callback's error is the one to report.
    }
    throw owner.cancellation ? owner.cancellation.reason : error;
  };
  const finish = (result: unknown): unknown => {
    if (owner.cancellation) return fail(undefined);
    let found: Found;
    try {
      found = owner.closed ? NOTHING : examine(owner, result);
    } catch (error) {
      return fail(error);
    }
    close(owner, site);
    const freed = found.handles.find((handle) => handle.released);
    // What another session shares has passed to the root.
    const { core } = owner;
    const kept = core.disposed ? [] : startsWithin(core.root, found.arrayStarts);
    if (freed === undefined && kept.length === found.arrayStarts.length) return result;
    throw new TensorHeapError(
      "USE_AFTER_RELEASE",
      `the callback of run() returned ${freed ? String(freed) : "a typed array over a tensor"}, which ` +
        `closing ${owner.name} freed. Return tensor.copy(), or tensor.moveTo(pool.root)`,
    );
  };
  let result: T;
  try {
    result = callback();
    const then = (result as Partial<PromiseLike<unknown>> | null | undefined)?.then;
    if (typeof then === "function") return Promise.resolve(result).then(finish, fail);
  } catch (error) {
    return fail(error);
  }
  return finish(result);
}

interface Found {
  /** Live before the session closes. */
  handles: (Tensor | Handle)[];
  /** Where typed arrays over the session's unpinned rentals start. */
  arrayStarts: number[];
}

const NOTHING: Found = { handles: [], arrayStarts: [] };

function examine(owner: Owner, result: unknown): Found {
  if (typeof result !== "object") return NOTHING;
  const handles: Found["handles"] = [];
  const arrays: ArrayBufferView[] = [];
  let budget = EXAMINED_VALUES;
  const visit = (value: unknown, depth: number): void => {
    budget -= 1;
    if (typeof value !== "object" || value === null) return;
    if (value instanceof Tensor || value instanceof Handle) {
      if (!value.released) handles.push(value as Tensor | Handle);
    } else if (ArrayBuffer.isView(value)) {
      arrays.push(value);
    } else if (depth < EXAMINED_DEPTH) {
      for (const child of childrenOf(value)) {
        if (budget <= 0) return;
        visit(child, depth + 1);
      }
    }
  };
  visit(result, 0);
  return { handles, arrayStarts: owner.closed ? [] : startsOverRentals(owner, arrays) };
}

/** Getters are not run. */
function* childrenOf(value: object): Iterable<unknown> {
  if (value instanceof Map || value instanceof Set) {
    yield* value.values();
  } else if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      yield Object.getOwnPropertyDescriptor(value, index)?.value;
    }
  } else {
    for (const key in value) yield Object.getOwnPropertyDescriptor(value, key)?.value;
  }
}

function startsOverRentals(owner: Owner, arrays: ArrayBufferView[]): number[] {
  const ours = arrays.filter(({ buffer }) => owner.core.host.isOwnBuffer(buffer));
  // Growth has detached it, so there is no telling where it was; it is of no use anyway.
  if (ours.some(({ buffer }) => buffer.byteLength === 0 && !isShared(buffer))) return [NaN];
  const starts = ours.filter((array) => array.byteLength > 0).map((array) => array.byteOffset);
  return startsWithin(owner, starts, ({ pinned }) => !pinned);
}

/** Those of `starts` that lie in one of the session's blocks that `counts`. */
function startsWithin(
  owner: Owner,
  starts: number[],
  counts: (block: RentedBlock) => boolean = () => true,
): number[] {
  const within: number[] = [];
  if (starts.length === 0) return within;
  owner.core.visit(owner, (block) => {
    const { address, size } = block;
    if (counts(block))
      within.push(...starts.filter((start) => start >= address && start < address + size));
  });
  return within;
}
