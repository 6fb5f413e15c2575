import { checkedBytes, checkedFields } from "../base/arguments.js";
import { bufferReaching, isMemory } from "../base/memories.js";
import {
  arrayLengthOf,
  byteLengthOf,
  checkedShape,
  elementCount,
  elementType,
  type DataOf,
  type DType,
  type Shape,
} from "../base/dtypes.js";
import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";

/** All that another thread needs to find a tensor in a shared memory. */
export interface TensorRef<D extends DType = DType> {
  readonly ptr: number;
  readonly dtype: D;
  readonly shape: Shape;
}

/**
 * A typed array over a tensor that another thread rented, even if that thread has only just grown
 * the memory. It needs no pool. The renter must keep the tensor alive, or pinned, meanwhile.
 */
export function viewOf<D extends DType>(
  memory: WebAssembly.Memory,
  tensor: TensorRef<D>,
): DataOf[D] {
  if (!isMemory(memory))
    throw invalid(`memory must be a WebAssembly.Memory; got ${describe(memory)}`);
  const { ptr, dtype, shape } = checkedFields(tensor, "the tensor");
  const [start, type, length] = [
    checkedBytes(ptr, "ptr"),
    elementType(dtype),
    elementCount(checkedShape(shape)),
  ];
  if (start % type.bytes !== 0) throw invalid(`ptr, ${start}, is not aligned for ${type.dtype}`);
  const end = start + byteLengthOf(type, length);
  const buffer = bufferReaching(memory, end);
  if (end > buffer.byteLength) {
    throw invalid(`the tensor would end at byte ${end} of a memory of ${buffer.byteLength} bytes`);
  }
  return new type.View(buffer, start, arrayLengthOf(type, length)) as DataOf[D];
}
