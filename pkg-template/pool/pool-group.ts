import { completing } from "./closing.js";
import { poolDisposed } from "../bridge/core.js";
import { checkedSettings, type PoolOptions, type Settings } from "../bridge/settings.js";
import { INSPECT } from "../base/symbols.js";
import { invalid } from "../base/errors.js";
import type { PoolStats } from "../formats/snapshot.js";
import { describe, formatBytes } from "../base/text.js";
import { Pool } from "./pool.js";

/**
 * Pools that are made as they are asked for, each with these options and a memory of its own.
 * Chromium allows a page 125 memories, and one more is `OUT_OF_MEMORY`.
 */
export function createPoolGroup(options?: PoolOptions): PoolGroup {
  const settings = checkedSettings(options);
  if (settings.memory && settings.heapBase !== undefined) {
    throw invalid(
      "a group cannot take memory with heapBase: all its pools would own the same bytes",
    );
  }
  return new PoolGroup(settings);
}

const NO_STATS: PoolStats = {
  liveBytes: 0,
  peakLiveBytes: 0,
  liveCount: 0,
  usedBytes: 0,
  cachedBytes: 0,
  freeBytes: 0,
  capacityBytes: 0,
  largestFreeBytes: 0,
  highWaterBytes: 0,
  sessionCount: 0,
  growCount: 0,
  movedBytes: 0,
  mappedBytes: 0,
  readBytes: 0,
};

/** A pool and a memory per id: the way past 4 GiB on engines without memory64. */
export class PoolGroup {
  /** Gone once the group is disposed, since it may hold a memory. */
  #settings: Settings | undefined;
  readonly #pools = new Map<string | number, Pool>();

  /** @internal */
  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** The pool for `id`, made on first use, and made anew if it was disposed. */
  pool(id: string | number): Pool {
    if (this.#settings === undefined) throw poolDisposed();
    if (typeof id !== "string" && !Number.isFinite(id)) {
      throw invalid(`a pool's id must be a string or a number; got ${describe(id)}`);
    }
    let pool = this.#pools.get(id);
    if (pool === undefined) {
      pool = new Pool(this.#settings, () => this.#pools.delete(id));
      this.#pools.set(id, pool);
    }
    return pool;
  }

  /** The sums of the pools' statistics, except that `largestFreeBytes` is the largest. */
  stats(): PoolStats {
    if (this.#settings === undefined) throw poolDisposed();
    const total = { ...NO_STATS };
    for (const pool of this.#pools.values()) {
      const stats = pool.stats();
      const largest = Math.max(total.largestFreeBytes, stats.largestFreeBytes);
      for (const key of Object.keys(total) as (keyof PoolStats)[]) total[key] += stats[key];
      total.largestFreeBytes = largest;
    }
    return total;
  }

  /** Disposes of every pool. It always completes, and then throws the first error. */
  dispose(): void {
    this.#settings = undefined;
    completing(this.#pools.values(), (pool) => pool.dispose());
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  toString(): string {
    if (this.#settings === undefined) return "PoolGroup (disposed)";
    return `PoolGroup (${formatBytes(this.stats().liveBytes)} live in ${this.#pools.size} pools)`;
  }

  /** @internal */
  [INSPECT](): string {
    return this.toString();
  }
}
