// What the scenarios share. Importing it points transformers.js at the test's server.
import { env, LogLevel, pipeline, Tensor } from "@huggingface/transformers";
import { lean } from "tensorheap/transformers";
import { FEEDS } from "../onnxruntime/feeds.js";
import { countDownloads } from "../onnxruntime/page-tools.js";

export const MIB = 2 ** 20;
export const FP32 = { dtype: "fp32" };

const ORT = `${location.origin}/packages/@huggingface/transformers/node_modules/onnxruntime-web/dist/`;
const { wasm } = env.backends.onnx;
const local = (url) => url.replace(/.*\//, ORT);
wasm.wasmPaths = { mjs: local(wasm.wasmPaths.mjs), wasm: local(wasm.wasmPaths.wasm) };
Object.assign(env, {
  remoteHost: `${location.origin}/hub/`,
  remotePathTemplate: "{model}@{revision}/",
  logLevel: LogLevel.NONE,
});

export const downloads = countDownloads(env);

/** The workers that have been started and not ended. */
export const workers = new Set();
globalThis.Worker = class extends Worker {
  constructor(...args) {
    workers.add(super(...args));
  }
  terminate() {
    workers.delete(this);
    super.terminate();
  }
};

/** `count` words that differ with `seed`. */
export const words = (count, seed = 1) =>
  Array.from({ length: count }, (_, at) => `w${1 + ((seed * 31 + at * at) % 500)}`).join(" ");

export async function digestOf({ dims, data }) {
  return `${dims}: ${new Uint32Array(await crypto.subtle.digest("SHA-1", data))}`;
}

/** Gives what `use` gives for the pipeline or model, and disposes of that. */
export async function using(loading, use) {
  const loaded = await loading;
  try {
    return await use(loaded);
  } finally {
    await loaded.dispose();
  }
}

export const embed = (loading, texts = words(9)) =>
  using(loading, async (extractor) => digestOf(await extractor(texts)));

export const leanExtractor = (name, options, leanOptions) =>
  lean(env, pipeline, leanOptions)("feature-extraction", name, { ...FP32, ...options });

export const plainExtractor = (name, options) =>
  pipeline("feature-extraction", name, { ...FP32, ...options });

export function sampleFeeds() {
  const toTensor = ([key, { type, data, dims }]) => [key, new Tensor(type, data, dims)];
  return Object.fromEntries(Object.entries(FEEDS[0]).map(toTensor));
}

export const runSample = (loader, name, options) =>
  using(loader.from_pretrained(`made/${name}`, { ...FP32, ...options }), async (model) =>
    digestOf((await model(sampleFeeds())).y),
  );

/** Runs `job` with some of `env`'s settings changed. */
export async function withEnv(settings, job) {
  const before = Object.fromEntries(Object.keys(settings).map((key) => [key, env[key]]));
  Object.assign(env, settings);
  try {
    return await job();
  } finally {
    Object.assign(env, before);
  }
}
