import { getBackend, WasmAllocator } from "#jax-js-backend";
import type { Pool } from "tensorheap";
import type { Block, Usage } from "./messages.js";

const PAGE_BYTES = 65536;

/**
 * Gives jax-js's own allocator the calls that it would get without tensorheap. It never reads the
 * memory that it divides, so a counter of pages stands in for that, and the comparison costs the
 * visitor neither a second run nor the memory.
 */
export class Comparison {
  readonly #pool: Pool;
  readonly #ownMemory = {
    buffer: { byteLength: 0 },
    grow(pages: number) {
      this.buffer.byteLength += pages * PAGE_BYTES;
    },
  };
  readonly #own = new WasmAllocator(this.#ownMemory);
  #ownFailed = false;
  /** By jax-js's number for the buffer. */
  readonly #buffers = new Map<number, Block & { refCount: number }>();
  #weightBytes = 0;

  /** Must come before jax-js's first array. `onKernel` is called while a request's tensors are live. */
  constructor(pool: Pool, onKernel: () => void) {
    this.#pool = pool;
    const backend = getBackend("wasm");
    const { malloc, incRef, decRef, dispatch } = backend;
    backend.malloc = (bytes, initialData) => {
      const slot = malloc.call(backend, bytes, initialData);
      const address = this.#ownMalloc(bytes);
      this.#buffers.set(slot, { address, bytes, weights: false, refCount: 1 });
      return slot;
    };
    backend.incRef = (slot) => {
      incRef.call(backend, slot);
      this.#buffers.get(slot)!.refCount++;
    };
    backend.decRef = (slot) => {
      decRef.call(backend, slot);
      const buffer = this.#buffers.get(slot)!;
      if (--buffer.refCount > 0) return;
      this.#own.free(buffer.address);
      this.#buffers.delete(slot);
    };
    backend.dispatch = (...args) => {
      dispatch.apply(backend, args);
      onKernel();
    };
  }

  /** Counts all that is live now as the model's weights. */
  markWeights(): void {
    for (const buffer of this.#buffers.values()) {
      buffer.weights = true;
      this.#weightBytes += buffer.bytes;
    }
  }

  usage(): Usage {
    const ownBlocks = [...this.#buffers.values()].filter(({ address }) => address !== 0);
    return {
      pool: { sizeBytes: this.#pool.memory.buffer.byteLength, blocks: this.#poolBlocks() },
      own: { sizeBytes: this.#ownMemory.buffer.byteLength, blocks: ownBlocks },
      ownFailed: this.#ownFailed,
      weightBytes: this.#weightBytes,
      mappedBytes: this.#pool.stats().mappedBytes,
    };
  }

  #poolBlocks(): Block[] {
    const { blocks } = this.#pool.snapshot();
    // Each request has a session, so the root's blocks are the model's.
    return blocks
      .filter(({ state }) => state === "live" || state === "mapped")
      .map(({ address, size, session }) => ({ address, bytes: size, weights: session === 0 }));
  }

  #ownMalloc(bytes: number): number {
    try {
      return this.#own.malloc(bytes);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      this.#ownFailed = true;
      return 0;
    }
  }
}
