/** The one kind of open file: stretches of stored parts, joined. */
import { checkedBytes } from "../base/arguments.js";
import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";
import { readFailed } from "./source.js";
import type { Part } from "./storage/part.js";
import type { ModelFile } from "./types.js";

export type { ModelFile };

/** The most that is in transit at once, beside the target. */
export const CHUNK_BYTES = 2 ** 20;

/** The bytes of a file from `startBytes` up to `endBytes`. */
export interface Range {
  readonly startBytes: number;
  readonly endBytes: number;
}

/** A range whose bytes are the first ones of `part`. */
export interface Extent extends Range {
  readonly part: Part;
}

export interface OpenFile extends ModelFile {
  /** In order. They leave gaps where only some ranges of a download were asked for. */
  readonly extents: readonly Extent[];
  /** Whether `readSync` takes far more memory than `read`, and is only a last resort. */
  readonly prefersAsync: boolean;
}

export function isFile(value: unknown): value is ModelFile {
  const { sizeBytes, read } = Object(value) as Partial<ModelFile>;
  return typeof sizeBytes === "number" && typeof read === "function";
}

/** The caller's file, which stays the caller's to close. */
export function borrowedFile(file: ModelFile): OpenFile {
  return wholeFile(file.name ?? "the file", {
    sizeBytes: file.sizeBytes,
    read: (target, offset) => file.read(target, offset),
    readSync: file.readSync?.bind(file),
    prefersAsync: !readsFastInSync(file),
    close() {},
  });
}

export function readsFastInSync(file: ModelFile): boolean {
  return file.readSync !== undefined && !(file as Partial<OpenFile>).prefersAsync;
}

/** The index of the first of the ordered `ranges` that ends after `offsetBytes`. */
export function indexFrom(ranges: readonly Range[], offsetBytes: number): number {
  let [low, high] = [0, ranges.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (ranges[middle].endBytes > offsetBytes) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Closes the files that the app has dropped. */
const dropped = new FinalizationRegistry<() => Promise<void>>((close) => void close());

function closing(extents: readonly Extent[], afterwards: () => unknown): () => Promise<void> {
  let closed: Promise<void> | undefined;
  const close = async () => {
    await Promise.allSettled(extents.map(async ({ part }) => part.close()));
    await afterwards();
  };
  return () => (closed ??= close());
}

/** Takes over the extents' parts, and calls `afterClose` once it has closed them. */
export function joinedFile(
  name: string,
  sizeBytes: number,
  extents: readonly Extent[],
  afterClose: () => unknown = () => {},
): OpenFile {
  const state = { isOpen: true };
  const close = closing(extents, afterClose);
  dropped.register(state, close, state);

  function checkOpen(): void {
    if (!state.isOpen) throw readFailed(name, "it was closed");
  }

  /** The reads of parts that make up one read of the file. */
  function readsFor(target: Uint8Array, offset: number): [Part, Uint8Array, number][] {
    if (Object.prototype.toString.call(target) !== "[object Uint8Array]") {
      throw invalid(`target must be a Uint8Array; got ${describe(target)}`);
    }
    const end = checkedBytes(offset, "offset") + target.length;
    checkOpen();
    if (end > sizeBytes) {
      throw readFailed(name, `it has ${sizeBytes} bytes, and the read ends at byte ${end}`);
    }
    const reads: [Part, Uint8Array, number][] = [];
    for (let at = offset, index = indexFrom(extents, at); at < end; index++) {
      const extent = extents[index] as Extent | undefined;
      if (!extent || extent.startBytes > at) throw readFailed(name, `byte ${at} is not stored`);
      const next = Math.min(end, extent.endBytes);
      reads.push([
        extent.part,
        target.subarray(at - offset, next - offset),
        at - extent.startBytes,
      ]);
      at = next;
    }
    return reads;
  }

  function readSync(target: Uint8Array, offset: number): void {
    try {
      for (const [part, bytes, at] of readsFor(target, offset)) part.readSync!(bytes, at);
    } catch (cause) {
      throw readFailed(name, cause);
    }
  }

  return {
    name,
    sizeBytes,
    extents,
    prefersAsync: extents.some(({ part }) => part.prefersAsync),
    readSync: extents.every(({ part }) => part.readSync) ? readSync : undefined,
    async read(target, offset) {
      try {
        for (const [part, bytes, at] of readsFor(target, offset)) {
          checkOpen();
          await part.read(bytes, at);
        }
      } catch (cause) {
        throw readFailed(name, cause);
      }
    },
    close() {
      state.isOpen = false;
      dropped.unregister(state);
      return close();
    },
  };
}

/** A file that is all of one part. */
export function wholeFile(name: string, part: Part): OpenFile {
  return joinedFile(name, part.sizeBytes, [{ startBytes: 0, endBytes: part.sizeBytes, part }]);
}

export async function readRange(
  file: ModelFile,
  offsetBytes: number,
  lengthBytes: number,
): Promise<Uint8Array<ArrayBuffer>> {
  const bytes = new Uint8Array(lengthBytes);
  await file.read(bytes, offsetBytes);
  return bytes;
}
