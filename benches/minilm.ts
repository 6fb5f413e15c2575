// npm run bench:minilm: MiniLM on jax-js, with the pool and with jax-js's own allocator.
import { cpus } from "node:os";
import { resolve } from "node:path";
import { SingleBar } from "cli-progress";
import { Command, InvalidArgumentError, Option } from "commander";
import { runJob, sameBits, type Job, type Outcome } from "../examples/minilm/job.js";
import { fetchModel } from "../examples/minilm/model-files.js";

const MEMORY_TARGET = 1.01;
const [CLS, SEP, FIRST_WORD, VOCABULARY_SIZE] = [101, 102, 1000, 30522];

/** Batches of random token ids, their sizes uniform in the given ranges. */
function workload(seed: number, count: number, maxBatch: number, [min, max]: number[]) {
  let state = seed;
  const between = (low: number, high: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return low + Math.floor((state / 2 ** 32) * (high - low + 1));
  };
  return Array.from({ length: count }, () => {
    const [batch, tokens] = [between(1, maxBatch), between(min, max)];
    const word = () => between(FIRST_WORD, VOCABULARY_SIZE - 1);
    const row = () => [CLS, ...Array.from({ length: tokens - 2 }, word), SEP];
    return Array.from({ length: batch }, row);
  });
}

const mib = (bytes: number) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

function run(job: Job): Promise<Outcome> {
  const format = `${job.allocator}'s allocator [{bar}] request {value} of {total}`;
  const bar = new SingleBar({ format, linewrap: true, noTTYOutput: true, notTTYSchedule: 30_000 });
  bar.start(job.requests.length, 0);
  return runJob(job, (finished) => bar.update(finished)).finally(() => bar.stop());
}

function reportMemory(pooled: Outcome, stock: Outcome): void {
  if (pooled.failure) throw new Error(`The pooled run failed: ${pooled.failure}`);
  if (!sameBits(pooled, stock)) throw new Error("The two allocators gave different outputs");
  const { peakLiveBytes, highWaterBytes } = pooled.stats!;
  const ratio = highWaterBytes / peakLiveBytes;
  const verdict = `target ${MEMORY_TARGET}x: ${ratio <= MEMORY_TARGET ? "met" : "MISSED"}`;
  const end = stock.failure
    ? `then failed in request ${stock.results.length + 1} (${stock.failure})`
    : `${(stock.memoryBytes / peakLiveBytes).toFixed(2)}x`;
  console.log(`  peak live              ${mib(peakLiveBytes)}`);
  console.log(`  pool, high-water mark  ${mib(highWaterBytes)}, ${ratio.toFixed(4)}x (${verdict})`);
  console.log(`  pool, wasm memory      ${mib(pooled.memoryBytes)}`);
  console.log(`  jax-js, wasm memory    ${mib(stock.memoryBytes)}, ${end}`);
  console.log(`  outputs                bit-identical in ${stock.results.length} requests`);
}

async function measureMemory(modelFolder: string, seed: number): Promise<void> {
  const requests = workload(seed, 40, 8, [6, 261]);
  const pooled = await run({ modelFolder, requests, allocator: "tensorheap" });
  const stock = await run({ modelFolder, requests, allocator: "jax-js" });
  console.log("\n40 requests, batch 1-8, 6-261 tokens");
  reportMemory(pooled, stock);
}

async function measureTime(modelFolder: string, seed: number, rounds: number): Promise<void> {
  const requests = workload(seed, 12, 1, [8, 128]);
  const runs: Record<Job["allocator"], Outcome[]> = { tensorheap: [], "jax-js": [] };
  const order: Job["allocator"][] = ["tensorheap", "jax-js"];
  for (let round = 0; round < rounds; round++, order.reverse()) {
    for (const allocator of order) {
      const outcome = await run({ modelFolder, requests, allocator });
      if (outcome.failure) throw new Error(`The run on ${allocator} failed: ${outcome.failure}`);
      runs[allocator].push(outcome);
    }
  }
  console.log("\n12 requests, batch 1, 8-128 tokens");
  reportMemory(runs.tensorheap[0], runs["jax-js"][0]);
  const [pooled, stock] = [runs.tensorheap, runs["jax-js"]].map((all) => all.map((o) => o.cpuMs));
  const seconds = (times: number[]) => times.map((ms) => (ms / 1000).toFixed(2)).join(", ");
  const ratio = Math.min(...pooled) / Math.min(...stock);
  console.log(`  CPU seconds, pool      ${seconds(pooled)}`);
  console.log(`  CPU seconds, jax-js    ${seconds(stock)}`);
  console.log(`  pool over jax-js       ${ratio.toFixed(2)}x (best round of each)`);
}

function positiveInteger(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Give a positive integer.");
  return Number(text);
}

const options = new Command("npm run bench:minilm --")
  .addOption(new Option("--only <part>", "run one part").choices(["memory", "time"]))
  .option("--rounds <count>", "timed runs of each allocator", positiveInteger, 4)
  .option("--seed <number>", "picks the requests", positiveInteger, 1)
  .option("--model <dir>", "a local copy of the model")
  .parse()
  .opts<{ only?: string; rounds: number; seed: number; model?: string }>();

const { only, rounds, seed, model } = options;
const folder = model ? resolve(process.env.INIT_CWD ?? ".", model) : await fetchModel();
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}, seed ${seed}`);
if (only !== "time") await measureMemory(folder, seed);
if (only !== "memory") await measureTime(folder, seed, rounds);
