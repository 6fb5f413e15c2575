/** transformers.js picks ORT's asyncify build, which WebGPU needs and which slows the CPU down. */
import type { CacheLike } from "../../io/cache-shelf.js";
import type { Env } from "./env.js";

const PLAIN = "ort-wasm-simd-threaded";
const ASYNCIFY = /ort-wasm-simd-threaded\.asyncify(?=\.(mjs|wasm)($|\?))/;

async function exists(url: string, env: Env, cache: CacheLike): Promise<boolean> {
  try {
    const cached = await cache.match(url);
    void cached?.body?.cancel();
    const { ok, headers } = cached ?? (await env.fetch(url, { method: "HEAD" }));
    // An app's server may answer every unknown path with the app's page.
    return ok && !headers.get("content-type")?.includes("html");
  } catch {
    return false;
  }
}

/** Points ORT at the plain build, if that lies beside the one it would load. */
export async function preferPlainWasm(env: Env, cache: CacheLike): Promise<void> {
  const settings = env.backends.onnx?.wasm;
  if (!settings?.wasmPaths || settings.wasmBinary) return;
  const { wasmPaths } = settings;
  const given =
    typeof wasmPaths === "string" ? undefined : [wasmPaths.mjs, wasmPaths.wasm].map(String);
  if (given && !given.every((path) => ASYNCIFY.test(path))) return;
  const [mjs, wasm] = given?.map((path) => path.replace(ASYNCIFY, PLAIN)) ?? [
    `${wasmPaths}${PLAIN}.mjs`,
    `${wasmPaths}${PLAIN}.wasm`,
  ];
  const found = await Promise.all([mjs, wasm].map((url) => exists(url, env, cache)));
  // Meanwhile, another pipeline may have begun to load the other build.
  if (found.every(Boolean) && !settings.wasmBinary) settings.wasmPaths = { mjs, wasm };
}
