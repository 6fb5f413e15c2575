/** The files behind mapped tensors: reading from them, and closing those that the package opened. */
import { optionalBytes } from "../base/arguments.js";
import { invalid, TensorHeapError } from "../base/errors.js";
import { counted, describe } from "../base/text.js";

/**
 * Where mapped bytes come from: a file from `openFile`, or your own object with one of the two
 * methods or both. Each fills all of `target` from `offset` in the file, or throws. The file must
 * not change while it is mapped, and it is yours to close.
 */
export interface MappedFile {
  /** Serves `pin()` and `gatherSync()`, and the rest where there is no `read`. */
  readonly readSync?: ((target: Uint8Array, offset: number) => unknown) | undefined;
  /** Serves `load()` and `gather()`. */
  readonly read?: ((target: Uint8Array, offset: number) => unknown) | undefined;
  /** What errors call it. */
  readonly name?: string | undefined;
  /** If it is given, a tensor that would end past it is refused. */
  readonly sizeBytes?: number | undefined;
}

/**
 * Asynchronous reads, which can be given up. Their bytes are then dropped when they arrive.
 * @internal
 */
export class Job {
  isOver = false;
  /** Settles with the first call of `end`. */
  readonly outcome: Promise<void>;
  #settle!: (failure: Promise<never> | undefined) => void;

