/** `pool.run`: a session that lasts as long as a callback. */
import { close } from "../core/closing.js";
import type { Owner } from "../core/core.js";
import { isShared } from "../core/memories.js";
import { TensorHeapError } from "../errors.js";
import { Container } from "./container.js";
import { Tensor } from "./tensor.js";

/** How far into a result's arrays and objects we look for what is about to be freed. */
const EXAMINED_DEPTH = 4;
const EXAMINED_VALUES = 10_000;

export function runIn<T>(owner: Owner, site: string | undefined, callback: () => T): unknown {
  const fail = (error: unknown): never => {
    try {
      close(owner, site);
    } catch {
      // The callback's error is the one to report.
    }
    throw error;
  };
  const finish = (result: unknown): unknown => {
    let found: Found;
    try {
      found = owner.closed ? NOTHING : examine(owner, result);
    } catch (error) {
      return fail(error);
    }
    close(owner, site);
    const freed = found.handles.find((handle) => handle.released);
    if (freed === undefined && !found.hasArrayOverRental) return result;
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
  handles: (Tensor | Container)[];
  hasArrayOverRental: boolean;
}

const NOTHING: Found = { handles: [], hasArrayOverRental: false };

function examine(owner: Owner, result: unknown): Found {
  if (typeof result !== "object") return NOTHING;
  const handles: Found["handles"] = [];
  const arrays: ArrayBufferView[] = [];
  let budget = EXAMINED_VALUES;
  const visit = (value: unknown, depth: number): void => {
    budget -= 1;
    if (typeof value !== "object" || value === null) return;
    if (value instanceof Tensor || value instanceof Container) {
      if (!value.released) handles.push(value as Tensor | Container);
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
  return { handles, hasArrayOverRental: !owner.closed && coversRental(owner, arrays) };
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

function coversRental(owner: Owner, arrays: ArrayBufferView[]): boolean {
  const { core } = owner;
  const ours = arrays.filter(({ buffer }) => core.host.isOwnBuffer(buffer));
  // Growth has detached it, so there is no telling where it was; it is of no use anyway.
  if (ours.some(({ buffer }) => buffer.byteLength === 0 && !isShared(buffer))) return true;
  const starts = ours.filter((array) => array.byteLength > 0).map((array) => array.byteOffset);
  if (starts.length === 0) return false;
  let covers = false;
  core.visit(owner, ({ address, size, pinned }) => {
    covers ||= !pinned && starts.some((start) => start >= address && start < address + size);
  });
  return covers;
}
