// A mapped tensor, as the contents of one of jax-js's buffers.
import type { DType } from "../../base/dtypes.js";
import { canReadSync, readRange, readRangeSync } from "../../pool/mapped.js";
import type { MappedTensor } from "../../pool/mapped.js";
import type { MappedPin } from "../../pool/mapped-pin.js";
import { waitFor, type Work } from "./work.js";

/** Reads that wait at the same time. Each may hold a buffer of the browser's. */
const CONCURRENT_READS = 16;

/** Bytes of a weight, and where they go. */
export interface Part {
  target: Uint8Array;
  offsetBytes: number;
}

export interface Weight {
  readonly tensor: MappedTensor<DType>;
  /** Called when the buffer is released. */
  readonly onRelease?: () => void;
}

export function* pinned({ tensor }: Weight): Work<MappedPin<DType>> {
  if (tensor.resident || canReadSync(tensor)) return tensor.pin();
  return yield* waitFor(() => tensor.load());
}

/** Reads from the file, and takes no room in the pool. No target may be in the pool's memory. */
export function* readParts({ tensor }: Weight, parts: Part[]): Work {
  if (canReadSync(tensor)) {
    for (const { target, offsetBytes } of parts) readRangeSync(tensor, target, offsetBytes);
    return;
  }
  for (let first = 0; first < parts.length; first += CONCURRENT_READS) {
    const some = parts.slice(first, first + CONCURRENT_READS);
    yield () => Promise.all(some.map((part) => readRange(tensor, part.target, part.offsetBytes)));
  }
}
