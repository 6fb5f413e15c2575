// Reading an array runs all the kernels that lead to it, in a known order, so the lifetimes of
// their buffers are known too, and so is the order in which they need weights. Best fit cannot look
// ahead, and lets a small buffer split the hole that a large one will need. The planner can. Its
// addresses are only advice: a buffer whose place has been taken in the meantime gets the best fit.
import { GRANULE_BYTES } from "../../base/memories.js";
import { willGather, willNeed } from "../../pool/mapped.js";
import { ownerOf } from "../../pool/owners.js";
import type { Pool } from "../../pool/pool.js";
import { getPool } from "./backend.js";
import type { LateBuffer } from "./buffer.js";
import { pickingOf } from "./rows.js";
import type { Backend, Pending } from "./runtime.js";
import { Space, type Span } from "./space.js";
import { pinned, type Weight } from "./weight.js";
import type { Work } from "./work.js";

/** A buffer that outlives the flush ends one step after the last. */
interface Lifetime extends Span {
  buffer: LateBuffer;
}

/** A flush that needs less has too little to gain. */
const MIN_NEED_BYTES = 2 ** 20;
/** A flush with more buffers would take too long to plan. */
const MAX_BUFFER_COUNT = 2 ** 16;
/** Holes and buffers below this share of a flush's need are small. */
const SMALL_SHARE = 1 / 64;
/** Best fit may waste this share of a flush's need before a search is worth its time. */
const TOLERATED_SHARE = 1 / 16;
/** Flushes earn a round of search for this many bytes, which take far longer to compute. */
const BYTES_PER_ROUND = 64 * 2 ** 20;
/** A round takes about 2 ms. They are counted, so that addresses do not depend on the machine. */
const SEARCH_ROUNDS = 24;
const MAX_CREDIT_ROUNDS = 2 * SEARCH_ROUNDS;

/** The rounds that searches may still use up. */
let creditRounds = MAX_CREDIT_ROUNDS;

const isPlaced = ({ buffer }: Lifetime): boolean => buffer.address !== 0;
const totalSize = (spans: Span[]): number => spans.reduce((sum, { size }) => sum + size, 0);
const inGranules = (bytes: number): number => Math.ceil(bytes / GRANULE_BYTES) * GRANULE_BYTES;
const endOf = (spans: Span[], addresses: number[]): number =>
  spans.reduce((end, { size }, index) => Math.max(end, addresses[index] + size), 0);

export class Flush {
  readonly #lifetimes: Lifetime[] = [];
  /** Those that its kernels need whole, in the order of their first use. */
  readonly #weights = new Set<Weight>();
  /** Those that its kernels only pick elements from. */
  readonly #tables = new Set<Weight>();
  /** The most bytes of weights that one kernel needs. */
  #pinnedBytes = 0;
  readonly #end: number;

  /** Made before any of `steps` is submitted, while each use of a buffer holds one reference. */
  constructor(backend: Backend<LateBuffer>, steps: Pending[]) {
    this.#end = steps.length + 1;
    const uses = new Map<number, { lower: number; upper: number; count: number }>();
    steps.forEach(({ source, inputs, outputs }, step) => {
      for (const id of [...inputs, ...outputs]) {
        const { lower = step, count = 0 } = uses.get(id) ?? {};
        uses.set(id, { lower, upper: step + 1, count: count + 1 });
      }
      const buffers = inputs.flatMap((id) => backend.slotOf(id)?.ptr ?? []);
      if (buffers.length < inputs.length) return;
      const table = pickingOf(backend, source, buffers)?.position;
      if (table !== undefined) this.#tables.add(buffers[table].weight!);
      this.#addWeights(buffers.filter((_, position) => position !== table));
    });
    for (const [id, { lower, upper, count }] of uses) {
      const slot = backend.slotOf(id);
      if (slot === undefined || slot.ptr.bytes === 0 || slot.ptr.weight) continue;
      const last = slot.ref > count ? this.#end : upper;
      const size = inGranules(slot.ptr.bytes);
      this.#lifetimes.push({ buffer: slot.ptr, size, lower, upper: last });
    }
  }

