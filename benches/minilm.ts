// npm run bench:minilm: MiniLM on jax-js, with and without tensorheap.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { SingleBar } from "cli-progress";
import { Option } from "commander";
import { sameBits, type Job, type Outcome, type runJob } from "../examples/minilm/job.js";
import { fetchModel, MODEL } from "../examples/minilm/model-files.js";
import { at } from "../scripts/build/layout.js";
import { command, MACHINE, positiveInteger, userPath } from "./jax-js/options.js";
import { mib, printTable, printTarget, race } from "./jax-js/table.js";
import { writePicture } from "./minilm-picture.js";
import { raceInChromium } from "./minilm/browser.js";

const [CLS, SEP, FIRST_WORD, VOCABULARY_SIZE] = [101, 102, 1000, 30522];

const options = command("bench:minilm")
  .addOption(new Option("--only <part>", "run one part").choices(["memory", "time", "browser"]))
  .option("--seed <number>", "picks the requests", positiveInteger, 1)
  .option("--model <dir>", "a local copy of the model", userPath)
  .option("--record <file>", "only write a trace of the requests of jax-minilm.trace", userPath)
  .parse()
  .opts<{
    only?: string;
    rounds: number;
    seed: number;
    model?: string;
    before?: string;
    record?: string;
  }>();
const modelFolder = options.model ?? (await fetchModel());

type Requests = number[][][];
type Between = (low: number, high: number) => number;

/** Batches of random token ids. `shapeOf` gives each one's rows and tokens. */
function workload(count: number, shapeOf: (between: Between, index: number) => number[]): Requests {
  let state = options.seed;
  const between: Between = (low, high) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return low + Math.floor((state / 2 ** 32) * (high - low + 1));
  };
  return Array.from({ length: count }, (_, index) => {
    const [batch, tokens] = shapeOf(between, index);
    const word = () => between(FIRST_WORD, VOCABULARY_SIZE - 1);
    const row = () => [CLS, ...Array.from({ length: tokens - 2 }, word), SEP];
    return Array.from({ length: batch }, row);
  });
}

/** Runs a job with the example of a clone of tensorheap, by default this one. */
async function run(job: Omit<Job, "modelFolder">, clone = at()) {
  const example = pathToFileURL(join(clone, "examples/minilm/job.ts")).href;
  const start: typeof runJob = (await import(example)).runJob;
  const format = `${job.allocator}'s allocator [{bar}] request {value} of {total}`;
  const bar = new SingleBar({ format, linewrap: true, noTTYOutput: true, notTTYSchedule: 30_000 });
  bar.start(job.requests.length, 0);
  // The job's process finds its tensorheap from there.
  process.chdir(clone);
  const outcome = await start({ ...job, modelFolder }, (count) => bar.update(count)).finally(() =>
    bar.stop(),
  );
  if (outcome.failure && (job.allocator === "tensorheap" || outcome.results.length === 0)) {
    throw new Error(`The run on ${job.allocator} failed: ${outcome.failure}`);
  }
  return { ...outcome, timeMs: outcome.failure ? undefined : outcome.cpuMs };
}

/** Where jax-js alone has died, a new process takes over, so that every output can be compared. */
async function finish(outcome: Outcome, requests: Requests): Promise<Outcome> {
  const results = [...outcome.results];
  while (results.length < requests.length) {
    console.log(`jax-js alone failed in request ${results.length + 1}: ${outcome.failure}`);
    outcome = await run({ requests: requests.slice(results.length), allocator: "jax-js" });
    results.push(...outcome.results);
  }
  return { ...outcome, results };
}

async function measureInNode(title: string, requests: Requests, rounds: number) {
  const { before } = options;
  const contenders = {
    "jax-js alone": () => run({ requests, allocator: "jax-js" }),
    ...(before && { before: () => run({ requests, allocator: "tensorheap" }, before) }),
    tensorheap: () => run({ requests, allocator: "tensorheap" }),
  };
  const rows = await race(contenders, rounds);
  const { tensorheap } = rows;
  printTable(`${title}, ${mib(tensorheap.weightBytes)} MiB of weights, CPU time`, rows);
  if (before) printTarget("Time over before", tensorheap.cpuMs / rows.before.cpuMs, 1);
  if (!sameBits(tensorheap, await finish(rows["jax-js alone"], requests))) {
    throw new Error("The outputs differ");
  }
  console.log("All outputs are bit-identical to those of jax-js alone.");
  return rows;
}

async function measureInChromium(): Promise<void> {
  const rows = await raceInChromium(modelFolder, workload(1, () => [4, 128])[0], options.rounds);
  const { tensorheap, "jax-js alone": alone } = rows;
  printTable("Batch 4, 128 tokens, in Chromium with workers, wall-clock time", rows);
  printTarget("High-water mark in MiB", tensorheap.stats!.highWaterBytes / 2 ** 20, 100);
  printTarget("Time over jax-js alone", tensorheap.timeMs / alone.timeMs, 1.05);
  if (tensorheap.bits !== alone.bits) throw new Error("The outputs differ");
  console.log("The outputs are bit-identical.");
}

async function record(path: string): Promise<void> {
  const [line] = /^# workload: .*$/m.exec(readFileSync(at("traces/jax-minilm.trace"), "utf8"))!;
  const shapes = [...line.matchAll(/(\d+)x(\d+)/g)].map((match) => match.slice(1).map(Number));
  const requests = workload(shapes.length, (_, index) => shapes[index]);
  const { trace, stats } = await run({ requests, allocator: "tensorheap", record: true });
  const facts = [
    `# model: ${MODEL}, onnx/model.onnx`,
    `# runtime: @jax-js/jax with @jax-js/onnx on tensorheap/jax-js, no jit, Node ${process.versions.node}`,
    line,
    "# inputs: pretrained weights, random token ids",
    "# sessions: 0 = weights, 1.. = one per request",
    "# recorded: each buffer from its first use, when it gets an address, to its release",
    `# peak live bytes: ${stats!.peakLiveBytes}`,
  ];
  // The first line is the format's version.
  writeFileSync(path, trace!.replace("\n", `\n${facts.join("\n")}\n`), { flag: "wx" });
}

console.log(`${MACHINE}, seed ${options.seed}`);
const wants = (part: string) => !options.record && (options.only ?? part) === part;
if (options.record) await record(options.record);
if (wants("memory")) {
  const requests = workload(40, (between) => [between(1, 8), between(6, 261)]);
  const rows = await measureInNode("40 requests, batch 1-8, 6-261 tokens", requests, 1);
  const { tensorheap, "jax-js alone": alone } = rows;
  printTarget("High-water mark in MiB", tensorheap.stats!.highWaterBytes / 2 ** 20, 150);
  if (options.seed === 1)
    writePicture(
      { ...tensorheap, weightBytes: tensorheap.weightBytes! },
      { ...alone, weightBytes: tensorheap.weightBytes! },
    );
}
if (wants("time")) {
  const requests = workload(12, (between) => [between(1, 1), between(8, 128)]);
  await measureInNode("12 requests, batch 1, 8-128 tokens", requests, options.rounds);
}
if (wants("browser")) await measureInChromium();
