/** Parts that the caller holds: bytes, and blobs. */
import { streamFeed } from "../data.js";
import type { Part } from "./part.js";

declare const FileReaderSync:
  (new () => { readAsArrayBuffer(blob: Blob): ArrayBuffer }) | undefined;

/** Up to here a read gets a buffer of its own. Larger ones would pile up before they are collected. */
const SMALL_READ_BYTES = 2 ** 16;

export function bytesPart(bytes: Uint8Array): Part {
  const sizeBytes = bytes.length;
  const readSync = (target: Uint8Array, offsetBytes: number): void => {
    if (bytes.length < sizeBytes) throw new Error("it was detached meanwhile");
    target.set(bytes.subarray(offsetBytes, offsetBytes + target.length));
  };
  return { sizeBytes, readSync, read: async (...args) => readSync(...args), close() {} };
}

function fill(target: Uint8Array, buffer: ArrayBuffer, lengthBytes: number): void {
  if (buffer.byteLength !== lengthBytes) throw new Error("it was cut off meanwhile");
  target.set(new Uint8Array(buffer));
}

async function readBlob(blob: Blob, target: Uint8Array): Promise<void> {
  const { length } = target;
  if (length <= SMALL_READ_BYTES) return fill(target, await blob.arrayBuffer(), length);
  const feed = streamFeed(blob.stream());
  try {
    for (let at = 0; at < length; at += feed.take(length - at, target.subarray(at))) {
      if (!(await feed.ready(length - at))) throw new Error("it was cut off meanwhile");
    }
  } finally {
    feed.close();
  }
}

export function blobPart(blob: Blob): Part {
  const slice = ({ length }: Uint8Array, at: number) => blob.slice(at, at + length);
  return {
    sizeBytes: blob.size,
    read: (target, at) => readBlob(slice(target, at), target),
    readSync:
      typeof FileReaderSync === "function"
        ? (target, at) =>
            fill(target, new FileReaderSync().readAsArrayBuffer(slice(target, at)), target.length)
        : undefined,
    prefersAsync: true,
    handle: () => ({ blob }),
    close() {},
  };
}

/** Gathers small writes, since each one to a browser's storage is a message to another process. */
export function batched(sink: (bytes: Uint8Array<ArrayBuffer>) => unknown, capacityBytes: number) {
  const batch = new Uint8Array(Math.min(capacityBytes, 2 ** 20));
  let usedBytes = 0;
  async function flush(): Promise<void> {
    if (usedBytes > 0) await sink(batch.subarray(0, usedBytes));
    usedBytes = 0;
  }
  async function write(bytes: Uint8Array): Promise<void> {
    for (let at = 0; at < bytes.length;) {
      const taken = bytes.subarray(at, at + batch.length - usedBytes);
      batch.set(taken, usedBytes);
      [at, usedBytes] = [at + taken.length, usedBytes + taken.length];
      if (usedBytes === batch.length) await flush();
    }
  }
  return { write, flush };
}

/** Collects writes in a blob. The browser decides where that lives, and pages large ones to disk. */
export function blobWriter(capacityBytes: number) {
  const blobs: Blob[] = [];
  const { write, flush } = batched((bytes) => blobs.push(new Blob([bytes])), capacityBytes);
  return { write, finish: () => flush().then(() => new Blob(blobs)) };
}
