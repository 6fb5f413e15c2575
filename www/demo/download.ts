/** The model's files: from the browser's storage, or else from the network. */
import type { ModelFiles } from "../../examples/minilm/minilm.js";
import { formatCount, messageOf } from "../shared/format.js";

/** To host the model yourself, build with VITE_MODEL_URL set to its folder's full address. */
const MODEL_URL: string =
  import.meta.env.VITE_MODEL_URL || "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main";
const STORE_NAME = "tensorheap-demo";

interface ModelFile {
  path: string;
  sizeBytes: number;
  sha256: string;
}

const TOKENIZER: ModelFile = {
  path: "tokenizer.json",
  sizeBytes: 711_661,
  sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
};
const TOKENIZER_CONFIG: ModelFile = {
  path: "tokenizer_config.json",
  sizeBytes: 366,
  sha256: "9261e7d79b44c8195c1cada2b453e55b00aeb81e907a6664974b4d7776172ab3",
};
const ONNX: ModelFile = {
  path: "onnx/model.onnx",
  sizeBytes: 90_387_606,
  sha256: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
};

type Bytes = Uint8Array<ArrayBuffer>;

export interface Progress {
  /** Called as a download starts, and as its bytes arrive. */
  downloading(receivedBytes: number, totalBytes: number): void;
  /** Called when no more bytes are awaited. */
  checking(): void;
}

/** `kept` says whether the next visit will find the files in the browser's storage. */
export async function fetchModel(progress: Progress): Promise<ModelFiles & { kept: boolean }> {
  // Storage may be blocked or full. That costs the visitor a download, not the demo.
  const store = isSecureContext ? await caches.open(STORE_NAME).catch(() => undefined) : undefined;
  let kept = store !== undefined;

  const obtain = async (file: ModelFile): Promise<Bytes> => {
    const key = `/${file.sha256}`;
    const stored = await store
      ?.match(key)
      .then(bytesOf)
      .catch(() => undefined);
    if (stored && (await isIntact(stored, file))) return stored;
    const bytes = await download(file, progress);
    await store?.put(key, new Response(bytes)).catch(() => (kept = false));
    return bytes;
  };
  const json = (bytes: Bytes) => JSON.parse(new TextDecoder().decode(bytes));
  const tokenizer = json(await obtain(TOKENIZER));
  const tokenizerConfig = json(await obtain(TOKENIZER_CONFIG));
  const onnx = await obtain(ONNX);
  return { tokenizer, tokenizerConfig, onnx, kept };
}

async function bytesOf(response: Response | undefined): Promise<Bytes | undefined> {
  return response && new Uint8Array(await response.arrayBuffer());
}

async function isIntact(bytes: Bytes, { sha256 }: ModelFile): Promise<boolean> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("") === sha256;
}

async function download(file: ModelFile, progress: Progress): Promise<Bytes> {
  const url = `${MODEL_URL}/${file.path}`;
  const damaged = (sign: string) =>
    new Error(`it is damaged, or is not the model's file (${sign})`);
  try {
    progress.downloading(0, file.sizeBytes);
    // The HTTP cache would keep a damaged answer, and give it again at each try.
    const { ok, status, body } = await fetch(url, { cache: "no-store" });
    if (!ok || !body) throw new Error(`the server answered ${status}`);

    const bytes = new Uint8Array(file.sizeBytes);
    let receivedBytes = 0;
    const write = (chunk: Uint8Array) => {
      if (receivedBytes + chunk.length > bytes.length) throw damaged("it is too long");
      bytes.set(chunk, receivedBytes);
      progress.downloading((receivedBytes += chunk.length), bytes.length);
    };
    await body.pipeTo(new WritableStream({ write }));
    progress.checking();
    if (receivedBytes < bytes.length) {
      throw damaged(`it has ${formatCount(receivedBytes)} of ${formatCount(bytes.length)} bytes`);
    }
    // Over plain HTTP from another machine, a page has neither digests nor storage.
    if (isSecureContext && !(await isIntact(bytes, file))) throw damaged("its SHA-256 differs");
    return bytes;
  } catch (cause) {
    throw new Error(`could not download ${url}: ${messageOf(cause)}`, { cause });
  }
}
