import type { Way } from "./subject.js";

/** One process's figures. */
export interface Row {
  wasmBytes: number;
  peakBytes: number;
  readBytes: number | undefined;
  cpuMs: number;
  digest: string;
}

const mib = (bytes: number): string => (bytes / 2 ** 20).toFixed(0);
const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];
const leastMs = (rows: Row[]): number => Math.min(...rows.map(({ cpuMs }) => cpuMs));

export const HEADER = [
  "| Model (MiB) | Stock | `auto` | `streamed` | Read |",
  "| --- | --: | --: | --: | --: |",
];

/** Each cell has wasm memory, peak RSS and time. Throws unless all outputs are bit-identical. */
export function lineOf(title: string, rounds: Partial<Record<Way, Row[]>>): string {
  const { stock, auto, streamed = [] } = rounds;
  const all = Object.values(rounds).flat();
  if (all.some(({ digest }) => digest !== all[0].digest))
    throw new Error(`${title}: the bits differ`);
  const cell = (rows: Row[] | undefined) => {
    if (!rows) return "";
    const sizes = (["wasmBytes", "peakBytes"] as const).map((key) =>
      mib(median(rows.map((row) => row[key]))),
    );
    const time =
      stock && rows !== stock
        ? `${(leastMs(rows) / leastMs(stock)).toFixed(2)}x`
        : `${leastMs(rows).toFixed(0)}ms`;
    return `${sizes.join("/")}, ${time}`;
  };
  const read = mib(streamed[0]?.readBytes ?? 0);
  return `| ${[title, ...[stock, auto, streamed].map(cell), read].join(" | ")} |`;
}
