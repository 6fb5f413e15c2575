/** Reading in order from what can be read at any place. */
import { CHUNK_BYTES, readsFastInSync, type OpenFile, type Range } from "./file.js";
import type { Feed } from "./source.js";
import { giveTurn } from "./storage/paths.js";

/** The most that is read in one go, without a turn for other work. */
const MAX_TAKE_BYTES = 4 * 2 ** 20;

export interface Puller {
  readonly sizeBytes: number | undefined;
  /** Up to `maxBytes` from `offsetBytes` on, which hold until the next call. None means the end. */
  pull(offsetBytes: number, maxBytes: number): Promise<Uint8Array>;
  willRead?(ranges: readonly Range[]): void;
}

export function pulledFeed(puller: Puller): Feed {
  let positionBytes = 0;
  let pulled: Uint8Array = new Uint8Array();
  return {
    get sizeBytes() {
      return puller.sizeBytes;
    },
    async ready(wantedBytes, isSkipped) {
      if (pulled.length > 0) return true;
      if (isSkipped && puller.sizeBytes !== undefined) return positionBytes < puller.sizeBytes;
      pulled = await puller.pull(positionBytes, wantedBytes);
      return pulled.length > 0;
    },
    take(maxBytes, target) {
      const count = Math.min(maxBytes, pulled.length || puller.sizeBytes! - positionBytes);
      target?.set(pulled.subarray(0, count));
      pulled = pulled.subarray(count);
      positionBytes += count;
      return count;
    },
    willRead: (ranges) => puller.willRead?.(ranges),
    close() {},
  };
}

/** Leaves the file open. Where it can, it reads straight into the target. */
export function fileFeed(file: OpenFile): Feed {
  const { sizeBytes } = file;
  if (!readsFastInSync(file)) {
    let chunk: Uint8Array | undefined;
    return pulledFeed({
      sizeBytes,
      async pull(offsetBytes, maxBytes) {
        chunk ??= new Uint8Array(Math.min(sizeBytes, CHUNK_BYTES));
        const bytes = chunk.subarray(0, Math.min(maxBytes, sizeBytes - offsetBytes));
        await file.read(bytes, offsetBytes);
        return bytes;
      },
    });
  }
  let positionBytes = 0;
  return {
    sizeBytes,
    ready: () => giveTurn().then(() => positionBytes < sizeBytes),
    take(maxBytes, target) {
      const count = Math.min(
        maxBytes,
        sizeBytes - positionBytes,
        target ? MAX_TAKE_BYTES : maxBytes,
      );
      if (target) file.readSync!(target.subarray(0, count), positionBytes);
      positionBytes += count;
      return count;
    },
    close() {},
  };
}
