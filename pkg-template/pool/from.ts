import { checkedWishes } from "../core/arguments.js";
import type { Owner } from "../core/core.js";
import { rent, TENSOR } from "../core/rentals.js";
import type { Entry } from "../core/sites.js";
import { checkedShape, elementCount, elementType, type DType, type TypedArray } from "../dtypes.js";
import { invalid } from "../errors.js";
import { describe } from "../text.js";
import { Tensor } from "./tensor.js";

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

/** Any typed array. */
export interface Source extends ArrayBufferView {
  readonly [Symbol.toStringTag]: keyof DTypeByArrayName;
}

const TYPED_ARRAY = Object.getPrototypeOf(Uint8Array.prototype) as TypedArray;

/** Reads a property as the engine defines it, whatever a subclass or another realm says. */
function builtIn<Key extends keyof TypedArray>(source: unknown, key: Key): TypedArray[Key] {
  return Reflect.get(TYPED_ARRAY, key, source);
}

/** @internal */
export function rentCopy(
  owner: Owner,
  source: unknown,
  shape: unknown,
  options: unknown,
  entry: Entry,
): Tensor {
  const arrayName = builtIn(source, Symbol.toStringTag) as string | undefined;
  if (arrayName === undefined) throw invalid(`from() needs a typed array; got ${describe(source)}`);
  const type = elementType(arrayName.replace(/Big|Clamped|Array/g, "").toLowerCase() as DType);
  const given = shape === undefined ? undefined : checkedShape(shape);
  const wishes = checkedWishes(options);
  owner.checkOpen();

  const [length, sourceOffset] = [builtIn(source, "length"), builtIn(source, "byteOffset")];
  const bytes = length * type.bytes;
  let sourceBytes: Uint8Array;
  try {
    sourceBytes = new Uint8Array(builtIn(source, "buffer"), sourceOffset, bytes);
  } catch {
    throw invalid("the typed array is detached, as after its memory grew; read `data` again");
  }
  const dims = given ?? [length];
  if (elementCount(dims) !== length) {
    throw invalid(`shape [${dims.join(", ")}] does not have the array's ${length} elements`);
  }
  const { core } = owner;
  const isOurs = sourceBytes.buffer === core.host.memory.buffer;
  // The rental may slide the source away, and no typed array can follow it.
  if (isOurs && core.compacts) sourceBytes = sourceBytes.slice();
  const tensor = new Tensor(rent(owner, TENSOR, bytes, wishes, entry), type, dims, length);
  if (isOurs && !core.compacts) core.host.copy(sourceOffset, bytes, tensor.ptr);
  else core.host.bytes(tensor.ptr, bytes).set(sourceBytes);
  return tensor;
}
