// transformers.js with and without the lean load. This is bundled, and runs in a page or a worker.
import { AutoModel, env, pipeline, Tensor } from "@huggingface/transformers";
import { lean } from "tensorheap/transformers";
import { loadExtractor } from "../../examples/onnxruntime/extractor.ts";
import { bitsOf, FEEDS } from "./feeds.js";
import { countDownloads, failureOf, inWorker, keptIn } from "./page-tools.js";

const MINILM = "Xenova/all-MiniLM-L6-v2";

async function embed(loading) {
  const extractor = await loading;
  const bits = bitsOf(await extractor("The cat slept.", { pooling: "mean" }));
  await extractor.dispose();
  return bits;
}

async function runSample(loader, name, options) {
  const model = await loader.from_pretrained(`samples/${name}`, { dtype: "fp32", ...options });
  return bitsOf((await model(feedsOf())).y);
}

function feedsOf() {
  const toTensor = ([key, { type, data, dims }]) => [key, new Tensor(type, data, dims)];
  return Object.fromEntries(Object.entries(FEEDS[0]).map(toTensor));
}

export default async function run(where) {
  if (where === "worker") return inWorker(import.meta.url);
  Object.assign(env, { remoteHost: `${location.origin}/hub/`, remotePathTemplate: "{model}/" });
  const { wasm } = env.backends.onnx;
  const local = (url) =>
    url.replace(
      /.*\//,
      `${location.origin}/packages/@huggingface/transformers/node_modules/onnxruntime-web/dist/`,
    );
  wasm.wasmPaths = { mjs: local(wasm.wasmPaths.mjs), wasm: local(wasm.wasmPaths.wasm) };
  const downloads = countDownloads(env);
  const before = { ...env };

  const memories = [];
  WebAssembly.Memory = class extends WebAssembly.Memory {
    constructor(limits) {
      memories.push(super(limits));
    }
  };
  const memoryBytes = () => memories.at(-1).buffer.byteLength;

  const visits = [[], []];
  const bits = [];
  for (const events of visits) bits.push(await embed(loadExtractor((event) => events.push(event))));
  const leanBytes = memoryBytes();
  // From the cache that the lean load has filled.
  bits.push(await embed(pipeline("feature-extraction", MINILM, { dtype: "q8" })));

  const leanModel = lean(env, AutoModel);
  const samples = await Promise.all(["external", "raw"].map((name) => runSample(leanModel, name)));
  samples.push(await runSample(AutoModel, "raw"));
  // Its encoder and decoder load at the same time.
  const pair = await leanModel.from_pretrained("samples/pair", { dtype: "fp32" });
  for (const session of Object.values(pair.sessions)) {
    const feeds = Object.entries(feedsOf()).map(([key, tensor]) => [key, tensor.ort_tensor]);
    samples.push(bitsOf((await session.run(Object.fromEntries(feeds))).y));
  }
  const failure = await failureOf(runSample(leanModel, "cut"));
  // A damaged file in the cache is replaced.
  await (
    await caches.open(env.cacheKey)
  ).put("/hub/samples/raw/onnx/model.onnx", new Response("<html>"));
  samples.push(await runSample(leanModel, "raw"));

  const isRestored = Object.keys(before).every((key) => env[key] === before[key]);
  const kept = await keptIn(env.cacheKey);
  return {
    visits,
    bits,
    samples,
    failure,
    downloads,
    kept,
    isRestored,
    leanBytes,
    stockBytes: memoryBytes(),
  };
}
