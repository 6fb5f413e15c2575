/**
 * Puts the wasm backend of jax-js on a pool, and runs models on weights that stay in their files.
 * Turn it on with `tensorheap/jax-js/register` in Node, or `tensorheap/jax-js/plugin` in a bundler.
 * @module
 */
import "./bridge.js";

export { fromMapped } from "./arrays.js";
export { configure, getPool, type JaxPoolOptions } from "./backend.js";
export { mapOnnx } from "./map-onnx.js";
export { keep, track, type JaxArray } from "./tracking.js";
