/** The model's files: from the browser's storage, or else from the network. The weights stay there. */
import { openFile } from "tensorheap/files";
import { mapOnnx } from "tensorheap/jax-js";
import type { ModelFiles } from "../../examples/minilm/minilm.js";

/** To host the model yourself, build with VITE_MODEL_URL set to its folder's full address. */
const MODEL_URL: string =
  import.meta.env.VITE_MODEL_URL || "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main";

interface KnownFile {
  path: string;
  sizeBytes: number;
  integrity: string;
}

const TOKENIZER: KnownFile = {
  path: "tokenizer.json",
  sizeBytes: 711_661,
  integrity: "sha256-2g55kzue1ReYo64niT08X6SiARJs73VYYpbfm00sYqA=",
};
const TOKENIZER_CONFIG: KnownFile = {
  path: "tokenizer_config.json",
  sizeBytes: 366,
  integrity: "sha256-kmHn15tEyBlcHK2itFPlWwCuuB6QemZkl0tNd3YXKrM=",
};
const ONNX: KnownFile = {
  path: "onnx/model.onnx",
  sizeBytes: 90_387_606,
  integrity: "sha256-dZw80rf+fpOTOtI8TJGBtzlkQqLtdG7HwdRhksRpxG4=",
};
const TOTAL_BYTES = TOKENIZER.sizeBytes + TOKENIZER_CONFIG.sizeBytes + ONNX.sizeBytes;

/** The visitor sees one download, so `onProgress` counts the three files together. */
export async function fetchModel(
  onProgress: (receivedBytes: number, totalBytes: number) => void,
): Promise<ModelFiles> {
  let finishedBytes = 0;
  async function obtain<T>(
    { path, sizeBytes, integrity }: KnownFile,
    open: (url: string, options: Parameters<typeof openFile>[1]) => Promise<T>,
  ): Promise<T> {
    const report = (loadedBytes: number) => onProgress(finishedBytes + loadedBytes, TOTAL_BYTES);
    const result = await open(`${MODEL_URL}/${path}`, {
      integrity,
      onProgress: ({ loadedBytes }) => report(Math.min(loadedBytes, sizeBytes)),
    });
    finishedBytes += sizeBytes;
    return result;
  }
  async function json(known: KnownFile): Promise<object> {
    const file = await obtain(known, openFile);
    const bytes = new Uint8Array(file.sizeBytes);
    await file.read(bytes, 0).finally(() => file.close());
    return JSON.parse(new TextDecoder().decode(bytes));
  }
  onProgress(0, TOTAL_BYTES);
  return {
    tokenizer: await json(TOKENIZER),
    tokenizerConfig: await json(TOKENIZER_CONFIG),
    onnx: await obtain(ONNX, mapOnnx),
  };
}
