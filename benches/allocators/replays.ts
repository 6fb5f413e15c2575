/** Each contestant's way of replaying a trace. */
import { MemPool } from "@thi.ng/malloc";
import { createPool, type Pool, type PoolOptions } from "tensorheap";
import arrayPool from "typedarray-pool";
import { seededRandom } from "../random.js";
import { compile, instantiate, type Contestant, type Field } from "./race.js";
import { WASM_PEERS, type Build, type Job, type Workload } from "./types.js";

const HOLE_COUNT = 100_000;
const LABELS = Array.from({ length: 64 }, (_, layer) => `layer ${layer}`);
const VECTOR = 'session.empty("float32", [length])';

/** The same numbers in every run: sizes from 64 bytes to `maxBytes`. */
export function spreadSizes(count: number, maxBytes: number): number[] {
  const random = seededRandom(1);
  return Array.from({ length: count }, () => 64 + Math.floor(random() * (maxBytes - 64)));
}

export function replayField(job: Job, workload: Workload): Field {
  const [events, sizes] = [Int32Array.from(workload.events), Uint32Array.from(workload.sizes)];
  const pairs = sizes.length;

  /** `rent` and `release` are statements about `bytes` and `held[id]`. */
  const loop = (
    rent: string,
    release: string,
    scope: object,
    held: ArrayLike<unknown>,
  ): Contestant["pass"] =>
    compile(
      `for (let index = 0; index < events.length; index++) {
        const event = events[index];
        if (event >= 0) { const id = event, bytes = sizes[id]; ${rent}; }
        else { const id = ~event, bytes = sizes[id]; ${release}; }
      }`,
      { ...scope, events, sizes, held, sink: new Float64Array(1) },
    );
  const byAddress = (
    rent: string,
    release: string,
    scope: object,
    addresses = new Uint32Array(pairs),
  ): Contestant => ({
    pairs,
    pass: loop(`held[id] = ${rent}`, release, scope, addresses),
  });
  /** Looks at each array, and forgets each object, as a program would. */
  const byObject = (rent: string, array: string, release: string, scope: object): Contestant => ({
    pairs,
    pass: loop(
      `const length = (bytes + 3) >>> 2, made = held[id] = ${rent}; sink[0] = ${array}.length`,
      `${release}; held[id] = undefined`,
      scope,
      new Array<unknown>(pairs).fill(undefined),
    ),
  });
  const highestEnd = (addresses: Uint32Array): number =>
    addresses.reduce((end, ptr, id) => Math.max(end, ptr + (sizes[id] as number)), 0);

  const footprintOf = (pool: Pool) => () => {
    const { highWaterBytes, movedBytes, capacityBytes } = pool.stats();
    return { highWaterBytes, movedBytes, grownBytes: capacityBytes };
  };
  const malloc = (pool: Pool): Contestant => ({
    ...byAddress("session.malloc(bytes)", "pool.free(held[id])", { pool, session: pool.session() }),
    footprint: footprintOf(pool),
  });
  const tensors = (rent: string, release: string, options?: PoolOptions) => (): Contestant => {
    const pool = createPool(options);
    const scope = { session: pool.session(), labels: LABELS };
    return { ...byObject(rent, "made.data", release, scope), footprint: footprintOf(pool) };
  };
  const peer = (build: Build) => (): Contestant => {
    const { memory, rent, release } = instantiate(job, build);
    const [baseBytes, addresses] = [memory.buffer.byteLength, new Uint32Array(pairs)];
    return {
      ...byAddress("rent(bytes)", "release(held[id], bytes)", { rent, release }, addresses),
      footprint: () => ({
        highWaterBytes: highestEnd(addresses) - baseBytes,
        grownBytes: memory.buffer.byteLength - baseBytes,
      }),
    };
  };
  const insideWasm = (build: Build) => (): Contestant => {
    const wasm = instantiate(job, build);
    const copy = (table: Int32Array | Uint32Array): number => {
      const ptr = wasm.reserve(table.byteLength);
      new Int32Array(wasm.memory.buffer, ptr, table.length).set(table);
      return ptr;
    };
    const tables = [copy(events), copy(sizes), wasm.reserve(pairs * wasm.block_bytes())] as const;
    return { pairs, pass: () => wasm.replay(...tables, pairs) };
  };

  return {
    malloc: () => malloc(createPool()),
    ...Object.fromEntries(WASM_PEERS.map((build) => [build, peer(build)])),
    "malloc among holes": () => {
      const pool = createPool();
      const holes = spreadSizes(HOLE_COUNT, 16_384).map((bytes) => [
        pool.root.malloc(bytes),
        pool.root.malloc(64),
      ]);
      for (const [hole] of holes) pool.free(hole as number);
      return malloc(pool);
    },
    tensor: tensors(VECTOR, "held[id].release()"),
    "tensor, compacting": tensors(VECTOR, "held[id].release()", { compact: true }),
    "tensor, labelled": tensors(
      `session.empty("int32", [1, length, 1], { label: labels[id % ${LABELS.length}] })`,
      "held[id][Symbol.dispose]()",
    ),
    "tensor, retained": tensors(`${VECTOR}.retain()`, "held[id].release(); held[id].release()"),
    "tensor, viewed": tensors(
      `${VECTOR}; const view = made.view("int32", [length]); sink[0] = view.data.length; view.release()`,
      "held[id].release()",
    ),
    "typedarray-pool": () => {
      arrayPool.clearCache();
      return {
        ...byObject("arrayPool.mallocFloat(length)", "made", "arrayPool.freeFloat(held[id])", {
          arrayPool,
        }),
        footprint() {
          const usedBytes = new Map<ArrayBufferLike, number>();
          const note = ({ buffer, byteLength }: Float32Array): number =>
            usedBytes.set(buffer, Math.max(byteLength, usedBytes.get(buffer) ?? 0)).size;
          loop(
            "note(held[id] = arrayPool.mallocFloat((bytes + 3) >>> 2))",
            "arrayPool.freeFloat(held[id])",
            { arrayPool, note },
            [],
          )();
          const sum = (bytes: number[]): number => bytes.reduce((a, b) => a + b, 0);
          return {
            highWaterBytes: sum([...usedBytes.values()]),
            grownBytes: sum([...usedBytes.keys()].map((buffer) => buffer.byteLength)),
          };
        },
      };
    },
    "@thi.ng/malloc": () => {
      // It cannot grow, so it gets more than it needs. Its own default alignment is kept.
      const heap = new MemPool({ buf: new WebAssembly.Memory({ initial: 30_000 }).buffer });
      const addresses = new Uint32Array(pairs);
      return {
        ...byObject('heap.mallocAs("f32", length)', "made", "heap.free(held[id])", { heap }),
        footprint() {
          byAddress("heap.malloc(bytes)", "heap.free(held[id])", { heap }, addresses).pass();
          return { highWaterBytes: highestEnd(addresses) };
        },
      };
    },
    "new Float32Array": () => byObject("new Float32Array(length)", "made", "", {}),
    "Rust malloc": insideWasm("tensorheap"),
    "Rust rent": insideWasm("handles"),
    ...Object.fromEntries(WASM_PEERS.map((build) => [`Rust ${build}`, insideWasm(build)])),
  };
}
