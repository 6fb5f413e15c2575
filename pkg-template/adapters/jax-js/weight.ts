// A mapped tensor, as the contents of one of jax-js's buffers.
import type { DType } from "../../base/dtypes.js";
import { canReadSync, prefersAsync, readRange, readRangeSync } from "../../pool/mapped.js";
import type { MappedTensor } from "../../pool/mapped.js";
import type { MappedPin } from "../../pool/mapped-pin.js";
import { waitFor, type Wait, type Work } from "./work.js";

/** Reads that wait at the same time. Each may hold a buffer of the browser's. */
const CONCURRENT_READS = 16;
/** Each read of a `Blob` is a message to another process, which costs about as much as 1 MiB of it. */
const FEW_READS = 64;
const WINDOW_BYTES = 2 * 2 ** 20;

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
    later: () =>
      prefersAsync(tensor) && parts.length > FEW_READS
        ? readInWindows(tensor, parts)
        : readEach(tensor, parts),
  });
}

async function readEach(tensor: MappedTensor<DType>, parts: Part[]): Promise<void> {
  for (let first = 0; first < parts.length; first += CONCURRENT_READS) {
    const some = parts.slice(first, first + CONCURRENT_READS);
    await Promise.all(some.map((part) => readRange(tensor, part.target, part.offsetBytes)));
  }
}

/** Reads parts that lie close together at once, with the bytes between them. */
async function readInWindows(tensor: MappedTensor<DType>, parts: Part[]): Promise<void> {
  const endOf = ({ target, offsetBytes }: Part) => offsetBytes + target.length;
  const windows: Part[][] = [];
  for (const part of parts.toSorted((a, b) => a.offsetBytes - b.offsetBytes)) {
    const last = windows.at(-1);
    if (last && endOf(part) - last[0].offsetBytes <= WINDOW_BYTES) last.push(part);
    else windows.push([part]);
  }
  const buffer = new Uint8Array(WINDOW_BYTES);
  for (const window of windows) {
    const start = window[0].offsetBytes;
    const end = window.reduce((end, part) => Math.max(end, endOf(part)), 0);
    if (end - start > WINDOW_BYTES) {
      await readEach(tensor, window);
      continue;
    }
    await readRange(tensor, buffer.subarray(0, end - start), start);
    for (const part of window) {
      part.target.set(buffer.subarray(part.offsetBytes - start, endOf(part) - start));
    }
  }
}
