/** What the ledger reports (`src/ledger/report.rs`). */

/**
 * The call that made a rental; `member` is a tensor of a contiguous group, and `mapped` the
 * resident bytes of a mapped tensor.
 */
export type RentalKind =
  "tensor" | "workspace" | "malloc" | "member" | "region" | "binding" | "mapped";

/** A pool's accounts. `usedBytes + cachedBytes + mappedBytes + freeBytes` is always `capacityBytes`. */
export interface PoolStats {
  /**
   * Bytes rented now, as requested. A workspace counts its whole pages, and a block that only a pin
   * holds still counts.
   */
  liveBytes: number;
  /** The most that `liveBytes` has been. */
  peakLiveBytes: number;
  /** Rentals now. A region or binding counts once. */
  liveCount: number;
  /** Bytes rented now, with padding and guards. Budgets are charged these. */
  usedBytes: number;
  /** Released workspaces and page tables, kept for the next one of their size. */
  cachedBytes: number;
  /** The holes. Room that is reserved and not yet rented counts as free. */
  freeBytes: number;
  /** All the heap that the pool has taken from its memory. */
  capacityBytes: number;
  /** The largest hole. */
  largestFreeBytes: number;
  /**
   * Heap that was ever handed out, with the gaps left for alignment: what can have become resident.
   */
  highWaterBytes: number;
  /** Open sessions, not counting `root`. */
  sessionCount: number;
  /** How often the pool grew its memory. */
  growCount: number;
  /** Bytes that were copied to join holes. */
  movedBytes: number;
  /** Mapped bytes that are resident, pinned or not. They are neither live nor used. */
  mappedBytes: number;
  /** What has been read for mapped tensors so far. */
  readBytes: number;
}
