/** What passes between a model and its worker. Each command gets one reply, before the next. */
import type { ErrorCode } from "../../base/errors.js";
import type { Outline } from "../../models/onnx/outline.js";
import type { SentFile } from "../../io/handover.js";
import type { Load } from "./load.js";
import type { SentTensor } from "./tensors.js";
import type { Model, ModelStats } from "./types.js";

export interface SentModel {
  readonly outline: Outline;
  readonly files: SentFile[];
}

export interface LoadCommand extends Pick<Load, "weights" | "lastLogits" | "keepsNothing"> {
  readonly kind: "load";
  readonly models: SentModel[];
  readonly rescued: Rescued;
  readonly sessionOptions: Record<string, unknown>;
  readonly maxBytes: number | undefined;
  readonly wasm: Record<string, unknown>;
  readonly ortUrl: string | undefined;
}

export interface RunCommand {
  readonly kind: "run";
  /** Which of the worker's models to run. */
  readonly index: number;
  readonly feeds: SentTensor[];
  /** The feeds that the worker has already. */
  readonly kept: { name: string; id: number }[];
  readonly outputNames: string[] | undefined;
  /** The outputs that are to stay in the worker. */
  readonly keep: string[];
}

export type Command =
  | LoadCommand
  | RunCommand
  | { readonly kind: "read"; readonly id: number }
  | { readonly kind: "free"; readonly ids: number[] };

export type Description = Pick<Model, "inputMetadata" | "outputMetadata" | "quantizesDynamically">;
export type KeptOutput = Omit<SentTensor, "data"> & { readonly id: number };
/** The kept tensors of a spoiled worker, by id. They are sound, since ORT had only copies. */
export type Rescued = Map<number, SentTensor>;
export type Usage = Omit<ModelStats, "maxBytes">;

export interface Results {
  load: Description[];
  run: (SentTensor | KeptOutput)[];
  read: SentTensor;
  free: null;
}

export interface Failure {
  readonly message: string;
  /** Set for an error of ours. */
  readonly code: ErrorCode | undefined;
  /** Whether ORT itself had no room. If not, `message` is complete. */
  readonly ranOut?: true;
  /** The size that the memory would have had to grow to, if that is known. */
  readonly requestedBytes: number | undefined;
  /** Whether ORT's state can no longer be trusted. */
  readonly isSpoiled: boolean;
}

export type Reply = { readonly usage: Usage } & (
  | { readonly result: Results[keyof Results] }
  | { readonly failure: Failure; readonly rescued: Rescued }
);

/** A browser worker's first message. No event tells of its death, but its lock is then released. */
export interface Greeting {
  readonly lock: string | undefined;
}

/** A worker or child process, as the model sees it. */
export interface Isolate {
  send(command: Command, transfer: ArrayBuffer[]): void;
  /** Ends it, and waits until it has gone where that can be known. */
  stop(): Promise<void>;
}

export interface Listener {
  onReply(reply: Reply): void;
  /** May be called more than once, and after `stop`. */
  onDeath(why: string): void;
}
