import type { DType } from "../base/dtypes.js";

/** Names a buffer or tensor: a string or a finite number. `1` and `"1"` are different ids. */
export type BufferId = string | number;

/** Bytes that are needed from time `lower` until just before `upper`. */
export interface PlanBuffer {
  /** Unique among the buffers. Default: the buffer's index. */
  id?: BufferId;
  /** The first time at which it is live. */
  lower: number;
  /** The first time at which it no longer is. If this equals `lower`, it never is. */
  upper: number;
  /** In bytes. May be 0. */
  size: number;
  /** The offset is a multiple of this, as well as of the plan's alignment. */
  alignment?: number;
  /** Fixes the offset. One that is misaligned, or collides with another, is an error. */
  offset?: number;
  /**
   * The buffer that this one replaces in place. The two have the same offset, and are live together
   * for exactly one step: the other's last, and this one's first.
   */
  aliasOf?: BufferId;
  /** The buffer that this one lies inside, in bytes and in time. That one must take room of its own. */
  viewOf?: BufferId;
  /** A view's distance from the start of its source. Default: 0. */
  byteOffset?: number;
  /** It lives elsewhere, and takes no room. */
  external?: boolean;
}

export interface PlanOptions {
  /**
   * Every offset, and the plan's size, is a multiple of this. Default: 64. To bind the plan, this
   * and the buffers' alignments must be powers of two.
   */
  alignment?: number;
  /**
   * Return the first plan that is no larger, or throw `PLAN_DOES_NOT_FIT`. That error's `proved`
   * says whether no such plan exists.
   */
  capacity?: number;
  /**
   * Search until the goal is decided or this time is up. A first plan is always made and verified,
   * even if that takes longer. Without it the search has a fixed number of steps, which grows with
   * the buffers and is up to 25 times larger with a `capacity`.
   */
  timeLimitMs?: number;
}

export interface GraphOptions extends PlanOptions {
  /** The value of each named dimension. Names that the graph does not use are allowed. */
  dims?: Readonly<Record<string, number>>;
}

/** An offset for every buffer. It is plain JSON: store it, and bind it later. */
export interface Plan {
  /** 2 if it has views, external buffers or `takenInPlace`. */
  version: 1 | 2;
  /** The bytes that it needs as one block. */
  size: number;
  alignment: number;
  /** The most bytes that are live at once, each size rounded up to the alignment. */
  lowerBound: number;
  /** Whether it is proved that no smaller plan exists. */
  optimal: boolean;
  /** In the order of `buffers`. */
  offsets: number[];
  buffers: (PlanBuffer & { id: BufferId })[];
  /** A graph's contiguous lists. */
  contiguous?: BufferId[][];
  /** If a graph has `mayInPlace` pairs, those that were taken, in the order of the ops. */
  takenInPlace?: [output: BufferId, input: BufferId][];
}

/** A size, or a name that the option `dims` gives a size. */
export type Dimension = number | string;

/** Write `GraphTensor<Dimension>` for one whose shape may hold names. */
export interface GraphTensor<D extends Dimension = number> {
  id: BufferId;
  dtype: DType;
  shape: readonly D[];
  /** Live for the whole run, as weights and state are. Any op may read or write it. */
  lifelong?: boolean;
  /** It lives elsewhere, as a weight may. Any op may read or write it, and it takes no room. */
  external?: boolean;
  /** The tensor that it lies inside, whose bytes stay reserved while this one is live. */
  viewOf?: BufferId;
  /** Where it starts in `viewOf`. A list is multiplied, as in `["seq", 384, 4]`. Default: 0. */
  byteOffset?: number | readonly D[];
}

/** An op's inputs, outputs and workspaces share no bytes unless a pair or a view says so. */
export interface GraphOp {
  inputs: readonly BufferId[];
  outputs: readonly BufferId[];
  /** Scratch tensors. One that several ops name is live from the first of them to the last. */
  workspaces?: readonly BufferId[];
  /**
   * The output takes the input's offset, and may be larger or smaller. Chains are followed. The
   * input may not be read later, be an output of the graph, or be lifelong or external.
   */
  inPlace?: readonly (readonly [output: BufferId, input: BufferId])[];
  /** Pairs like those of `inPlace`, which are taken in order where that is safe, or else skipped. */
  mayInPlace?: readonly (readonly [output: BufferId, input: BufferId])[];
}

/** Write `Graph<Dimension>` for one whose shapes may hold names. */
export interface Graph<D extends Dimension = number> {
  /** One that no op names is never live, and so shares bytes with others. */
  tensors: readonly GraphTensor<D>[];
  /** In the order in which they run. */
  ops: readonly GraphOp[];
  /** Live from the start. */
  inputs: readonly BufferId[];
  /** Live to the end. */
  outputs: readonly BufferId[];
  /**
   * Lists of tensors that must lie one after another, each padded to the alignment. A tensor is in
   * one list at most, and is neither a view nor external.
   */
  contiguous?: readonly (readonly BufferId[])[];
}
