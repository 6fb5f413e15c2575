// npm run bench:minilm: MiniLM on jax-js, with and without tensorheap.
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { SingleBar } from "cli-progress";
import { Option } from "commander";
import { readFolder } from "../examples/minilm/folder.js";
import { runJob, sameBits, type Job, type Outcome } from "../examples/minilm/job.js";
import { fetchModel, MODEL } from "../examples/minilm/model-files.js";
import { QUERY, requestsFor, SENTENCES } from "../examples/minilm/sentences.js";
import { at } from "../scripts/build/layout.js";
import { command, positiveInteger, userPath } from "./jax-js/options.js";
import { race, tableOf } from "./jax-js/table.js";
import { runInChromium } from "./minilm/browser.js";
import { writePicture } from "./minilm/picture.js";
import { shareOfTime } from "./minilm/profile.js";
import { record } from "./record.js";

const [CLS, SEP, FIRST_WORD, VOCABULARY_SIZE] = [101, 102, 1000, 30522];
const MIB = 2 ** 20;

const options = command("bench:minilm")
  .addOption(new Option("--only <part>", "run one part").choices(["short", "varied"]))
  .option("--seed <number>", "picks the requests", positiveInteger, 1)
  .option("--model <dir>", "a local copy of the model", userPath)
  .option("--record <file>", "only write a trace of the requests of jax-minilm.trace", userPath)
  .parse()
  .opts<{ only?: string; rounds: number; seed: number; model?: string; record?: string }>();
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

type Way = Omit<Job, "modelFolder" | "requests">;
const ALONE: Way = { allocator: "jax-js" };
const MAPPED: Way = { allocator: "tensorheap" };
const FROM_BYTES: Way = { ...MAPPED, unmapped: true };
const within = (budgetMib: number): Way => ({ ...MAPPED, maxBytes: budgetMib * MIB });

async function run(requests: Job["requests"], way: Way) {
  const format = `${way.allocator}'s allocator [{bar}] request {value} of {total}`;
  const bar = new SingleBar({ format, linewrap: true });
  bar.start(requests.length, 0);
  const job = { ...way, requests, modelFolder };
  const outcome = await runJob(job, (count) => bar.update(count)).finally(() => bar.stop());
  if (outcome.failure && (way.allocator === "tensorheap" || outcome.results.length === 0)) {
    throw new Error(`The run on ${way.allocator} failed: ${outcome.failure}`);
  }
  return { ...outcome, timeMs: outcome.failure ? undefined : outcome.cpuMs };
}

/** Where jax-js alone has died, a new process takes over, so that every output can be compared. */
async function finish(outcome: Outcome, requests: Job["requests"]): Promise<Outcome> {
  const results = [...outcome.results];
  while (results.length < requests.length) {
    results.push(...(await run(requests.slice(results.length), ALONE)).results);
  }
  return { ...outcome, results };
}

/** The first way is jax-js alone, whose bits the others must have. */
async function compare(requests: Job["requests"], ways: Record<string, Way>, rounds: number) {
  const contenders = Object.entries(ways).map(
    ([name, way]) => [name, () => run(requests, way)] as const,
  );
  const rows = await race(Object.fromEntries(contenders), rounds);
  const [alone, ...others] = Object.values(rows);
  const expected = await finish(alone, requests);
  if (!others.every((row) => sameBits(row, expected))) throw new Error("The outputs differ");
  return rows;
}

async function compareInChromium() {
  const [rows] = workload(1, () => [4, 128]);
  const visit = (way: Way) => () => runInChromium(modelFolder, way, rows);
  const ways = { alone: visit(ALONE), mapped: visit(MAPPED), "in 16 MiB": visit(within(16)) };
  const results = await race(ways, 1);
  if (new Set(Object.values(results).map(({ bits }) => bits)).size > 1) {
    throw new Error("The outputs differ");
  }
  return results;
}

/** Only the default requests stand in the manual. */
function report(part: string, markdown: string): void {
  console.log(`${markdown}\n`);
  if (options.seed === 1) record(`bench:minilm -- --only ${part}`, markdown);
}

async function measureShort(): Promise<void> {
  const requests = requestsFor(QUERY, SENTENCES);
  const ways = {
    alone: ALONE,
    "app unchanged": FROM_BYTES,
    mapped: MAPPED,
    "in 16 MiB": within(16),
  };
  const plain = await compare(requests, ways, options.rounds);
  const compiled = await compare(
    requests,
    { alone: { ...ALONE, compiled: true }, "in 16 MiB": { ...within(16), compiled: true } },
    1,
  );
  const share = await shareOfTime((nodeOptions) => run(requests, { ...MAPPED, nodeOptions }));
  const table = tableOf({ Node: plain, "`jit`": compiled, Chromium: await compareInChromium() });
  report(
    "short",
    `## MiniLM on jax-js

Node loads 86 MiB of weights and serves the five requests of \`npm start\`; seconds are CPU time.
Chromium's renderer runs 4 x 128 tokens on jax-js's workers; seconds are the fastest request. All bits
agree. With mapped weights, tensorheap's own code takes ${(100 * share).toFixed(1)}% of the requests' CPU time.

${table}`,
  );
  const { size } = statSync((await readFolder(modelFolder)).onnxPath);
  const runs = [plain.alone, plain.mapped, plain["in 16 MiB"]];
  writePicture(size, ["jax-js alone", "with tensorheap", "in a budget"], runs);
}

async function measureVaried(): Promise<void> {
  const requests = workload(40, (between) => [between(1, 8), between(6, 261)]);
  const rows = await compare(
    requests,
    { alone: ALONE, mapped: MAPPED, "in 64 MiB": within(64) },
    1,
  );
  const { failure, results } = rows.alone;
  const end = failure ? ` Alone, jax-js runs out in request ${results.length + 1}.` : "";
  report(
    "varied",
    `## MiniLM on jax-js, with varied shapes

Forty requests have 1 to 8 rows of 6 to 261 tokens.${end} All bits agree.

${tableOf({ "": rows })}`,
  );
}

async function writeTrace(path: string): Promise<void> {
  const [line] = /^# workload: .*$/m.exec(readFileSync(at("traces/jax-minilm.trace"), "utf8"))!;
  const shapes = [...line.matchAll(/(\d+)x(\d+)/g)].map((match) => match.slice(1).map(Number));
  const requests = workload(shapes.length, (_, index) => shapes[index]);
  const { trace, stats } = await run(requests, { ...FROM_BYTES, record: true });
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

const wants = (part: string) => !options.record && (options.only ?? part) === part;
if (options.record) await writeTrace(options.record);
if (wants("short")) await measureShort();
if (wants("varied")) await measureVaried();
