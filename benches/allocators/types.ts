/** What passes between the driver and an engine. All of it is JSON. */

export const WASM_PEERS = ["talc", "dlmalloc", "rlsf"] as const;
/** The builds of benches/peers, by feature. */
export const BUILDS = [...WASM_PEERS, "tensorheap", "handles"] as const;
export type Build = (typeof BUILDS)[number];

/** A trace in which every rental is released. */
export interface Workload {
  /** `i >= 0` rents `sizes[i]` bytes, and `~i` releases them. */
  events: number[];
  sizes: number[];
}

export interface Job {
  /** In base64. */
  modules: Record<Build, string>;
  /** Without one, the job runs the patterns that no trace has. */
  workload: Workload | undefined;
  rounds: number;
}

export interface Figures {
  /** Per rent and release, warm: the quickest of the rounds. */
  ns: number;
  /** The first pass on a new allocator, with its grows. */
  coldMs: number;
  highWaterBytes?: number;
  grownBytes?: number;
  movedBytes?: number;
}

/** By contestant. */
export type Results = Record<string, Figures>;
