import { invalid } from "./errors.js";
import { describe } from "./text.js";

/**
 * The typed array of each element type. Floats of 16 bits or fewer are their bits, in every engine.
 * 4-bit elements are two to a byte, the first in the low half, as in ONNX, and 6-bit ones four to
 * three bytes. A complex number is two entries: its real part, and then its imaginary part.
 * Rows are not padded, so a 4-bit shape of `[3, 3]` takes 5 bytes.
 */
export interface DataOf {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  int8: Int8Array;
  uint8: Uint8Array;
  int16: Int16Array;
  uint16: Uint16Array;
  int32: Int32Array;
  uint32: Uint32Array;
  int64: BigInt64Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
  int4: Uint8Array;
  uint4: Uint8Array;
  float8e4m3fn: Uint8Array;
  float8e5m2: Uint8Array;
  float8e4m3fnuz: Uint8Array;
  float8e5m2fnuz: Uint8Array;
  float8e8m0: Uint8Array;
  float6e2m3: Uint8Array;
  float6e3m2: Uint8Array;
  float4e2m1: Uint8Array;
  complex64: Float32Array;
}

/** An element type, by ONNX Runtime's name. */
export type DType = keyof DataOf;
/** At most 64 dimensions, each of which may be 0. `[]` is a scalar. */
export type Shape = readonly number[];
export type TypedArray = DataOf[DType];

export interface ElementType {
  readonly dtype: DType;
  /** The size of one entry of its typed array, and so its alignment. See `byteLengthOf`. */
  readonly bytes: number;
  /** The size of one element. */
  readonly bits: number;
  /** Whether each element is one entry. */
  readonly isPlain: boolean;
  /** Tells it from the other types in a hash. */
  readonly index: number;
  readonly View: new (buffer: ArrayBufferLike, byteOffset: number, length: number) => TypedArray;
}

export const MAX_RANK = 64;

const VIEWS = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  int4: Uint8Array,
  uint4: Uint8Array,
  float8e4m3fn: Uint8Array,
  float8e5m2: Uint8Array,
  float8e4m3fnuz: Uint8Array,
  float8e5m2fnuz: Uint8Array,
  float8e8m0: Uint8Array,
  float6e2m3: Uint8Array,
  float6e3m2: Uint8Array,
  float4e2m1: Uint8Array,
  complex64: Float32Array,
};

/** Of the types whose elements are not one entry each. */
const BITS: Partial<Record<string, number>> = {
  int4: 4,
  uint4: 4,
  float4e2m1: 4,
  float6e2m3: 6,
  float6e3m2: 6,
  complex64: 64,
};

const TYPES = new Map<unknown, ElementType>(
  Object.entries(VIEWS).map(([dtype, View], index) => [
    dtype,
    {
      dtype: dtype as DType,
      bytes: View.BYTES_PER_ELEMENT,
      bits: BITS[dtype] ?? 8 * View.BYTES_PER_ELEMENT,
      isPlain: BITS[dtype] === undefined,
      View,
      index,
    },
  ]),
);

const [FLOAT32, UINT8] = [TYPES.get("float32"), TYPES.get("uint8")] as [ElementType, ElementType];
let recent = FLOAT32;

export function elementType(dtype: unknown): ElementType {
  // A look-up costs a tenth of a rental, and these comparisons next to nothing.
  if (dtype === "float32") return FLOAT32;
  if (dtype === "uint8") return UINT8;
  return dtype === recent.dtype ? recent : (recent = lookUp(dtype));
}

function lookUp(dtype: unknown): ElementType {
  const type = TYPES.get(dtype);
  if (type !== undefined) return type;
  throw invalid(`dtype must be one of ${[...TYPES.keys()].join(", ")}; got ${describe(dtype)}`);
}

/** Checks a shape and copies it. Each dimension is read once, so a getter cannot change it later. */
export function checkedShape(shape: unknown): number[] {
  if (!Array.isArray(shape)) throw invalid(`shape must be an array; got ${describe(shape)}`);
  const rank = shape.length;
  if (rank > MAX_RANK) throw invalid(`shape has ${rank} dimensions; the limit is ${MAX_RANK}`);
  const copy = new Array<number>(rank);
  for (let axis = 0; axis < rank; axis++) {
    const size: unknown = shape[axis];
    if (!Number.isInteger(size) || (size as number) < 0) {
      throw invalid(`shape[${axis}] must be a whole number, 0 or more; got ${describe(size)}`);
    }
    copy[axis] = size as number;
  }
  return copy;
}

/**
 * The length of a well-formed vector below 2^32, or -1 for any other shape. A vector needs no copy
 * of its shape, and that copy is a fifth of a rental's time.
 */
export function vectorLength(shape: unknown): number {
  if (!Array.isArray(shape) || shape.length !== 1) return -1;
  const length: unknown = shape[0];
  return typeof length === "number" && length >>> 0 === length ? length : -1;
}

/** The number of elements. Past 2^53 it is inexact, and too large for any pool. */
export function elementCount(shape: Shape): number {
  let count = 1;
  for (let axis = 0; axis < shape.length; axis++) count *= shape[axis] as number;
  // An overflow to Infinity times a zero dimension is NaN; the tensor is empty.
  return count > 0 ? count : 0;
}

/** The typed array's length for `length` elements. An odd 4-bit one leaves half a byte unused. */
export function arrayLengthOf(type: ElementType, length: number): number {
  return type.isPlain ? length : Math.ceil((length * type.bits) / (8 * type.bytes));
}

export function byteLengthOf(type: ElementType, length: number): number {
  return arrayLengthOf(type, length) * type.bytes;
}

/** The number of elements in `bytes`. It is fractional if they hold no whole number. */
export function lengthIn(type: ElementType, bytes: number): number {
  return (8 * bytes) / type.bits;
}