  constructor() {
    this.outcome = new Promise((resolve) => (this.#settle = resolve));
    this.outcome.catch(() => {});
  }

  end(): void {
    this.isOver = true;
    this.#settle(undefined);
  }

  /** Ends it when `work` settles, and in the same way. */
  follow(work: Promise<unknown>): this {
    work.then(
      () => this.end(),
      () => {
        if (!this.isOver) this.#settle(work as Promise<never>);
        this.isOver = true;
      },
    );
    return this;
  }
}

/** An asynchronous read takes this much at a time, and a file has this many under way. */
const CHUNK_BYTES = 2 * 2 ** 20;
const CHUNK_COUNT = 4;
/** A read of no more than this has a buffer of its own. */
const SMALL_BYTES = 2 ** 16;

const readers = new WeakMap<object, Reader>();

/** @internal */
export class Reader {
  readonly name: string;
  readonly sizeBytes: number | undefined;
  readonly canReadSync: boolean;
  readonly canReadAsync: boolean;
  /** Whether its `readSync` is only a last resort, as that of a `Blob` in a worker is. */
  readonly prefersAsync: boolean;
  readonly #file: MappedFile;
  /** The tensors that are mapped from it, and the reads that are pending. */
  #users = 0;
  #close: (() => unknown) | undefined;
  #idleChunks: Uint8Array[] = [];
  #busyChunkCount = 0;
  readonly #waitingForChunk = new Set<() => void>();

  private constructor(file: MappedFile) {
    this.#file = file;
    this.name = typeof file.name === "string" ? file.name : "the file";
    this.sizeBytes = optionalBytes(file.sizeBytes, "the file's sizeBytes");
    this.canReadSync = typeof file.readSync === "function";
    this.canReadAsync = typeof file.read === "function";
    this.prefersAsync = (file as { prefersAsync?: unknown }).prefersAsync === true;
  }

  static of(file: unknown): Reader {
    const isObject = typeof file === "object" && file !== null;
    const reader = isObject ? (readers.get(file) ?? new Reader(file)) : undefined;
    if (!reader?.canReadSync && !reader?.canReadAsync) {
      throw invalid(
        "expected a file from `await openFile()`, or an object with readSync(target, offset) " +
          `or read(target, offset); got ${describe(file)}`,
      );
    }
    readers.set(file as object, reader);
    return reader;
  }

  addUsers(count: number): void {
    this.#users += count;
    if (this.#users > 0) return;
    this.#idleChunks = [];
    const close = this.#close;
    this.#close = undefined;
    // Nobody is left to be told of a failure, and nothing was written.
    if (close)
      Promise.resolve()
        .then(close)
        .catch(() => {});
  }

  closeWhenUnused(close: () => unknown): void {
    this.#close = close;
    this.addUsers(0);
  }

  /** `target` is asked for again if the read itself has grown the memory under it. */
  readSync(target: () => Uint8Array, offset: number): void {
    for (let bytes = target(); bytes.length > 0; bytes = target()) {
      const { length } = bytes;
      try {
        const result = this.#file.readSync!(bytes, offset);
        if (result instanceof Promise) throw new Error("readSync returned a promise; call it read");
        checkCount(result, length);
      } catch (error) {
        if (bytes.length > 0) throw this.#failure(error, length, offset);
      }
      if (bytes.length > 0) return;
    }
  }

  /**
   * Gives `deliver` each chunk, with its place in the `length` bytes, until the job is over.
   *
   * The file never sees the pool's memory. While a read is pending, that may grow and detach its
   * views, or the bytes may be given to another rental.
   */
  async read(
    offset: number,
    length: number,
    job: Job,
    deliver: (chunk: Uint8Array, at: number) => void,
  ): Promise<void> {
    for (let at = 0; at < length && !job.isOver; at += CHUNK_BYTES) {
      const size = Math.min(CHUNK_BYTES, length - at);
      const readInto = async (buffer: Uint8Array): Promise<void> => {
        const chunk = buffer.subarray(0, size);
        if (!job.isOver) await this.#readChunk(chunk, offset + at);
        if (!job.isOver) deliver(chunk, at);
      };
      await (size <= SMALL_BYTES ? readInto(new Uint8Array(size)) : this.#withChunk(job, readInto));
    }
  }

  async #withChunk(job: Job, use: (buffer: Uint8Array) => Promise<void>): Promise<void> {
    if (this.#busyChunkCount < CHUNK_COUNT) this.#busyChunkCount += 1;
    else await new Promise<void>((resolve) => this.#waitingForChunk.add(resolve));
    try {
      const buffer = this.#idleChunks.pop() ?? new Uint8Array(CHUNK_BYTES);
      // A read that was given up may never settle. It keeps its buffer, but not its turn.
      await Promise.race([use(buffer), job.outcome]);
      if (!job.isOver && this.#users > 0) this.#idleChunks.push(buffer);
    } finally {
      const [next] = this.#waitingForChunk;
      if (next && this.#waitingForChunk.delete(next)) next();
      else this.#busyChunkCount -= 1;
    }
  }

  async #readChunk(chunk: Uint8Array, offset: number): Promise<void> {
    const { length } = chunk;
    this.addUsers(1);
    try {
      checkCount(await this.#file.read!(chunk, offset), length);
      if (chunk.length === 0) throw new Error("read() gave its target's buffer away");
    } catch (error) {
      throw this.#failure(error, length, offset);
    } finally {
      this.addUsers(-1);
    }
  }

  #failure(cause: unknown, length: number, offset: number): TensorHeapError {
    if (cause instanceof TensorHeapError && cause.code === "READ_FAILED") return cause;
    const why = cause instanceof Error ? cause.message : describe(cause);
    const message = `cannot read ${counted(length, "byte")} at ${offset} of ${this.name}: ${why}`;
    return new TensorHeapError("READ_FAILED", message, { cause });
  }
}

/** A method that passes on what Node or OPFS returned tells of a short read only by that count. */
function checkCount(result: unknown, length: number): void {
  const count = (result as { bytesRead?: unknown } | undefined)?.bytesRead ?? result;
  if (typeof count === "number" && count < length) throw new Error(`it gave only ${count}`);
}

/**
 * Closes the file once no tensor is mapped from it and no read is pending, which may be now.
 * @internal
 */
export function closeWhenUnmapped(file: MappedFile & { close(): unknown }): void {
  Reader.of(file).closeWhenUnused(() => file.close());
}
