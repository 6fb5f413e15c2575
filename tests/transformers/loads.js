// How lean loads get on with each other, with plain loads, and with the cache. They run in order.
import { AutoModel, env, pipeline } from "@huggingface/transformers";
import { lean, leanStats } from "tensorheap/transformers";
import { loadExtractor } from "../../examples/onnxruntime/extractor.ts";
import { failureOf, keptIn } from "../onnxruntime/page-tools.js";
import * as tools from "./tools.js";

const { digestOf, downloads, embed, FP32, leanExtractor, plainExtractor } = tools;
const { runSample, sampleFeeds, using, withEnv, workers } = tools;
const leanModel = lean(env, AutoModel);

const cachedWasm = async () =>
  (await keptIn(env.cacheKey)).filter((path) => path.endsWith(".wasm"));

async function withWasmAt(url, job) {
  const { wasm } = env.backends.onnx;
  const { wasmPaths } = wasm;
  wasm.wasmPaths = { ...wasmPaths, wasm: url };
  return job().finally(() => (wasm.wasmPaths = wasmPaths));
}

export default {
  /** First, while the page's own ORT is untouched. */
  async untouched() {
    const settings = () => JSON.stringify(env.backends.onnx.wasm);
    const [before, shallow, { all }] = [settings(), { ...env }, Promise];
    let isSameMeanwhile = true;
    const isSame = () =>
      settings() === before && Object.keys(shallow).every((key) => env[key] === shallow[key]);
    const progress_callback = () => (isSameMeanwhile &&= isSame());
    await embed(leanExtractor("made/encoder", { progress_callback }));
    const pageWasm = await cachedWasm();
    return { isSameMeanwhile, isSame: isSame() && Promise.all === all, pageWasm };
  },

  async failedLoad() {
    const { fetch } = env;
    const busy = (url, init) =>
      url.endsWith("tokenizer.json") ? new Response("", { status: 503 }) : fetch(url, init);
    const failure = await withEnv({ fetch: busy }, () => failureOf(leanExtractor("made/flaky")));
    const workersLeft = workers.size;
    const bits = [
      await embed(leanExtractor("made/flaky")),
      await embed(plainExtractor("made/flaky")),
    ];
    return { failure, workersLeft, bits };
  },

  async atOnce() {
    const loads = [
      leanExtractor("made/shared"),
      leanExtractor("made/shared"),
      plainExtractor("made/shared"),
      leanExtractor(undefined),
      plainExtractor("made/encoder"),
    ];
    const applied = (await Promise.all(loads)).map((loaded) => leanStats(loaded).applied);
    return { applied, bits: await Promise.all(loads.map((loading) => embed(loading))) };
  },

  async littleStorage() {
    const stored = new Map();
    const customCache = {
      match: async (key) => stored.get(key)?.clone(),
      async put(key, response) {
        const blob = await response.blob();
        if (blob.size > 20_000) throw new DOMException("full", "QuotaExceededError");
        stored.set(key, new Response(blob));
      },
    };
    const bits = await withEnv({ useCustomCache: true, customCache }, () =>
      Promise.all([leanExtractor, plainExtractor].map((load) => embed(load("made/full")))),
    );
    return { bits, storedModels: [...stored.keys()].filter((key) => key.endsWith(".onnx")) };
  },

  appsFetch() {
    const { fetch } = env;
    const own = (...args) => fetch(...args);
    return withEnv({ fetch }, async () => {
      await embed(leanExtractor("made/encoder", { progress_callback: () => (env.fetch = own) }));
      return env.fetch === own;
    });
  },

  async externalData() {
    const bits = [await runSample(leanModel, "external"), await runSample(AutoModel, "raw")];
    return { bits, escaping: await failureOf(runSample(leanModel, "escaping")) };
  },

  /** By now, one model has been cached by `lean`, and one without it. */
  async sharedCache() {
    const before = downloads.length;
    await runSample(leanModel, "raw");
    await runSample(leanModel, "external");
    await embed(plainExtractor("made/encoder", { progress_callback() {} }));
    return downloads.slice(before);
  },

  async largeFile() {
    await using(leanModel.from_pretrained("made/large", FP32), () => {});
    const url = "/hub/made/large@main/onnx/model.onnx";
    const digest = async (response) => digestOf({ dims: [], data: await response.arrayBuffer() });
    return [await digest(await caches.match(url)), await digest(await fetch(url))];
  },

  async damage() {
    const cut = await failureOf(runSample(leanModel, "cut"));
    const page = await failureOf(runSample(leanModel, "page"));
    const cache = await caches.open(env.cacheKey);
    await cache.put("/hub/made/raw@main/onnx/model.onnx", new Response("<html>"));
    const bits = [await runSample(leanModel, "raw"), await runSample(AutoModel, "raw")];
    const misspelt = { session_options: { maxbytes: 1 } };
    const badOption = await failureOf(runSample(leanModel, "raw", misspelt));
    const missing = await failureOf(runSample(leanModel, "raw", { dtype: "q4" }));
    const kept = (await keptIn(env.cacheKey)).filter((path) => /(cut|page|raw)@.*onnx$/.test(path));
    return { cut, page, bits, badOption, missing, kept };
  },

  pair: () =>
    using(leanModel.from_pretrained("made/pair", FP32), async ({ sessions }) => {
      const feeds = Object.entries(sampleFeeds()).map(([key, tensor]) => [key, tensor.ort_tensor]);
      const run = async (session) => digestOf((await session.run(Object.fromEntries(feeds))).y);
      const bits = await Promise.all(Object.values(sessions).map(run));
      return { keys: Object.keys(sessions), workers: workers.size, bits };
    }),

  async progress() {
    const visits = [[], []];
    for (const events of visits) await embed(loadExtractor((event) => events.push(event)));
    return visits;
  },

  async abort() {
    const controller = new AbortController();
    const { signal } = controller;
    const progress_callback = ({ status, file }) =>
      status === "download" && file.endsWith(".onnx") && controller.abort("enough");
    const loading = leanExtractor("made/aborted", { progress_callback }, { signal });
    const later = () => lean(env, pipeline, { signal })("feature-extraction", "made/encoder");
    return [await loading.catch(String), await later().catch(String)];
  },

  async otherOrt() {
    const load = () => embed(leanExtractor("made/encoder", {}, { maxBytes: 2 ** 26 }));
    return [await withWasmAt("/tests/transformers/other-ort/any.wasm", load), await load()];
  },

  pageBuild: cachedWasm,

  /** The page serves ORT's wasm under a name of its own, and nothing beside it. */
  noWorker: () =>
    withWasmAt("/assets/ort-1a2b3c.wasm", async () => ({
      stats: await using(leanExtractor("made/encoder"), leanStats),
      budget: await failureOf(leanExtractor("made/encoder", {}, { maxBytes: 2 ** 26 })),
    })),
};
