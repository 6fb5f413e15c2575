/** `tensorheap/onnxruntime`: onnxruntime-web with half the memory, a budget, and a real release. */
export { openModel } from "./model.js";
export { createSession } from "./session.js";
export type {
  Feed,
  LoadOptions,
  Model,
  ModelOptions,
  ModelProgress,
  ModelSource,
  ModelStats,
  ModelTensor,
  Ort,
} from "./types.js";
