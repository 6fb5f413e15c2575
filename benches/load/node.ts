// One load, in a process of its own: node.ts WAY PATH URL BYTES. It prints a `Run` as JSON.
import { createReadStream, openSync, readFileSync, readSync } from "node:fs";
import { Readable } from "node:stream";
import { createPool } from "tensorheap";
import { loadSafetensors } from "tensorheap/safetensors";
import { isWeight } from "../../examples/generate/decoder.js";

export interface Run {
  /** Peak resident memory, less what the process had just before the load. */
  addedBytes: number;
  weightBytes: number;
  ms: number;
  /** In Node only, for all threads. */
  cpuMs?: number;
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
  "Node stream": () => load(createReadStream(path)),
  "web stream": () => load(Readable.toWeb(createReadStream(path))),
  fetch: () => load(url),
};
export type NodeWay = keyof typeof WAYS;

const [baseBytes, cpu, start] = [process.memoryUsage.rss(), process.cpuUsage(), performance.now()];
const weightBytes = await WAYS[way as NodeWay]();
const ms = performance.now() - start;
const { user, system } = process.cpuUsage(cpu);
const cpuMs = (user + system) / 1000;
const addedBytes = process.resourceUsage().maxRSS * 1024 - baseBytes;
console.log(JSON.stringify({ addedBytes, weightBytes, ms, cpuMs } satisfies Run));
