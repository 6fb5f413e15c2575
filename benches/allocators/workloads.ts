import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { parseTrace, STEP } from "../../pkg-template/formats/trace.js";
import type { Workload } from "./types.js";

export interface NamedWorkload {
  name: string;
  workload: Workload;
  peakLiveBytes: number;
  rentedBytes: number;
}

/** Every trace of a folder, ending with the release of what it leaves live. */
export function readWorkloads(folder: string): NamedWorkload[] {
  const files = readdirSync(folder).filter((file) => file.endsWith(".trace"));
  return files.sort().map((file) => {
    const trace = parseTrace(readFileSync(join(folder, file), "utf8"));
    // The Rust peers cannot be asked for 0 bytes.
    const sizes = trace.rentals.map(({ bytes }) => Math.max(bytes, 1));
    const events = [...trace.events].filter((event) => event !== STEP);
    const live = new Set<number>();
    let [liveBytes, peakLiveBytes] = [0, 0];
    for (const event of events) {
      if (event >= 0) live.add(event);
      else live.delete(~event);
      liveBytes += event >= 0 ? (sizes[event] as number) : -(sizes[~event] as number);
      peakLiveBytes = Math.max(peakLiveBytes, liveBytes);
    }
    for (const id of live) events.push(~id);
    const rentedBytes = sizes.reduce((sum, bytes) => sum + bytes, 0);
    return {
      name: basename(file, ".trace"),
      workload: { events, sizes },
      peakLiveBytes,
      rentedBytes,
    };
  });
}
