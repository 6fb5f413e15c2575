// Runs one `Job` for the parent process.
import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { getPool } from "tensorheap/jax-js";
import type { Job, Message, Outcome } from "./job.js";
import { readModel } from "./model-files.js";
import { embedInSession } from "./pooled.js";

const send = (message: Message) => process.send?.(message);

/** jax-js keeps its memory private, so it is caught while jax-js loads and creates it. */
async function loadJax() {
  const { Memory } = WebAssembly;
  const memories: WebAssembly.Memory[] = [];
  WebAssembly.Memory = new Proxy(Memory, {
    construct: (_, [descriptor]) => (memories[0] = new Memory(descriptor)),
  });
  const { MiniLM } = await import("./minilm.js");
  WebAssembly.Memory = Memory;
  return { MiniLM, memory: memories[0] };
}

async function run({ modelFolder, allocator, requests }: Job): Promise<Outcome> {
  const files = await readModel(modelFolder);
  const { MiniLM, memory } = await loadJax();
  const pool = allocator === "tensorheap" ? getPool() : undefined;
  let model;
  try {
    model = new MiniLM(files);
  } catch (cause) {
    throw new Error(`The model in ${modelFolder} does not load: ${String(cause)}`, { cause });
  }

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
  const cpuMs = (user + system) / 1000;
  return { results, failure, memoryBytes: memory.buffer.byteLength, cpuMs, stats: pool?.stats() };
}

process.on("disconnect", () => process.exit());
const [job] = await once(process, "message");
await run(job).then(
  (outcome) => send({ outcome }),
  (error: Error) => send({ error: error.message }),
);
