import type { ModelFiles } from "../../examples/minilm/minilm.js";
import { messageOf } from "../shared/format.js";

/** To host the model yourself, build with VITE_MODEL_URL set to its folder's full address. */
const MODEL_URL: string =
  import.meta.env.VITE_MODEL_URL || "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main";

type Progress = (receivedBytes: number, totalBytes: number | undefined) => void;

async function download<T>(
  file: string,
  read: (response: Response) => Promise<T>,
  onProgress?: Progress,
): Promise<T> {
  const url = `${MODEL_URL}/${file}`;
  try {
    const { ok, status, headers, body } = await fetch(url);
    if (!ok || !body) throw new Error(`the server answered ${status}`);
    const totalBytes = Number(headers.get("Content-Length"));
    let receivedBytes = 0;
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        receivedBytes += chunk.length;
        // The length of a compressed response is less than what arrives here.
        onProgress?.(receivedBytes, totalBytes >= receivedBytes ? totalBytes : undefined);
        controller.enqueue(chunk);
      },
    });
    return await read(new Response(body.pipeThrough(counter)));
  } catch (cause) {
    throw new Error(`could not download ${url}: ${messageOf(cause)}`, { cause });
  }
}

export async function downloadModel(onProgress: Progress): Promise<ModelFiles> {
  const json = (response: Response) => response.json();
  return {
    tokenizer: await download("tokenizer.json", json),
    tokenizerConfig: await download("tokenizer_config.json", json),
    onnx: new Uint8Array(await download("onnx/model.onnx", (r) => r.arrayBuffer(), onProgress)),
  };
}
