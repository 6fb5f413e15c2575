// The one real model of these tests.
import { tsImport } from "tsx/esm/api";

export const MINILM = "Xenova/all-MiniLM-L6-v2";

/** Its folder, downloaded on first use. */
export async function quantisedMiniLM() {
  const { fetchModel } = await tsImport("../../examples/shared/hub.ts", import.meta.url);
  return fetchModel(MINILM, [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "onnx/model_quantized.onnx",
  ]);
}

const row = (...ids) => ({ type: "int64", dims: [1, 4], data: BigInt64Array.from(ids, BigInt) });
export const TOKENS = {
  input_ids: row(101, 4937, 7771, 102),
  attention_mask: row(1, 1, 1, 1),
  token_type_ids: row(0, 0, 0, 0),
};
