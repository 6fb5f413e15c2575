/** Opens a repository's ONNX files in one worker, with the settings that transformers.js would use. */
import { TensorHeapError } from "../../base/errors.js";
import { openModels, type Model, type ModelOptions } from "../onnxruntime/index.js";
import type { Env } from "./env.js";
import { Hub, type Repository } from "./hub.js";
import type { LeanOptions } from "./options.js";

/** The page was not built by Vite or webpack, and does not serve what the worker needs. */
export class NoWorker extends Error {}

const hasCode = (error: unknown, code: string): boolean =>
  error instanceof TensorHeapError && error.code === code;

/** ORT's levels for transformers.js's debug (10), info (20), warning and error (40), and none. */
function severityOf({ logLevel = 30 }: Env): number {
  if (logLevel <= 10) return 0;
  if (logLevel <= 20) return 2;
  return logLevel <= 40 ? 3 : 4;
}

/** ORT's module for the CPU, in the folder that the page's own ORT takes its wasm from. */
function ortBesideWasm(env: Env): string {
  const paths = env.backends.onnx?.wasm?.wasmPaths;
  const wasm = String((typeof paths === "object" ? paths.wasm : paths) ?? "");
  return wasm.replace(/[^/]*$/, "ort.wasm.min.mjs");
}

async function inWorker(env: Env, files: File[], options: ModelOptions): Promise<Model[]> {
  try {
    return await openModels(files, options);
  } catch (error) {
    // No bundler has put an ORT in the worker, or the app's own is too old.
    if (!hasCode(error, "UNSUPPORTED") && !hasCode(error, "WORKER_FAILED")) throw error;
  }
  return openModels(files, { ...options, ortUrl: ortBesideWasm(env) }).catch((cause: unknown) => {
    if (!hasCode(cause, "WORKER_FAILED")) throw cause;
    throw new NoWorker((cause as Error).message, { cause });
  });
}

export async function openFiles(
  repository: Repository,
  fileNames: string[],
  { maxBytes, weights }: LeanOptions,
): Promise<Model[]> {
  const { env, options, signal } = repository;
  const { subfolder = "onnx", session_options: { externalData = [], ...sessionOptions } = {} } =
    options;
  const pathOf = (fileName: string) => `${subfolder ?? ""}/${fileName}`;
  const numThreads = env.backends.onnx?.wasm?.numThreads;

  for (let isRetry = false; ; isRetry = true) {
    const hub = new Hub(repository);
    let hasReadFiles = false;
    try {
      const files = await Promise.all(fileNames.map((fileName) => hub.open(pathOf(fileName))));
      return await inWorker(env, files, {
        logSeverityLevel: severityOf(env),
        ...sessionOptions,
        maxBytes,
        weights,
        signal,
        lastLogits: "withPast",
        wasm: numThreads === undefined ? {} : { numThreads },
        onProgress: () => (hasReadFiles = true),
        externalData(path) {
          const listed = externalData.find((item) => Object(item).path === path);
          const data = Object(listed).data ?? pathOf(path.replace(/[^/]+/g, encodeURIComponent));
          return typeof data === "string" ? hub.open(data) : data;
        },
      });
    } catch (error) {
      // Options are checked before any file is read, so it is a file that is damaged.
      if (!hasReadFiles || !hasCode(error, "INVALID_ARGUMENT")) throw error;
      await hub.forget();
      if (isRetry || !hub.hasUsedCache) throw error;
    }
  }
}
