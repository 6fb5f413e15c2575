// Reading an array runs all the kernels that lead to it, in a known order, so the lifetimes of
// their buffers are known too. Best fit cannot look ahead, and lets a small buffer split the hole
// that a large one will need. The planner can. Its addresses are only advice: a buffer whose place
// has been taken in the meantime gets the best fit.
import { GRANULE_BYTES } from "../../base/memories.js";
import { plan } from "../../index.js";
import type { PlanBuffer } from "../../plan/types.js";
import { ownerOf } from "../../pool/owners.js";
import { getPool } from "./backend.js";
import type { LateBuffer } from "./buffer.js";
import { FreeSpace } from "./free-space.js";

/** A kernel or routine that waits to run, by the backend's numbers for its buffers. */
export interface Pending {
  readonly submitted: boolean;
  readonly inputs: number[];
  readonly outputs: number[];
}

/** The backend's record of a buffer. */
export interface Slot {
  readonly ptr: LateBuffer;
  readonly ref: number;
}

/** Counted in kernels. A buffer that outlives the flush ends one step after the last. */
interface Lifetime {
  buffer: LateBuffer;
  size: number;
  lower: number;
  upper: number;
}

/** A flush that needs less has too little to gain. */
const MIN_NEED_BYTES = 2 ** 20;
/** Holes and buffers below this share of a flush's need are small. */
const SMALL_SHARE = 1 / 64;
/** Best fit may waste this share of a flush's need before a search is worth its time. */
const TOLERATED_SHARE = 1 / 16;
/** Flushes earn a millisecond of search for this many bytes, which take far longer to compute. */
const BYTES_PER_SEARCH_MS = 32 * 2 ** 20;
const SEARCH_MS = 50;
const MAX_CREDIT_MS = 2 * SEARCH_MS;

/** The time that searches may still use up. */
let creditMs = MAX_CREDIT_MS;

const isPlaced = ({ buffer }: Lifetime): boolean => buffer.address !== 0;
const totalSize = (lifetimes: Lifetime[]): number =>
  lifetimes.reduce((sum, { size }) => sum + size, 0);

export class Flush {
  readonly #lifetimes: Lifetime[] = [];
  readonly #end: number;

  /** Made before any of `steps` is submitted, while each use of a buffer holds one reference. */
  constructor(steps: Pending[], slotOf: (id: number) => Slot | undefined) {
    this.#end = steps.length + 1;
    const uses = new Map<number, { lower: number; upper: number; count: number }>();
    steps.forEach(({ inputs, outputs }, step) => {
      for (const id of [...inputs, ...outputs]) {
        const { lower = step, count = 0 } = uses.get(id) ?? {};
        uses.set(id, { lower, upper: step + 1, count: count + 1 });
      }
    });
    for (const [id, { lower, upper, count }] of uses) {
      const slot = slotOf(id);
      if (slot === undefined || slot.ptr.bytes === 0) continue;
      const size = Math.ceil(slot.ptr.bytes / GRANULE_BYTES) * GRANULE_BYTES;
      const last = slot.ref > count ? this.#end : upper;
      this.#lifetimes.push({ buffer: slot.ptr, size, lower, upper: last });
    }
  }

  /** Gives the buffers addresses to aim for, if that helps. Call it just before the first kernel runs. */
  aim(): void {
    try {
      this.#plan();
    } catch {
      // Best fit needs no plan. If the pool is full or gone, the placements will say so.
    }
  }

  #plan(): void {
    const unplaced = this.#lifetimes.filter((each) => !isPlaced(each));
    const needBytes = this.#peakBytes(unplaced);
    creditMs = Math.min(MAX_CREDIT_MS, creditMs + totalSize(unplaced) / BYTES_PER_SEARCH_MS);
    if (needBytes < MIN_NEED_BYTES || creditMs < SEARCH_MS) return;
    const pool = getPool();
    const { debug } = ownerOf(pool.root).core;
    const { highWaterBytes, usedBytes } = pool.stats();
    // With twice the need free below the mark, best fit is unlikely to raise it.
    if (debug || highWaterBytes - usedBytes >= 2 * needBytes) return;

