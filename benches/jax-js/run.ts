// Runs the workload that its argument names, and prints its `Figures` as JSON.
import { createHash } from "node:crypto";
import { withJaxMemory } from "../../examples/minilm/jax-memory.js";
import type { Row } from "./table.js";

export interface Figures extends Row {
  /** Of all the outputs. */
  digest: string;
}

const [{ WORKLOADS }, memory] = await withJaxMemory(() => import("./workloads.js"));
const [hash, start] = [createHash("sha256"), process.cpuUsage()];
const work = WORKLOADS[process.argv[2] as keyof typeof WORKLOADS]();
for (const output of work()) hash.update(await output.data());
const { user, system } = process.cpuUsage(start);
const figures: Figures = {
  digest: hash.digest("hex"),
  memoryBytes: memory.buffer.byteLength,
  peakResidentBytes: process.resourceUsage().maxRSS * 1024,
  timeMs: (user + system) / 1000,
};
console.log(JSON.stringify(figures));
