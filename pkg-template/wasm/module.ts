import { initSync } from "#glue";
import { TensorHeapError } from "../errors.js";

/** The bytes of `tensorheap.wasm`, or that file compiled. */
export type WasmSource = ArrayBuffer | ArrayBufferView | WebAssembly.Module;

let fallback: (() => WasmSource) | undefined;
let started = false;

/** Names the module to start on first use, so that importing the package costs no compilation. */
export function startLazilyWith(source: () => WasmSource): void {
  fallback = source;
}

/** Starts the bookkeeping module from the caller's bytes or module. Later calls do nothing. */
export function init(source: WasmSource): void {
  if (started) return;
  try {
    initSync({ module: source });
  } catch (cause) {
    const wrongInput = fallback === undefined;
    throw new TensorHeapError(
      wrongInput ? "INVALID_ARGUMENT" : "UNSUPPORTED",
      wrongInput
        ? `init() needs the bytes of tensorheap/tensorheap.wasm, or that file compiled: ${String(cause)}`
        : `could not start the WebAssembly module: ${String(cause)}. Where inlined bytes may not be compiled, use tensorheap/slim`,
      { cause },
    );
  }
  started = true;
}

/** Must precede the first use of anything from `#glue`. */
export function ensureStarted(): void {
  if (started) return;
  if (fallback === undefined) {
    throw new TensorHeapError(
      "UNSUPPORTED",
      "tensorheap/slim has no module yet: call init() with the bytes of tensorheap/tensorheap.wasm first",
    );
  }
  init(fallback());
}
