/** What the ledger reports (`src/ledger/report.rs`). */

/**
 * The call that made a rental; `member` is a tensor of a contiguous group, and `mapped` the
 * resident bytes of a mapped tensor.
 */
export type RentalKind =
  "tensor" | "workspace" | "malloc" | "member" | "region" | "binding" | "mapped";

/** A pool's accounts. `usedBytes + cachedBytes + mappedBytes + freeBytes` is always `capacityBytes`. */
export interface PoolStats {
  /** Bytes rented now, as requested. */
  liveBytes: number;
  peakLiveBytes: number;
  /** Rentals now. A region or binding counts once. */
  liveCount: number;
  /** Bytes rented now, with padding and guards. */
  usedBytes: number;
  /** Released workspace pages, kept for the next workspace. */
  cachedBytes: number;
  freeBytes: number;
  capacityBytes: number;
  largestFreeBytes: number;
  /** Heap that was ever handed out: what can have become resident. */
  highWaterBytes: number;
  /** Open sessions, not counting `root`. */
  sessionCount: number;
  growCount: number;
  /** Bytes that were copied to join holes. */
  movedBytes: number;
  /** Mapped bytes that are resident, pinned or not. They are neither live nor used. */
  mappedBytes: number;
  /** What has been read for mapped tensors so far. */
  readBytes: number;
}
