/** Compiles and starts a module of kernels, in a memory that a pool can share with it. */
import { checkedFields } from "../../base/arguments.js";
import { createMemory, is64Bit, isMemory } from "../../base/memories.js";
import { invalid, TensorHeapError } from "../../base/errors.js";
import { openData } from "../../io/data.js";
import { inert } from "../../base/text.js";
import { declaredMemories, type MemoryLimits } from "./limits.js";

export interface Compiled {
  readonly module: WebAssembly.Module;
  /** A module that comes compiled does not tell them. */
  readonly limits: MemoryLimits | undefined;
}

export interface Started {
  readonly exports: WebAssembly.Exports;
  readonly memory: WebAssembly.Memory;
  /** Whether the caller gave the memory, so that others may be using it. */
  readonly isBorrowed: boolean;
}

const EMSCRIPTEN =
  "is Emscripten's, whose allocator takes all that the memory grows by. Start it with its own " +
  "glue, and give createPool one block from its malloc, as memory, heapBase and heapEnd";

/** Imports which show that a module's bytes are not just its declared pages and those it grows. */
const TELLTALES = new Map([
  ["emscripten_resize_heap", EMSCRIPTEN],
  ["emscripten_notify_memory_growth", EMSCRIPTEN],
  [
    "__memory_base",
    "is position-independent, so it does not say where its bytes lie. Link it without -shared or -pie",
  ],
]);

export function refused(action: string, cause: unknown): TensorHeapError {
  const code = cause instanceof RangeError ? "OUT_OF_MEMORY" : "INVALID_ARGUMENT";
  return new TensorHeapError(code, `could not ${action}: ${inert(String(cause))}`, { cause });
}

async function readModule(source: unknown): Promise<Uint8Array<ArrayBuffer>> {
  const opened = openData(source, undefined, "a module's bytes, or a Response with them");
  try {
    return await opened.readBytes(Infinity);
  } finally {
    opened.close();
  }
}

export async function compile(source: unknown): Promise<Compiled> {
  const bytes = source instanceof WebAssembly.Module ? undefined : await readModule(source);
  const module = bytes
    ? await WebAssembly.compile(bytes).catch((cause) =>
        Promise.reject(refused("compile the module", cause)),
      )
    : (source as WebAssembly.Module);
  const memories = bytes ? declaredMemories(bytes) : [];
  const reasons = WebAssembly.Module.imports(module).map(({ name }) => TELLTALES.get(name));
  const reason =
    memories.length > 1
      ? `has ${memories.length} memories, and a pool has one`
      : reasons.find(Boolean);
  if (reason) throw new TensorHeapError("UNSUPPORTED", `the module ${reason}`);
  return { module, limits: memories[0] };
}

/** Its maximum is the module's, not `maxBytes`: a kernel that allocates needs room beside the pool. */
function memoryFor(limits: MemoryLimits | undefined): WebAssembly.Memory {
  if (!limits) {
    throw invalid(
      "a compiled module does not say what memory it imports. Pass its bytes, or a memory",
    );
  }
  try {
    return createMemory(limits.minPages, limits.maxPages, limits.shared, limits.is64);
  } catch (cause) {
    throw refused("create the module's memory", cause);
  }
}

/**
 * Old releases of wasi-libc take all memory that exists at their first `malloc`. So that call must
 * come before the pool has any pages.
 */
function startAllocator({ malloc, free }: WebAssembly.Exports, memory: WebAssembly.Memory): void {
  if (typeof malloc !== "function" || typeof free !== "function") return;
  if (malloc.length === 1 && free.length === 1) free(malloc(is64Bit(memory) ? 1n : 1));
}

export async function start(
  { module, limits }: Compiled,
  imports: Record<string, unknown>,
  givenMemory: WebAssembly.Memory | undefined,
): Promise<Started> {
  const slot = WebAssembly.Module.imports(module).find(({ kind }) => kind === "memory");
  let borrowed: unknown = givenMemory;
  let imported: unknown;
  if (slot) {
    const fields = checkedFields(imports[slot.module], `imports.${inert(slot.module)}`);
    borrowed ??= fields[slot.name];
    imported = borrowed ?? memoryFor(limits);
    // Inheriting leaves the caller's objects as they are, and keeps their getters and proxies.
    const withMemory: unknown = Object.create(fields, { [slot.name]: { value: imported } });
    imports = Object.create(imports, { [slot.module]: { value: withMemory } });
  } else if (borrowed) {
    throw invalid("memory was given, but the module imports none. Link it with --import-memory");
  }
  try {
    const { exports } = await WebAssembly.instantiate(module, imports as WebAssembly.Imports);
    const memory = imported ?? Object.values(exports).find(isMemory);
    if (isMemory(memory)) {
      if (!borrowed) startAllocator(exports, memory);
      return { exports, memory, isBorrowed: Boolean(borrowed) };
    }
  } catch (cause) {
    throw refused("instantiate the module", cause);
  }
  throw invalid("the module neither imports nor exports a memory. Link it with --import-memory");
}
