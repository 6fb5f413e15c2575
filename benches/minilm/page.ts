// MiniLM in a page. It is built with the plugin and without.
import { withJaxMemory } from "../../examples/minilm/jax-memory.js";

const REQUEST_COUNT = 5;

const [{ MiniLM }, memory] = await withJaxMemory(() => import("../../examples/minilm/minilm.js"));

/** Loads the model, and runs one request several times. The first also compiles the kernels. */
export async function run(
  modelUrl: string,
  pooled: boolean,
  maxBytes: number | null,
  rows: number[][],
) {
  if (!crossOriginIsolated) throw new Error("jax-js is not on its workers");
  const get = (file: string) => fetch(`${modelUrl}/${file}`);
  const adapter = pooled ? await import("tensorheap/jax-js") : undefined;
  if (maxBytes !== null) adapter?.configure({ maxBytes });
  const model = new MiniLM({
    tokenizer: await (await get("tokenizer.json")).json(),
    tokenizerConfig: await (await get("tokenizer_config.json")).json(),
    onnx: adapter
      ? await adapter.mapOnnx(`${modelUrl}/onnx/model.onnx`)
      : new Uint8Array(await (await get("onnx/model.onnx")).arrayBuffer()),
  });
  const [timesMs, bits] = [[] as number[], new Set<string>()];
  for (let count = 0; count < REQUEST_COUNT; count++) {
    const start = performance.now();
    const vectors = await model.forward(rows).data();
    timesMs.push(performance.now() - start);
    bits.add(new Uint32Array(vectors.buffer).join());
  }
  return {
    timeMs: Math.min(...timesMs),
    bits: [...bits].join(),
    memoryBytes: memory.buffer.byteLength,
  };
}
