import type { PoolStats, RentalKind } from "../bridge/stats.js";

export type { PoolStats, RentalKind };

export const SNAPSHOT_FORMAT = "tensorheap-snapshot";
/** Version 2 adds mapped blocks. A snapshot without any has version 1, which older releases open. */
export const SNAPSHOT_VERSIONS = [1, 2] as const;

export const RENTAL_KINDS: readonly RentalKind[] = [
  "tensor",
  "workspace",
  "malloc",
  "member",
  "region",
  "binding",
  "mapped",
];

export interface SnapshotSession {
  /** `root` is 0. */
  id: number;
  label?: string;
  maxBytes?: number;
}

/** A stretch of the heap. The fields after `state` are present only on live and mapped blocks. */
export interface SnapshotBlock {
  /** Where the block starts, at its front guard if it has one. */
  address: number;
  /** Its extent, with padding and guards. */
  size: number;
  state: "live" | "mapped" | "cached" | "free";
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
  version: (typeof SNAPSHOT_VERSIONS)[number];
  stats: PoolStats;
  sessions: SnapshotSession[];
  /** In address order, never overlapping. A gap is pages that others grew, or a sliver beside a packed member. */
  blocks: SnapshotBlock[];
}
