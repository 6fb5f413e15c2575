// What the benchmarks on jax-js print.
import type { PoolStats } from "tensorheap";

/** One way to run a workload. */
export interface Row {
  memoryBytes: number;
  peakResidentBytes?: number;
  /** The best of its rounds. */
  timeMs?: number;
  stats?: PoolStats;
}

export const mib = (bytes?: number) => bytes && Number((bytes / 2 ** 20).toFixed(1));

export function printTable(title: string, rows: Record<string, Row>): void {
  console.log(`\n${title}. Sizes are in MiB.`);
  const cells = (row: Row) => ({
    "wasm memory": mib(row.memoryBytes),
    "peak resident": mib(row.peakResidentBytes),
    "high water": mib(row.stats?.highWaterBytes),
    "peak live": mib(row.stats?.peakLiveBytes),
    seconds: row.timeMs && Math.round(row.timeMs / 10) / 100,
  });
  const known = (row: Row) => Object.entries(cells(row)).filter(([, value]) => value !== undefined);
  const table = Object.entries(rows).map(([name, row]) => [name, Object.fromEntries(known(row))]);
  console.table(Object.fromEntries(table));
}

export function printTarget(what: string, figure: number, most: number): void {
  console.log(
    `${what}: ${+figure.toFixed(2)}, at most ${most}: ${figure <= most ? "met" : "MISSED"}`,
  );
}

/** Runs each contender `rounds` times, in an order that alternates, and keeps its fastest run. */
export async function race<T extends Row>(
  contenders: Record<string, () => Promise<T>>,
  rounds: number,
): Promise<Record<string, T>> {
  const best: Record<string, T> = {};
  const order = Object.entries(contenders);
  for (let round = 0; round < rounds; round++, order.reverse()) {
    for (const [name, run] of order) {
      const row = await run();
      if (round === 0 || (row.timeMs ?? 0) < (best[name].timeMs ?? 0)) best[name] = row;
    }
  }
  return best;
}
