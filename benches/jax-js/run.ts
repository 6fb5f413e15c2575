// Runs one workload, and prints its `Figures` as JSON. Arguments: its name, and the folder of the
// tensorheap to put it on, if any.
import { createHash } from "node:crypto";
import { createRequire } from "node:module";
import { join } from "node:path";
import type { Pool, PoolStats } from "tensorheap";
import { withJaxMemory } from "../../examples/minilm/jax-memory.js";

export interface Figures {
  /** Of all the outputs. */
  digest: string;
  memoryBytes: number;
  peakResidentBytes: number;
  cpuMs: number;
  weightBytes?: number;
  stats?: PoolStats;
}

const [name, folder] = process.argv.slice(2);
const require = folder ? createRequire(join(folder, "package.json")) : undefined;
require?.("tensorheap/jax-js/register");
const [{ WORKLOADS }, memory] = await withJaxMemory(() => import("./workloads.js"));
const pool: Pool | undefined = require?.("tensorheap/jax-js").getPool();

const work = WORKLOADS[name as keyof typeof WORKLOADS]();
const weightBytes = pool?.stats().liveBytes;
const [hash, start] = [createHash("sha256"), process.cpuUsage()];
for (const output of work()) hash.update(await output.data());
const { user, system } = process.cpuUsage(start);
const figures: Figures = {
  digest: hash.digest("hex"),
  memoryBytes: memory.buffer.byteLength,
  peakResidentBytes: process.resourceUsage().maxRSS * 1024,
  cpuMs: (user + system) / 1000,
  weightBytes,
  stats: pool?.stats(),
};
console.log(JSON.stringify(figures));
