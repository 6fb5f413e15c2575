// One load, in a process of its own: node.ts WAY PATH URL BYTES. It prints a `Run` as JSON.
import { createReadStream, openSync, readFileSync, readSync } from "node:fs";
import { createPool } from "tensorheap";
import { loadSafetensors } from "tensorheap/safetensors";
import { isWeight } from "../../examples/generate/config.js";

export interface Run {
  /** Resident memory just before the load, and at its peak. */
  baseBytes: number;
  peakBytes: number;
  weightBytes: number;
  ms: number;
}

const [way, path, url, expectedBytes] = process.argv.slice(2);
const pool = createPool();

async function load(source: Parameters<typeof loadSafetensors>[1]): Promise<number> {
  await loadSafetensors(pool.root, source, { filter: isWeight });
  return pool.stats().liveBytes;
}

const WAYS = {
  path: () => load(path),
  "bare read": () => readSync(openSync(path, "r"), new Uint8Array(Number(expectedBytes))),
  "readFileSync first": () => load(readFileSync(path)),
  stream: () => load(createReadStream(path)),
  fetch: () => load(url),
};
export type NodeWay = keyof typeof WAYS;

const [baseBytes, start] = [process.memoryUsage.rss(), performance.now()];
const weightBytes = await WAYS[way as NodeWay]();
const ms = performance.now() - start;
const peakBytes = process.resourceUsage().maxRSS * 1024;
console.log(JSON.stringify({ baseBytes, peakBytes, weightBytes, ms } satisfies Run));
