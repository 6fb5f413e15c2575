// What is measured: one way of loading one model. This runs in a new Node process or page.
import type * as Ours from "tensorheap/onnxruntime";
import type { lean } from "tensorheap/transformers";
import { MINILM, WORKLOADS, type ModelName, type Tensors } from "./workloads.js";

export type Way =
  "stock" | "createSession" | "openModel" | "pipeline" | "pipeline, plain wasm" | "lean pipeline";

export interface Job {
  way: Way;
  model: ModelName;
  /** The URLs of the package's own modules, of the example's packages, and of the models. */
  urls: { onnxruntime: string; transformers: string; packages: string; models: string };
  /** The module of ORT, from `urls.packages`. */
  ort: string;
}

interface Loaded {
  request(): Promise<{ data: unknown }[]>;
  release(): Promise<void>;
  memoryBytes?(): number;
}

async function withOrt({ way, model, urls, ort: module }: Job): Promise<() => Promise<Loaded>> {
  const { repository, file, request } = WORKLOADS[model];
  const url = `${urls.models}/${repository}/${file}`;
  const source = url.startsWith("file:") ? decodeURIComponent(new URL(url).pathname) : url;
  const [ortUrl, options] = [`${urls.packages}/${module}`, { logSeverityLevel: 3 }];
  const ours: typeof Ours = way !== "stock" && (await import(urls.onnxruntime));
  if (way === "openModel") {
    return async () => {
      const opened = await ours.openModel(source, { ...options, ortUrl, wasm: { numThreads: 1 } });
      return {
        request: () => request((feeds) => opened.run(feeds)),
        release: () => opened.release(),
        memoryBytes: () => opened.stats().memoryBytes,
      };
    };
  }
  const ort = await import(ortUrl);
  ort.env.wasm.numThreads = 1;
  const toOrt = (feeds: Tensors) =>
    Object.fromEntries(
      Object.entries(feeds).map(([name, { type, data, dims }]) => [
        name,
        new ort.Tensor(type, data, dims),
      ]),
    );
  return async () => {
    const session = await (way === "stock"
      ? ort.InferenceSession.create(source, options)
      : ours.createSession(ort, source, options));
    return {
      request: () => request((feeds) => session.run(toOrt(feeds))),
      release: () => session.release(),
    };
  };
}

async function withTransformers({ way, urls }: Job): Promise<() => Promise<Loaded>> {
  const home = `${urls.packages}/@huggingface/transformers`;
  const { env, pipeline } = await import(`${home}/dist/transformers.min.js`);
  Object.assign(env, { remoteHost: `${urls.models}/`, remotePathTemplate: "{model}/" });
  const { wasm } = env.backends.onnx;
  for (const kind of ["mjs", "wasm"]) {
    const local = wasm.wasmPaths[kind].replace(
      /.*\//,
      `${home}/node_modules/onnxruntime-web/dist/`,
    );
    wasm.wasmPaths[kind] = way === "pipeline, plain wasm" ? local.replace(".asyncify", "") : local;
  }
  const ours: { lean: typeof lean } | false =
    way === "lean pipeline" && (await import(urls.transformers));
  return async () => {
    const load = ours ? (ours.lean(env, pipeline) as typeof pipeline) : pipeline;
    const extractor = await load("feature-extraction", MINILM, { dtype: "fp32" });
    return {
      request: async () => [await extractor("word ".repeat(62))],
      release: () => extractor.dispose(),
    };
  };
}

let memory: WebAssembly.Memory | undefined;
let open: () => Promise<Loaded>;
let loaded: Loaded | undefined;

export const steps = {
  /** Imports the modules, which counts towards the base. */
  async start(job: Job): Promise<void> {
    WebAssembly.Memory = class extends WebAssembly.Memory {
      constructor(limits: WebAssembly.MemoryDescriptor) {
        super(limits);
        // eslint-disable-next-line @typescript-eslint/no-this-alias
        if (limits.initial > 0) memory = this;
      }
    };
    open = await (job.way.includes("pipeline") ? withTransformers(job) : withOrt(job));
  },

  async load() {
    const start = performance.now();
    loaded = await open();
    const loadMs = performance.now() - start;
    return { loadMs, wasmBytes: loaded.memoryBytes?.() ?? memory!.buffer.byteLength };
  },

  /** Gives the request's time. */
  async request(): Promise<number> {
    const start = performance.now();
    await loaded!.request();
    return performance.now() - start;
  },

  /** The SHA-256 of one request's outputs. */
  async digest(): Promise<string> {
    const outputs = (await loaded!.request()).map(({ data }) => data as BufferSource);
    const hashes = await Promise.all(outputs.map((data) => crypto.subtle.digest("SHA-256", data)));
    return String(hashes.map((hash) => new Uint8Array(hash)));
  },

  async release(): Promise<void> {
    await loaded!.release();
    loaded = undefined;
  },

  async collect(): Promise<void> {
    globalThis.gc!();
  },
};

Object.assign(globalThis, { steps });
globalThis.process?.on("message", async ([step, job]: [keyof typeof steps, Job]) => {
  process.send!({ value: await steps[step](job) });
});
