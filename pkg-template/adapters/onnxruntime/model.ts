/** A model that runs apart from the app, so that all of its memory can be given back. */
import { checkedFields, optionalBytes } from "../../base/arguments.js";
import { invalid, TensorHeapError } from "../../base/errors.js";
import { sizeBytesOf } from "../../models/onnx/layout.js";
import { isLocation } from "../../io/open.js";
import { describe, formatBytes } from "../../base/text.js";
import { Channel } from "./channel.js";
import type { Handle } from "../../io/open-file.js";
import { locateOrt } from "./isolate.js";
import { isOnCpu } from "./load.js";
import { checkedSettings, prepare, type Prepared } from "./prepare.js";
import type { Failure, LoadCommand, Reply, Results, RunCommand } from "./protocol.js";
import { buffersOf, packFeeds, unpack } from "./tensors.js";
import { takingTurns } from "../../base/turns.js";
import type { Model, ModelOptions, ModelSource, ModelStats, ModelTensor } from "./types.js";

type Setup = Pick<LoadCommand, "sessionOptions" | "maxBytes" | "wasm" | "ortUrl">;

function errorOf(failure: Failure, step: string, memoryBytes: number, maxBytes = 2 ** 32): Error {
  const { code, message, requestedBytes } = failure;
  if (code !== "OUT_OF_MEMORY")
    return code ? new TensorHeapError(code, message) : new Error(message);
  const asked = requestedBytes
    ? `asked to grow its memory from ${formatBytes(memoryBytes)} to ${formatBytes(requestedBytes)}`
    : `asked for more than its memory of ${formatBytes(memoryBytes)} can grow by`;
  return new TensorHeapError(
    code,
    `no room for the model's ${step}: ORT ${asked} (limit ${formatBytes(maxBytes)})`,
    { requestedBytes, liveBytes: memoryBytes, maxBytes },
  );
}

/** A browser's worker reads the weights before ORT asks for them, which must not pass the budget. */
function checkFit({ layout }: Prepared, { maxBytes = Infinity, sessionOptions }: Setup): void {
  const requestedBytes = sizeBytesOf(layout);
  if (requestedBytes <= maxBytes || !isOnCpu(sessionOptions.executionProviders)) return;
  throw new TensorHeapError(
    "OUT_OF_MEMORY",
    `no room for the model's load: its weights take ${formatBytes(requestedBytes)} (limit ${formatBytes(maxBytes)})`,
    { requestedBytes, liveBytes: 0, maxBytes },
  );
}

class IsolatedModel implements Model {
  inputNames: readonly string[] = [];
  outputNames: readonly string[] = [];
  readonly #setup: Setup;
  readonly #inTurn = takingTurns();
  /** Kept until the release, for the load after a worker was spoiled. */
  #prepared: Prepared | undefined;
  /** Undefined after a spoiled worker. One that has died stays, and rejects every run. */
  #channel: Channel | undefined;
  #memoryBytes = 0;
  #released: { reason: unknown } | undefined;

  constructor(prepared: Prepared, setup: Setup) {
    this.#prepared = prepared;
    this.#setup = setup;
  }

  static async open(prepared: Prepared, setup: Setup, signal?: AbortSignal): Promise<Model> {
    const model = new IsolatedModel(prepared, setup);
    const onAbort = () => void model.#end(signal?.reason);
    signal?.addEventListener("abort", onAbort);
    try {
      signal?.throwIfAborted();
      checkFit(prepared, setup);
      await model.#load();
      return model;
    } catch (error) {
      await model.#end(error);
      throw error;
    } finally {
      signal?.removeEventListener("abort", onAbort);
    }
  }

  async run(feeds: unknown, outputNames?: readonly string[]): Promise<Record<string, ModelTensor>> {
    if (this.#released) throw this.#released.reason;
    if (outputNames !== undefined && !Array.isArray(outputNames)) {
      throw invalid(`outputNames must be an array; got ${describe(outputNames)}`);
    }
    const command: RunCommand = {
      kind: "run",
      feeds: packFeeds(feeds),
      outputNames: outputNames?.map(String),
    };
    return this.#inTurn(async () => {
      const channel = this.#channel ?? (await this.#load());
      const outputs = await this.#resultOf(
        "run",
        await channel.ask(command, buffersOf(command.feeds)),
      );
      return Object.fromEntries(outputs.map((output) => [output.name, unpack(output)]));
    });
  }

  stats(): ModelStats {
    const isRunning = this.#channel?.hasEnded === false;
    return { memoryBytes: isRunning ? this.#memoryBytes : 0, maxBytes: this.#setup.maxBytes };
  }

  release(): Promise<void> {
    return this.#end(new TensorHeapError("USE_AFTER_RELEASE", "the model has been released"));
  }

  dispose(): void {
    void this.release();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  async #end(reason: unknown): Promise<void> {
    this.#released ??= { reason };
    this.#prepared?.close();
    this.#prepared = undefined;
    await this.#channel?.end(reason);
  }

  async #load(): Promise<Channel> {
    if (!this.#prepared) throw this.#released?.reason;
    const { model, layout, files } = this.#prepared;
    const channel = new Channel(
      this.#setup.ortUrl,
      files.map(({ handle }) => handle as Handle),
    );
    [this.#channel, this.#memoryBytes] = [channel, 0];
    const indices = new Map<unknown, number>(files.map((file, index) => [file, index]));
    const pieces = layout.pieces.map((piece) => ({
      ...piece,
      file: indices.get(piece.file) as number,
    }));
    const reply = await channel.ask({
      ...this.#setup,
      kind: "load",
      model,
      layout: { ...layout, pieces },
      files: files.map(({ name }, index) => ({ name, handle: channel.handles[index] })),
    });
    const { inputNames, outputNames } = await this.#resultOf("load", reply);
    [this.inputNames, this.outputNames] = [Object.freeze(inputNames), Object.freeze(outputNames)];
    return channel;
  }

  async #resultOf<Step extends keyof Results>(step: Step, reply: Reply): Promise<Results[Step]> {
    this.#memoryBytes = reply.memoryBytes;
    if ("result" in reply) return reply.result as Results[Step];
    const error = errorOf(reply.failure, step, reply.memoryBytes, this.#setup.maxBytes);
    if (reply.failure.isSpoiled || step === "load") {
      await this.#channel?.end(error);
      this.#channel = undefined;
    }
    throw error;
  }
}

/**
 * Loads a model as `createSession` does, but in a worker, or in Node a process, of its own. That
 * gives it a budget, and lets `release()` return its memory to the system.
 */
export async function openModel(source: ModelSource, options?: ModelOptions): Promise<Model> {
  if (Object(source).InferenceSession) {
    throw invalid(
      "openModel does not take onnxruntime-web, since its worker imports its own: call openModel(source, options)",
    );
  }
  const { maxBytes, wasm, ortUrl, ...rest } = checkedFields(options, "options");
  if (ortUrl !== undefined && !isLocation(ortUrl)) {
    throw invalid(`ortUrl must be a string or a URL; got ${describe(ortUrl)}`);
  }
  const settings = checkedSettings(rest);
  const setup = {
    sessionOptions: settings.sessionOptions,
    maxBytes: optionalBytes(maxBytes, "maxBytes"),
    wasm: checkedFields(wasm, "wasm"),
    ortUrl: locateOrt(ortUrl),
  };
  return IsolatedModel.open(await prepare(source, settings, true), setup, settings.signal);
}
