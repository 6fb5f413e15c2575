// Sentence embeddings with all-MiniLM-L6-v2 on onnxruntime-web, with feeds rented from a pool.
import { Tensor, type InferenceSession } from "onnxruntime-web";
import type { Pool, Tensor as Rented } from "tensorheap";

/** The same bytes as a tensor of ORT. Its array alone would not tell float16 or bool. */
export function toOrt(tensor: Rented): Tensor {
  return new Tensor(tensor.dtype as Tensor.Type, tensor.data, tensor.shape);
}

/** The unit vector of one row of token ids. `pool` must be shared, or never grow. */
export function embed(pool: Pool, model: InferenceSession, ids: number[]): Promise<Float32Array> {
  return pool.run(async (session) => {
    const shape = [1, ids.length];
    const rented = {
      input_ids: session.empty("int64", shape),
      attention_mask: session.empty("int64", shape),
      token_type_ids: session.zeros("int64", shape),
    };
    rented.input_ids.data.set(ids.map(BigInt));
    rented.attention_mask.data.fill(1n);

    // ORT reads the feeds some time after run() returns. Pinned, their bytes cannot be given to
    // another request, even if this session is closed meanwhile.
    const pins = Object.values(rented).map((tensor) => tensor.pin());
    try {
      const feeds = Object.entries(rented).map(([name, tensor]) => [name, toOrt(tensor)]);
      const outputs = await model.run(Object.fromEntries(feeds));
      for (const output of Object.values(outputs)) session.use(output);
      return meanDirection(outputs.last_hidden_state);
    } finally {
      for (const pin of pins) pin.release();
    }
  });
}

/** The same without a pool, to compare with. */
export async function embedPlainly(model: InferenceSession, ids: number[]): Promise<Float32Array> {
  const feed = (data: BigInt64Array) => new Tensor(data, [1, ids.length]);
  const outputs = await model.run({
    input_ids: feed(BigInt64Array.from(ids, BigInt)),
    attention_mask: feed(new BigInt64Array(ids.length).fill(1n)),
    token_type_ids: feed(new BigInt64Array(ids.length)),
  });
  return meanDirection(outputs.last_hidden_state);
}

function meanDirection(states: Tensor): Float32Array {
  const sums = new Float32Array(states.dims[2]);
  (states.data as Float32Array).forEach((value, index) => (sums[index % sums.length] += value));
  const norm = Math.hypot(...sums);
  return sums.map((sum) => sum / norm);
}
