// A mapped model, beside the same one from its bytes.
import { numpy as np } from "@jax-js/jax";
import { ONNXModel } from "@jax-js/onnx";
import { getPool, mapOnnx } from "tensorheap/jax-js";

const run = (model) => model.run({ ids: np.array(Int32Array.of(5, 4095, 5, 17)) }).y;

export async function reportMapped() {
  const pool = getPool();
  const whole = new ONNXModel(new Uint8Array(await (await fetch("/whole.onnx")).arrayBuffer()));
  const expected = (await run(whole).data()).join();
  whole.dispose();

  const model = new ONNXModel(await mapOnnx("/model.onnx"));
  const outputs = await Promise.all([run(model).data(), run(model).data()]);
  const { readBytes } = pool.stats();
  pool.trim();
  const evicts = pool.stats().mappedBytes === 0;
  let synchronously;
  try {
    synchronously = run(model).dataSync().join() === expected ? "right" : "wrong";
  } catch (error) {
    synchronously = error.code ?? String(error);
  }
  outputs.push(await run(model).data());
  model.dispose();
  return {
    isRight: outputs.every((output) => output.join() === expected),
    readsRows: readBytes > 2 << 20 && readBytes < 3 << 20,
    evicts,
    synchronously,
    leftBytes: pool.stats().liveBytes + pool.stats().mappedBytes,
  };
}
