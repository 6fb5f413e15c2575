/**
 * A model's worker, on the onnxruntime-web that the app's bundler finds. The import is static since
 * Vite's workers cannot load chunks, and this is a file apart since a plain page cannot resolve it.
 */
// eslint-disable-next-line @typescript-eslint/ban-ts-comment
// @ts-ignore: an optional peer, whose types only some of our builds see.
import * as ort from "onnxruntime-web/wasm";
import { serve, type Runtime } from "./serve.js";

serve(async () => ort as unknown as Runtime);
