// One block of Emscripten's heap, and the pool in it that holds the backend's buffers.
import { checkedSettings } from "../../bridge/settings.js";
import { TensorHeapError } from "../../base/errors.js";
import { Pool } from "../../pool/pool.js";
import { formatBytes } from "../../base/text.js";
import type { Account } from "../tracking/account.js";
import { Hooks, type DataId, type Emscripten, type Internals } from "./internals.js";

const HEAP_LIMIT_BYTES = 2 ** 32 - 2 ** 16;
const ALIGNMENT_BYTES = 64;
/** Room to align the start, and for vector kernels to read a little past the last tensor. */
const SLACK_BYTES = 2 * ALIGNMENT_BYTES;

type Malloc = (bytes: number) => number;

/** Emscripten's `malloc`, throwing where it would return 0. */
function checkedMalloc(wasm: Emscripten, memory: WebAssembly.Memory): Malloc {
  // Both start as stubs that overwrite themselves, and so any hook, at their first call.
  wasm._free(wasm._malloc(1));
  const { _malloc } = wasm;
  return (bytes) => {
    // Near 4 GiB its sums can wrap, and it then returns a block that the memory does not hold.
    const mayWrap = bytes >= 2 ** 31 && memory.buffer.byteLength + bytes > HEAP_LIMIT_BYTES;
    const ptr = mayWrap ? 0 : _malloc(bytes) >>> 0;
    if (ptr !== 0) return ptr;
    throw new TensorHeapError(
      "OUT_OF_MEMORY",
      `the heap of TensorFlow.js has no room for ${formatBytes(bytes)}; it holds 4 GiB at most`,
      { requestedBytes: bytes, liveBytes: 0, largestFreeBytes: 0, maxBytes: HEAP_LIMIT_BYTES },
    );
  };
}

function withMalloc(wasm: Emscripten, malloc: Malloc, action: () => void): void {
  const { _malloc } = wasm;
  wasm._malloc = malloc;
  try {
    action();
  } finally {
    wasm._malloc = _malloc;
  }
}

interface Adapter {
  /** Who pays for a buffer that is made now, or else moves here from another backend. */
  accountFor(isNew: boolean): Account;
  onDetached(): void;
}

/**
 * Puts the backend's new buffers in a pool until that is disposed. Buffers that are then live move
 * to Emscripten's heap, and `onDetached` is called.
 */
export function reserve(
  { backend, memory }: Internals,
  { maxBytes, debug }: { maxBytes: number; debug: boolean },
  { accountFor, onDetached }: Adapter,
): Pool {
  const { wasm } = backend;
  const nativeMalloc = checkedMalloc(wasm, memory);
  const block = nativeMalloc(maxBytes + SLACK_BYTES);
  const heapBase = Math.ceil(block / ALIGNMENT_BYTES) * ALIGNMENT_BYTES;
  const heapEnd = heapBase + maxBytes;
  const pooled = new Map<DataId, { ptr: number; bytes: number; account: Account }>();
  const survivors = new Map<DataId, Uint8Array>();
  const hooks = new Hooks();

  // Survivors wait in JS memory, so that they can take the reservation's place and grow nothing.
  const copyOut = (): void => {
    for (const [id, { ptr, bytes }] of pooled) {
      survivors.set(id, new Uint8Array(memory.buffer, ptr, bytes).slice());
    }
    pooled.clear();
  };
  // Only once the pool is gone: with `debug`, closing its sessions writes to the reservation.
  const giveBack = (): void => {
    onDetached();
    const moves = [...survivors].map(([id, data]) => ({ ...backend.dataIdMap.get(id), id, data }));
    survivors.clear();
    for (const { id } of moves) backend.disposeData(id, true);
    hooks.remove();
    wasm._free(block);
    withMalloc(wasm, nativeMalloc, () => {
      for (const { id, data, shape, dtype, refCount } of moves) {
        backend.move(id, data, shape, dtype, refCount);
      }
    });
  };

  let pool: Pool;
  try {
    pool = new Pool(checkedSettings({ memory, heapBase, heapEnd, debug }), giveBack);
  } catch (error) {
    wasm._free(block);
    throw error;
  }
  // The root's first resource is the last of all to be disposed.
  pool.root.use({ dispose: copyOut });

  let isNewBuffer = false;
  const rent = (id: DataId, bytes: number): number => {
    try {
      const account = accountFor(isNewBuffer);
      const ptr = account.malloc(bytes);
      pooled.set(id, { ptr, bytes, account });
      return ptr;
    } catch (error) {
      if (isNewBuffer) throw error;
      // Another backend has already dropped its copy, so a refusal would lose the tensor.
      return nativeMalloc(bytes);
    }
  };
  hooks.add(backend, "write", (write) => (values, shape, dtype) => {
    isNewBuffer = true;
    try {
      return write(values, shape, dtype);
    } finally {
      isNewBuffer = false;
    }
  });
  hooks.add(backend, "move", (move) => (id, ...rest) => {
    const malloc: Malloc = (bytes) => rent(id, bytes);
    withMalloc(wasm, malloc, () => move(id, ...rest));
  });
  // Older tensors, and results that C++ kernels allocate, are Emscripten's to free.
  hooks.add(wasm, "_free", (free) => (ptr) => {
    if (!(ptr >= heapBase && ptr < heapEnd)) free(ptr);
  });
  // The pool comes last, so that a damaged guard is thrown with the backend's books in order.
  hooks.add(backend, "disposeData", (disposeData) => (id, force) => {
    if (!disposeData(id, force)) return false;
    const buffer = pooled.get(id);
    pooled.delete(id);
    buffer?.account.free(buffer.ptr);
    return true;
  });
  hooks.add(backend, "dispose", (dispose) => () => {
    pooled.clear();
    try {
      pool.dispose();
    } finally {
      dispose();
    }
  });
  return pool;
}
