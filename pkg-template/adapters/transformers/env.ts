/** The public settings of transformers.js that the lean load reads and, during a load, replaces. */
import type { CacheLike } from "../../io/cache-shelf.js";

export interface WasmSettings {
  proxy?: boolean;
  wasmBinary?: unknown;
  wasmPaths?: string | { mjs?: string | URL; wasm?: string | URL };
}

export interface Env {
  version?: string;
  backends: { onnx?: { wasm?: WasmSettings; versions?: { web?: string } } };
  fetch(url: string | URL, init?: RequestInit): Promise<Response>;
  cacheKey: string;
  useBrowserCache: boolean;
  useCustomCache: boolean;
  customCache: CacheLike | null;
  useFS: boolean;
  experimental_useCrossOriginStorage?: boolean;
}

const NO_CACHE: CacheLike = { match: async () => undefined, put: async () => {} };

/** The cache that transformers.js would use by itself. */
export async function cacheOf(env: Env): Promise<CacheLike> {
  if (env.useCustomCache && env.customCache) return env.customCache;
  try {
    return env.useBrowserCache ? await caches.open(env.cacheKey) : NO_CACHE;
  } catch {
    return NO_CACHE;
  }
}

export const isCaching = (cache: CacheLike): boolean => cache !== NO_CACHE;
