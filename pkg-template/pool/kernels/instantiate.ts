/** A kernel's module and a pool in one memory, neither on the other's bytes. */
import { checkedFields, checkedOptions } from "../../base/arguments.js";
import { growMemory, is64Bit, PAGE_BYTES } from "../../base/memories.js";
import { checkedSettings, POOL_OPTIONS, type PoolOptions } from "../../bridge/settings.js";
import { invalid } from "../../base/errors.js";
import { Pool } from "../pool.js";
import type { DataSource } from "../../io/data.js";
import { formatBytes } from "../../base/text.js";
import type { MemoryLimits } from "./limits.js";
import { compile, refused, start, type Started } from "./module.js";

/**
 * Those of {@link createPool}, with these differences:
 *
 * - `maxBytes` does not count the module's own bytes, and is lowered to what its maximum leaves.
 * - `shared` and `memory64` are read from the module. One that contradicts it is refused.
 * - `compact` is allowed, unless the memory is shared or is one that you gave.
 * - `heapBase` is not needed. One inside the module's pages is refused.
 * - `memory` is for the module to import. The module writes its data at fixed addresses, so nothing
 *   else may be using its declared pages.
 */
export interface InstantiateOptions extends PoolOptions {
  /** What the module imports, by module and name. Its memory is added for you. */
  imports?: Record<string, object> | undefined;
}

export interface Instantiated<Exports> {
  pool: Pool;
  exports: Exports;
}

/**
 * Starts a module of kernels, with a pool in the memory that it imports or exports. The pool takes
 * only pages that it grows itself, so it never rents the module's stack, data or allocations.
 *
 * A compiled `WebAssembly.Module` does not tell the size of the memory that it imports. It works as
 * `source` if it exports its memory, or if you also give `memory`.
 *
 * A module that is position-independent (`-shared` or `-pie`), has several memories or imports
 * Emscripten's growth functions is `UNSUPPORTED`. One whose memory is hidden or cannot grow is
 * `INVALID_ARGUMENT`, as are bytes that do not compile and imports that are missing.
 */
export async function instantiate<Exports = Record<string, unknown>>(
  source: DataSource | WebAssembly.Module | PromiseLike<DataSource | WebAssembly.Module>,
  options?: InstantiateOptions,
): Promise<Instantiated<Exports>> {
  const { imports, ...given } = checkedOptions(options, ["imports", ...POOL_OPTIONS]);
  const fields = checkedFields(imports, "imports");
  // Mistakes in the options are reported before any of the module's code runs.
  const { memory } = checkedSettings(given);
  const compiled = await compile(await source);
  const { limits } = compiled;
  if (limits && (given.shared === !limits.shared || given.memory64 === !limits.is64)) {
    throw invalid("shared or memory64 was given, but the module was linked for the other kind");
  }
  const started = await start(compiled, fields, memory);
  return { pool: poolBeside(started, limits, given), exports: started.exports as Exports };
}

function poolBeside(
  { memory, isBorrowed }: Started,
  limits: MemoryLimits | undefined,
  options: PoolOptions,
): Pool {
  const { heapBase, heapEnd, compact = false } = options;
  // A module may allocate as it starts, so a memory of its own is the module's to its present end.
  const ownBytes = isBorrowed ? (limits?.minPages ?? 0) * PAGE_BYTES : memory.buffer.byteLength;
  if (heapBase !== undefined) {
    if (heapBase < ownBytes) {
      throw invalid(
        `heapBase, ${heapBase}, lies in the module's own ${ownBytes} bytes. Leave it out`,
      );
    }
    if (!isBorrowed) growToCover(memory, heapEnd ?? heapBase);
  }
  // `createPool` refuses to compact in any given memory, since others may hold views of it.
  const settings = checkedSettings({ ...options, memory, compact: false });
  if (compact && (settings.shared || isBorrowed)) {
    throw invalid("compact cannot be used with a shared memory, or one that you gave");
  }
  const roomBytes = (limits?.maxPages ?? Infinity) * PAGE_BYTES - (heapBase ?? ownBytes);
  if (roomBytes === 0) {
    throw invalid(
      `the module's memory cannot grow past ${formatBytes(heapBase ?? ownBytes)}, which leaves no room for a pool. Link it with a larger --max-memory`,
    );
  }
  return new Pool({ ...settings, compact, maxBytes: Math.min(settings.maxBytes, roomBytes) });
}

function growToCover(memory: WebAssembly.Memory, endByte: number): void {
  const pages = Math.ceil((endByte - memory.buffer.byteLength) / PAGE_BYTES);
  try {
    growMemory(memory, pages, is64Bit(memory));
  } catch (cause) {
    throw refused(`grow the module's memory to ${formatBytes(endByte)}`, cause);
  }
}
