// What the benchmarks on jax-js write.

/** One way to run a workload. */
export interface Row {
  memoryBytes: number;
  peakResidentBytes: number;
  /** Absent if the run did not finish. */
  timeMs?: number | undefined;
}

const mib = (bytes: number) => Math.round(bytes / 2 ** 20);

/** A table in Markdown, of workloads and the ways to run each. */
export function tableOf(workloads: Record<string, Record<string, Row>>): string {
  const lines = Object.entries(workloads).flatMap(([workload, rows]) =>
    Object.entries(rows).map(([name, { memoryBytes, peakResidentBytes, timeMs }], index) => {
      const run = index === 0 && workload !== "" ? `**${workload}:** ${name}` : name;
      const seconds = timeMs === undefined ? "dies" : (timeMs / 1000).toFixed(2);
      return `| ${run} | ${mib(memoryBytes)} | ${mib(peakResidentBytes)} | ${seconds} |`;
    }),
  );
  return ["| Run | Wasm | RSS | Seconds |", "|---|--:|--:|--:|", ...lines].join("\n");
}

/**
 * Runs each contender `rounds` times, in an order that alternates. A row has its best time, and the
 * median of its peaks, which vary with when garbage is collected.
 */
export async function race<T extends Row>(
  contenders: Record<string, () => Promise<T>>,
  rounds: number,
): Promise<Record<string, T>> {
  const order = Object.entries(contenders).map(([name, run]) => ({ name, run, rows: [] as T[] }));
  for (let round = 0; round < rounds; round++) {
    for (const { run, rows } of round % 2 ? order.toReversed() : order) rows.push(await run());
  }
  const summary = (rows: T[]): T => ({
    ...rows.toSorted((a, b) => (a.timeMs ?? 0) - (b.timeMs ?? 0))[0],
    peakResidentBytes: rows.map((row) => row.peakResidentBytes).sort((a, b) => a - b)[rounds >> 1],
  });
  return Object.fromEntries(order.map(({ name, rows }) => [name, summary(rows)]));
}
