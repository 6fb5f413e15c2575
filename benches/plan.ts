// npm run bench:plan -- FOLDER [files] [bind] [variants] [large]
// The planner in wasm, with greedy beside it. FOLDER holds CSV files in minimalloc's format; those
// named challenging_* must fit its benchmarks' capacity, and the others are real models. A run of
// all parts records a summary.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createPool, plan, TensorHeapError, type PlanBuffer, type PlanOptions } from "tensorheap";
import { parseBufferCsv } from "../pkg-template/inspect/csv-read.js";
import { greedySize } from "./plan/greedy.js";
import { guillotine, large, mirrored, seeded, SHAPE_NAMES, shuffled } from "./plan/instances.js";
import { record } from "./record.js";

const CAPACITY = 2 ** 20;
const TIGHT = { alignment: 1, capacity: CAPACITY };
const VARIANTS_PER_FILE = 10;
const MAX_GREEDY_BUFFERS = 20_000;

/** What the parts found, for the summary. Ratios are to the lower bound. */
const found = {
  files: [] as Compared[],
  generated: [] as Compared[],
  variantCount: 0,
  /** The sources of which some variants missed their goal. */
  misses: [] as string[],
};

interface Compared {
  bufferCount: number;
  greedy: number | undefined;
  ratio: number;
  seconds: number;
}

function timed<T>(work: () => T): { result: T; seconds: number } {
  const before = process.cpuUsage();
  const result = work();
  const { user, system } = process.cpuUsage(before);
  return { result, seconds: (user + system) / 1e6 };
}

/** The ratio to the lower bound is Infinity if the capacity was missed. */
function measure(buffers: PlanBuffer[], options: PlanOptions): { ratio: number; seconds: number } {
  const { result, seconds } = timed(() => {
    try {
      const { size, lowerBound } = plan(buffers, options);
      return size / lowerBound;
    } catch (error) {
      if (error instanceof TensorHeapError && error.code === "PLAN_DOES_NOT_FIT") return Infinity;
      throw error;
    }
  });
  return { ratio: result, seconds };
}

function cells(result: { ratio: number; seconds: number } | undefined): string[] {
  if (!result) return ["not run", ""];
  const { ratio, seconds } = result;
  return [ratio === Infinity ? "no fit" : ratio.toFixed(6), seconds.toFixed(2)];
}

function measureGreedy(buffers: PlanBuffer[]): { ratio: number; seconds: number } | undefined {
  if (buffers.length > MAX_GREEDY_BUFFERS) return undefined;
  const { lowerBound } = plan(buffers, { alignment: 1, timeLimitMs: 0 });
  const { result, seconds } = timed(() => greedySize(buffers));
  return { ratio: result / lowerBound, seconds };
}

function row(...values: (string | number)[]): void {
  console.log(`| ${values.join(" | ")} |`);
}

function heading(title: string, ...columns: string[]): void {
  console.log(`\n${title}\n`);
  row(...columns);
  row(...columns.map((_, at) => (at === 0 ? "---" : "--:")));
}

function readFolder(folder: string): { name: string; isHard: boolean; buffers: PlanBuffer[] }[] {
  const files = readdirSync(folder).filter((file) => file.endsWith(".csv"));
  return files.sort().map((file) => ({
    name: file.slice(0, -".csv".length),
    isHard: file.startsWith("challenging"),
    buffers: parseBufferCsv(readFileSync(join(folder, file), "utf8")).map(
      ({ lower, upper, size }) => ({ lower, upper, size }),
    ),
  }));
}

function benchFiles(folder: string): void {
  const columns = ["Greedy", "s", "Default options", "s", "Alignment 1", "s"];
  heading("Size over lower bound, and CPU seconds", "File", "Buffers", ...columns, "Capacity, s");
  let hardSeconds = 0;
  for (const { name, isHard, buffers } of readFolder(folder)) {
    const [greedy, planned] = [measureGreedy(buffers), measure(buffers, {})];
    found.files.push({ bufferCount: buffers.length, greedy: greedy?.ratio, ...planned });
    const plain = [greedy, planned, measure(buffers, { alignment: 1 })].flatMap(cells);
    const tight = isHard ? measure(buffers, TIGHT) : undefined;
    hardSeconds += tight?.seconds ?? 0;
    const fit = tight?.ratio === Infinity ? "no fit" : (tight?.seconds.toFixed(2) ?? "");
    row(name, buffers.length, ...plain, fit);
  }
  console.log(`\nWith a capacity of ${CAPACITY}, together: ${hardSeconds.toFixed(2)} s`);
}

function benchBind(folder: string): void {
  heading(
    "CPU microseconds to bind and release",
    "File",
    "Buffers",
    "A new plan",
    "The same again",
  );
  const { root } = createPool();
  for (const { name, buffers } of readFolder(folder)) {
    // Scaled down, so that every plan fits a 32-bit memory.
    const made = plan(buffers.map((buffer) => ({ ...buffer, size: Math.ceil(buffer.size / 64) })));
    const rounds = Math.ceil(200_000 / buffers.length);
    const times = [() => ({ ...made }), () => made].map((next) => {
      const { seconds } = timed(() => {
        for (let round = 0; round < rounds; round++) root.bind(next()).release();
      });
      return Math.round((1e6 * seconds) / rounds);
    });
    row(name, buffers.length, ...times);
  }
}

