import { createPool, init, plan, TensorHeapError } from "tensorheap/slim";
import { exercise } from "./exercise.js";

async function start() {
  const url = new URL("tensorheap/tensorheap.wasm", import.meta.url);
  init(await WebAssembly.compileStreaming(fetch(url)));
}

start().then(
  () => postMessage(exercise({ createPool, plan, TensorHeapError })),
  (error) => postMessage(String(error)),
);
