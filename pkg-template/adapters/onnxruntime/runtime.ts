/** What the loader uses of onnxruntime-web. */
import { DATA_TYPES } from "../../models/onnx/data-types.js";
import type { ModelTensor, ValueMetadata } from "./types.js";

export type Tensors = Record<string, ModelTensor>;

export interface Session {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly ValueMetadata[];
  readonly outputMetadata: readonly ValueMetadata[];
  /** After the feeds come ORT's `fetches` and options. */
  run(feeds: Tensors, ...rest: unknown[]): Promise<Tensors>;
  release(): Promise<void>;
}

export interface Runtime {
  readonly InferenceSession: { create(model: Uint8Array, options?: object): Promise<Session> };
  readonly Tensor: new (type: string, data: unknown, dims: readonly number[]) => ModelTensor;
  readonly env?: { readonly wasm?: { readonly proxy?: boolean } };
}

/** A tensor over `bytes`, whose type is numbered as in ONNX. */
export function tensorOver(
  ort: Runtime,
  dataType: number,
  bytes: Uint8Array<ArrayBuffer>,
  dims: readonly number[],
): ModelTensor {
  const [type, Elements = Uint8Array] = DATA_TYPES[dataType];
  const length = bytes.length / Elements.BYTES_PER_ELEMENT;
  return new ort.Tensor(type, new Elements(bytes.buffer, bytes.byteOffset, length), dims);
}
