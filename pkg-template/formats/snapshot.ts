export const SNAPSHOT_FORMAT = "tensorheap-snapshot";
export const SNAPSHOT_VERSION = 1;

/** The call that made a rental; `member` is a tensor of a contiguous group. */
export type RentalKind = "tensor" | "workspace" | "malloc" | "member" | "region" | "binding";

export const RENTAL_KINDS: readonly RentalKind[] = [
  "tensor",
  "workspace",
  "malloc",
  "member",
  "region",
  "binding",
];

/** A pool's accounts. `usedBytes + cachedBytes + freeBytes` is always `capacityBytes`. */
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
  /** Bytes that compaction has copied. */
  movedBytes: number;
}

export interface SnapshotSession {
  /** `root` is 0. */
  id: number;
  label?: string;
  maxBytes?: number;
}

/** A stretch of the heap. The fields after `state` are present only on live blocks. */
export interface SnapshotBlock {
  /** Where the block starts, at its front guard if it has one. */
  address: number;
  /** Its extent, with padding and guards. */
  size: number;
  state: "live" | "cached" | "free";
  kind?: RentalKind;
  /** The bytes that were requested. A binding in several holes has a block for each share. */
  bytes?: number;
  /** The owner's id; absent once that session has closed and a pin still holds the block. */
  session?: number;
  label?: string;
  refCount?: number;
  pinned?: boolean;
  /** Where it was rented, in a pool made with `debug`. */
  site?: string;
}

/** A pool at one instant, as plain JSON. */
export interface Snapshot {
  format: typeof SNAPSHOT_FORMAT;
  version: typeof SNAPSHOT_VERSION;
  stats: PoolStats;
  sessions: SnapshotSession[];
  /** In address order, never overlapping. A gap is pages that others grew, or a sliver beside a packed member. */
  blocks: SnapshotBlock[];
}