function benchVariants(folder: string): void {
  const title = "Variants: rows shuffled, half mirrored in time, up to 4% of the buffers left out";
  heading(title, "Source", "Goal", "Met", "Median s", "Longest s");
  const report = (
    name: string,
    isHard: boolean,
    source: (seed: number) => PlanBuffer[],
    count = VARIANTS_PER_FILE,
  ) => {
    const results = Array.from({ length: count }, (_, seed) => {
      const random = seeded(seed);
      const kept = source(seed).filter(() => random(100) >= Math.floor(seed / 2) % 5);
      return measure(shuffled(seed % 2 ? mirrored(kept) : kept, random), isHard ? TIGHT : {});
    });
    const met = results.filter(({ ratio }) => (isHard ? ratio < Infinity : ratio <= 1.0001));
    found.variantCount += count;
    if (met.length < count) found.misses.push(`${count - met.length} of ${count} (${name})`);
    const seconds = results.map((result) => result.seconds).sort((a, b) => a - b);
    const times = [seconds[seconds.length >> 1], seconds[seconds.length - 1]];
    row(
      name,
      isHard ? "fits" : "1.0001",
      `${met.length} of ${count}`,
      ...times.map((time) => time.toFixed(2)),
    );
  };
  for (const { name, isHard, buffers } of readFolder(folder)) report(name, isHard, () => buffers);
  for (const count of [150, 300, 450, 900]) {
    report(`packings of ${count} buffers`, true, (seed) =>
      guillotine(count, CAPACITY, seeded(seed)),
    );
  }
  const another = (seed: number) => guillotine(450, CAPACITY, seeded(1000 + seed));
  report("packings of 450, other seeds", true, another, 50);
}

/** Each instance gets a process of its own, so that the peak memory is its alone. */
function benchLarge(): void {
  const columns = ["Greedy", "s", "Default options", "s", "Peak RSS, MiB"];
  heading("Generated instances", "Shape", "Buffers", ...columns);
  for (const shape of SHAPE_NAMES) {
    for (const count of ["15000", "60000", "1000000"]) {
      const args = [...process.execArgv, process.argv[1], "--one", shape, count];
      const output = execFileSync(process.execPath, args, { encoding: "utf8" });
      const { greedy, planned, peakMiB } = JSON.parse(output);
      found.generated.push({ bufferCount: Number(count), greedy: greedy?.ratio, ...planned });
      row(shape, count, ...cells(greedy), ...cells(planned), peakMiB);
    }
  }
}

function benchOne(shape: string, count: number): void {
  const buffers = large(shape, count);
  const planned = measure(buffers, {});
  const peakMiB = Math.round(process.resourceUsage().maxRSS / 1024);
  console.log(JSON.stringify({ planned, peakMiB, greedy: measureGreedy(buffers) }));
}

function summary(): string {
  const line = (name: string, all: Compared[]) => {
    const worst = (key: keyof Compared) => Math.max(...all.map((one) => one[key] ?? NaN));
    const greedy = Number.isNaN(worst("greedy")) ? "not run" : worst("greedy").toFixed(3);
    return `| ${name} | ${greedy} | ${worst("ratio").toFixed(3)} | ${worst("seconds").toFixed(2)} |`;
  };
  const generated = (count: number) => found.generated.filter((one) => one.bufferCount === count);
  return `## The planner

The worst size over the lower bound, beside TFLite's greedy rule. The published graphs are from
[minimalloc](https://github.com/google/minimalloc) and [idealloc](https://github.com/cappadokes/idealloc);
the planner was developed on them.

| Graphs | Greedy | Planner | CPU s |
| --- | --: | --: | --: |
${line(`${found.files.length} published`, found.files)}
${line("Generated, 15,000 buffers", generated(15_000))}
${line("Generated, 1,000,000", generated(1_000_000))}

Among ${found.variantCount} shuffled variants and gapless packings, these missed their goal: ${found.misses.join(", ") || "none"}.`;
}

const PARTS: Record<string, (folder: string) => void> = {
  files: benchFiles,
  bind: benchBind,
  variants: benchVariants,
  large: benchLarge,
};

const [folder, ...rest] = process.argv.slice(2);
// Compiling the module is not part of any measurement.
plan([]);
if (folder === "--one") {
  benchOne(rest[0], Number(rest[1]));
} else if (folder === undefined || rest.some((part) => !Object.hasOwn(PARTS, part))) {
  console.error("Usage: npm run bench:plan -- FOLDER [files] [bind] [variants] [large]");
  process.exitCode = 1;
} else {
  const path = resolve(process.env.INIT_CWD ?? ".", folder);
  for (const part of rest.length > 0 ? rest : Object.keys(PARTS)) PARTS[part](path);
  if (rest.length === 0) record("bench:plan", summary());
}
