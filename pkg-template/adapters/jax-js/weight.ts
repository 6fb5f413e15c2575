// A mapped tensor, as the contents of one of jax-js's buffers.
import type { DType } from "../../base/dtypes.js";
import { canReadSync, prefersAsync, readRange, readRangeSync } from "../../pool/mapped.js";
import type { MappedTensor } from "../../pool/mapped.js";
import type { MappedPin } from "../../pool/mapped-pin.js";
import { waitFor, type Wait, type Work } from "./work.js";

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

/** Waiting costs a flush its turn, so it reads synchronously wherever that is as good. */
function* reading<T>({ tensor }: Weight, { now, later }: Required<Wait<T>>): Work<T> {
  if (!canReadSync(tensor)) return yield* waitFor({ later });
  return prefersAsync(tensor) ? yield* waitFor({ now, later }) : now();
}

export function* pinned(weight: Weight): Work<MappedPin<DType>> {
  const { tensor } = weight;
  if (tensor.resident) return tensor.pin();
  return yield* reading(weight, { now: () => tensor.pin(), later: () => tensor.load() });
}

/** Reads from the file, and takes no room in the pool. No target may be in the pool's memory. */
export function readParts(weight: Weight, parts: Part[]): Work {
  const { tensor } = weight;
  return reading(weight, {
    now() {
      for (const { target, offsetBytes } of parts) readRangeSync(tensor, target, offsetBytes);
    },
    async later() {
      for (let first = 0; first < parts.length; first += CONCURRENT_READS) {
        const some = parts.slice(first, first + CONCURRENT_READS);
        await Promise.all(some.map((part) => readRange(tensor, part.target, part.offsetBytes)));
      }
    },
  });
}
