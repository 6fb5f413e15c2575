// Compiled as .mts and as .cts. Each expected error shows that a type has not decayed to `any`.
import { createPool, instantiate, plan, TensorHeapError, type Pool } from "tensorheap";
import { getPool } from "tensorheap/jax-js";
import { tensorheapJax } from "tensorheap/jax-js/plugin";
import { loadSafetensors } from "tensorheap/safetensors";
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

export async function load(bytes: ArrayBuffer): Promise<unknown[]> {
  const { pool, exports } = await instantiate<{ run(ptr: number): void }>(fetch("kernels.wasm"));
  const weights = await loadSafetensors(pool.root, "model.safetensors", {
    filter: (name) => !!name,
  });
  exports.run(weights.get("bias")!.ptr);
  const halves: Uint16Array = pool.root.from(bytes, [2], { dtype: "float16", label: "x" }).data;
  const plain: Uint8Array = pool.root.from(bytes).data;
  const floats: Float32Array = pool.root.from(new Float32Array(1), [1], { label: "x" }).data;
  const read: Int8Array = (await pool.root.empty("int8", [1]).readFrom(new Blob([]))).data;
  // @ts-expect-error: a number is no source
  await loadSafetensors(pool.root, 1);
  return [halves, plain, floats, read];
}
