import { Kind } from "#glue";
import { checkedFields, checkedWishes, RENT_OPTIONS, type RentOptions } from "../base/arguments.js";
import type { Owner } from "../bridge/core.js";
import { rent } from "../bridge/rentals.js";
import {
  byteLengthOf,
  checkedShape,
  elementCount,
  elementType,
  lengthIn,
  type DType,
  type TypedArray,
} from "../base/dtypes.js";
import { invalid } from "../base/errors.js";
import { isBuffer } from "../io/data.js";
import { describe } from "../base/text.js";
import { Tensor } from "./tensor.js";
import { Whole } from "./counted.js";

/** The dtype that each kind of typed array gives. */
export interface DTypeByArrayName {
  Float16Array: "float16";
  Float32Array: "float32";
  Float64Array: "float64";
  Int8Array: "int8";
  Uint8Array: "uint8";
  Uint8ClampedArray: "uint8";
  Int16Array: "int16";
  Uint16Array: "uint16";
  Int32Array: "int32";
  Uint32Array: "uint32";
  BigInt64Array: "int64";
  BigUint64Array: "uint64";
}

/** The dtype of a copy that names none. */
export type DTypeOf<S> = S extends Source
  ? DTypeByArrayName[S[typeof Symbol.toStringTag]]
  : "uint8";

/** Any typed array. */
export interface Source extends ArrayBufferView {
  readonly [Symbol.toStringTag]: keyof DTypeByArrayName;
}

export interface FromOptions<D extends DType = DType> extends RentOptions {
  /** Takes the source's bytes as this type. No value is converted. */
  dtype: D;
}

const FROM_OPTIONS = [...RENT_OPTIONS, "dtype"];

const TYPED_ARRAY = Object.getPrototypeOf(Uint8Array.prototype) as TypedArray;

/** Reads a property as the engine defines it, whatever a subclass or another realm says. */
function builtIn<Key extends keyof TypedArray>(source: unknown, key: Key): TypedArray[Key] {
  return Reflect.get(TYPED_ARRAY, key, source);
}

function bytesIn(source: unknown, isTypedArray: boolean): Uint8Array {
  try {
    return isTypedArray
      ? new Uint8Array(
          builtIn(source, "buffer"),
          builtIn(source, "byteOffset"),
          builtIn(source, "byteLength"),
        )
      : new Uint8Array(source as ArrayBuffer);
  } catch {
    throw invalid("the source is detached, as after its memory grew; read `data` again");
  }
}

/** @internal */
export function rentCopy(
  owner: Owner,
  source: unknown,
  shape: unknown,
  options: unknown,
  site: string | undefined,
): Tensor {
  const arrayName = builtIn(source, Symbol.toStringTag) as string | undefined;
  if (arrayName === undefined && !isBuffer(source)) {
    throw invalid(`from() needs a typed array or an ArrayBuffer; got ${describe(source)}`);
  }
  const ownDType = arrayName?.replace(/Big|Clamped|Array/g, "").toLowerCase() ?? "uint8";
  if (typeof shape === "object" && shape !== null && !Array.isArray(shape)) {
    throw invalid("shape must be an array. Options come third: from(source, undefined, options)");
  }
  const given = shape === undefined ? undefined : checkedShape(shape);
  const wishes = checkedWishes(options, FROM_OPTIONS);
  const { dtype = ownDType } = checkedFields(options, "options");
  const type = elementType(dtype);
  owner.checkOpen();

  let sourceBytes = bytesIn(source, arrayName !== undefined);
  const { length: bytes, byteOffset: sourceOffset } = sourceBytes;
  const dims = given ?? [lengthIn(type, bytes)];
  const length = elementCount(dims);
  if (!Number.isInteger(length) || byteLengthOf(type, length) !== bytes) {
    const wanted = given
      ? `${type.dtype} of shape [${dims.join(", ")}]`
      : `whole ${type.dtype} elements`;
    throw invalid(
      `the source has ${bytes} bytes, or ${lengthIn(type, bytes)} elements, which do not make ${wanted}`,
    );
  }
  const { core } = owner;
  const isOurs = sourceBytes.buffer === core.host.memory.buffer;
  // The rental may slide the source away, and no typed array can follow it.
  if (isOurs && core.compacts) sourceBytes = sourceBytes.slice();
  const lease = rent(owner, Kind.Tensor, bytes, wishes, site);
  const tensor = new Tensor(new Whole(lease), type, dims, length);
  if (isOurs && !core.compacts) core.host.copy(sourceOffset, bytes, tensor.ptr);
  else core.host.bytes(tensor.ptr, bytes).set(sourceBytes);
  return tensor;
}
