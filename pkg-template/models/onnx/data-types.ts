/** onnxruntime-web's names for `TensorProto.DataType`, and the arrays that it takes for each. */

type ArrayType = {
  new (buffer: ArrayBuffer, byteOffset: number, length: number): ArrayBufferView;
  readonly BYTES_PER_ELEMENT: number;
};

export const DATA_TYPES: Readonly<Record<number, readonly [name: string, array?: ArrayType]>> = {
  1: ["float32", Float32Array],
  2: ["uint8", Uint8Array],
  3: ["int8", Int8Array],
  4: ["uint16", Uint16Array],
  5: ["int16", Int16Array],
  6: ["int32", Int32Array],
  7: ["int64", BigInt64Array],
  8: ["string"],
  9: ["bool", Uint8Array],
  10: ["float16", Uint16Array],
  11: ["float64", Float64Array],
  12: ["uint32", Uint32Array],
  13: ["uint64", BigUint64Array],
  21: ["uint4", Uint8Array],
  22: ["int4", Uint8Array],
};
