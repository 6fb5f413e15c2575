/** `tensorheap/onnxruntime`: onnxruntime-web with half the memory, a budget, and a real release. */
export { openModel, openModels } from "./model.js";
export { createSession } from "./session.js";
export type {
  Feed,
  KeptTensor,
  LoadOptions,
  Model,
  ModelOptions,
  ModelSource,
  ModelStats,
  ModelTensor,
  Ort,
  ValueMetadata,
} from "./types.js";
