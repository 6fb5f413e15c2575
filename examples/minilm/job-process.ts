// Runs one `Job` for the parent process.
import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { getPool } from "tensorheap/jax-js";
import { withJaxMemory } from "./jax-memory.js";
import type { Job, Message, Outcome } from "./job.js";
import { readModel } from "./model-files.js";
import { embedInSession } from "./pooled.js";

const send = (message: Message) => process.send?.(message);

async function run({ modelFolder, allocator, requests, record }: Job): Promise<Outcome> {
  const files = await readModel(modelFolder);
  const [{ MiniLM }, memory] = await withJaxMemory(() => import("./minilm.js"));
  const pool = allocator === "tensorheap" ? getPool() : undefined;
  const recording = record ? pool?.record() : undefined;
  let model;
  try {
    model = new MiniLM(files);
  } catch (cause) {
    throw new Error(`The model in ${modelFolder} does not load: ${String(cause)}`, { cause });
  }

  const weightBytes = pool?.stats().liveBytes;
  const results: Outcome["results"] = [];
  let failure: string | undefined;
  const start = process.cpuUsage();
  try {
    for (const request of requests) {
      const rows = request.map((row) => (typeof row === "string" ? model.tokenize(row) : row));
      const vectors = await (pool ? embedInSession(model, rows) : model.forward(rows).data());
      results.push({ vectors: vectors as Float32Array, tokenCounts: rows.map((r) => r.length) });
      send({ finished: results.length });
      // Lets the message out, and a parent's departure in.
      await setImmediate();
    }
  } catch (error) {
    failure = String(error);
  }
  const { user, system } = process.cpuUsage(start);
  return {
    results,
    failure,
    memoryBytes: memory.buffer.byteLength,
    peakResidentBytes: process.resourceUsage().maxRSS * 1024,
    cpuMs: (user + system) / 1000,
    weightBytes,
    stats: pool?.stats(),
    trace: recording?.stop(),
  };
}

process.on("disconnect", () => process.exit());
const [job] = await once(process, "message");
await run(job).then(
  (outcome) => send({ outcome }),
  (error: Error) => send({ error: error.message }),
);
