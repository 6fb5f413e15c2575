/** The types that users see. */

/**
 * Where a file comes from. A string is a URL, or in Node a path. A stream is a web stream, a Node
 * stream, or any async iterable of bytes. An open file stays yours to close.
 */
export type FileSource =
  | string
  | URL
  | ModelFile
  | Response
  | Blob
  | ArrayBufferLike
  | ArrayBufferView
  | ReadableStream<Uint8Array>
  | AsyncIterable<Uint8Array>;

/** How much of a model has arrived. `loadedBytes` never falls. */
export interface FileProgress {
  loadedBytes: number;
  /** As far as it is known: it rises when another file is found, or a server gives no length. */
  totalBytes: number;
}

/** What every function that opens a model takes. Each option applies to all of the model's files. */
export interface FileOptions {
  /** Cancels the load, which then rejects with the signal's reason. What has arrived is kept. */
  signal?: AbortSignal | undefined;
  /** Called as a download arrives, and at least once for a file that is at hand. */
  onProgress?: ((progress: FileProgress) => void) | undefined;
  /**
   * With `false`, a download is neither looked up nor kept for the next visit. `maxBytes` limits the
   * whole cache. By default that is 10 GiB, and in a browser at most half of the site's quota.
   */
  cache?: boolean | { maxBytes?: number | undefined } | undefined;
  /** Sent with each request to the model's origin, and to no other. */
  headers?: Headers | Record<string, string> | [string, string][] | undefined;
  /** Makes the requests, in place of the global `fetch`. It must pass on what `init` holds. If it rejects, the server counts as unreachable. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
  /**
   * Names the model in the cache, in place of `headers` and all of its URL but the file's name. Use
   * it when those change while the model stays the same, as a signed URL does.
   */
  cacheKey?: string | undefined;
  /**
   * The file's digest, as in a `<script>`: `sha256-`, `sha384-` or `sha512-`, and then base64 or
   * hex. For a model of several files, an object with the digest of each, the index too, by its name
   * in the model's folder. A file that differs is `READ_FAILED`.
   */
  integrity?: string | Record<string, string> | undefined;
}

/** An open file, which can be read at any place and more than once. It stays open until closed. */
export interface ModelFile {
  /** What messages call it. */
  readonly name: string;
  readonly sizeBytes: number;
  /** Fills `target` with the bytes from `offset` on, or fails with `READ_FAILED`. */
  read(target: Uint8Array, offset: number): Promise<void>;
  /** The same without waiting. It exists in Node and in workers; in a page, only for bytes. */
  readonly readSync?: ((target: Uint8Array, offset: number) => void) | undefined;
  /** Lets go of the file. Later reads are `READ_FAILED`, and a second call does nothing. */
  close(): Promise<void>;
}
