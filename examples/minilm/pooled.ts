import { getPool, track } from "tensorheap/jax-js";
import type { MiniLM } from "./minilm.js";

export { configure, mapOnnx } from "tensorheap/jax-js";

/** Runs one request in a session, which disposes its arrays even if it fails half-way. */
export function embedInSession(model: MiniLM, rows: number[][]): Promise<Float32Array> {
  return getPool().run(async (session) => {
    const vectors = track(session, () => model.forward(rows));
    return (await vectors.data()) as Float32Array;
  });
}
