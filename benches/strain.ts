// Inputs that tempt an allocator into quadratic work, each at one size and at ten times that.
//   npm run bench:strain
import assert from "node:assert/strict";
import { createPool, type Session, type Tensor } from "tensorheap";
import { formatBytes } from "../pkg-template/base/text.js";
import { main } from "../scripts/setup/commands.mjs";
import { buildPeer } from "./allocators/engines.js";
import { record } from "./record.js";

const [TENSORS, ROW_BYTES] = [24, 256];
const PAGE_BYTES = 4096;
const PASSES = 3;

/** Sets an input up, and returns the work to time. That gives the sizes to print, in bytes. */
type Strain = (scale: number) => () => Sizes | Promise<Sizes>;
type Sizes = Partial<Record<"moved" | "memory" | "live", number>>;

function inCompactingPool(setUp: (session: Session, scale: number) => () => void): Strain {
  return (scale) => {
    const pool = createPool({ compact: true });
    const work = setUp(pool.root, scale);
    return () => {
      work();
      const { movedBytes, capacityBytes, peakLiveBytes } = pool.stats();
      pool.dispose();
      return { moved: movedBytes, memory: capacityBytes, live: peakLiveBytes };
    };
  };
}

function growingTensors(grow: (session: Session, tensor: Tensor, bytes: number) => Tensor): Strain {
  return inCompactingPool((session, scale) => () => {
    let tensors = Array.from({ length: TENSORS }, (): Tensor =>
      session.empty("uint8", [ROW_BYTES]),
    );
    for (let rows = 2; rows <= 200 * scale; rows++) {
      tensors = tensors.map((tensor) => grow(session, tensor, rows * ROW_BYTES));
    }
  });
}

function growingVectors(allocator: string): Strain {
  const module = new WebAssembly.Module(new Uint8Array(buildPeer(allocator, "vectors")));
  return (scale) => {
    const { memory, grow_vectors } = new WebAssembly.Instance(module).exports as {
      memory: WebAssembly.Memory;
      grow_vectors: (rows: number) => number;
    };
    const [rows, baseBytes] = [800 * scale, memory.buffer.byteLength];
    return () => ({
      moved: grow_vectors(rows),
      memory: memory.buffer.byteLength - baseBytes,
      live: TENSORS * rows * ROW_BYTES,
    });
  };
}

/** Sessions that each hold a page of a full pool, and wait for all of it. */
const deadlock: Strain = (scale) => async () => {
  const count = 1000 * scale;
  const pool = createPool({ maxBytes: count * PAGE_BYTES });
  const sessions = Array.from({ length: count }, () => pool.session());
  await Promise.all(sessions.map((session) => session.acquire(PAGE_BYTES)));
  await Promise.all(
    sessions.map((session) => session.acquire(count * PAGE_BYTES).catch(() => session.close())),
  );
  pool.dispose();
  return {};
};

const sharedSignal: Strain = (scale) => async () => {
  const [pool, controller] = [createPool({ maxBytes: PAGE_BYTES }), new AbortController()];
  pool.root.workspace(PAGE_BYTES);
  const { signal } = controller;
  const waiters = Array.from({ length: 1000 * scale }, () => pool.root.acquire(1, { signal }));
  controller.abort();
  await Promise.allSettled(waiters);
  pool.dispose();
  return {};
};

/** A full pool whose holes lie between blocks that cannot move, so that the waiter stays. */
const hopefulWaiter: Strain = (scale) => {
  const count = 3000 * scale;
  const pool = createPool({ maxBytes: count * 128, compact: true });
  const pairs = Array.from({ length: count }, () => [pool.root.malloc(64), pool.root.malloc(64)]);
  for (const [ptr] of pairs) pool.free(ptr);
  return async () => {
    const waiter = pool.session().acquire(PAGE_BYTES);
    for (let step = 0; step < count; step++) pool.free(await pool.root.malloc(64));
    pool.dispose();
    await waiter.catch(() => {});
    return {};
  };
};

const refusals: Strain = (scale) => async () => {
  const count = 1000 * scale;
  const pool = createPool({ maxBytes: count * PAGE_BYTES });
  const admit = () => pool.admit({ reserveBytes: PAGE_BYTES });
  for (const session of await Promise.all(Array.from({ length: count }, admit))) {
    assert.throws(() => session.malloc(2 * PAGE_BYTES), { code: "OUT_OF_MEMORY" });
  }
  pool.dispose();
  return {};
};

/** These are written to the manual. */
const RECORDED = {
  "3,000 rentals beside a waiter": hopefulWaiter,
  "1,000 sessions refused": refusals,
  "1,000 sessions deadlocked": deadlock,
};

const strains = (): Record<string, Strain> => ({
  "24 tensors gain 200 rows by resize": growingTensors((_, tensor, bytes) => {
    tensor.resize([bytes]);
    return tensor;
  }),
  "24 tensors gain 200 rows by renting anew": growingTensors((session, tensor, bytes) => {
    const grown = session.empty("uint8", [bytes]);
    tensor.release();
    return grown;
  }),
  "1,000 rentals miss 2,000 small holes": inCompactingPool((session, scale) => {
    const tensors = Array.from({ length: 4000 * scale }, () => session.empty("uint8", [64]));
    for (let index = 0; index < tensors.length; index += 2) tensors[index].release();
    return () => {
      for (let count = 0; count < 1000 * scale; count++) session.empty("uint8", [128]);
    };
  }),
  ...RECORDED,
  "1,000 waiters on one signal are aborted": sharedSignal,
  "24 vectors gain 800 rows in GlobalHeap": growingVectors("global"),
  "24 vectors gain 800 rows in dlmalloc": growingVectors("dlmalloc"),
});

async function quickest(strain: Strain, scale: number): Promise<{ ms: number; sizes: Sizes }> {
  let [ms, sizes]: [number, Sizes] = [Infinity, {}];
  for (let pass = 0; pass < PASSES; pass++) {
    const work = strain(scale);
    const start = process.cpuUsage();
    sizes = await work();
    const { user, system } = process.cpuUsage(start);
    ms = Math.min(ms, (user + system) / 1000);
  }
  return { ms, sizes };
}

await main(async () => {
  const rows: Record<string, Record<string, number | string>> = {};
  for (const [name, strain] of Object.entries(strains())) {
    const [small, large] = [await quickest(strain, 1), await quickest(strain, 10)];
    const sizes = Object.entries(large.sizes).map(
      ([what, bytes]) => [what, formatBytes(bytes)] as const,
    );
    rows[name] = {
      "1x, ms": Number(small.ms.toFixed(1)),
      "10x, ms": Number(large.ms.toFixed(1)),
      ...Object.fromEntries(sizes),
    };
  }
  console.log(`CPU time, the least of ${PASSES} passes. The sizes are those at 10x.`);
  console.table(rows);
  const lines = Object.keys(RECORDED).map(
    (name) => `| ${name} | ${rows[name]["1x, ms"]} | ${rows[name]["10x, ms"]} |`,
  );
  record(
    "bench:strain",
    `## Strain

CPU time in ms of inputs that invite quadratic work, at one size and ten times that.

| Input | 1x | 10x |
| --- | --: | --: |
${lines.join("\n")}`,
  );
});
