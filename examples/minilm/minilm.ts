// Sentence embeddings with all-MiniLM-L6-v2 on jax-js. It runs in Node, a page or a worker, and
// knows nothing of tensorheap: the adapter goes underneath.
import { Tokenizer } from "@huggingface/tokenizers";
import { jit, numpy as np } from "@jax-js/jax";
import { ONNXModel } from "@jax-js/onnx";

/** The contents of tokenizer.json and tokenizer_config.json, and onnx/model.onnx, read or mapped. */
export interface ModelFiles {
  tokenizer: object;
  tokenizerConfig: object;
  onnx: Uint8Array<ArrayBuffer>;
}

/** The model card's limit. Longer text is cut. */
export const MAX_TOKENS = 256;

export class MiniLM {
  readonly #tokenizer: Tokenizer;
  readonly #model: ONNXModel;
  readonly #run: ONNXModel["run"];

  constructor(files: ModelFiles, { compiled = false } = {}) {
    this.#tokenizer = new Tokenizer(files.tokenizer, files.tokenizerConfig);
    this.#model = new ONNXModel(files.onnx);
    this.#run = compiled ? jit((inputs) => this.#model.run(inputs)) : this.#model.run;
  }

  /** Token ids, from [CLS] to [SEP]. */
  tokenize(text: string, maxTokens = MAX_TOKENS): number[] {
    const { ids } = this.#tokenizer.encode(text);
    return ids.length <= maxTokens ? ids : [...ids.slice(0, maxTokens - 1), ...ids.slice(-1)];
  }

  /** One unit vector for each row of token ids, as an array of shape [rows, 384]. */
  forward(rows: number[][]): np.Array {
    const length = Math.max(...rows.map((row) => row.length));
    const padded = (values: number[][]) => {
      const data = new Int32Array(rows.length * length);
      values.forEach((row, index) => data.set(row, index * length));
      return np.array(data, { shape: [rows.length, length], dtype: np.int32 });
    };
    const mask = padded(rows.map((row) => row.map(() => 1)));
    const { last_hidden_state: states } = this.#run({
      input_ids: padded(rows),
      attention_mask: mask.ref,
      token_type_ids: padded([]),
    });
    // The mean over real tokens points the same way as their sum, and only the direction is kept.
    const sums = states.mul(mask.astype(np.float32).reshape([rows.length, length, 1])).sum(1);
    const norms = np.sqrt(np.square(sums.ref).sum(1, { keepdims: true }));
    return sums.div(norms);
  }
}

export function splitRows(data: Float32Array, count: number): Float32Array[] {
  const width = data.length / count;
  return Array.from({ length: count }, (_, row) => data.slice(row * width, (row + 1) * width));
}

/** The cosine of two unit vectors. */
export function similarity(a: Float32Array, b: Float32Array): number {
  return a.reduce((sum, value, index) => sum + value * b[index], 0);
}
