import type { Pool } from "tensorheap";
import { Model, type ModelParts } from "../../examples/generate/model.js";
import { messageOf } from "../shared/format.js";
import { openParts } from "./files.js";
import { TOKEN_COUNT, type Block, type Job, type Message, type Report } from "./messages.js";

const FRAME_MS = 33;

let latest: Job;
/** A job waits for the one before it, so a download goes on to its end. */
let running = Promise.resolve();
let parts: ModelParts | undefined;

const send = (message: Message) => postMessage(message);

/** Returns a function that reports the pool's blocks, at most once a frame. */
function heapWatcher(report: (report: Report) => void): (pool: Pool) => void {
  let before = new Set<string>();
  let shownMs = -Infinity;
  return (pool) => {
    if (performance.now() - shownMs < FRAME_MS) return;
    const now = new Set<string>();
    const blocks = pool.snapshot().blocks.flatMap(({ address, size, kind, label }): Block[] => {
      if (kind === undefined) return [];
      const key = `${address} ${size} ${label}`;
      now.add(key);
      const band = before.has(key) ? "kept" : "fresh";
      return [{ address, sizeBytes: size, kind: kind === "mapped" ? band : "rented" }];
    });
    report({ type: "heap", blocks });
    [before, shownMs] = [now, performance.now()];
  };
}

async function generate(job: Job, report: (report: Report) => void): Promise<void> {
  parts ??= await openParts((progress) => {
    if (progress.loadedBytes === progress.totalBytes) return;
    send({ id: latest.id, report: { type: "download", ...progress } });
  });
  const watch = heapWatcher(report);
  const model: Model = await Model.load(parts, {
    maxBytes: job.maxBytes,
    onBand: () => watch(model.pool),
  });
  try {
    const tokens: number[] = [];
    let [readBefore, startMs] = [0, performance.now()];
    for await (const token of model.generate(job.text, { maxTokens: TOKEN_COUNT })) {
      tokens.push(token);
      const { readBytes, mappedBytes } = model.pool.stats();
      report({
        type: "token",
        reply: model.decode(tokens),
        readBytes: readBytes - readBefore,
        ms: performance.now() - startMs,
        memoryBytes: model.pool.memory.buffer.byteLength,
        mappedBytes,
      });
      // A newer job arrives here.
      await new Promise((resolve) => setTimeout(resolve));
      if (job !== latest) return;
      [readBefore, startMs] = [readBytes, performance.now()];
    }
  } finally {
    model.pool.dispose();
  }
}

async function run(job: Job): Promise<void> {
  if (job !== latest) return;
  const report = (report: Report) => send({ id: job.id, report });
  await generate(job, report).then(
    () => report({ type: "done" }),
    (error) => report({ type: "failed", message: messageOf(error) }),
  );
}

addEventListener("message", ({ data }: MessageEvent<Job>) => {
  latest = data;
  running = running.then(() => run(data));
});
send({});
