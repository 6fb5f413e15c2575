// jax-js picks its allocator when it loads, so each allocator gets a process of its own.
import { fork } from "node:child_process";
import type { PoolStats } from "tensorheap";

export interface Job {
  modelFolder: string;
  allocator: "tensorheap" | "jax-js";
  /** Each request is a batch of texts, or of rows of token ids. */
  requests: (string | number[])[][];
  /** Whether to make a trace of the pool. */
  record?: boolean;
}

export interface Outcome {
  /** For each request that finished: its vectors, end to end, and the tokens in each row. */
  results: { vectors: Float32Array; tokenCounts: number[] }[];
  /** Why the next request did not finish. */
  failure?: string;
  /** The final size of the WebAssembly memory. */
  memoryBytes: number;
  /** Of the whole process, with Node itself and the model's file. */
  peakResidentBytes: number;
  /** User and system time of the requests, without loading the model. */
  cpuMs: number;
  /** These three come from the pool. */
  weightBytes?: number;
  stats?: PoolStats;
  trace?: string;
}

export type Message = { finished: number } | { outcome: Outcome } | { error: string };

export function runJob(job: Job, onProgress?: (finished: number) => void): Promise<Outcome> {
  const hook = job.allocator === "tensorheap" ? ["--import", "tensorheap/jax-js/register"] : [];
  const child = fork(new URL("job-process.ts", import.meta.url), {
    execArgv: ["--import", "tsx", ...hook],
    serialization: "advanced",
  });
  child.send(job);
  return new Promise((resolve, reject) => {
    child.on("message", (message: Message) => {
      if ("finished" in message) return onProgress?.(message.finished);
      if ("outcome" in message) resolve(message.outcome);
      else reject(new Error(message.error));
      child.disconnect();
    });
    child.on("error", reject);
    child.on("close", (status, signal) => {
      reject(new Error(`The run on ${job.allocator}'s allocator ended with ${signal ?? status}`));
    });
  });
}

/** Whether the requests that both runs finished gave the same bits. */
export function sameBits(a: Outcome, b: Outcome): boolean {
  const bytes = ({ results }: Outcome, index: number) => {
    const { buffer, byteOffset, byteLength } = results[index].vectors;
    return Buffer.from(buffer, byteOffset, byteLength);
  };
  const count = Math.min(a.results.length, b.results.length);
  return count > 0 && a.results.slice(0, count).every((_, i) => bytes(a, i).equals(bytes(b, i)));
}
