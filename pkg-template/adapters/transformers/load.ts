import { TensorHeapError } from "../../base/errors.js";
import { isOnCpu } from "../onnxruntime/load.js";
import { takingTurns } from "../../base/turns.js";
import { inert } from "../../base/text.js";
import { isOlder } from "../../base/versions.js";
import { cacheOf, type Env } from "./env.js";
import { Hooks } from "./hooks.js";
import { preferPlainWasm } from "./plain-wasm.js";
import { Progress, type ProgressEvent } from "./progress.js";

/** Those of the options of `pipeline` and `from_pretrained` that matter here. */
interface Options {
  device?: string | Record<string, string> | null;
  progress_callback?: ((event: ProgressEvent) => void) | null;
  session_options?: { executionProviders?: unknown; externalData?: unknown };
}

interface LeanCall {
  readonly model: string | undefined;
  readonly isPlain: boolean;
  call(options: object): Promise<unknown>;
}

/** `env` has room for one load's hooks. */
const inTurn = takingTurns();

function canBeLean(env: Env, { device, session_options: session }: Options): boolean {
  const wasm = env.backends.onnx?.wasm;
  const devices = typeof device === "string" ? [device] : Object.values(device ?? {});
  // In Node it reads files by itself, and gives them to the native ORT. `fetch` came with version 4.
  const hasHooks =
    !env.useFS && typeof env.fetch === "function" && !env.experimental_useCrossOriginStorage;
  const isInThisThread = wasm !== undefined && !wasm.proxy;
  return (
    hasHooks &&
    isInThisThread &&
    isOnCpu(devices) &&
    isOnCpu(session?.executionProviders) &&
    !session?.externalData
  );
}

export function loadLeanly(env: Env, options: Options, request: LeanCall): Promise<unknown> {
  if (env.version && isOlder(env.version, "4.0")) {
    const message = `lean needs transformers.js 4.0 or newer; this is ${inert(env.version)}`;
    throw new TensorHeapError("UNSUPPORTED", message);
  }
  if (!canBeLean(env, options)) return request.call(options);
  return inTurn(async () => {
    const cache = await cacheOf(env);
    if (request.isPlain) await preferPlainWasm(env, cache);
    const { fetch, useCustomCache, customCache } = env;
    const progress = options.progress_callback
      ? new Progress(options.progress_callback)
      : undefined;
    const hooks = new Hooks({
      model: request.model,
      cache,
      fetch: (...args) => fetch(...args),
      progress,
    });
    Object.assign(env, { fetch: hooks.fetch, useCustomCache: true, customCache: hooks.cache });
    try {
      return await request.call({
        ...options,
        // Otherwise the model's configuration could choose one that is not the CPU.
        device: options.device ?? "wasm",
        progress_callback: progress?.relay,
        // The hooks fetch such files, since transformers.js would hold them whole.
        use_external_data_format: false,
        session_options: { ...options.session_options, externalData: hooks.externalData },
      });
    } catch (cause) {
      const failure = hooks.mount.failure ?? hooks.failure;
      if (failure) throw failure.error;
      if (!hooks.mount.fellShort) throw cause;
      // No second try is possible: after one failure, transformers.js rejects every later session.
      const message = "this onnxruntime-web cannot read weights on demand; load without lean()";
      throw new TensorHeapError("UNSUPPORTED", message, { cause });
    } finally {
      Object.assign(env, { fetch, useCustomCache, customCache });
      hooks.close();
    }
  });
}
