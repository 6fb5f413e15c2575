// jax-js picks its allocator when it loads, so each allocator gets a process of its own.
import { fork } from "node:child_process";
import { fileURLToPath } from "node:url";
import type { PoolStats } from "tensorheap";
import { compiledForNode } from "./compile.js";

export interface Job {
  modelFolder: string;
  allocator: "tensorheap" | "jax-js";
  /** On tensorheap: whether to pass the file's bytes, as an unchanged app does, and not map it. */
  unmapped?: boolean;
  /** On tensorheap: the budget for the wasm memory. */
  maxBytes?: number;
  /** Whether the model runs under `jit`. */
  compiled?: boolean;
  /** Each request is a batch of texts, or of rows of token ids. */
  requests: (string | number[])[][];
  /** Whether to make a trace of the pool. */
  record?: boolean;
  nodeOptions?: string[];
}

export interface Outcome {
  /** For each request that finished: its vectors, end to end, and the tokens in each row. */
  results: { vectors: Float32Array; tokenCounts: number[] }[];
  /** Why the next request did not finish. */
  failure?: string;
  /** The final size of the WebAssembly memory. */
  memoryBytes: number;
  /** Of the whole process, with Node itself, over the load and the requests. */
  peakResidentBytes: number;
  /** User and system time of loading the model and of the requests. */
  cpuMs: number;
  /** These two come from the pool. */
  stats?: PoolStats;
  trace?: string;
}

export type Message = { finished: number } | { outcome: Outcome } | { error: string };

const PROGRAM = fileURLToPath(new URL("job-process.ts", import.meta.url));
let compiled: Promise<string> | undefined;

export async function runJob(job: Job, onProgress?: (finished: number) => void): Promise<Outcome> {
  const hook = job.allocator === "tensorheap" ? ["--import", "tensorheap/jax-js/register"] : [];
  const child = fork(await (compiled ??= compiledForNode(PROGRAM)), {
    execArgv: [...hook, ...(job.nodeOptions ?? [])],
    serialization: "advanced",
  });
  child.send(job);
  return new Promise((resolve, reject) => {
    let outcome: Outcome | undefined;
    child.on("message", (message: Message) => {
      if ("finished" in message) return onProgress?.(message.finished);
      if ("outcome" in message) outcome = message.outcome;
      else reject(new Error(message.error));
      child.disconnect();
    });
    child.on("error", reject);
    child.on("exit", (status, signal) => {
      if (outcome) return resolve(outcome);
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
