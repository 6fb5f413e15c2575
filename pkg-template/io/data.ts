/**
 * Sources that the caller already holds. They are told apart by their members, since the main
 * entry may name no global of the web, and since they may come from another realm.
 */
import { invalid } from "../base/errors.js";
import { describe, quote } from "../base/text.js";
import { readFailed, Source, type Feed } from "./source.js";

/** Bytes that are at hand or on their way. A stream is a web stream, or any async iterable. */
export type DataSource =
  | Response
  | Blob
  | ReadableStream<Uint8Array>
  | AsyncIterable<Uint8Array>
  | ArrayBufferLike
  | ArrayBufferView;

const RECYCLED_BYTES = 2 ** 18;

interface Chunks {
  next(): Promise<{ done?: boolean | undefined; value?: unknown }>;
  cancel(): unknown;
}

export function isBuffer(value: unknown): value is ArrayBufferLike {
  return /^\[object (Shared)?ArrayBuffer\]$/.test(Object.prototype.toString.call(value));
}

/** The bytes of a buffer or of any view, without a copy. Undefined for other values. */
export function bytesOf(value: unknown): Uint8Array | undefined {
  if (ArrayBuffer.isView(value)) return viewBytes(value.buffer, value.byteOffset, value.byteLength);
  return isBuffer(value) ? viewBytes(value, 0, value.byteLength) : undefined;
}

function viewBytes(buffer: ArrayBufferLike, offset: number, lengthBytes: number): Uint8Array {
  // A detached buffer has no bytes, and cannot be viewed.
  return lengthBytes === 0 ? new Uint8Array() : new Uint8Array(buffer, offset, lengthBytes);
}

function chunkFeed(chunks: Chunks, sizeBytes: number | undefined): Feed {
  let chunk: Uint8Array = new Uint8Array();
  let chunkBytes = 0;
  let takenBytes = 0;
  return {
    sizeBytes,
    async ready() {
      while (takenBytes === chunkBytes) {
        const { done, value } = await chunks.next();
        if (done) return false;
        const bytes = bytesOf(value);
        if (!bytes) throw invalid(`a stream must give bytes; got ${describe(value)}`);
        [chunk, chunkBytes, takenBytes] = [bytes, bytes.length, 0];
      }
      return true;
    },
    take(maxBytes, target) {
      if (chunk.length < chunkBytes) throw new Error("its buffer was detached meanwhile");
      const count = Math.min(maxBytes, chunkBytes - takenBytes);
      target?.set(chunk.subarray(takenBytes, takenBytes + count));
      takenBytes += count;
      return count;
    },
    close() {
      // A stream that has failed also fails to cancel, and the read has reported that.
      new Promise((resolve) => resolve(chunks.cancel())).catch(() => {});
    },
  };
}

/** In Chromium, a read of a blob never settles if its reader is collected meanwhile. */
const reading = new Set<object>();

/**
 * Reads every chunk into one buffer. Chromium is slow to collect a buffer for each, and had over
 * 100 MiB of them at a time. The stream cannot fill the tensor itself, since it takes the buffer away.
 */
function recycledChunks(reader: ReadableStreamBYOBReader): Chunks {
  let buffer = new ArrayBuffer(RECYCLED_BYTES);
  let hasEnded = false;
  // A source may close and leave the last read unanswered. Letting go of it rejects that read.
  const onClosed = (): void => {
    hasEnded = true;
    reader.releaseLock();
  };
  reader.closed.then(onClosed).catch(() => {});
  return {
    async next() {
      reading.add(reader);
      try {
        const result = await reader.read(new Uint8Array(buffer));
        if (!result.done) buffer = result.value.buffer;
        return result;
      } catch (error) {
        if (hasEnded) return { done: true };
        throw error;
      } finally {
        reading.delete(reader);
      }
    },
    cancel: () => reader.cancel(),
  };
}

function webChunks(stream: ReadableStream): Chunks {
  if (stream.locked) throw invalid("the source has been read already, or is being read");
  try {
    return recycledChunks(stream.getReader({ mode: "byob" }));
  } catch {
    // Only a byte stream has that mode, and asking is the one way to tell.
    const reader = stream.getReader();
    return { next: () => reader.read(), cancel: () => reader.cancel() };
  }
}

function iteratedChunks(stream: AsyncIterable<unknown> & { destroy?(): void }): Chunks {
  const iterator = stream[Symbol.asyncIterator]();
  return {
    next: async () => iterator.next(),
    // `return` waits behind a pending `next`, which would leave a stalled Node stream open.
    cancel: () => (stream.destroy ? stream.destroy() : iterator.return?.()),
  };
}

/** Takes a web stream or an async iterable. */
export function streamFeed(stream: object, sizeBytes?: number): Feed {
  const chunks =
    "getReader" in stream
      ? webChunks(stream as ReadableStream)
      : iteratedChunks(stream as AsyncIterable<unknown>);
  return chunkFeed(chunks, sizeBytes);
}

function bytesFeed(bytes: Uint8Array): Feed {
  const chunks = [bytes].values();
  return chunkFeed({ next: async () => chunks.next(), cancel() {} }, bytes.length);
}

/** Content-Length counts compressed bytes, and another origin may hide that it compressed them. */
export function sizeOfBody({ headers, type }: Response): number | undefined {
  const length = headers.get("content-length") ?? "";
  const isPlain = type !== "cors" && !headers.has("content-encoding");
  return isPlain && /^\d+$/.test(length) ? Number(length) : undefined;
}

/** Names a URL in messages. Its query and its user are left out, for they may hold a key. */
export function nameOfUrl(url: string): string {
  if (/^data:/i.test(url)) return "the data: URL";
  return quote(url.replace(/\/\/[^/]*@/, "//").replace(/[?#].*/s, ""));
}

function openResponse(response: Response, signal: AbortSignal | undefined): Source {
  const name = response.url ? nameOfUrl(response.url) : "the response";
  if (response.bodyUsed) throw invalid(`the body of ${name} has been read already`);
  const { body, ok, status, statusText } = response;
  const feed = body ? streamFeed(body, sizeOfBody(response)) : bytesFeed(new Uint8Array());
  if (ok) return new Source(name, feed, signal);
  feed.close();
  throw readFailed(name, `HTTP ${status} ${statusText}`.trim());
}

/** Opens a `DataSource`. `expected` says what the caller takes, for the error. */
export function openData(
  data: unknown,
  signal: AbortSignal | undefined,
  expected = "a stream, Blob, Response or bytes",
): Source {
  const bytes = bytesOf(data);
  if (bytes) return new Source("the buffer", bytesFeed(bytes), signal);
  if (typeof data === "object" && data !== null) {
    if ("bodyUsed" in data && "ok" in data) return openResponse(data as Response, signal);
    if ("stream" in data && "size" in data) {
      const blob = data as Blob & Partial<File>;
      const feed = streamFeed(blob.stream(), blob.size);
      return new Source(blob.name ? quote(blob.name) : "the blob", feed, signal);
    }
    if ("getReader" in data || Symbol.asyncIterator in data) {
      return new Source("the stream", streamFeed(data), signal);
    }
    if ("then" in data) throw invalid(`source must be ${expected}; got a promise. Await it first`);
  }
  throw invalid(`source must be ${expected}; got ${describe(data)}`);
}
