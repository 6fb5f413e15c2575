/** From measurements to tables: a summary for docs/measurements.md, and details to print. */
import { formatBytes } from "../../pkg-template/base/text.js";
import { WASM_PEERS, type Figures, type Results } from "./types.js";
import type { NamedWorkload } from "./workloads.js";

/** What one engine measured. */
export interface Run {
  engine: string;
  traces: (NamedWorkload & { results: Results })[];
  patterns: Results;
}

type Measured = Run["traces"][number];

function geometricMean(values: number[]): number {
  return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}

function table(header: string[], rows: string[][], textColumns = 1): string {
  const rule = header.map((_, column) => (column < textColumns ? "---" : "--:"));
  return [header, rule, ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

/** A size over the trace's peak live bytes; NaN if the contestant has no such figure. */
function overPeak(trace: Measured, name: string, figure: keyof Figures): number {
  return (trace.results[name][figure] ?? NaN) / trace.peakLiveBytes;
}

function meanOf(run: Run, figure: (trace: Measured) => number): number {
  return geometricMean(run.traces.map(figure));
}

/** A row per trace and one for the mean. A column holds figures that are shown joined by " / ". */
function byTrace(
  run: Run,
  columns: Record<string, ((trace: Measured) => number)[]>,
  digits: number,
): string {
  const row = (name: string, value: (figure: (trace: Measured) => number) => number): string[] => [
    name,
    ...Object.values(columns).map((figures) =>
      figures
        .map(value)
        .filter(Number.isFinite)
        .map((number) => number.toFixed(digits))
        .join(" / "),
    ),
  ];
  const rows = run.traces.map((trace) => row(trace.name, (figure) => figure(trace)));
  return table(
    ["Trace", ...Object.keys(columns)],
    [...rows, row("**Geometric mean**", (figure) => meanOf(run, figure))],
  );
}

function footprints(run: Run): string {
  const both = (name: string) =>
    (["highWaterBytes", "grownBytes"] as const).map(
      (figure) => (trace: Measured) => overPeak(trace, name, figure),
    );
  const peers = [...WASM_PEERS, "@thi.ng/malloc", "typedarray-pool"].map(
    (name) => [name, both(name)] as const,
  );
  return byTrace(
    run,
    {
      tensorheap: both("malloc"),
      compacting: both("tensor, compacting"),
      ...Object.fromEntries(peers),
    },
    3,
  );
}

function times(run: Run, figure: "ns" | "coldMs", columns: Record<string, string>): string {
  const entries = Object.entries(columns).map(([title, name]) => [
    title,
    [(trace: Measured) => trace.results[name][figure]],
  ]);
  return byTrace(run, Object.fromEntries(entries) as never, figure === "ns" ? 0 : 1);
}

const same = (names: readonly string[]): Record<string, string> =>
  Object.fromEntries(names.map((name) => [name, name]));

const ARRAY_PEERS = ["typedarray-pool", "@thi.ng/malloc", "new Float32Array"];

const FROM_JS = {
  "**`malloc`**": "malloc",
  "**among holes**": "malloc among holes",
  ...same(WASM_PEERS),
  "**`empty`**": "tensor",
  "**compacting**": "tensor, compacting",
  "**labelled**": "tensor, labelled",
  "**retained**": "tensor, retained",
  "**with `view()`**": "tensor, viewed",
  ...same(ARRAY_PEERS),
};

const IN_WASM = {
  "**`malloc`**": "Rust malloc",
  "**`rent`**": "Rust rent",
  ...Object.fromEntries(WASM_PEERS.map((name) => [name, `Rust ${name}`])),
};

/** Times of the patterns that no trace has. */
function patterns(runs: Run[]): string {
  return table(
    ["Pattern", ...runs.map(({ engine }) => engine)],
    Object.keys(runs[0].patterns).map((name) => [
      name,
      ...runs.map((run) => run.patterns[name].ns.toFixed(0)),
    ]),
  );
}

export interface ModuleSize {
  name: string;
  rawBytes: number;
  gzipBytes: number;
}

const SUMMARISED = {
  "**`malloc`**": "malloc",
  "**`empty`, with its `data`**": "tensor",
  "**The same, compacting**": "tensor, compacting",
  ...same([...WASM_PEERS, "typedarray-pool"]),
};

function meanAndRange(values: number[], digits: number): string {
  const figures = [geometricMean(values), Math.min(...values), Math.max(...values)];
  const [mean, least, most] = figures.map((figure) => figure.toFixed(digits));
  return least === most ? mean : `${mean} (${least}–${most})`;
}

export function summary(runs: Run[]): string {
  const recorded = runs[0].traces.filter(({ name }) => !name.startsWith("made up"));
  const rows = Object.entries(SUMMARISED).map(([title, name]) => [
    title,
    meanAndRange(
      recorded.map((trace) => overPeak(trace, name, "grownBytes")),
      2,
    ),
    ...runs.map(({ traces }) =>
      meanAndRange(
        traces.map(({ results }) => results[name].ns / results.talc.ns),
        1,
      ),
    ),
  ]);
  const talcNs = meanOf(runs[0], ({ results }) => results.talc.ns).toFixed(0);
  const times = runs.map(({ engine }) => `Time ÷ talc's, ${engine.split(".")[0]}`);
  return `## Allocators

Each replays ${recorded.length} recordings of real runtimes from JavaScript; the times also cover ${runs[0].traces.length - recorded.length} made-up traces.
The figures are geometric means, with their range. A time is the quickest of many turns, and talc takes
${talcNs} ns to rent and release. tensorheap's rows are bold, and include its sessions, budgets and checks.
\`npm run bench -- --traces FOLDER\` replays your own.

${table(["Allocator", "Memory grown ÷ peak live", ...times], rows)}`;
}

export function details(runs: Run[], sizes: ModuleSize[]): string {
  const perEngine = (title: string, make: (run: Run) => string): string[] =>
    runs.flatMap((run) => [`### ${title}, ${run.engine}`, make(run)]);
  return [
    "### High-water mark / memory grown, over peak live bytes",
    footprints(runs[0]),
    ...perEngine("Nanoseconds per rent and release from JavaScript", (run) =>
      times(run, "ns", FROM_JS),
    ),
    ...perEngine("Nanoseconds per rent and release inside wasm", (run) =>
      times(run, "ns", IN_WASM),
    ),
    ...perEngine("Milliseconds for the first pass", (run) => times(run, "coldMs", FROM_JS)),
    "### Nanoseconds per rental in other patterns",
    patterns(runs),
    "### Size of the wasm module",
    table(
      ["Module", "Raw", "Gzipped"],
      sizes.map(({ name, rawBytes, gzipBytes }) => [
        name,
        formatBytes(rawBytes),
        formatBytes(gzipBytes),
      ]),
    ),
  ].join("\n\n");
}
