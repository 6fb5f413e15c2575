/** The worker of one or more models: its load, its turns, and its replacement when it is spoiled. */
import { TensorHeapError } from "../../base/errors.js";
import { formatBytes } from "../../base/text.js";
import { takingTurns } from "../../base/turns.js";
import { sendFiles } from "../../io/handover.js";
import { Channel } from "./channel.js";
import { Kept, type Keeper } from "./kept.js";
import { adviceFor } from "./load.js";
import type { Prepared } from "./prepare.js";
import type {
  Command,
  Failure,
  LoadCommand,
  Rescued,
  Results,
  RunCommand,
  Usage,
} from "./protocol.js";
import { buffersOf, unpack } from "./tensors.js";
import type { KeptTensor, ModelStats, ModelTensor } from "./types.js";

export type Setup = Omit<LoadCommand, "kind" | "models" | "rescued">;

const NO_USAGE: Usage = { memoryBytes: 0, keptBytes: 0, readBytes: 0 };

function errorOf(failure: Failure, step: string, memoryBytes: number, setup: Setup): Error {
  const { code, message, requestedBytes } = failure;
  if (code !== "OUT_OF_MEMORY")
    return code ? new TensorHeapError(code, message) : new Error(message);
  const { maxBytes = 2 ** 32, weights } = setup;
  const details = { requestedBytes, liveBytes: memoryBytes, maxBytes };
  if (!failure.ranOut) return new TensorHeapError(code, message, details);
  const asked = requestedBytes
    ? `asked to grow its memory from ${formatBytes(memoryBytes)} to ${formatBytes(requestedBytes)}`
    : `asked for more than its memory of ${formatBytes(memoryBytes)} can grow by`;
  const smaller = step === "run" ? ". A smaller batch or a shorter input needs less" : "";
  return new TensorHeapError(
    code,
    `no room for the model's ${step}: ORT ${asked} (limit ${formatBytes(maxBytes)})${smaller}${adviceFor(weights)}`,
    details,
  );
}

export class Host implements Keeper {
  readonly #setup: Setup;
  readonly #inTurn = takingTurns();
  /** Kept until the end, for the load after a worker was spoiled. */
  readonly #prepared: Prepared[];
  /** Undefined after a spoiled worker. One that has died stays, and rejects every run. */
  #channel: Channel | undefined;
  #usage = NO_USAGE;
  /** Set once a run has needed the room that streamed weights were kept in. */
  #keepsNothing = false;
  #ended: { reason: unknown } | undefined;
  /** The kept tensors that the last turn in the queue will free, if it is such a turn. */
  #toFree: number[] | undefined;
  /** The kept tensors, between a spoiled worker and the next. */
  #rescued: Rescued = new Map();

  constructor(prepared: Prepared[], setup: Setup) {
    this.#prepared = prepared;
    this.#setup = setup;
  }

  throwIfEnded(): void {
    if (this.#ended) throw this.#ended.reason;
  }

  stats(): ModelStats {
    const isRunning = this.#channel?.hasEnded === false;
    const rescued = [...this.#rescued.values()].map(({ data }) =>
      Array.isArray(data) ? 0 : data.length,
    );
    const withoutWorker = { ...NO_USAGE, keptBytes: rescued.reduce((a, b) => a + b, 0) };
    return { ...(isRunning ? this.#usage : withoutWorker), maxBytes: this.#setup.maxBytes };
  }

  async end(reason: unknown): Promise<void> {
    this.#ended ??= { reason };
    this.#rescued.clear();
    await this.#channel?.end(reason);
    // Afterwards, since a browser does not remove a file that the worker has open.
    await Promise.all(this.#prepared.splice(0).map((prepared) => prepared.close()));
  }

  async load(): Promise<Results["load"]> {
    this.throwIfEnded();
    const sent = sendFiles(this.#prepared.flatMap(({ files }) => files));
    const channel = new Channel(this.#setup.ortUrl, sent.descriptors);
    [this.#channel, this.#usage] = [channel, NO_USAGE];
    const models = this.#prepared.map(({ outline, files }) => ({
      outline,
      files: sent.files.splice(0, files.length),
    }));
    const [keepsNothing, rescued] = [this.#keepsNothing, this.#rescued];
    const loaded = await this.#ask({ ...this.#setup, kind: "load", keepsNothing, rescued, models });
    rescued.clear();
    return loaded;
  }

  run(command: RunCommand): Promise<Record<string, ModelTensor | KeptTensor>> {
    return this.#take(async () => {
      const entries = (await this.#runMakingRoom(command)).map((output) => [
        output.name,
        "id" in output ? new Kept(this, output) : unpack(output),
      ]);
      return Object.fromEntries(entries);
    });
  }

  read(id: number): Promise<ModelTensor> {
    return this.#take(async () => {
      this.throwIfEnded();
      const rescued = structuredClone(this.#rescued.get(id));
      return unpack(rescued ?? (await this.#ask({ kind: "read", id })));
    });
  }

  /** Waits for its turn, since a run before it may still be fed the tensor. */
  free(id: number): void {
    if (this.#toFree) return void this.#toFree.push(id);
    const ids = [id];
    const freed = this.#take(async () => {
      if (this.#toFree === ids) this.#toFree = undefined;
      if (this.#channel) await this.#ask({ kind: "free", ids });
      else for (const one of ids) this.#rescued.delete(one);
    });
    this.#toFree = ids;
    // A worker that has gone holds nothing.
    freed.catch(() => {});
  }

  /** How much a run needs is not known at the load, so a streamed model may have kept too much. */
  async #runMakingRoom(command: RunCommand): Promise<Results["run"]> {
    if (!this.#channel) await this.load();
    const canMakeRoom = this.#setup.weights === "streamed" && !this.#keepsNothing;
    try {
      return await this.#ask(command, canMakeRoom ? [] : buffersOf(command.feeds));
    } catch (error) {
      if (!canMakeRoom || (error as TensorHeapError).code !== "OUT_OF_MEMORY") throw error;
    }
    this.#keepsNothing = true;
    return this.#runMakingRoom(command).catch((error) => {
      // If that room was not enough either, the next load may as well use it again.
      if (!this.#channel) this.#keepsNothing = false;
      throw error;
    });
  }

  #take<T>(job: () => Promise<T>): Promise<T> {
    this.#toFree = undefined;
    return this.#inTurn(job);
  }

  async #ask<Asked extends Command>(
    command: Asked,
    transfer?: ArrayBuffer[],
  ): Promise<Results[Asked["kind"]]> {
    const channel = this.#channel as Channel;
    const reply = await channel.ask(command, transfer);
    this.#usage = reply.usage;
    if ("result" in reply) return reply.result as Results[Asked["kind"]];
    const { failure, usage } = reply;
    const error = errorOf(failure, command.kind, usage.memoryBytes, this.#setup);
    if (command.kind !== "load") this.#rescued = reply.rescued;
    if (failure.isSpoiled || command.kind === "load") {
      await channel.end(error);
      this.#channel = undefined;
    }
    throw error;
  }
}
