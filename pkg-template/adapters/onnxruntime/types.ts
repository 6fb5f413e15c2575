/** The types that users see. They name none of ORT's, so that they compile without it. */

import type { FileOptions, FileSource } from "../../io/types.js";

/** A path, a URL, a `Response`, a `Blob`, a stream or bytes. */
export type ModelSource = FileSource;

/** What a load takes beside ORT's session options. */
export interface LoadOptions extends FileOptions {
  /**
   * Where the weights are after the load. Providers other than the CPU always hold all of them.
   *
   * - `"auto"`, the default, does all that costs neither bits nor time. Embedding tables stay in the
   *   file, which stays open until the release, and a tied table is held once.
   * - `"resident"` holds every weight, and needs the file no more.
   * - `"streamed"` also reads, for each run, the weights that do not fit `openModel`'s `maxBytes`.
   */
  weights?: "auto" | "resident" | "streamed" | undefined;
  /**
   * Adds the input `num_logits_to_keep` to a decoder whose head allows it; `inputNames` tells. It is
   * an `int64` scalar: the number of last positions that the output `logits` has. Without it, or
   * with 0, that has all positions. With `"withPast"`, only a model that is fed `past_key_values` gets
   * it, which suits a caller that does not know whether the model is a decoder.
   */
  lastLogits?: boolean | "withPast" | undefined;
  /**
   * As in ORT; a file that is not listed is looked for beside the model. Or a function that gives the
   * file for a path in the model.
   */
  externalData?:
    | readonly (string | { path: string; data: ModelSource })[]
    | ((path: string) => ModelSource | Promise<ModelSource>)
    | undefined;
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

/** An output that has stayed in its model's worker, and can be fed back without a copy on the way. */
export interface KeptTensor {
  readonly type: string;
  readonly dims: readonly number[];
  readonly released: boolean;
  /** Copies it out of the worker. */
  read(): Promise<ModelTensor>;
  /** Frees it, once the runs that were called before have ended. A second call does nothing. */
  release(): void;
  /** `release()`, for `session.use` and `using`. */
  dispose(): void;
  [Symbol.dispose](): void;
}

/** An input or output as the model declares it, in ORT's form. */
export interface ValueMetadata {
  readonly name: string;
  readonly isTensor: boolean;
  /** Marks the input that `lastLogits` has added, which a run may leave out. */
  readonly isAdded?: true;
  readonly type?: string;
  /** A string names a dimension that varies. */
  readonly shape?: readonly (number | string)[];
}

/** A tensor of ORT, an output of an earlier run, or a tensor of a pool. */
export type Feed =
  | KeptTensor
  | {
      readonly type: string;
      readonly data: ArrayBufferView | readonly string[];
      readonly dims: readonly number[];
    }
  | { readonly dtype: string; readonly data: ArrayBufferView; readonly shape: readonly number[] };

export interface ModelStats {
  /** The size of ORT's wasm memory after the last load or run. 0 while there is none. */
  memoryBytes: number;
  /** The size of the kept tensors, which lie beside that memory and do not count towards its limit. */
  keptBytes: number;
  /** What the last run read from the files: rows of tables, and streamed weights. */
  readBytes: number;
  /** The limit that the model was opened with. */
  maxBytes: number | undefined;
}

/** A model that runs in a worker or process of its own. */
export interface Model {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly ValueMetadata[];
  readonly outputMetadata: readonly ValueMetadata[];
  /** Whether it quantises activations by their range, so that an item's outputs depend on its batch. */
  readonly quantizesDynamically: boolean;
  /** Copies the feeds at once, and gives all outputs or the named ones. Runs take turns. */
  run(
    feeds: Readonly<Record<string, Feed>>,
    outputNames?: readonly string[],
  ): Promise<Record<string, ModelTensor>>;
  /** The same, but the outputs in `keep` stay in the worker until they are released. */
  run<Kept extends string>(
    feeds: Readonly<Record<string, Feed>>,
    options: { keep: readonly Kept[]; outputNames?: readonly string[] | undefined },
  ): Promise<Record<string, ModelTensor> & Record<Kept, KeptTensor>>;
  stats(): ModelStats;
  /** Returns all of its memory to the system. Pending runs reject. A second call does nothing. */
  release(): Promise<void>;
  /** `release()`, for `session.use` and `using`. */
  dispose(): void;
  [Symbol.dispose](): void;
}
