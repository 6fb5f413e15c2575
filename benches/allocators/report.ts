/** From measurements to tables: a summary for docs/performance.md, and details to print. */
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

export function geometricMean(values: number[]): number {
  return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}

function table(header: string[], rows: string[][], textColumns = 1): string {
  const rule = header.map((_, column) => (column < textColumns ? "---" : "--:"));
  return [header, rule, ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

/** A size over the trace's peak live bytes; NaN if the contestant has no such figure. */
export function overPeak(trace: Measured, name: string, figure: keyof Figures): number {
  return (trace.results[name][figure] ?? NaN) / trace.peakLiveBytes;
}

export function meanOf(run: Run, figure: (trace: Measured) => number): number {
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

const nsOf = (run: Run, name: string): number => meanOf(run, ({ results }) => results[name].ns);

/** A row per contestant: its mean over the traces, in each engine. */
function meanTimes(runs: Run[]): string {
  const calls: Record<string, string> = {
    "**`malloc`, `free`**": "malloc",
    ...same(WASM_PEERS),
    "**A vector, its `data`, `release`**": "tensor",
    "**The same in a compacting pool**": "tensor, compacting",
    "**With a label, rank 3 and `Symbol.dispose`**": "tensor, labelled",
    "**With `retain` and a second `release`**": "tensor, retained",
    "**With a `view()`**": "tensor, viewed",
    ...same(ARRAY_PEERS),
  };
  return table(
    ["Rent and release", ...runs.map(({ engine }) => engine)],
    Object.entries(calls).map(([title, name]) => [
      title,
      ...runs.map((run) => nsOf(run, name).toFixed(0)),
    ]),
  );
}

function targets(runs: Run[]): string {
  const against = (name: string, peers: string[]) => (run: Run) =>
    nsOf(run, name) / Math.min(...peers.map((peer) => nsOf(run, peer)));
  const pattern =
    (name: string, peer: string) =>
    ({ patterns }: Run) =>
      patterns[name].ns / patterns[`${name} in ${peer}`].ns;
  const worst = (figure: (trace: Measured) => number) => (run: Run) =>
    Math.max(...run.traces.map(figure));
  const peers = [...WASM_PEERS, "typedarray-pool"];
  const grown = (run: Run, name: string): number =>
    meanOf(run, (trace) => overPeak(trace, name, "grownBytes"));
  const rows: [string, number, (run: Run) => number][] = [
    [
      "High-water mark ÷ peak live, with compaction, on the worst trace",
      1.01,
      worst((trace) => overPeak(trace, "tensor, compacting", "highWaterBytes")),
    ],
    [
      "The same ratio without compaction, minus the best peer's",
      0.005,
      worst(
        (trace) =>
          overPeak(trace, "malloc", "highWaterBytes") -
          Math.min(
            ...[...peers, "@thi.ng/malloc"].map((peer) => overPeak(trace, peer, "highWaterBytes")),
          ),
      ),
    ],
    [
      "Bytes that compaction moves ÷ bytes rented, on the worst trace",
      0.2,
      worst((trace) => (trace.results["tensor, compacting"].movedBytes ?? NaN) / trace.rentedBytes),
    ],
    [
      "Memory grown ÷ the best peer's",
      1,
      (run) => grown(run, "malloc") / Math.min(...peers.map((peer) => grown(run, peer))),
    ],
    [
      "`malloc` + `free` ÷ the faster of talc and dlmalloc",
      1.15,
      against("malloc", ["talc", "dlmalloc"]),
    ],
    [
      "The same on the worst trace",
      2,
      worst(({ results }) => results.malloc.ns / Math.min(results.talc.ns, results.dlmalloc.ns)),
    ],
    [
      "`empty` + `data` + `release` ÷ the faster of typedarray-pool and @thi.ng/malloc",
      1.25,
      against("tensor", ["typedarray-pool", "@thi.ng/malloc"]),
    ],
    [
      "The same with a label, rank 3 and `Symbol.dispose` ÷ a plain vector",
      1.5,
      against("tensor, labelled", ["tensor"]),
    ],
    [
      "Last-in-first-out `workspace` with its view ÷ typedarray-pool",
      1,
      pattern("workspace", "typedarray-pool"),
    ],
    ["A region's item with its view ÷ typedarray-pool", 0.5, pattern("region", "typedarray-pool")],
    [
      "Closing a session of 1,000 `malloc` blocks ÷ freeing each in talc",
      0.5,
      pattern("close", "talc"),
    ],
    [
      "A step of a bound plan, `get(id).ptr` of each buffer ÷ renting and freeing them in talc",
      0.5,
      pattern("plan", "talc"),
    ],
    [
      "The same, with a dtype and a shape of rank 3",
      0.5,
      ({ patterns }) => patterns["plan, shaped"].ns / patterns["plan in talc"].ns,
    ],
    ["A heap with 100,000 holes ÷ a clean one", 3, against("malloc among holes", ["malloc"])],
  ];
  const cell = (value: number, most: number): string =>
    `${value.toFixed(3)}${value <= most ? "" : " **missed**"}`;
  return table(
    ["What", "Aim: at most", ...runs.map(({ engine }) => engine)],
    rows.map(([what, most, measure]) => [
      what,
      String(most),
      ...runs.map((run) => cell(measure(run), most)),
    ]),
  );
}

export interface ModuleSize {
  name: string;
  rawBytes: number;
  gzipBytes: number;
}

export function summary(runs: Run[], machine: string): string {
  return [
    `Measured on ${machine}.`,
    "![Memory and time of each allocator](images/performance.svg)",
    "### Aims",
    targets(runs),
    "### Memory",
    "High-water mark / memory grown, each divided by the trace's peak live bytes.",
    footprints(runs[0]),
    "### Time",
    "Nanoseconds from JavaScript, as the geometric mean of the traces. tensorheap's rows are bold.",
    meanTimes(runs),
  ].join("\n\n");
}

export function details(runs: Run[], sizes: ModuleSize[]): string {
  const perEngine = (title: string, make: (run: Run) => string): string[] =>
    runs.flatMap((run) => [`### ${title}, ${run.engine}`, make(run)]);
  return [
    ...perEngine("Nanoseconds per rent and release from JavaScript", (run) =>
      times(run, "ns", FROM_JS),
    ),
    ...perEngine("Nanoseconds per rent and release inside wasm", (run) =>
      times(run, "ns", IN_WASM),
    ),
    ...perEngine("Milliseconds for the first pass", (run) => times(run, "coldMs", FROM_JS)),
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
