import { WasmAllocator } from "#jax-js-backend";
import type { Pool } from "tensorheap";
import type { Block, Usage } from "./messages.js";

const PAGE_BYTES = 65536;

/**
 * Repeats each of the pool's rentals and releases on jax-js's own allocator. That one never reads
 * the memory that it divides, so a counter of pages stands in for it, and the comparison costs the
 * visitor neither a second run nor the memory.
 */
export class Comparison {
  /** While set, new blocks count as weights. */
  loading = true;
  readonly #pool: Pool;
  readonly #ownMemory = {
    buffer: { byteLength: 0 },
    grow(pages: number) {
      this.buffer.byteLength += pages * PAGE_BYTES;
    },
  };
  readonly #own = new WasmAllocator(this.#ownMemory);
  #ownFailed = false;
  /** By address in the pool. */
  readonly #live = new Map<number, Block & { ownAddress: number }>();

  /** Must come before jax-js's first array. */
  constructor(pool: Pool, onRental: () => void) {
    this.#pool = pool;
    const [malloc, free] = [pool.root.malloc.bind(pool.root), pool.free.bind(pool)];
    pool.root.malloc = (bytes) => {
      const address = malloc(bytes);
      const ownAddress = this.#ownMalloc(bytes);
      this.#live.set(address, { address, bytes, weights: this.loading, ownAddress });
      onRental();
      return address;
    };
    pool.free = (address) => {
      free(address);
      this.#own.free(this.#live.get(address)?.ownAddress ?? 0);
      this.#live.delete(address);
    };
  }

  usage(): Usage {
    const { liveBytes, peakLiveBytes } = this.#pool.stats();
    const blocks = [...this.#live.values()];
    const ownBlocks = blocks
      .filter(({ ownAddress }) => ownAddress !== 0)
      .map((block) => ({ ...block, address: block.ownAddress }));
    return {
      pool: { sizeBytes: this.#pool.memory.buffer.byteLength, blocks },
      own: { sizeBytes: this.#ownMemory.buffer.byteLength, blocks: ownBlocks },
      ownFailed: this.#ownFailed,
      liveBytes,
      peakLiveBytes,
    };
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
