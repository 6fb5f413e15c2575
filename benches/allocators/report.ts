/** From measurements to the tables of docs/performance.md. */
import { formatBytes } from "../../pkg-template/text.js";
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

const FROM_JS = {
  "**`malloc`**": "malloc",
  ...same(WASM_PEERS),
  "**`empty`**": "tensor",
  "**compacting**": "tensor, compacting",
  ...same(["typedarray-pool", "@thi.ng/malloc", "new Float32Array"]),
};

const IN_WASM = {
  "**`malloc`**": "Rust malloc",
  "**`rent`**": "Rust rent",
  ...Object.fromEntries(WASM_PEERS.map((name) => [name, `Rust ${name}`])),
};

function targets(runs: Run[]): string {
  const nsOf = (run: Run, name: string): number => meanOf(run, ({ results }) => results[name].ns);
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
      "High-water mark with compaction, over peak live, on the worst trace",
      1.01,
      worst((trace) => overPeak(trace, "tensor, compacting", "highWaterBytes")),
    ],
    [
      "Bytes that compaction moves, over bytes rented, on the worst trace",
      0.2,
      worst((trace) => (trace.results["tensor, compacting"].movedBytes ?? NaN) / trace.rentedBytes),
    ],
    [
      "High-water mark without, less the best peer's, on the worst trace",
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
      "Memory grown, over the best peer's",
      1,
      (run) => grown(run, "malloc") / Math.min(...peers.map((peer) => grown(run, peer))),
    ],
    [
      "`malloc` + `free`, over the faster of talc and dlmalloc",
      1,
      against("malloc", ["talc", "dlmalloc"]),
    ],
    [
      "`empty` + `data` + `release`, over the faster of typedarray-pool and @thi.ng/malloc",
      1.25,
      against("tensor", ["typedarray-pool", "@thi.ng/malloc"]),
    ],
    [
      "Last-in-first-out `workspace` with its view, over typedarray-pool",
      0.5,
      pattern("workspace", "typedarray-pool"),
    ],
    [
      "A region's item with its view, over typedarray-pool",
      0.5,
      pattern("region", "typedarray-pool"),
    ],
    [
      "Closing a session of 1,000 `malloc` blocks, over freeing each in talc",
      0.5,
      pattern("close", "talc"),
    ],
    ["A heap with 100,000 holes, over a clean one", 3, against("malloc among holes", ["malloc"])],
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

export function report(runs: Run[], sizes: ModuleSize[], machine: string): string {
  const perEngine = (title: string, make: (run: Run) => string): string[] =>
    runs.flatMap((run) => [`### ${title}, ${run.engine}`, make(run)]);
  return [
    `Measured on ${machine}.`,
    "![Memory and time of each allocator](images/performance.svg)",
    "### Aims",
    targets(runs),
    "### High-water mark / memory grown, over peak live bytes",
    footprints(runs[0]),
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
