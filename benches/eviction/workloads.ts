/** Made-up models, and ways to use them. They count bytes read, so every run gives the same. */
import { createPool, type MappedTensor, type Pool, type Session } from "tensorheap";
import { seededRandom } from "../random.js";

export const MIB = 2 ** 20;
const BAND_BYTES = 2 * MIB;
const NO_FILE = { readSync(): void {} };

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

/** One block of a transformer that is 768 wide: four matrices, with their norms and biases. */
const LAYER = [1, 1, 2304, 3, 768, 1, 1, 1, 3072, 4, 3072, 1].map((rows) => rows * 3072);

function inBands(bytes: number): number[] {
  const count = Math.ceil(bytes / BAND_BYTES);
  return Array.from({ length: count }, (_, band) =>
    Math.min(BAND_BYTES, bytes - band * BAND_BYTES),
  );
}

/** Each gives the sizes of a model's next few tensors. */
export const SHAPES: Record<string, (random: () => number) => number[]> = {
  "equal tensors": () => [MIB],
  "a transformer in bands": () => LAYER.flatMap(inBands),
  "sizes from 4 KiB to 2 MiB": (random) => [64 * Math.round(64 * 512 ** random())],
};

/** The sizes of a model of `bytes` at most. */
export function sizesOf(shape: string, bytes: number, seed = 1): number[] {
  const [sizes, random]: [number[], () => number] = [[], seededRandom(seed)];
  for (;;) {
    for (const size of SHAPES[shape](random)) {
      if ((bytes -= size) < 0) return sizes;
      sizes.push(size);
    }
  }
}

export function mapModel(session: Session, sizes: number[]): MappedTensor[] {
  return sizes.map((size) => session.map(NO_FILE, { offset: 0, dtype: "uint8", shape: [size] }));
}

function readsOf(pool: Pool, work: () => void): number {
  const before = pool.stats().readBytes;
  work();
  return pool.stats().readBytes - before;
}

/** Pins each tensor in turn, and rents its output while it is pinned. */
function runPass(pool: Pool, model: MappedTensor[], activationBytes: number): void {
  pool.run((session) => {
    let input = session.malloc(activationBytes);
    for (const tensor of model) {
      const pin = tensor.pin();
      const output = session.malloc(activationBytes);
      pin.release();
      pool.free(input);
      input = output;
    }
  });
}

const ACTIVATION_BYTES = 2 ** 16;

export interface Setting {
  shape: string;
  budgetBytes: number;
  /** Whose `maxBytes` the budget is. */
  limit: "pool" | "session";
}

function withBudget<T>(
  { budgetBytes, limit }: Setting,
  work: (pool: Pool, session: Session) => T,
): T {
  const pool = createPool(limit === "pool" ? { maxBytes: budgetBytes } : {});
  try {
    return work(pool, pool.session(limit === "session" ? { maxBytes: budgetBytes } : {}));
  } finally {
    pool.dispose();
  }
}

/** A loop over `modelBytes`: the bytes that a pass after the first need not read, over their room. */
export function loopShare(setting: Setting, modelBytes: number): number {
  return withBudget(setting, (pool, session) => {
    const sizes = sizesOf(setting.shape, modelBytes);
    const model = mapModel(session, sizes);
    const reads = Array.from({ length: 12 }, () =>
      readsOf(pool, () => runPass(pool, model, ACTIVATION_BYTES)),
    );
    const roomBytes = setting.budgetBytes - (setting.limit === "pool" ? 2 * ACTIVATION_BYTES : 0);
    return (sum(sizes) - sum(reads.slice(1)) / (reads.length - 1)) / roomBytes;
  });
}

/** What a cache reads that drops the least recently used, and wastes no byte. */
function readsOfLru(sizes: number[], uses: number[], budgetBytes: number): number {
  const resident = new Set<number>();
  let [residentBytes, readBytes] = [0, 0];
  for (const use of uses) {
    if (!resident.delete(use)) {
      readBytes += sizes[use];
      residentBytes += sizes[use];
    }
    for (const oldest of resident) {
      if (residentBytes <= budgetBytes) break;
      resident.delete(oldest);
      residentBytes -= sizes[oldest];
    }
    resident.add(use);
  }
  return readBytes;
}

/** Uses by Zipf's law, with new favourites halfway: the bytes read, over those of LRU. */
export function skewedOverLru(setting: Setting, modelBytes: number, exponent: number): number {
  const [sizes, random] = [sizesOf(setting.shape, modelBytes), seededRandom(7)];
  let total = 0;
  const bounds = sizes.map((_, rank) => (total += (rank + 1) ** -exponent));
  const uses = [0, 1].flatMap(() => {
    const keys = sizes.map(random);
    const byRank = [...sizes.keys()].sort((a, b) => keys[a] - keys[b]);
    return Array.from({ length: 20 * sizes.length }, () => {
      const drawn = random() * total;
      return byRank[bounds.findIndex((bound) => bound >= drawn)];
    });
  });
  return withBudget(setting, (pool, session) => {
    const model = mapModel(session, sizes);
    const readBytes = readsOf(pool, () => uses.forEach((use) => model[use].pin().release()));
    return readBytes / readsOfLru(sizes, uses, setting.budgetBytes);
  });
}

/**
 * Switches between a model that is too large and one that takes `share` of the budget. Returns the
 * last pass of the second that read anything, on its first visit or its next.
 */
export function lastPassWithReads(setting: Setting, share: number): number {
  return withBudget(setting, (pool, session) => {
    const other = setting.limit === "pool" ? pool.session() : session;
    const large = mapModel(other, sizesOf(setting.shape, 3 * setting.budgetBytes, 2));
    const small = mapModel(session, sizesOf(setting.shape, share * setting.budgetBytes, 3));
    let last = 0;
    for (let visit = 0; visit < 2; visit++) {
      for (let pass = 1; pass <= 4; pass++) runPass(pool, large, ACTIVATION_BYTES);
      for (let pass = 1; pass <= 12; pass++) {
        if (readsOf(pool, () => runPass(pool, small, ACTIVATION_BYTES)))
          last = Math.max(last, pass);
      }
    }
    return last;
  });
}

/**
 * Grows a cache for each layer, a row a token, beside whole matrices that are pinned meanwhile.
 * Returns the share of the pool that the caches and the largest matrix take when it runs out.
 */
export function fillBeforeRunningOut(budgetBytes: number): number {
  const pool = createPool({ maxBytes: budgetBytes });
  const layers = Array.from({ length: 6 }, () => ({
    weights: mapModel(pool.root, LAYER),
    cache: pool.root.paged("float32", [1536]),
  }));
  try {
    for (;;) {
      for (const { weights, cache } of layers) {
        weights.forEach((tensor, index) => {
          const pin = tensor.pin();
          const scratch = pool.root.empty("uint8", [12_288]);
          if (index === 2) cache.append(1);
          scratch.release();
          pin.release();
        });
      }
    }
  } catch (error) {
    if ((error as { code?: string }).code !== "OUT_OF_MEMORY") throw error;
    return (pool.stats().usedBytes + Math.max(...LAYER)) / budgetBytes;
  } finally {
    pool.dispose();
  }
}
