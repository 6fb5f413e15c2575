// Compiled as .mts and as .cts. Each expected error shows that a type has not decayed to `any`.
import { createPool, plan, TensorHeapError, type Pool } from "tensorheap";
import { getPool } from "tensorheap/jax-js";
import { tensorheapJax } from "tensorheap/jax-js/plugin";
import { createPool as createSlimPool, init } from "tensorheap/slim";
import { attach, track, type Tfjs } from "tensorheap/tfjs";

export async function use(tf: Tfjs, error: unknown): Promise<unknown[]> {
  init(new Uint8Array());
  const pools: Pool[] = [createPool(), createSlimPool(), getPool(), attach(tf, { maxBytes: 1 })];
  const floats: Float32Array = await pools[0]!.run(async (session) =>
    track(session, () => session.empty("float32", [2]).copy()),
  );
  const ids: BigInt64Array = createPool().root.zeros("int64", [2]).data;
  const bytes: number = plan([{ lower: 0, upper: 1, size: 1 }]).size;

  // @ts-expect-error: there is no such dtype
  createPool().root.empty("float128", [1]);
  // @ts-expect-error: the elements are of another type
  const wrong: Int32Array = createPool().root.empty("float32", [1]).data;
  // @ts-expect-error: the size is required
  attach(tf, {});
  // @ts-expect-error: there is no such code
  const isOther = error instanceof TensorHeapError && error.code === "OTHER";
  return [floats, ids, bytes, wrong, isOther, tensorheapJax().name];
}
