// The lines that put the model on a pool.
import { attach, track } from "tensorheap/tfjs";
import { enlarge, loadModel, tf, toTensor, type Image } from "./esrgan.js";

export async function createUpscaler(maxBytes: number) {
  await tf.setBackend("wasm");
  const pool = attach(tf, { maxBytes });
  const model = await loadModel(); // outside track, so no request owns the weights

  const upscale = (source: () => Promise<Image>) =>
    pool.run(async (session) => {
      const image = await source();
      const output = track(session, () => enlarge(model, toTensor(image)));
      return await output.data();
    }); // every tensor of this request is disposed here, and no other

  return { pool, model, upscale };
}
