/** The requests of one load: who gets its credentials, how long it waits, and when it tries again. */
import type { TensorHeapError } from "../../base/errors.js";
import { onAbort } from "../../base/signals.js";
import type { FileSettings } from "../settings.js";
import { readFailed } from "../source.js";
import { Address, send } from "./send.js";

/** How long each try may go without a byte. The last is long, for a server that is only slow. */
const PATIENCE_MS = [10_000, 10_000, 15_000, 25_000];
const PAUSE_MS = 250;
const MAX_PAUSE_MS = 10_000;

/** A failure that may pass: of the network, or a server's 408, 429 or 5xx. */
export class Setback extends Error {
  readonly isStall: boolean;
  readonly retryAfterMs: number;

  constructor(message: string, { isStall = false, retryAfterMs = 0 } = {}) {
    super(message);
    [this.isStall, this.retryAfterMs] = [isStall, retryAfterMs];
  }
}

export interface Answer {
  readonly response: Response;
  readonly wasRedirected: boolean;
  /** Whether the request had the conditions that were asked for. */
  readonly wasConditional: boolean;
  /** Ends the connection. */
  cancel(): void;
}

export interface Question {
  readonly range?: string | undefined;
  readonly conditions?: Record<string, string>;
}

/** Counts the tries at one thing that have failed in a row. */
export class Tries {
  #failedCount = 0;
  readonly #signal: AbortSignal | undefined;
  readonly #hasStandIn: boolean;

  /** With a stored version to stand in, the user is not kept waiting for long. */
  constructor(signal: AbortSignal | undefined, hasStandIn = false) {
    [this.#signal, this.#hasStandIn] = [signal, hasStandIn];
  }

  noteProgress(): void {
    this.#failedCount = 0;
  }

  /** Waits for `step`, but not through a stall or an abort: a caller's `fetch` may ignore both. */
  watch<T>(step: Promise<T>): Promise<T> {
    const [signal, patienceMs] = [this.#signal, PATIENCE_MS[this.#failedCount]];
    return new Promise((resolve, reject) => {
      const settle = <V>(how: (value: V) => void, value: V): void => {
        clearTimeout(timer);
        stopListening?.();
        how(value);
      };
      const timer = setTimeout(() => {
        const message = `the server sent nothing for ${patienceMs / 1000} seconds`;
        settle(reject, new Setback(message, { isStall: true }));
      }, patienceMs);
      const stopListening = signal && onAbort(signal, () => settle(reject, signal.reason));
      if (signal?.aborted) settle(reject, signal.reason);
      step.then(
        (value) => settle(resolve, value),
        (error: unknown) => settle(reject, error),
      );
    });
  }

  /** Pauses before the next try, or throws `error` if there is to be none. */
  async after(error: unknown): Promise<void> {
    this.#signal?.throwIfAborted();
    if (!(error instanceof Setback) || this.#failedCount === PATIENCE_MS.length - 1) throw error;
    const isSlow = this.#failedCount > 0 || error.isStall || error.retryAfterMs > 1000;
    if (this.#hasStandIn && isSlow) throw error;
    const pauseMs = Math.max(PAUSE_MS * 3 ** this.#failedCount++, error.retryAfterMs);
    let timer;
    const pause = new Promise((resolve) => {
      timer = setTimeout(resolve, Math.min(pauseMs, MAX_PAUSE_MS));
    });
    try {
      await this.watch(pause);
    } finally {
      clearTimeout(timer);
    }
  }
}

export class Client {
  readonly #settings: FileSettings;
  /** Whether another origin has refused our conditions, which a browser must ask it to allow. */
  #avoidsConditions = false;

  constructor(settings: FileSettings) {
    this.#settings = settings;
  }

  /** One try. Gives a 2xx, a 304 or a 416, and throws a `Setback` or `READ_FAILED` otherwise. */
  async get(address: Address, question: Question, tries: Tries): Promise<Answer> {
    const { range, conditions = {} } = question;
    const isConditional = Object.keys(conditions).length > 0;
    const wasConditional = isConditional && !this.#avoidsConditions;
    // One byte is then enough to learn the version, and any origin may be asked for a range.
    const asked = range ?? (isConditional && !wasConditional ? "bytes=0-0" : undefined);
    const headers = { ...(wasConditional && conditions), ...(asked && { range: asked }) };
    const stop = new AbortController();
    const sending = send(address, headers, { signal: stop.signal, fetch: this.#settings.fetch });
    const { response, wasRedirected } = await tries.watch(sending).catch((error: unknown) => {
      stop.abort();
      this.#settings.signal?.throwIfAborted();
      if (error instanceof Setback) throw error;
      return { response: address.explain(error), wasRedirected: false };
    });
    if (typeof response === "string") {
      if (!wasConditional || !globalThis.location) throw new Setback(response);
      this.#avoidsConditions = true;
      return this.get(address, question, tries);
    }

    const cancel = (): void => {
      Promise.resolve()
        .then(() => response.body?.cancel())
        .catch(() => {});
      stop.abort();
    };
    const { status } = response;
    const isAnswer = (status === 304 && wasConditional) || (status === 416 && asked);
    if (response.ok || isAnswer) return { response, wasRedirected, wasConditional, cancel };
    cancel();
    throw failureOf(response, address);
  }
}

function failureOf({ status, statusText, headers }: Response, address: Address): Error {
  const why = address.explain(`HTTP ${status} ${statusText}`.trim());
  if (status !== 408 && status !== 429 && status < 500) return readFailed(address.name, why);
  return new Setback(why, { retryAfterMs: 1000 * (Number(headers.get("retry-after")) || 0) });
}

export function gaveUp(address: Address, setback: Setback, offsetBytes = 0): TensorHeapError {
  const where = offsetBytes > 0 ? `, which was cut off at byte ${offsetBytes}` : "";
  return readFailed(address.name + where, setback.message);
}