    const smallBytes = needBytes * SMALL_SHARE;
    const space = FreeSpace.of(pool, smallBytes);
    const leaving = this.#lifetimes.filter((each) => isPlaced(each) && each.upper < this.#end);
    const bestFitEnd = endByBestFit(new FreeSpace(space.ranges), unplaced, leaving);
    const changing = [...unplaced, ...leaving.map((each) => ({ ...each, lower: 0 }))];
    const wasteBytes = bestFitEnd - (usedBytes - totalSize(leaving) + this.#peakBytes(changing));
    const raisesMark = bestFitEnd > highWaterBytes + GRANULE_BYTES;
    if (!raisesMark || wasteBytes < needBytes * TOLERATED_SHARE) return;

    // Small buffers that follow the last large one cannot disturb it. They are mostly results, which
    // may stay for long, and best fit puts them where they split no large hole.
    const lastLarge = unplaced.findLastIndex(({ size }) => size >= smallBytes);
    const planned = unplaced.slice(0, lastLarge + 1);
    if (planned.length === 0) return;
    const addresses = this.#plannedAddresses(space, planned, leaving);
    // The search is short, and may end with a plan that is no better.
    if (planned.some(({ size }, index) => addresses[index] + size >= bestFitEnd)) return;
    planned.forEach(({ buffer }, index) => (buffer.aim = addresses[index]));
  }

  /** The buffers that are live now keep their places: `leaving` for a while, the rest throughout. */
  #plannedAddresses(space: FreeSpace, unplaced: Lifetime[], leaving: Lifetime[]): number[] {
    for (const { buffer, size } of leaving) space.release(buffer.address, size);
    const { ranges } = space;
    const origin = ranges[0].start;
    const fixed = (start: number, size: number, upper: number): PlanBuffer => {
      return { lower: 0, upper, size, offset: start - origin };
    };
    const buffers = [
      ...unplaced.map(({ lower, upper, size }) => ({ lower, upper, size })),
      ...leaving.map(({ buffer, size, upper }) => fixed(buffer.address, size, upper)),
      ...ranges.slice(0, -1).map(({ end }, i) => fixed(end, ranges[i + 1].start - end, this.#end)),
    ];
    const { offsets, optimal } = plan(buffers, { timeLimitMs: SEARCH_MS });
    // A search that finds the best plan stops there. Timing it would charge it for a busy machine.
    if (!optimal) creditMs -= SEARCH_MS;
    return offsets.map((offset) => origin + offset);
  }

  #peakBytes(lifetimes: Lifetime[]): number {
    const changes = new Float64Array(this.#end + 1);
    for (const { size, lower, upper } of lifetimes) {
      changes[lower] += size;
      changes[upper] -= size;
    }
    let [liveBytes, peakBytes] = [0, 0];
    for (const change of changes) peakBytes = Math.max(peakBytes, (liveBytes += change));
    return peakBytes;
  }
}

/** The highest address that `unplaced`, which are in the order of their first use, would reach. */
function endByBestFit(space: FreeSpace, unplaced: Lifetime[], leaving: Lifetime[]): number {
  /** For each step, the addresses and sizes of what is released just before it. */
  const releases: [number, number][][] = [];
  for (const { buffer, size, upper } of leaving)
    (releases[upper] ??= []).push([buffer.address, size]);
  let [step, end] = [0, 0];
  for (const { size, lower, upper } of unplaced) {
    for (; step <= lower; step++) for (const block of releases[step] ?? []) space.release(...block);
    const address = space.take(size);
    (releases[upper] ??= []).push([address, size]);
    end = Math.max(end, address + size);
  }
  return end;
}
