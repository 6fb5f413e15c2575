// ESRGAN at twice the size, on the wasm backend. The weights are UpscalerJS's esrgan-slim (MIT).
// It knows nothing of tensorheap, and disposes no tensor of a request.
import { readFile } from "node:fs/promises";
import "@tensorflow/tfjs-backend-wasm";
import * as tf from "@tensorflow/tfjs-core";
import { loadLayersModel, type LayersModel } from "@tensorflow/tfjs-layers";
import { PNG } from "pngjs";

export { tf };

const PACKAGE = new URL("node_modules/@upscalerjs/esrgan-slim/", import.meta.url);

/** A photograph of 128 by 128 pixels. */
export const SAMPLE = new URL("assets/fixture.png", PACKAGE);

/** Four bytes a pixel: red, green, blue and alpha. */
export interface Image {
  width: number;
  height: number;
  data: Uint8Array;
}

export async function loadModel(): Promise<LayersModel> {
  const read = (name: string) => readFile(new URL(`models/x2/${name}`, PACKAGE));
  const { modelTopology, weightsManifest } = JSON.parse(String(await read("model.json")));
  const [{ paths, weights: weightSpecs }] = weightsManifest;
  const weightData = new Uint8Array(await read(paths[0])).buffer;
  return loadLayersModel(tf.io.fromMemory({ modelTopology, weightSpecs, weightData }));
}

export async function readImage(path: string | URL): Promise<Image> {
  return PNG.sync.read(await readFile(path));
}

/** The image, repeated or cut to another size. */
export function tiled(image: Image, width: number, height: number): Image {
  const data = new Uint8Array(width * height * 4).map((_, index) => {
    const [x, y] = [(index >> 2) % width, Math.floor((index >> 2) / width)];
    return image.data[((y % image.height) * image.width + (x % image.width)) * 4 + (index & 3)];
  });
  return { width, height, data };
}

/** A batch of one image, without its alpha. */
export function toTensor({ width, height, data }: Image): tf.Tensor {
  const rgba = tf.tensor4d(data, [1, height, width, 4], "int32");
  return tf.cast(tf.slice(rgba, 0, [1, height, width, 3]), "float32");
}

/** Red, green and blue at twice the width and height, from 0 to 255. */
export function enlarge(model: LayersModel, input: tf.Tensor): tf.Tensor {
  return tf.clipByValue(model.predict(input) as tf.Tensor, 0, 255);
}
