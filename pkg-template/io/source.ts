import { onAbort } from "../base/signals.js";
import { TensorHeapError } from "../base/errors.js";
import { inert } from "../base/text.js";

/** Hands out the bytes of one file or stream, in order. */
export interface Feed {
  /** How many there are, if that is certain beforehand. */
  readonly sizeBytes: number | undefined;
  /** Waits until `take` can be called without waiting. False means the end. */
  ready(wantedBytes: number, isSkipped?: boolean): Promise<boolean>;
  /** Passes over at most `maxBytes`, copies them to `target` if given, and returns their number. */
  take(maxBytes: number, target?: Uint8Array): number;
  /** See `Source.willRead`. */
  willRead?(ranges: readonly { startBytes: number; endBytes: number }[]): void;
  close(): void;
}

/** What a thrown value says, safe to print. */
export function reasonOf(cause: unknown): string {
  return inert(cause instanceof Error ? cause.message : String(cause));
}

/** `name` could not be opened or read, because of `cause`. */
export function readFailed(name: string, cause: unknown): TensorHeapError {
  if (cause instanceof TensorHeapError) return cause;
  return new TensorHeapError("READ_FAILED", `could not read ${name}: ${reasonOf(cause)}`, {
    cause,
  });
}

/** Reads a feed from start to end, one call at a time. Whoever opened it must close it. */
export class Source {
  /** What messages call it: a path or URL in quotes, or "the stream". */
  readonly name: string;
  /** How many bytes have been read or skipped. */
  positionBytes = 0;
  readonly #feed: Feed;
  readonly #stopListening: (() => void) | undefined;
  #closed: { reason: unknown } | undefined;
  #interrupt: (() => void) | undefined;

  constructor(name: string, feed: Feed, signal: AbortSignal | undefined) {
    this.name = name;
    this.#feed = feed;
    this.#stopListening = signal && onAbort(signal, () => this.close(signal.reason));
    if (signal?.aborted) this.close(signal.reason);
  }

  /** The whole size, if it is certain before reading. */
  get sizeBytes(): number | undefined {
    return this.#feed.sizeBytes;
  }

  /**
   * Reads `lengthBytes` into `target()`, and returns how many there were: fewer means the end.
   * `target` is called again right before every write, with no `await` in between. So it may give
   * a view of a memory that grows, or throw to stop the read. Without it the bytes are skipped.
   */
  async read(
    lengthBytes: number,
    target?: () => Uint8Array,
    onRead?: (bytes: number) => void,
  ): Promise<number> {
    let doneBytes = 0;
    while (doneBytes < lengthBytes && (await this.#ready(lengthBytes - doneBytes, !target))) {
      this.#throwIfClosed();
      const rest = target?.().subarray(doneBytes);
      let takenBytes;
      try {
        takenBytes = this.#feed.take(lengthBytes - doneBytes, rest);
      } catch (cause) {
        throw this.#failed(cause);
      }
      doneBytes += takenBytes;
      this.positionBytes += takenBytes;
      onRead?.(takenBytes);
    }
    return doneBytes;
  }

  /** The next `maxBytes`, or all that is left. Memory is taken only as the bytes arrive. */
  async readBytes(maxBytes: number): Promise<Uint8Array<ArrayBuffer>> {
    let bytes = new Uint8Array(Math.min(maxBytes, 2 ** 16));
    let doneBytes = 0;
    for (;;) {
      const rest = bytes.subarray(doneBytes);
      doneBytes += await this.read(rest.length, () => rest);
      if (doneBytes < bytes.length || doneBytes === maxBytes) return bytes.subarray(0, doneBytes);
      const larger = new Uint8Array(Math.min(maxBytes, 2 * doneBytes));
      larger.set(bytes);
      bytes = larger;
    }
  }

  /** Waits for the next byte or the end. */
  hasMore(): Promise<boolean> {
    return this.#ready(1, false);
  }

  /** Says which ranges will be read, in order, so that a server is asked for those in few requests. */
  willRead(ranges: readonly { startBytes: number; endBytes: number }[]): void {
    this.#feed.willRead?.(ranges);
  }

  async #ready(wantedBytes: number, isSkipped: boolean): Promise<boolean> {
    this.#throwIfClosed();
    // A stalled feed may never answer, so closing ends the wait too.
    const more = await new Promise<boolean>((resolve, reject) => {
      this.#interrupt = () => resolve(false);
      this.#feed
        .ready(wantedBytes, isSkipped)
        .then(resolve, (cause) => reject(this.#failed(cause)));
    });
    this.#throwIfClosed();
    return more;
  }

  /** Lets go of the file or cancels the stream. A read under way rejects with `reason`. */
  close(reason: unknown = readFailed(this.name, "it was closed")): void {
    if (this.#closed) return;
    this.#closed = { reason };
    this.#stopListening?.();
    this.#interrupt?.();
    this.#feed.close();
  }

  #failed(cause: unknown): TensorHeapError {
    const { name, positionBytes } = this;
    return readFailed(
      positionBytes ? `${name}, which was cut off at byte ${positionBytes}` : name,
      cause,
    );
  }

  #throwIfClosed(): void {
    if (this.#closed) throw this.#closed.reason;
  }
}
