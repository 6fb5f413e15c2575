// MiniLM in a page. It is built with the plugin and without.
import type { Pool } from "tensorheap";
import { withJaxMemory } from "../../examples/minilm/jax-memory.js";

const [{ MiniLM }, memory] = await withJaxMemory(() => import("../../examples/minilm/minilm.js"));

/** Loads the model, and returns a function that runs and times one request. */
export async function load(modelUrl: string, pooled: boolean) {
  if (memory.buffer instanceof ArrayBuffer) throw new Error("jax-js is not on its workers");
  const get = (file: string) => fetch(`${modelUrl}/${file}`);
  const model = new MiniLM({
    tokenizer: await (await get("tokenizer.json")).json(),
    tokenizerConfig: await (await get("tokenizer_config.json")).json(),
    onnx: new Uint8Array(await (await get("onnx/model.onnx")).arrayBuffer()),
  });
  const pool: Pool | undefined = pooled ? (await import("tensorheap/jax-js")).getPool() : undefined;
  return async (rows: number[][]) => {
    const start = performance.now();
    const vectors = await model.forward(rows).data();
    return {
      timeMs: performance.now() - start,
      bits: new Uint32Array(vectors.buffer).join(),
      memoryBytes: memory.buffer.byteLength,
      stats: pool?.stats(),
    };
  };
}
