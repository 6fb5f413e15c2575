// What the adapter knows of ONNX's tensors, as @jax-js/onnx parses and uses them.
import type { DType } from "../../base/dtypes.js";

export interface TensorProto {
  readonly name: string;
  readonly dataType: number;
  readonly dims: bigint[];
  readonly externalData: { key: string; value: string }[];
  rawData: Uint8Array;
}

export interface ModelProto {
  readonly graph: {
    readonly initializer: TensorProto[];
    readonly node: { attribute: { t?: TensorProto }[] }[];
  };
}

/** By their numbers in ONNX, the types whose bytes jax-js takes as they are. */
const PLAIN_TYPES = new Map<number, [DType, elementBytes: number]>([
  [1, ["float32", 4]],
  [6, ["int32", 4]],
  [11, ["float64", 8]],
  [12, ["uint32", 4]],
]);

/** int64, bool, float16 and uint64: the other types that @jax-js/onnx takes. */
export const CONVERTED_TYPES = new Set([7, 9, 10, 13]);

/** jax-js may fold a smaller tensor into its kernels, which takes its values. */
export const MIN_WEIGHT_ELEMENTS = 128;

export const elementCount = (shape: readonly number[]): number => shape.reduce((a, b) => a * b, 1);

export interface Layout {
  dtype: DType;
  shape: readonly number[];
  byteLength: number;
}

/** Says how a tensor lies in memory, if jax-js would give it a buffer that holds just its bytes. */
export function plainLayout(dataType: number, shape: readonly number[]): Layout | undefined {
  const [type, count] = [PLAIN_TYPES.get(dataType), elementCount(shape)];
  if (!type || count < MIN_WEIGHT_ELEMENTS) return undefined;
  return { dtype: type[0], shape, byteLength: count * type[1] };
}

/** The initializers, and the values of `Constant` and its like. */
export const tensorsOf = ({ graph }: ModelProto): TensorProto[] => [
  ...graph.initializer,
  ...graph.node.flatMap(({ attribute }) => attribute.flatMap(({ t }) => t ?? [])),
];
