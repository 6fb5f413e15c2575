// Runs one `Job` for the parent process.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { readFolder } from "./folder.js";
import { withJaxMemory } from "./jax-memory.js";
import type { Job, Message, Outcome } from "./job.js";

const send = (message: Message) => process.send?.(message);

async function run(job: Job): Promise<Outcome> {
  const { modelFolder, maxBytes, requests } = job;
  const { onnxPath, ...tokenizer } = await readFolder(modelFolder);
  const [{ MiniLM }, memory] = await withJaxMemory(() => import("./minilm.js"));
  // jax-js alone must not pay for loading tensorheap.
  const pooled = job.allocator === "tensorheap" ? await import("./pooled.js") : undefined;

  const start = process.cpuUsage();
  const pool = pooled?.configure(maxBytes === undefined ? {} : { maxBytes });
  const recording = job.record ? pool?.record() : undefined;
  const open = pooled && !job.unmapped ? pooled.mapOnnx : readFile;
  const load = async () => new MiniLM({ ...tokenizer, onnx: await open(onnxPath) }, job);
  const model = await load().catch((cause) => {
    throw new Error(`The model in ${modelFolder} does not load: ${String(cause)}`, { cause });
  });

  const results: Outcome["results"] = [];
  let failure: string | undefined;
  try {
    for (const request of requests) {
      const rows = request.map((row) => (typeof row === "string" ? model.tokenize(row) : row));
      const vectors = await (pooled?.embedInSession(model, rows) ?? model.forward(rows).data());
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
