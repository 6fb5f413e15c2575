// jax-js arrays whose contents the adapter supplies.
import type { DType } from "../../base/dtypes.js";
import { invalid, TensorHeapError } from "../../base/errors.js";
import { describe, quote } from "../../base/text.js";
import { MappedTensor, ownerOfMapped } from "../../pool/mapped.js";
import { ownerOf } from "../../pool/owners.js";
import { getPool } from "./backend.js";
import type { LateBuffer } from "./buffer.js";
import type { JaxArray } from "./tracking.js";

/** What the adapter uses of jax-js's `numpy`. */
export interface Numpy<Array = JaxArray> {
  zeros(shape: number[], options: never): Array;
}

/** `patch.ts` adds `giveBuffer`. */
interface PatchedArray extends JaxArray {
  readonly device: string;
  giveBuffer?(bytes: number): LateBuffer;
}

/** Those whose bytes jax-js's kernels read as a file has them. jax-js has the same names for them. */
const DTYPES: DType[] = ["float32", "float64", "int32", "uint32"];

/**
 * An array with a buffer that has no contents yet, or nothing if the default device is another.
 * @internal
 */
export function blankArray<Array>(
  np: Numpy<Array>,
  { dtype, shape, byteLength }: { dtype: DType; shape: readonly number[]; byteLength: number },
): [Array, LateBuffer] | undefined {
  const array = np.zeros([...shape], { dtype } as never) as Array & PatchedArray;
  if (array.device === "wasm" && array.giveBuffer) return [array, array.giveBuffer(byteLength)];
  array.dispose();
  return undefined;
}

/** @internal */
export function mappedArray<Array>(
  np: Numpy<Array>,
  tensor: MappedTensor<DType>,
  onRelease?: () => void,
): Array {
  const made = blankArray(np, tensor);
  if (!made) {
    const message = "mapped weights need jax-js's default device to be wasm, and on the pool";
    throw new TensorHeapError("UNSUPPORTED", message);
  }
  const [array, buffer] = made;
  if (buffer.bytes > 0) buffer.weight = { tensor, onRelease };
  return array;
}

/**
 * A jax-js array whose bytes stay in their file. They are read when a kernel needs them, and are
 * evicted when the pool has no room. A kernel that only gathers rows reads only those rows.
 *
 * Disposing of the array leaves the tensor to its session. Once the tensor is released, reading
 * what depends on the array fails with `USE_AFTER_RELEASE`.
 *
 * @param np - jax-js's `numpy`.
 * @param tensor - From `mapSafetensors` or `session.map`, in a session of {@link getPool}. Its dtype
 * is `float32`, `float64`, `int32` or `uint32`.
 */
export function fromMapped<Array>(np: Numpy<Array>, tensor: MappedTensor<DType>): Array {
  if (typeof np?.zeros !== "function") {
    throw invalid(`fromMapped() needs jax-js's numpy first, not ${describe(np)}`);
  }
  if (!(tensor instanceof MappedTensor)) {
    throw invalid(`fromMapped() needs a mapped tensor, not ${describe(tensor)}`);
  }
  const name = tensor.label === undefined ? "the tensor" : quote(tensor.label);
  if (ownerOfMapped(tensor).core !== ownerOf(getPool().root).core) {
    throw invalid(`${name} belongs to another pool: map it in a session of getPool()`);
  }
  if (tensor.released) throw new TensorHeapError("USE_AFTER_RELEASE", `${name} is released`);
  if (!DTYPES.includes(tensor.dtype)) {
    const message = `${name} is ${tensor.dtype}, and jax-js computes only on ${DTYPES.join(", ")}`;
    throw new TensorHeapError("UNSUPPORTED", message);
  }
  return mappedArray(np, tensor);
}
