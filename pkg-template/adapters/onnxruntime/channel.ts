import { TensorHeapError } from "../../base/errors.js";
import { inert } from "../../base/text.js";
import { startIsolate } from "./isolate.js";
import type { Isolate, Reply, Command } from "./protocol.js";

/** A worker that is asked one thing at a time. Once it has ended, every question rejects. */
export class Channel {
  readonly #isolate: Isolate;
  #pending: { resolve(reply: Reply): void; reject(reason: unknown): void } | undefined;
  #ended: { reason: unknown; stopped: Promise<void> } | undefined;

  constructor(ortUrl: string | undefined, descriptors: number[]) {
    this.#isolate = startIsolate(ortUrl, descriptors, {
      onReply: (reply) => this.#pending?.resolve(reply),
      onDeath: (why) => {
        void this.end(
          new TensorHeapError("WORKER_FAILED", `the model's worker is gone: ${inert(why)}`),
        );
      },
    });
  }

  get hasEnded(): boolean {
    return this.#ended !== undefined;
  }

  async ask(command: Command, transfer: ArrayBuffer[] = []): Promise<Reply> {
    if (this.#ended) throw this.#ended.reason;
    this.#isolate.send(command, transfer);
    const reply = new Promise<Reply>((resolve, reject) => (this.#pending = { resolve, reject }));
    return reply.finally(() => (this.#pending = undefined));
  }

  end(reason: unknown): Promise<void> {
    this.#ended ??= { reason, stopped: this.#isolate.stop() };
    this.#pending?.reject(this.#ended.reason);
    return this.#ended.stopped;
  }
}
