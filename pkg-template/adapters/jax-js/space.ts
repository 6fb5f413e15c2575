// The pool's free space, to try a flush's placements on before any is made.
import { GRANULE_BYTES } from "../../base/memories.js";
import { withInlinedPlanner } from "../../bridge/wasm/inlined-planner.js";
import { watchedPlan } from "../../plan/buffers.js";
import { ownerOf } from "../../pool/owners.js";
import type { Pool } from "../../pool/pool.js";

/** Counted in kernels. The size is a whole number of granules. */
export interface Span {
  size: number;
  lower: number;
  upper: number;
}

/** Bytes that are taken now, and until just before the kernel `upper`. */
export interface Taken {
  address: number;
  size: number;
  upper: number;
}

interface Range {
  start: number;
  end: number;
}

export interface Search {
  addresses: number[];
  /** How long it took, in the planner's rounds, which are a fixed number of its steps. */
  roundCount: number;
}

const searchPlan = withInlinedPlanner(watchedPlan);

function merged(ranges: Range[]): Range[] {
  const result: Range[] = [];
  for (const { start, end } of ranges.sort((a, b) => a.start - b.start)) {
    const last = result.at(-1);
    if (last && last.end >= start) last.end = Math.max(last.end, end);
    else result.push({ start, end });
  }
  return result;
}

export class Space {
  readonly #pool: Pool;
  /** The lowest address that is free, or will be. */
  readonly #origin: number;
  /** All that is in the way above it, in address order. */
  readonly #taken: Taken[];

  /**
   * `leaving` are released during a flush of `endStep` kernels. Holes below `leastBytes` count as
   * taken, and with `evicts`, the weights that are in the pool count as free.
   */
  constructor(
    pool: Pool,
    leaving: Taken[],
    { endStep, leastBytes, evicts }: { endStep: number; leastBytes: number; evicts: boolean },
  ) {
    const start = Math.max(pool.memory.buffer.byteLength, GRANULE_BYTES);
    const ranges = [{ start, end: Infinity }];
    const idle = (start: number, size: number) => void ranges.push({ start, end: start + size });
    const { core } = ownerOf(pool.root);
    core.gateway.call((raw) => raw.visitIdle({ idle }));
    if (evicts) core.visitMapped(({ address, size, pinned }) => pinned || idle(address, size));
    const free = merged([
      ...merged(ranges).filter(({ start, end }) => end - start >= leastBytes),
      ...leaving.map(({ address, size }) => ({ start: address, end: address + size })),
    ]);
    const staying = free.slice(0, -1).map(({ end }, index): Taken => {
      return { address: end, size: free[index + 1].start - end, upper: endStep };
    });
    this.#pool = pool;
    this.#origin = free[0].start;
    this.#taken = [...staying, ...leaving].sort((a, b) => a.address - b.address);
  }

  /** The addresses that the pool would give `spans`, which are in the order of their first use. */
  bestFit(spans: Span[]): number[] {
    // `src/bindings/rehearsal.rs` describes the moves.
    const moves: number[] = [];
    /** For each kernel, the moves whose blocks are released just before it. */
    const releases: number[][] = [];
    const take = (size: number, upper: number): number => {
      (releases[upper] ??= []).push(moves.length);
      return moves.push(size) - 1;
    };
    let end = this.#origin;
    for (const { address, size, upper } of this.#taken) {
      if (address > end) take(address - end, 0);
      take(size, upper);
      end = address + size;
    }
    let step = 0;
    const takes = spans.map(({ size, lower, upper }) => {
      for (; step <= lower; step++) for (const move of releases[step] ?? []) moves.push(-move);
      return take(size, upper);
    });
    const offsets = Float64Array.from(moves);
    const root = ownerOf(this.#pool.root);
    root.core.gateway.change(root, (raw) => raw.rehearse(offsets));
    return takes.map((move) => this.#origin + offsets[move]);
  }

  /** The planner's addresses for `spans`. It stops at the best plan, or after `mostRounds`. */
  search(spans: Span[], mostRounds: number): Search {
    const buffers = [
      ...spans.map(({ lower, upper, size }) => ({ lower, upper, size })),
      ...this.#taken.map(({ address, size, upper }) => {
        return { lower: 0, upper, size, offset: address - this.#origin };
      }),
    ];
    let roundCount = 0;
    const goesOn = () => ++roundCount < mostRounds;
    const { offsets } = searchPlan(buffers, { timeLimitMs: Infinity }, goesOn);
    return { addresses: spans.map((_, index) => this.#origin + offsets[index]), roundCount };
  }
}
