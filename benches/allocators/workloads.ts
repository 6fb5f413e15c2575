import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { parseTrace, STEP } from "../../pkg-template/formats/trace.js";
import { seededRandom } from "../random.js";
import type { Workload } from "./types.js";

export interface NamedWorkload {
  name: string;
  workload: Workload;
  peakLiveBytes: number;
}

/** `events` are as in a `Workload`, but may leave rentals live. Those are released at the end. */
function named(name: string, events: number[], sizes: number[]): NamedWorkload {
  const live = new Set<number>();
  let [liveBytes, peakLiveBytes] = [0, 0];
  for (const event of events) {
    if (event >= 0) live.add(event);
    else live.delete(~event);
    liveBytes += event >= 0 ? sizes[event] : -sizes[~event];
    peakLiveBytes = Math.max(peakLiveBytes, liveBytes);
  }
  for (const id of live) events.push(~id);
  return { name, workload: { events, sizes }, peakLiveBytes };
}

/** Every trace of a folder. */
export function readWorkloads(folder: string): NamedWorkload[] {
  const files = readdirSync(folder).filter((file) => file.endsWith(".trace"));
  return files.sort().map((file) => {
    const { rentals, events } = parseTrace(readFileSync(join(folder, file), "utf8"));
    // The Rust peers cannot be asked for 0 bytes.
    const sizes = rentals.map(({ bytes }) => Math.max(bytes, 1));
    return named(
      basename(file, ".trace"),
      [...events].filter((event) => event !== STEP),
      sizes,
    );
  });
}

/** Traces unlike the recorded ones: random sizes, of which a random one is released at each step. */
export function madeUpWorkloads(): NamedWorkload[] {
  const kinds = [
    { name: "few large", liveCount: 20, maxBytes: 2 ** 23 },
    { name: "many mixed", liveCount: 2000, maxBytes: 2 ** 20 },
    { name: "many small", liveCount: 10_000, maxBytes: 2 ** 10 },
  ];
  return kinds.map(({ name, liveCount, maxBytes }) => {
    const [random, live, events]: [() => number, number[], number[]] = [seededRandom(1), [], []];
    const sizes = Array.from({ length: 30_000 }, (_, id) => {
      const place = id < liveCount ? id : Math.floor(random() * liveCount);
      if (id >= liveCount) events.push(~live[place]);
      events.push((live[place] = id));
      return Math.ceil(16 * (maxBytes / 16) ** random());
    });
    return named(`made up: ${name}`, events, sizes);
  });
}
