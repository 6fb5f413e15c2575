// A paged cache against other ways to hold a conversation's keys and values: npm run bench:paged
import { createPool, type PagedOptions, type Session } from "tensorheap";
import { main } from "../scripts/setup/commands.mjs";
import { buildPeer } from "./allocators/engines.js";
import { compile, race, type Contestant, type Field, type PeerExports } from "./allocators/race.js";
import { spreadSizes } from "./allocators/replays.js";
import { record } from "./record.js";

/** distilgpt2 keeps a key and a value of 768 floats in each of 6 layers. */
const [VECTORS, WIDTH] = [12, 768];
const ROW = [VECTORS, WIDTH];
const ROW_BYTES = VECTORS * WIDTH * 4;
const [CONVERSATIONS, AT_ONCE] = [32, 8];
const [LEAST_TOKENS, MOST_TOKENS] = [100, 1024];
const [PROMPT_TOKENS, FORKS] = [512, 8];
const ROUNDS = 60;
const MIB = 2 ** 20;

/** Starts a conversation, and returns the function that makes room for its nth token. */
type Cache = (session: Session) => (length: number) => void;

const CACHES: Record<string, Cache> = {
  paged(session) {
    const cache = session.paged("float32", ROW);
    return () => cache.append();
  },
  [`paged, ${VECTORS} caches`](session) {
    const caches = Array.from({ length: VECTORS }, () => session.paged("float32", [WIDTH]));
    return () => caches.forEach((cache) => cache.append());
  },
  "resize for each token"(session) {
    const tensor = session.empty("float32", [0, ...ROW]);
    return (length) => tensor.resize([length, ...ROW]);
  },
  doubling(session) {
    const tensor = session.empty("float32", [1, ...ROW]);
    return (length) => {
      if (length > tensor.shape[0]) tensor.resize([2 * tensor.shape[0], ...ROW]);
    };
  },
  "the full length at once"(session) {
    session.empty("float32", [MOST_TOKENS, ...ROW]);
    return () => {};
  },
};

/** Each running conversation gains a token a step, and a new one starts when one ends. */
function converse(start: Cache) {
  const waiting = spreadSizes(CONVERSATIONS, MOST_TOKENS - LEAST_TOKENS + 64).map(
    (size) => size - 64 + LEAST_TOKENS,
  );
  const pool = createPool();
  const running = new Set<{
    session: Session;
    grow(length: number): void;
    length: number;
    end: number;
  }>();
  let [rows, peakRows] = [0, 0];
  const started = process.cpuUsage();
  while (waiting.length + running.size > 0) {
    for (const end of waiting.splice(0, AT_ONCE - running.size)) {
      const session = pool.session();
      running.add({ session, grow: start(session), length: 0, end });
    }
    for (const each of running) each.grow((each.length += 1));
    peakRows = Math.max(peakRows, (rows += running.size));
    for (const each of [...running].filter(({ length, end }) => length === end)) {
      each.session.close();
      running.delete(each);
      rows -= each.length;
    }
  }
  const { user, system } = process.cpuUsage(started);
  const { highWaterBytes } = pool.stats();
  pool.dispose();
  return {
    "rows in use, MiB": Math.round((peakRows * ROW_BYTES) / MIB),
    "high water over that": Number((highWaterBytes / (peakRows * ROW_BYTES)).toFixed(4)),
    "CPU, ms": Math.round((user + system) / 1000),
  };
}

function forkPrompt() {
  const pool = createPool();
  const prompt = pool.session().paged("float32", ROW);
  prompt.append(PROMPT_TOKENS);
  for (let count = 0; count < FORKS; count++) prompt.fork(pool.session());
  const promptBytes = PROMPT_TOKENS * ROW_BYTES;
  return {
    "prompt, MiB": promptBytes / MIB,
    "high water over that": Number((pool.stats().highWaterBytes / promptBytes).toFixed(4)),
  };
}

/** A whole cache's life, with the pages and tables that it rents and releases. */
function appending(pairs: number, options?: PagedOptions, setUp = ""): () => Contestant {
  const body = `const cache = session.paged("float32", [width], options);
    ${setUp}
    for (let row = 0; row < pairs; row++) cache.append();
    cache.release();`;
  return () => ({
    pairs,
    pass: compile(body, { session: createPool().root, width: WIDTH, pairs, options }),
  });
}

function timeAppends(): ReturnType<typeof race> {
  const { exports } = new WebAssembly.Instance(
    new WebAssembly.Module(new Uint8Array(buildPeer("talc"))),
  );
  const { rent, release } = exports as unknown as PeerExports;
  const scope = { rent, release, bytes: 4 * WIDTH, held: new Uint32Array(MOST_TOKENS) };
  const talc = (body: string) => () => ({ pairs: MOST_TOKENS, pass: compile(body, scope) });
  const eachRow = "for (let row = 0; row < held.length; row++)";
  const field: Field = {
    "talc, all rows rented and then released": talc(
      `${eachRow} held[row] = rent(bytes); ${eachRow} release(held[row], bytes);`,
    ),
    "talc, each row released at once": talc(`${eachRow} release(rent(bytes), bytes);`),
    "append, up to 1,024 rows": appending(MOST_TOKENS),
    "append, up to 32,768 rows": appending(32 * MOST_TOKENS),
    "append, up to 1,024 rows, with a label and pageTable": appending(
      MOST_TOKENS,
      { label: "keys" },
      "cache.pageTable;",
    ),
  };
  return race(field, { rounds: ROUNDS });
}

await main(async () => {
  const times = Object.entries(await timeAppends());
  const talcNs = Math.min(
    ...times.filter(([name]) => name.startsWith("talc")).map(([, { ns }]) => ns),
  );
  console.log(`Time for each row, in the quickest of ${ROUNDS} rounds`);
  const figuresOf = (ns: number) => ({
    ns: Number(ns.toFixed(1)),
    "over talc's best": Number((ns / talcNs).toFixed(2)),
  });
  console.table(Object.fromEntries(times.map(([name, { ns }]) => [name, figuresOf(ns)])));
  console.table({ [`${FORKS} forks of a prompt of ${PROMPT_TOKENS} tokens`]: forkPrompt() });
  const talks = Object.entries(CACHES).map(([name, cache]) => [name, converse(cache)] as const);
  console.table(Object.fromEntries(talks));
  const excess = (name: string) => new Map(talks).get(name)!["high water over that"].toFixed(2);
  const appendNs = new Map(times).get("append, up to 1,024 rows")!.ns;
  record(
    "bench:paged",
    `## Paged caches

${CONVERSATIONS} conversations, ${AT_ONCE} at once, keep distilgpt2's keys and values. The high-water mark is
**${excess("paged")}** times the rows in use with paged caches, ${excess("resize for each token")} with a \`resize\` for each token, ${excess("doubling")} with
doubling, and ${excess("the full length at once")} with the full length at once. Appending and zeroing a row of ${4 * WIDTH} bytes takes ${appendNs.toFixed(0)} ns;
talc rents and frees one, unzeroed, in ${talcNs.toFixed(0)}.`,
  );
});
