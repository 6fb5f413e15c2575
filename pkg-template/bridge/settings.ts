/** From `createPool`'s options to a memory and the heap's bounds in it. */
import { invalid, TensorHeapError } from "../base/errors.js";
import { describe, formatBytes } from "../base/text.js";
import { checkedFlag, checkedOptions, optionalBytes } from "../base/arguments.js";
import {
  addressableBytes,
  bufferReaching,
  createMemory,
  GRANULE_BYTES,
  is64Bit,
  isMemory,
  isShared,
  PAGE_BYTES,
} from "../base/memories.js";
import { KERNEL_ROOM_BYTES } from "./trespass.js";

/** The options of {@link createPool}. Most programs need only `maxBytes`. */
export interface PoolOptions {
  /**
   * The most heap that the pool may hold. Bytes below `heapBase` are not counted, and since blocks
   * are multiples of 64, a remainder goes unused. By default, and at most, it is all that the
   * memory can address.
   *
   * It also sets the maximum of a memory that the pool creates. Give it on phones, which may refuse
   * a maximum of 4 GiB.
   */
  maxBytes?: number | undefined;
  /** Heap to take at once, so that nothing grows until it is used up. */
  initialBytes?: number | undefined;
  /** Create a memory that workers can share. */
  shared?: boolean | undefined;
  /**
   * Create a 64-bit memory, of up to 16 GiB. `ptr` is still a number. It needs Node 24 or later,
   * Chromium or Firefox, and is `UNSUPPORTED` elsewhere.
   */
  memory64?: boolean | undefined;
  /**
   * Use this memory. Without `heapBase`, the pool takes only pages that it grows itself, so it can
   * share the memory with others that do the same. Emscripten's allocator does not: give its memory
   * with `heapBase` and `heapEnd`.
   */
  memory?: WebAssembly.Memory | undefined;
  /**
   * The bytes from here to the memory's present end are the pool's; those below never are.
   *
   * A memory that the pool creates covers this address. There the default is 8 MiB, which leaves
   * room for the stack and data of an ordinary compiled kernel. Those pages are not resident unless
   * a kernel uses them. {@link instantiate} finds the right value for a kernel of any size.
   */
  heapBase?: number | undefined;
  /** With `heapBase`, a fixed range. The pool then never grows the memory. */
  heapEnd?: number | undefined;
  /**
   * Keeps the heap small when released tensors leave holes that no later request fits. Rather than
   * raise the high-water mark past 1.005 times the used bytes, the pool slides the cheapest run of
   * tensors that it finds together. It cannot be used with `shared` or `memory`.
   *
   * The pool must earn this work: over its life it moves at most one byte for each byte that was
   * rented, and a `resize` counts only what it adds. When a slide would cost more, the memory grows
   * instead. The exceptions are {@link Pool.compact}, and a pool that cannot grow, which slides
   * whatever it must before it reports `OUT_OF_MEMORY`.
   *
   * **`ptr` and `data` may then change at any rental.** After a move the pool detaches old typed
   * arrays, so that a stale one cannot alias another tensor. That does not work once you have
   * called `memory.toResizableBuffer()`.
   *
   * These never move, and the holes between them stay: pinned tensors, tensors aligned to more than
   * 64, `malloc` addresses, workspaces, regions, groups, bindings and paged caches.
   */
  compact?: boolean | undefined;
  /** Record call sites, guard every rental, and poison released bytes. */
  debug?: boolean | undefined;
}

/** Checked options. */
export interface Settings {
  /** Within what the memory can address. */
  readonly maxBytes: number;
  readonly initialBytes: number;
  readonly shared: boolean;
  readonly memory64: boolean;
  readonly memory: WebAssembly.Memory | undefined;
  readonly heapBase: number | undefined;
  readonly heapEnd: number | undefined;
  /** Whether `heapBase` is the default, which leaves room for a kernel below it. */
  readonly hasKernelRoom: boolean;
  readonly compact: boolean;
  readonly debug: boolean;
}

export const POOL_OPTIONS: (keyof PoolOptions)[] = [
  "maxBytes",
  "initialBytes",
  "shared",
  "memory64",
  "memory",
  "heapBase",
  "heapEnd",
  "compact",
  "debug",
];

function roundUp(bytes: number, unitBytes: number): number {
  return Math.ceil(bytes / unitBytes) * unitBytes;
}

