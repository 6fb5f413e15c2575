export type { DataOf, DType, Shape, TypedArray } from "./dtypes.js";
export { TensorHeapError, type ErrorCode } from "./errors.js";
export * from "./plan/index.js";
