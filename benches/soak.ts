// Does anything grow with use? Exits with status 1 if so.
//   npm run bench:soak -- [--sessions N] [--pools N]
// Only a run of the default size is written to the manual.
import { setImmediate } from "node:timers/promises";
import { parseArgs } from "node:util";
import { createPool, plan, type Pool, type Session } from "tensorheap/slim";
import { startModule } from "../tests/support/bookkeeping.mjs";
import { record } from "./record.js";

const OPERATIONS_PER_SESSION = 100;
const OPERATIONS_PER_ROUND = 20;
const OPEN_SESSIONS = 8;
/** Sizes repeat after this many sessions, so that the peak of live bytes is reached early. */
const PERIOD_SESSIONS = 251;
/** The order of the holes takes longer to settle than the peak does. */
const WARM_UP_SESSIONS = 20 * PERIOD_SESSIONS;
const STAGES = 5;
/** Compiled code and the engine's caches move the JS heap by about this much. */
const HEAP_NOISE_BYTES = 2 ** 19;

const { values } = parseArgs({
  options: {
    sessions: { type: "string", default: "100000" },
    pools: { type: "string", default: "10000" },
  },
});
const bookkeeping = startModule();
const chain = plan([0, 1, 2].map((lower) => ({ lower, upper: lower + 2, size: 5000 })));

/** Twenty operations: every kind of rental, of which some are left for the session to release. */
async function round(pool: Pool, session: Session, bytes: number, label: string): Promise<void> {
  const tensor = session.empty("uint8", [bytes], { label });
  tensor.data[0] = 1;
  tensor.view("uint8", [1]).release();
  tensor.resize([2 * bytes]);
  tensor.pin().release();
  pool.free(session.malloc(bytes));
  session.workspace(bytes).release();
  session.zeros("float32", [16], { guard: true });
  const member = { dtype: "uint8", shape: [bytes] } as const;
  session.contiguous([member, member], { packed: true })[0].release();
  const region = session.region(4096);
  region.dynamic("float32", [100], { guard: true, label });
  region.resetDynamic();
  (await session.acquire(chain)).get(1);
  session.use({ dispose() {} });
}

/** Serves request `index`, and returns its session, still open. */
async function serve(pool: Pool, index: number, operations: number): Promise<Session> {
  const session = pool.session({ label: `request ${index}` });
  for (let done = 0; done < operations; done += OPERATIONS_PER_ROUND) {
    const bytes = 1 + ((((index % PERIOD_SESSIONS) * 100 + done) * 7919) % 50_000);
    await round(pool, session, bytes, `tensor ${index}.${done}`);
  }
  return session;
}

async function heapBytes(): Promise<number> {
  if (globalThis.gc === undefined) throw new Error("Run this with node --expose-gc.");
  // Finalizers run between collections, and free more.
  for (let pass = 0; pass < 2; pass++) {
    await setImmediate();
    globalThis.gc();
  }
  return process.memoryUsage().heapUsed;
}

/** Calls `step` `count` times, and compares the sizes at the end with those after the first stage. */
async function soak(
  title: string,
  count: number,
  step: (index: number) => Promise<number>,
): Promise<string> {
  const rows = [];
  let tensorBytes = 0;
  for (let [stage, index] = [1, 0]; stage <= STAGES; stage++) {
    while (index < (count * stage) / STAGES)
      tensorBytes = Math.max(tensorBytes, await step(index++));
    const bookkeepingBytes = bookkeeping.buffer.byteLength;
    rows.push({ done: index, tensorBytes, bookkeepingBytes, heapBytes: await heapBytes() });
  }
  const [first, last] = [rows[0], rows[STAGES - 1]];
  const isFlat =
    last.tensorBytes === first.tensorBytes &&
    last.bookkeepingBytes === first.bookkeepingBytes &&
    last.heapBytes <= first.heapBytes + HEAP_NOISE_BYTES;
  console.log(`${title}: ${isFlat ? "flat" : "GROWING"}`);
  console.table(rows);
  if (!isFlat) process.exitCode = 1;
  const grownKib = (name: keyof typeof last) => Math.round((last[name] - first[name]) / 1024);
  const sizes = (["tensorBytes", "bookkeepingBytes", "heapBytes"] as const).map(grownKib);
  return `| ${title} | ${sizes.join(" | ")} |`;
}

const sessionCount = Number(values.sessions);
const pool = createPool();
const open: Session[] = [];
async function nextRequest(index: number): Promise<number> {
  open.push(await serve(pool, index, OPERATIONS_PER_SESSION));
  // Not oldest first, so that lifetimes interleave.
  if (open.length > OPEN_SESSIONS) open.splice((index % PERIOD_SESSIONS) % 3, 1)[0].close();
  return pool.memory.buffer.byteLength;
}
for (let index = 0; index < WARM_UP_SESSIONS; index++) await nextRequest(index);
const requests = await soak(
  `${sessionCount * OPERATIONS_PER_SESSION} operations in ${sessionCount} sessions`,
  sessionCount,
  (index) => nextRequest(WARM_UP_SESSIONS + index),
);
pool.dispose();

const pools = await soak(
  `${values.pools} pools made and disposed`,
  Number(values.pools),
  async (index) => {
    const brief = createPool({ initialBytes: 2 ** 18 });
    await serve(brief, index % 10, OPERATIONS_PER_ROUND);
    const { byteLength } = brief.memory.buffer;
    brief.dispose();
    return byteLength;
  },
);

if (process.argv.length === 2) {
  record(
    "bench:soak",
    `## Soak

Growth in KiB over the last four fifths of a run.

| Run | Tensors | Bookkeeping | JavaScript |
| --- | --: | --: | --: |
${requests}
${pools}`,
  );
}
