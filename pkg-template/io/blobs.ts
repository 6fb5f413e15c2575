/** A blob as a model's file. Each request to a browser's blobs costs milliseconds, so few are made. */
import { readFailed } from "./source.js";
import type { OpenFile } from "./open-file.js";
import { takingTurns } from "../base/turns.js";

/** Streams would be quicker still, but reads of them into a reused buffer stalled in Chromium 156. */
const SLICE_BYTES = 4 * 2 ** 20;

declare const FileReaderSync:
  (new () => { readAsArrayBuffer(blob: Blob): ArrayBuffer }) | undefined;

/** Serves reads that mostly move forward from one slice at a time. */
class Cursor {
  readonly #blob: Blob;
  #slice: ArrayBuffer & { transfer?(bytes: number): unknown } = new ArrayBuffer(0);
  #sliceStart = 0;

  constructor(blob: Blob) {
    this.#blob = blob;
  }

  async read(target: Uint8Array, offsetBytes: number): Promise<void> {
    for (let at = 0; at < target.length;) {
      const start = offsetBytes + at;
      if (start < this.#sliceStart || start >= this.#sliceStart + this.#slice.byteLength) {
        this.close();
        this.#slice = await this.#blob.slice(start, start + SLICE_BYTES).arrayBuffer();
        this.#sliceStart = start;
        if (this.#slice.byteLength === 0) throw new Error("it was cut off meanwhile");
      }
      const part = new Uint8Array(this.#slice, start - this.#sliceStart).subarray(
        0,
        target.length - at,
      );
      target.set(part, at);
      at += part.length;
    }
  }

  close(): void {
    // Left to the collector, slices pile up to a second copy of the weights.
    this.#slice.transfer?.(0);
    this.#slice = new ArrayBuffer(0);
  }
}

/** A page's one way to read a blob without waiting. It comes as text, a character for each byte. */
function bytesByRequest(blob: Blob): Uint8Array {
  // Without a byte in front, the first ones could be taken for a byte order mark.
  const url = URL.createObjectURL(new Blob(["-", blob]));
  try {
    const request = new XMLHttpRequest();
    request.open("GET", url, false);
    request.overrideMimeType("text/plain; charset=x-user-defined");
    request.send();
    const text = request.responseText;
    return new Uint8Array(text.length - 1).map((_, index) => text.charCodeAt(index + 1));
  } finally {
    URL.revokeObjectURL(url);
  }
}

function blockingReader(): ((blob: Blob) => Uint8Array) | undefined {
  if (typeof FileReaderSync === "function") {
    return (blob) => new Uint8Array(new FileReaderSync().readAsArrayBuffer(blob));
  }
  return typeof XMLHttpRequest === "function" ? bytesByRequest : undefined;
}

export function blobFile(name: string, blob: Blob): OpenFile {
  const [cursor, inTurn, readBlocking] = [new Cursor(blob), takingTurns(), blockingReader()];
  const read = (target: Uint8Array, offsetBytes: number) =>
    inTurn(() => cursor.read(target, offsetBytes)).catch((cause: unknown) => {
      throw readFailed(name, cause);
    });
  const readSlowly =
    readBlocking &&
    ((target: Uint8Array, offsetBytes: number): void => {
      try {
        const bytes = readBlocking(blob.slice(offsetBytes, offsetBytes + target.length));
        if (bytes.length !== target.length) throw new Error("it was cut off meanwhile");
        target.set(bytes);
      } catch (cause) {
        throw readFailed(name, cause);
      }
    });
  return {
    name,
    sizeBytes: blob.size,
    handle: blob,
    read,
    readSlowly,
    close: () => cursor.close(),
  };
}
