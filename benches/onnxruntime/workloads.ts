// The models, and one request to each. This runs in Node and in the page.
import type { ModelTensor } from "tensorheap/onnxruntime";

export type Tensors = Record<string, ModelTensor>;

export interface Runner {
  readonly inputNames: readonly string[];
  readonly isStreamed: boolean;
  /** A model in a worker leaves the outputs in `keep` there. */
  run(feeds: Tensors, keep?: string[]): Promise<Tensors>;
}

/** Gives the outputs whose bits are compared. */
export type Request = () => Promise<ModelTensor["data"][]>;

export interface Workload {
  title: string;
  /** On the hub. Without one, the benchmark finds or makes the file. */
  repository?: string;
  file: string;
  /** The `maxBytes` to stream it in. */
  budgetMiB: number;
  /** Enough that the best comes after the engine has finished optimising ORT, which counts as CPU time. */
  requestCount: number;
  /** Does what counts towards memory but not towards time. */
  prepare(runner: Runner): Request | Promise<Request>;
}

const ids = (...list: number[]) => ({
  type: "int64",
  dims: [1, list.length],
  data: BigInt64Array.from(list, BigInt),
});
const counting = (length: number, first: number) =>
  Array.from({ length }, (_, index) => first + index);
const all = (length: number, id: number) => ids(...Array(length).fill(id));

function waves(...dims: number[]): ModelTensor {
  const length = dims.reduce((product, size) => product * size);
  return {
    type: "float32",
    dims,
    data: Float32Array.from({ length }, (_, index) => Math.sin(index) / 4),
  };
}

const once = (feeds: Tensors) => (runner: Runner) => async () =>
  Object.values(await runner.run(feeds)).map(({ data }) => data);

const embed = once({
  input_ids: ids(101, ...counting(62, 0).map((index) => 2000 + 397 * index), 102),
  attention_mask: all(64, 1),
  token_type_ids: all(64, 0),
});

const speak = once({
  input_ids: ids(0, 50, 83, 54, 57, 0),
  style: waves(1, 256),
  speed: { type: "float32", dims: [1], data: Float32Array.of(2) },
});

/** Eight greedy steps, each on the keys and values of the one before. */
const transcribe = (runner: Runner) => async () => {
  const START_OF_TRANSCRIPT = 50258;
  const feeds: Tensors = {
    input_ids: ids(START_OF_TRANSCRIPT),
    encoder_hidden_states: waves(1, 100, 384),
  };
  const caches = runner.inputNames.filter((name) => name.startsWith("past"));
  for (const name of caches) feeds[name] = waves(1, 6, 0, 64);
  const results = [];
  for (let step = 0; step < 8; step++) {
    feeds.use_cache_branch = { type: "bool", dims: [1], data: Uint8Array.of(Math.sign(step)) };
    const outputs = await runner.run(feeds);
    for (const name of caches.filter((name) => step === 0 || name.includes("decoder"))) {
      feeds[name] = outputs[presentOf(name)];
    }
    const logits = outputs.logits.data as Float32Array;
    feeds.input_ids = ids(
      logits.reduce((best, logit, id) => (logit > logits[best] ? id : best), 0),
    );
    results.push(logits);
  }
  return results;
};

const presentOf = (past: string) => past.replace("past_key_values", "present");
const free = (tensor: ModelTensor) => (tensor as { release?(): void }).release?.();

/** A prompt of 1,024 tokens, which a streamed model takes 256 at a time. A request is the next step. */
async function chat(runner: Runner): Promise<Request> {
  const [PROMPT, VOCABULARY] = [1024, 49152];
  const names = runner.inputNames.filter((name) => name.startsWith("past"));
  let caches: Tensors = Object.fromEntries(names.map((name) => [name, waves(1, 3, 0, 64)]));
  async function advance(done: number, length: number) {
    const feeds: Tensors = {
      ...caches,
      input_ids: ids(...counting(length, done).map((place) => 100 + 37 * place)),
      attention_mask: all(done + length, 1),
      position_ids: ids(...counting(length, done)),
    };
    if (runner.inputNames.includes("num_logits_to_keep")) {
      feeds.num_logits_to_keep = { ...ids(1), dims: [] };
    }
    const outputs = await runner.run(feeds, names.map(presentOf));
    const next = Object.fromEntries(names.map((name) => [name, outputs[presentOf(name)]]));
    return { logits: outputs.logits.data.slice(-VOCABULARY), next };
  }
  const length = runner.isStreamed ? 256 : PROMPT;
  let first: ModelTensor["data"];
  for (let done = 0; done < PROMPT; done += length) {
    const { logits, next } = await advance(done, length);
    Object.values(caches).forEach(free);
    [first, caches] = [logits, next];
  }
  return async () => {
    const { logits, next } = await advance(PROMPT, 1);
    Object.values(next).forEach(free);
    return [first, logits];
  };
}

/** The width of the made-up model's layers. */
export const HUGE_WIDTH = 4096;

export const WORKLOADS = {
  minilm: {
    title: "MiniLM (86), 64 tokens",
    repository: "Xenova/all-MiniLM-L6-v2",
    file: "onnx/model.onnx",
    budgetMiB: 32,
    requestCount: 60,
    prepare: embed,
  },
  multilingual: {
    title: "Multilingual MiniLM-L12 (448)",
    repository: "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    file: "onnx/model.onnx",
    budgetMiB: 32,
    requestCount: 30,
    prepare: embed,
  },
  whisper: {
    title: "whisper-tiny's decoder (113), 8 steps",
    repository: "Xenova/whisper-tiny",
    file: "onnx/decoder_model_merged.onnx",
    budgetMiB: 64,
    requestCount: 20,
    prepare: transcribe,
  },
  kokoro: {
    title: "Kokoro (310)",
    repository: "onnx-community/Kokoro-82M-v1.0-ONNX",
    file: "onnx/model.onnx",
    budgetMiB: 160,
    requestCount: 2,
    prepare: speak,
  },
  smol: {
    title: "SmolLM2-135M q4 (173), a step after 1,024 tokens",
    file: "exported/HuggingFaceTB/SmolLM2-135M-Instruct/onnx/model_q4.onnx",
    budgetMiB: 96,
    requestCount: 4,
    prepare: chat,
  },
  huge: {
    title: "Made up (5,120)",
    file: "made-up/model.onnx",
    budgetMiB: 128,
    requestCount: 1,
    prepare: once({ x: waves(1, HUGE_WIDTH) }),
  },
} satisfies Record<string, Workload>;

export type ModelName = keyof typeof WORKLOADS;