  /** Tells the pool what is to come, and gives the buffers addresses to aim for if that helps. */
  *prepare(): Work {
    const pool = getPool();
    // The placements will say so.
    if (pool.disposed) return;
    const unplaced = this.#lifetimes.filter((each) => !isPlaced(each));
    const needBytes = this.#peakBytes(unplaced);
    const weights = [...this.#weights].filter(({ tensor }) => !tensor.released);
    for (const { tensor } of this.#tables) willGather(tensor);
    let evicts = false;
    if (weights.length > 0) {
      willNeed(weights.map(({ tensor }) => tensor));
      const missing = weights.filter(({ tensor }) => !tensor.resident);
      const missingBytes = missing.reduce((sum, { tensor }) => sum + tensor.byteLength, 0);
      const { usedBytes, mappedBytes } = pool.stats();
      evicts = usedBytes + mappedBytes + missingBytes + needBytes > maxBytesOf(pool);
      // Weights that can stay are read first. Between the kernels, they would scatter among the holes.
      if (!evicts) for (const weight of missing) (yield* pinned(weight)).release();
    }
    const earnedRounds = totalSize(unplaced) / BYTES_PER_ROUND;
    creditRounds = Math.min(MAX_CREDIT_ROUNDS, creditRounds + earnedRounds);
    if (needBytes < MIN_NEED_BYTES || this.#lifetimes.length > MAX_BUFFER_COUNT) return;
    // A plan leaves no room for guards.
    if (!ownerOf(pool.root).core.debug) this.#aim(pool, unplaced, needBytes, evicts);
  }

  #addWeights(inputs: LateBuffer[]): void {
    let pinnedBytes = 0;
    for (const { weight, bytes } of inputs) {
      if (!weight) continue;
      this.#weights.add(weight);
      pinnedBytes += inGranules(bytes);
    }
    this.#pinnedBytes = Math.max(this.#pinnedBytes, pinnedBytes);
  }

  /** With `evicts`, the buffers are packed as if no weight were in the pool, and take their places. */
  #aim(pool: Pool, unplaced: Lifetime[], needBytes: number, evicts: boolean): void {
    const { highWaterBytes, usedBytes, mappedBytes } = pool.stats();
    const heldBytes = usedBytes + (evicts ? 0 : mappedBytes);
    // With twice the need free below the mark, best fit is unlikely to raise it.
    if (!evicts && highWaterBytes - heldBytes >= 2 * needBytes) return;

    const smallBytes = needBytes * SMALL_SHARE;
    const leaving = this.#lifetimes
      .filter((each) => isPlaced(each) && each.upper < this.#end)
      .map((each) => ({ ...each, lower: 0, address: each.buffer.address }));
    const space = new Space(pool, leaving, { endStep: this.#end, leastBytes: smallBytes, evicts });
    // Small buffers that follow the last large one cannot disturb it. They are mostly results, which
    // may stay for long, and best fit puts them where they split no large hole.
    const planned = unplaced.slice(0, unplaced.findLastIndex(({ size }) => size >= smallBytes) + 1);
    const bestFit = space.bestFit(planned);
    const bestFitEnd = endOf(planned, bestFit);
    const leastEnd = heldBytes - totalSize(leaving) + this.#peakBytes([...unplaced, ...leaving]);
    const isWasteful =
      bestFitEnd - leastEnd >= needBytes * TOLERATED_SHARE &&
      (evicts || bestFitEnd > highWaterBytes + GRANULE_BYTES);
    const lastEnd = maxBytesOf(pool) - (evicts ? this.#pinnedBytes : 0);
    // A search that may save the flush from running out is always worth its time.
    const isNeeded = bestFitEnd > lastEnd && leastEnd <= lastEnd;

    let addresses = bestFit;
    if (isNeeded || (isWasteful && creditRounds >= SEARCH_ROUNDS)) {
      const search = space.search(planned, SEARCH_ROUNDS);
      creditRounds = Math.max(0, creditRounds - search.roundCount);
      // The search is short, and may end with a plan that is no better.
      if (endOf(planned, search.addresses) < bestFitEnd) addresses = search.addresses;
    }
    if (!evicts && mappedBytes > 0 && endOf(planned, addresses) > lastEnd) {
      this.#aim(pool, unplaced, needBytes, true);
    } else if (evicts || addresses !== bestFit) {
      planned.forEach(({ buffer }, index) => (buffer.aim = addresses[index]));
    }
  }

  #peakBytes(spans: Span[]): number {
    const changes = new Float64Array(this.#end + 1);
    for (const { size, lower, upper } of spans) {
      changes[lower] += size;
      changes[upper] -= size;
    }
    let [liveBytes, peakBytes] = [0, 0];
    for (const change of changes) peakBytes = Math.max(peakBytes, (liveBytes += change));
    return peakBytes;
  }
}

const maxBytesOf = (pool: Pool): number => ownerOf(pool.root).core.maxBytes;
