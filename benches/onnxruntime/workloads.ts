// The models, and one request to each. This runs in Node and in the page.
import type { ModelTensor } from "tensorheap/onnxruntime";

export type Tensors = Record<string, ModelTensor>;
type Run = (feeds: Tensors) => Promise<Tensors>;

export interface Workload {
  repository: string;
  file: string;
  /** Gives every output of the request. */
  request(run: Run): Promise<ModelTensor[]>;
}

const ids = (...list: number[]) => ({
  type: "int64",
  dims: [1, list.length],
  data: BigInt64Array.from(list, BigInt),
});
const counting = (length: number, first: number) =>
  Array.from({ length }, (_, index) => first + index);

function waves(...dims: number[]): ModelTensor {
  const length = dims.reduce((product, size) => product * size);
  return {
    type: "float32",
    dims,
    data: Float32Array.from({ length }, (_, index) => Math.sin(index) / 4),
  };
}

async function embed(run: Run): Promise<ModelTensor[]> {
  const all = (id: number) => ids(...Array(64).fill(id));
  const feeds = {
    input_ids: ids(101, ...counting(62, 2000), 102),
    attention_mask: all(1),
    token_type_ids: all(0),
  };
  return Object.values(await run(feeds));
}

async function speak(run: Run): Promise<ModelTensor[]> {
  const speed = { type: "float32", dims: [1], data: Float32Array.of(2) };
  return Object.values(
    await run({ input_ids: ids(0, 50, 83, 54, 57, 0), style: waves(1, 256), speed }),
  );
}

/** Eight greedy steps, each on the keys and values of the one before. */
async function decode(run: Run): Promise<ModelTensor[]> {
  const START_OF_TRANSCRIPT = 50258;
  const feeds: Tensors = {
    input_ids: ids(START_OF_TRANSCRIPT),
    encoder_hidden_states: waves(1, 100, 384),
  };
  const caches = counting(4, 0).flatMap((layer) =>
    ["decoder.key", "decoder.value", "encoder.key", "encoder.value"].map(
      (part) => `${layer}.${part}`,
    ),
  );
  for (const name of caches) feeds[`past_key_values.${name}`] = waves(1, 6, 0, 64);
  const results = [];
  for (let step = 0; step < 8; step++) {
    feeds.use_cache_branch = { type: "bool", dims: [1], data: Uint8Array.of(Math.sign(step)) };
    const outputs = await run(feeds);
    for (const name of caches.filter((name) => step === 0 || name.includes("decoder"))) {
      feeds[`past_key_values.${name}`] = outputs[`present.${name}`];
    }
    const logits = outputs.logits.data as Float32Array;
    feeds.input_ids = ids(
      logits.reduce((best, logit, id) => (logit > logits[best] ? id : best), 0),
    );
    results.push(outputs.logits);
  }
  return results;
}

export const MINILM = "Xenova/all-MiniLM-L6-v2";

export const WORKLOADS = {
  minilm: { repository: MINILM, file: "onnx/model.onnx", request: embed },
  quantised: { repository: MINILM, file: "onnx/model_quantized.onnx", request: embed },
  kokoro: {
    repository: "onnx-community/Kokoro-82M-v1.0-ONNX",
    file: "onnx/model.onnx",
    request: speak,
  },
  whisper: {
    repository: "Xenova/whisper-tiny",
    file: "onnx/decoder_model_merged.onnx",
    request: decode,
  },
} satisfies Record<string, Workload>;

export type ModelName = keyof typeof WORKLOADS;
