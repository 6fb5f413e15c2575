// What is measured: one way of loading one model. This runs in a new Node process or page.
import type * as Ours from "tensorheap/onnxruntime";
import { WORKLOADS, type ModelName, type Request, type Runner, type Tensors } from "./workloads.js";

export type Way = "stock" | "auto" | "streamed";

export interface Job {
  way: Way;
  model: ModelName;
  /** Whether `openModel` loads it, and not `createSession`. */
  isIsolated: boolean;
  urls: { ours: string; ort: string; model: string };
}

interface Loaded extends Runner {
  stats(): { memoryBytes: number; readBytes?: number };
}

const QUIET = { logSeverityLevel: 3 };

function sourceOf(url: string): string {
  return url.startsWith("file:") ? decodeURIComponent(new URL(url).pathname) : url;
}

async function isolated({ way, model, urls }: Job): Promise<Loaded> {
  const { openModel }: typeof Ours = await import(urls.ours);
  const isStreamed = way === "streamed";
  const opened = await openModel(sourceOf(urls.model), {
    ...QUIET,
    ...(isStreamed && { weights: way, maxBytes: WORKLOADS[model].budgetMiB * 2 ** 20 }),
    lastLogits: true,
    ortUrl: urls.ort,
    wasm: { numThreads: 1 },
  });
  return {
    inputNames: opened.inputNames,
    isStreamed,
    run: (feeds, keep = []) => opened.run(feeds, { keep }) as Promise<Tensors>,
    stats: () => opened.stats(),
  };
}

async function inThisThread({ way, urls }: Job): Promise<Loaded> {
  let memory: WebAssembly.Memory;
  WebAssembly.Memory = class extends WebAssembly.Memory {
    constructor(limits: WebAssembly.MemoryDescriptor) {
      super(limits);
      // eslint-disable-next-line @typescript-eslint/no-this-alias
      if (limits.initial > 0) memory = this;
    }
  };
  const ort = await import(urls.ort);
  ort.env.wasm.numThreads = 1;
  const source = sourceOf(urls.model);
  const session = await (way === "stock"
    ? ort.InferenceSession.create(source, QUIET)
    : (await import(urls.ours)).createSession(ort, source, { ...QUIET, lastLogits: true }));
  const toOrt = ([name, { type, data, dims }]: [string, Ours.ModelTensor]) => [
    name,
    new ort.Tensor(type, data, dims),
  ];
  return {
    inputNames: session.inputNames,
    isStreamed: false,
    run: (feeds) => session.run(Object.fromEntries(Object.entries(feeds).map(toOrt))),
    stats: () => ({ memoryBytes: memory.buffer.byteLength }),
  };
}

let loaded: Loaded;
let request: Request;

export const steps = {
  /** Gives the SHA-256 of the first request's outputs. */
  async start(job: Job): Promise<string> {
    loaded = await (job.isIsolated ? isolated(job) : inThisThread(job));
    request = await WORKLOADS[job.model].prepare(loaded);
    const digests = (await request()).map((data) =>
      crypto.subtle.digest("SHA-256", data as BufferSource),
    );
    return String((await Promise.all(digests)).map((hash) => new Uint8Array(hash)));
  },

  async request(): Promise<ReturnType<Loaded["stats"]>> {
    await request();
    return loaded.stats();
  },
};

Object.assign(globalThis, { steps });
globalThis.process?.on("message", async ([step, job]: [keyof typeof steps, Job]) => {
  process.send!({ value: await steps[step](job) });
});
