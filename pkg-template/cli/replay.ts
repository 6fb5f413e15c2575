import type { Command } from "commander";
import "../index.js";
import { invalid } from "../base/errors.js";
import type { PoolStats } from "../formats/snapshot.js";
import type { Trace } from "../formats/trace.js";
import { enoughMaxBytes } from "../inspect/budget.js";
import { replay } from "../inspect/replay.js";
import { waste } from "../inspect/waste.js";
import { formatBytes, inert } from "../base/text.js";
import { openMemoryFile } from "./input.js";

export function addReplayCommand(program: Command): void {
  program
    .command("replay")
    .description("replay a trace in a pool, and report the memory that it needs")
    .argument("<file>", "a trace, as written by pool.record(), or - for standard input")
    .option("--compact", "replay in a pool made with compact: true")
    .option("--json", "print the pool's stats() at the end, as JSON")
    .action(run);
}

async function run(path: string, { compact = false, json = false }): Promise<void> {
  const file = await openMemoryFile(path);
  if (file.kind !== "trace") {
    throw invalid(`${inert(path)} is a ${file.kind}, not a trace; "tensorheap view" opens it`);
  }
  const { stats, memory64 } = replay(file.trace, { compact });
  console.log(json ? JSON.stringify(stats, null, 2) : report(file.trace, compact, stats, memory64));
}

function report(trace: Trace, compact: boolean, stats: PoolStats, memory64: boolean): string {
  const maxBytes = enoughMaxBytes(trace, compact, stats);
  const wasted = waste(stats);
  const options = [compact && "compact: true", memory64 && "memory64: true"].filter(Boolean);
  const rows: [name: string, bytes: number, note?: string][] = [
    ["Peak live", stats.peakLiveBytes],
    ["High-water mark", stats.highWaterBytes],
    ["Waste", wasted.bytes, wasted.share],
    [
      "Live at the end",
      stats.liveBytes,
      `in ${stats.liveCount} of ${trace.rentals.length} rentals`,
    ],
  ];
  if (compact) rows.push(["Moved", stats.movedBytes]);
  rows.push(["Enough maxBytes", maxBytes, options.length > 0 ? `with ${options.join(", ")}` : ""]);
  const digits = Math.max(...rows.map(([, bytes]) => String(bytes).length));
  return rows
    .map(([name, bytes, note = ""]) => {
      const size = `${String(bytes).padStart(digits)} bytes ${formatBytes(bytes).padStart(10)}`;
      return `${name.padEnd(16)} ${size}  ${note}`.trimEnd();
    })
    .join("\n");
}
