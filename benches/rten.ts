// MiniLM on rten under tensorheap, dlmalloc and talc: final memory, then CPU time.
//   npm run bench:rten -- [--orders N] [--rounds N]
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { fetchModel } from "../examples/minilm/model-files.js";
import { ALLOCATORS, buildModule } from "../examples/rten/build.js";
import { Runtime } from "../examples/rten/runtime.js";
import { main } from "../scripts/setup/commands.mjs";
import { record } from "./record.js";
import { play, randomOrder, tokenRows, WORKLOADS } from "./rten-workloads.js";

function count(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text);
}

const { orders, rounds } = new Command()
  .option("--orders <count>", "random load orders to try", count, 10)
  .option("--rounds <count>", "timed rounds", count, 21)
  .parse()
  .opts<{ orders: number; rounds: number }>();

const WORST = `Worst of ${orders} random orders`;

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];
const row = (...cells: string[]) => console.log(`| ${cells.join(" | ")} |`);

function header(...cells: string[]): void {
  console.log();
  row(...cells);
  row(...cells.map(() => "---"));
}

/** The program asks every allocator for the same bytes, so tensorheap's count serves for all. */
function memoryOver(modules: WebAssembly.Module[], onnx: Uint8Array, steps: string) {
  let peakBytes = 0;
  const ratios = modules.map((module) => {
    const runtime = new Runtime(module);
    play(runtime, onnx, steps);
    peakBytes ||= runtime.heap!.tensorheap_peak_live_bytes();
    return runtime.memoryBytes / peakBytes;
  });
  return { peakBytes, ratios };
}

/** Returns the ratios of each workload, and the worst of the random orders. */
function reportMemory(modules: WebAssembly.Module[], onnx: Uint8Array): Map<string, number[]> {
  const all = new Map<string, number[]>();
  header("Memory / peak live bytes", "Peak live, MiB", ...ALLOCATORS);
  for (const [name, steps] of Object.entries(WORKLOADS)) {
    const { peakBytes, ratios } = memoryOver(modules, onnx, steps);
    all.set(name, ratios);
    row(name, (peakBytes / 2 ** 20).toFixed(1), ...ratios.map((ratio) => ratio.toFixed(3)));
  }
  if (orders === 0) return all;
  const runs = Array.from({ length: orders }, (_, seed) =>
    memoryOver(modules, onnx, randomOrder(seed)),
  );
  const columns = modules.map((_, index) => runs.map(({ ratios }) => ratios[index]));
  const cells = columns.map((all) => `${median(all).toFixed(3)} / ${Math.max(...all).toFixed(3)}`);
  row(`${orders} random orders: median / worst`, "", ...cells);
  return all.set(
    WORST,
    columns.map((ratios) => Math.max(...ratios)),
  );
}

function cpuMs(work: () => unknown): number {
  const before = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

/** Each ratio is the median over the rounds, in each of which all allocators take a turn. */
function reportTime(modules: WebAssembly.Module[], onnx: Uint8Array): number[] {
  header("CPU time / dlmalloc's", "dlmalloc, ms", ...ALLOCATORS);
  const runtimes = modules.map((module) => new Runtime(module));
  const models = runtimes.map((runtime) => runtime.load(onnx));
  const jobs: Record<string, (index: number) => unknown> = {
    "Run 1 x 8 tokens": (index) => models[index].run(tokenRows(1, 8)),
    "Run 1 x 128 tokens": (index) => models[index].run(tokenRows(1, 128)),
    "Run 4 x 32 tokens": (index) => models[index].run(tokenRows(4, 32)),
    "Load and drop": (index) => runtimes[index].load(onnx).unload(),
  };
  return Object.entries(jobs).map(([name, job]) => {
    const times = modules.map((): number[] => []);
    // The rounds below 0 let the engine optimise, and commit the pages.
    for (let round = -3; round < rounds; round++) {
      for (let turn = 0; turn < modules.length; turn++) {
        const index = (round + 3 + turn) % modules.length;
        const ms = cpuMs(() => job(index));
        if (round >= 0) times[index].push(ms);
      }
    }
    const base = times[ALLOCATORS.indexOf("dlmalloc")];
    const ratios = times.map((all) => median(all.map((ms, round) => ms / base[round])));
    row(name, median(base).toFixed(1), ...ratios.map((ratio) => ratio.toFixed(2)));
    return ratios[ALLOCATORS.indexOf("tensorheap")];
  });
}

function summary(memory: Map<string, number[]>, times: number[]): string {
  const lines = ["Load once", "Reload", WORST].map(
    (name) => `| ${[name, ...memory.get(name)!.map((ratio) => ratio.toFixed(2))].join(" | ")} |`,
  );
  const range = [Math.min(...times), Math.max(...times)].map((ratio) => `${ratio.toFixed(2)}x`);
  return `## Rust runtimes

MiniLM on rten, with each global allocator: the final wasm memory over the peak of live bytes. Loading
and running take ${range.join(" to ")} the CPU time that they take with dlmalloc.

| Workload | ${ALLOCATORS.join(" | ")} |
| --- | --: | --: | --: |
${lines.join("\n")}`;
}

await main(async () => {
  const onnx = await readFile(join(await fetchModel(), "onnx/model.onnx"));
  const modules = ALLOCATORS.map(buildModule);
  const memory = reportMemory(modules, onnx);
  if (rounds === 0) return;
  const times = reportTime(modules, onnx);
  if (orders > 0) record("bench:rten", summary(memory, times));
});
