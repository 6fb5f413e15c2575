/** The types that users see. They name none of ORT's, so that they compile without it. */

/** A string is a URL, or in Node a path. A stream is a web stream, or any async iterable. */
export type ModelSource =
  | string
  | URL
  | Response
  | Blob
  | ArrayBufferLike
  | ArrayBufferView
  | ReadableStream<Uint8Array>
  | AsyncIterable<Uint8Array>;

/** Counts the model's file, and its external files from when they are found. */
export interface ModelProgress {
  loadedBytes: number;
  /** As far as it is known. While a server gives no length, it is `loadedBytes`. */
  totalBytes: number;
}

/** What a load takes beside ORT's session options. */
export interface LoadOptions {
  /** Cancels the load, which then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Called as a download arrives, and once for a file that is at hand. */
  onProgress?: ((progress: ModelProgress) => void) | undefined;
  /** With `false`, a download is neither looked up nor kept for the next visit. */
  cache?: boolean | undefined;
  /** As in ORT. A file that is not listed is looked for beside the model. */
  externalData?: readonly (string | { path: string; data: ModelSource })[] | undefined;
}

/** The part of the module `onnxruntime-web` that `createSession` uses. */
export interface Ort<Session, Options = object> {
  readonly InferenceSession: {
    create(model: Uint8Array, options?: Options): Promise<Session>;
  };
}

/** What `openModel` takes. Any other option is one of ORT's session options. */
export interface ModelOptions extends LoadOptions {
  /** The most that ORT's wasm memory may grow to. It starts at 16 MiB. */
  maxBytes?: number | undefined;
  /** Settings for the model's own `ort.env.wasm`, such as `numThreads` and `wasmPaths`. */
  wasm?: Record<string, unknown> | undefined;
  /** A module of onnxruntime-web to run on. A page without a bundler needs it. */
  ortUrl?: string | URL | undefined;
  [sessionOption: string]: unknown;
}

/** An input or output, with ORT's names. */
export interface ModelTensor {
  readonly type: string;
  readonly data:
    | Float32Array
    | Float64Array
    | Int8Array
    | Uint8Array
    | Int16Array
    | Uint16Array
    | Int32Array
    | Uint32Array
    | BigInt64Array
    | BigUint64Array
    | string[];
  readonly dims: readonly number[];
}

/** A tensor of ORT, an output of an earlier run, or a tensor of a pool. */
export type Feed =
  | {
      readonly type: string;
      readonly data: ArrayBufferView | readonly string[];
      readonly dims: readonly number[];
    }
  | { readonly dtype: string; readonly data: ArrayBufferView; readonly shape: readonly number[] };

export interface ModelStats {
  /** The size of ORT's wasm memory after the last load or run. 0 while there is none. */
  memoryBytes: number;
  /** The limit that the model was opened with. */
  maxBytes: number | undefined;
}

/** A model that runs in a worker or process of its own. */
export interface Model {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  /** Copies the feeds at once, and gives all outputs or the named ones. Runs take turns. */
  run(
    feeds: Readonly<Record<string, Feed>>,
    outputNames?: readonly string[],
  ): Promise<Record<string, ModelTensor>>;
  stats(): ModelStats;
  /** Returns all of its memory to the system. Pending runs reject. A second call does nothing. */
  release(): Promise<void>;
  /** `release()`, for `session.use` and `using`. */
  dispose(): void;
  [Symbol.dispose](): void;
}
