// Time and bookkeeping per rental, from 10,000 to 1,000,000 live ones.
//   npm run bench:scale
import { createPool, type Pool, type Session } from "tensorheap/slim";
import { startModule } from "../tests/support/bookkeeping.mjs";
import { record } from "./record.js";

const LIVE_COUNTS = [10_000, 100_000, 1_000_000];
const PAIRS = 200_000;
const PASSES = 7;
/** How many rentals the "recent" pattern keeps replacing. */
const RECENT_COUNT = 1000;

const bookkeeping = startModule();

/** In a typed array, so that drawing a number allocates nothing. */
const seed = Uint32Array.of(1);
function random(below: number): number {
  seed[0] = Math.imul(seed[0], 1_664_525) + 1_013_904_223;
  return ((seed[0] / 2 ** 32) * below) | 0;
}

interface Heap {
  pool: Pool;
  session: Session;
  addresses: Float64Array;
  /** Of the module's memory, which never shrinks: arrays that were outgrown count too. */
  bookkeepingBytes: number;
}

function heapOf(liveCount: number): Heap {
  const before = bookkeeping.buffer.byteLength;
  const pool = createPool({ initialBytes: 1024 * liveCount });
  const session = pool.session();
  const addresses = new Float64Array(liveCount).map(() => session.malloc(random(1024)));
  const heap = { pool, session, addresses, bookkeepingBytes: 0 };
  replace(heap, liveCount, liveCount);
  heap.bookkeepingBytes = bookkeeping.buffer.byteLength - before;
  return heap;
}

/** Frees one of the first `among` rentals and rents another, `pairs` times. Returns ns a pair. */
function replace({ pool, session, addresses }: Heap, among: number, pairs: number): number {
  const start = process.cpuUsage();
  for (let pair = 0; pair < pairs; pair++) {
    const index = random(among);
    pool.free(addresses[index]);
    addresses[index] = session.malloc(random(1024));
  }
  const { user, system } = process.cpuUsage(start);
  return ((user + system) * 1000) / pairs;
}

const heaps = LIVE_COUNTS.map(heapOf);
const figures = heaps.map(({ addresses, bookkeepingBytes }) => ({
  "recent, ns": Infinity,
  "any, ns": Infinity,
  "bookkeeping, bytes": bookkeepingBytes / addresses.length,
}));
// The heaps take turns, so that a busy moment does not favour one.
for (let pass = 0; pass < PASSES; pass++) {
  heaps.forEach((heap, index) => {
    const best = figures[index];
    best["recent, ns"] = Math.min(best["recent, ns"], replace(heap, RECENT_COUNT, PAIRS));
    best["any, ns"] = Math.min(best["any, ns"], replace(heap, heap.addresses.length, PAIRS));
  });
}

console.log(
  `CPU time of a free and a malloc, among ${RECENT_COUNT} recent rentals or among all of them,\n` +
    `and bookkeeping per rental. In brackets: against ${LIVE_COUNTS[0]} live rentals.`,
);
const baseline = Object.values(figures[0]);
console.table(
  figures.map((row, index) => ({
    live: LIVE_COUNTS[index],
    ...Object.fromEntries(
      Object.entries(row).map(([name, value], column) => [
        name,
        `${value.toFixed(0)} (${(value / baseline[column]).toFixed(2)}x)`,
      ]),
    ),
  })),
);

const [few, many] = [figures[0], figures[figures.length - 1]];
const [fewest, most] = [LIVE_COUNTS[0], LIVE_COUNTS.at(-1)!].map((it) => it.toLocaleString("en"));
const change = (name: keyof typeof few) => `${few[name].toFixed(0)} to ${many[name].toFixed(0)}`;
record(
  "bench:scale",
  `## Scale

From ${fewest} to ${most} live rentals, a \`free\` and a \`malloc\` go from ${change("recent, ns")} ns among recent
rentals. At random among all, where the processor's caches miss, they go from ${change("any, ns")} ns.
Bookkeeping goes from ${change("bookkeeping, bytes")} bytes a rental.`,
);