export function checkedSettings(options: unknown): Settings {
  const { maxBytes, initialBytes, shared, memory64, memory, heapBase, heapEnd, compact, debug } =
    checkedOptions(options, POOL_OPTIONS);
  if (memory !== undefined && !isMemory(memory)) {
    throw invalid(`memory must be a WebAssembly.Memory; got ${describe(memory)}`);
  }
  const kindOf = (asked: unknown, name: string, actual: boolean | undefined): boolean => {
    const flag = checkedFlag(asked, name);
    if (asked === undefined || actual === undefined || flag === actual) return actual ?? flag;
    throw invalid(`${name} is ${flag}, but the given memory is of the other kind`);
  };
  const is64 = kindOf(memory64, "memory64", memory && is64Bit(memory));
  const givenBase = optionalBytes(heapBase, "heapBase");
  const base = givenBase ?? (memory ? undefined : KERNEL_ROOM_BYTES);
  const end = optionalBytes(heapEnd, "heapEnd");
  if (end !== undefined && givenBase === undefined) throw invalid("heapEnd needs heapBase");
  if (end !== undefined && end < (base ?? 0)) {
    throw invalid(`heapEnd, ${end}, is below heapBase, ${base}`);
  }
  const reach = end ?? base ?? 0;
  const sizeBytes = memory ? bufferReaching(memory, reach).byteLength : addressableBytes(is64);
  if (reach > sizeBytes) {
    const name = end === undefined ? "heapBase" : "heapEnd";
    throw invalid(`${name}, ${reach}, is past the memory's end, ${sizeBytes}`);
  }
  const start = roundUp(Math.max(base ?? 0, 1), GRANULE_BYTES);
  const roomBytes = Math.max((end ?? addressableBytes(is64)) - start, 0);
  const limitBytes = optionalBytes(maxBytes, "maxBytes") ?? Infinity;
  const settings: Settings = {
    maxBytes: Math.min(limitBytes, roomBytes),
    initialBytes: optionalBytes(initialBytes, "initialBytes") ?? 0,
    shared: kindOf(shared, "shared", memory && isShared(memory.buffer)),
    memory64: is64,
    memory,
    heapBase: base,
    heapEnd: end,
    hasKernelRoom: givenBase === undefined && memory === undefined,
    compact: checkedFlag(compact, "compact"),
    debug: checkedFlag(debug, "debug"),
  };
  if (settings.initialBytes > limitBytes) {
    throw invalid(`initialBytes, ${settings.initialBytes}, is more than maxBytes, ${limitBytes}`);
  }
  if (settings.compact && (settings.shared || memory)) {
    throw invalid("compact cannot be used with shared or memory: old views could not be detached");
  }
  return settings;
}

/** The caller's memory, or a new one that covers the heap's start and its initial size. */
export function memoryFor(settings: Settings): WebAssembly.Memory {
  const { maxBytes, initialBytes, shared, memory64, heapBase = 0, heapEnd } = settings;
  const outOfMemory = (message: string, cause?: unknown): TensorHeapError =>
    new TensorHeapError("OUT_OF_MEMORY", message, {
      requestedBytes: initialBytes,
      liveBytes: 0,
      largestFreeBytes: 0,
      maxBytes,
      cause,
    });
  if (initialBytes > maxBytes) {
    throw outOfMemory(`initialBytes is ${initialBytes}, but the heap can hold only ${maxBytes}`);
  }
  if (settings.memory) return settings.memory;

  const start = roundUp(Math.max(heapBase, 1), GRANULE_BYTES);
  const pagesFor = (bytes: number): number =>
    Math.ceil(Math.min(bytes, addressableBytes(memory64)) / PAGE_BYTES);
  // The heap's start may be moved up within its page, to align a first rental.
  const maxPages = pagesFor(heapEnd ?? roundUp(start, PAGE_BYTES) + maxBytes);
  const unsupported = (kind: string, cause?: unknown): TensorHeapError =>
    new TensorHeapError("UNSUPPORTED", `this engine cannot create ${kind}`, { cause });
  let memory: WebAssembly.Memory;
  try {
    memory = createMemory(pagesFor(heapEnd ?? start + initialBytes), maxPages, shared, memory64);
  } catch (cause) {
    if (cause instanceof TypeError && (memory64 || shared)) {
      throw unsupported(
        memory64
          ? "a 64-bit memory, as Node 24 or later, Chromium and Firefox can. Without memory64, createPoolGroup gets past 4 GiB"
          : "a shared memory",
        cause,
      );
    }
    throw outOfMemory(
      `the engine refused a memory of up to ${formatBytes(maxPages * PAGE_BYTES)}. Lower maxBytes, ` +
        "or dispose of pools that are no longer used: a page can hold only so many memories",
      cause,
    );
  }
  if (shared && !isShared(memory.buffer)) throw unsupported("a shared memory");
  return memory;
}
