/** What `lean` reads of transformers.js's public settings, and of the options of a load. */
import type { ForeignCache } from "../../io/foreign-cache.js";
import type { ProgressEvent } from "./progress.js";

export interface WasmSettings {
  numThreads?: number;
  proxy?: boolean;
  wasmPaths?: string | { wasm?: string | URL };
}

export interface Env {
  readonly version?: string;
  readonly logLevel?: number;
  readonly backends: { onnx?: { wasm?: WasmSettings } };
  fetch(url: string, init?: RequestInit): Promise<Response>;
  readonly allowLocalModels: boolean;
  readonly localModelPath: string;
  readonly allowRemoteModels: boolean;
  readonly remoteHost: string;
  readonly remotePathTemplate: string;
  readonly cacheKey: string;
  readonly useBrowserCache: boolean;
  readonly useCustomCache: boolean;
  readonly customCache: ForeignCache | null;
  readonly useFS: boolean;
  readonly experimental_useCrossOriginStorage?: boolean;
}

/** Those of the options of `pipeline` and `from_pretrained` that matter here. */
export interface PretrainedOptions {
  readonly device?: string | Record<string, string> | null;
  readonly revision?: string;
  readonly subfolder?: string | null;
  readonly local_files_only?: boolean;
  readonly progress_callback?: ((event: ProgressEvent) => void) | null;
  readonly session_options?: {
    readonly executionProviders?: unknown;
    readonly externalData?: readonly (string | { path: string; data: unknown })[];
  };
}

/** Why a load is left to transformers.js, if it is. */
export function obstacleTo(env: Env, options: PretrainedOptions): string | undefined {
  if (env.useFS) return "transformers.js runs the native ORT here, which needs less memory";
  if (typeof Worker !== "function") return "workers cannot be started here";
  if (env.experimental_useCrossOriginStorage) {
    return "env.experimental_useCrossOriginStorage keeps the model where only transformers.js finds it";
  }
  const { device, session_options: session } = options;
  const devices = typeof device === "string" ? [device] : Object.values(device ?? {});
  const other = [...devices, session?.executionProviders ?? []]
    .flat()
    .map((one) => String(Object(one).name ?? one))
    .find((name) => name !== "wasm" && name !== "cpu");
  return other && `the device is ${other}, not wasm`;
}
