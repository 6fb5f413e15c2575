import type { Way } from "./subject.js";

/** One process's figures. Sizes are over its base, but for the wasm memory. */
export interface Row {
  wasmBytes: number;
  peakBytes: number;
  /** The peak of Chromium's other processes. */
  otherPeakBytes: number;
  /** After the release and a collection. */
  leftBytes: number;
  loadMs: number;
  loadCpuMs: number;
  runMs: number;
  runCpuMs: number;
  digest: string;
}

const mib = (bytes: number): string => (bytes / 2 ** 20).toFixed(0);
const ms = (time: number): string => time.toFixed(time < 100 ? 1 : 0);
const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];
const least = (values: number[]): number => Math.min(...values);

const COLUMNS = [
  { title: "wasm MiB", key: "wasmBytes", pick: median, show: mib, isCompared: true },
  { title: "peak RSS MiB", key: "peakBytes", pick: median, show: mib, isCompared: true },
  { title: "other processes", key: "otherPeakBytes", pick: median, show: mib, isCompared: false },
  { title: "after release", key: "leftBytes", pick: median, show: mib, isCompared: false },
  { title: "load ms", key: "loadMs", pick: least, show: ms, isCompared: true },
  { title: "load CPU ms", key: "loadCpuMs", pick: least, show: ms, isCompared: true },
  { title: "request ms", key: "runMs", pick: least, show: ms, isCompared: true },
  { title: "request CPU ms", key: "runCpuMs", pick: least, show: ms, isCompared: true },
] as const;

/** Ratios are to the first way. Throws unless all outputs are bit-identical. */
export function printTable(title: string, table: Map<Way, Row[]>): void {
  const [stock] = table.values();
  const lines = [["", ...COLUMNS.map((column) => column.title)]];
  for (const [way, rows] of table) {
    if (rows.some(({ digest }) => digest !== stock[0].digest))
      throw new Error(`${title}: ${way} gave other bits`);
    const cells = COLUMNS.map(({ key, pick, show, isCompared }) => {
      const [figure, stockFigure] = [rows, stock].map((all) => pick(all.map((row) => row[key])));
      return (
        show(figure) +
        (isCompared && rows !== stock ? ` (${(figure / stockFigure).toFixed(2)}x)` : "")
      );
    });
    lines.push([way, ...cells]);
  }
  console.log(`\n${title}: all outputs bit-identical`);
  for (const [way, ...cells] of lines)
    console.log(way.padEnd(21) + cells.map((cell) => cell.padStart(16)).join(""));
}

export function printReleases(title: string, leftBytes: number[]): void {
  console.log(
    `\n${title}, MiB over the base after each release of MiniLM: ${leftBytes.map(mib).join(" ")}`,
  );
}
