/** Gives out a model's pieces without waiting, as ORT demands in the middle of a load. */
import { CHUNK_BYTES, readsFastInSync, type ModelFile } from "../../io/file.js";
import type { Piece } from "../../models/onnx/plans.js";
import { fileOf, readInto, readIntoSync } from "../../models/onnx/ranges.js";

/** V8 returns a buffer's pages as it shrinks, and Firefox when it is transferred. Both are new. */
type Buffer = ArrayBuffer & { resize?(bytes: number): void; transfer?(bytes: number): unknown };
const Resizable = ArrayBuffer as new (bytes: number, options: { maxByteLength: number }) => Buffer;

function resizable(sizeBytes: number): Buffer {
  return new Resizable(sizeBytes, { maxByteLength: sizeBytes });
}

function drop(buffer: Buffer): void {
  buffer.resize?.(0);
  buffer.transfer?.(0);
}

/** ORT's optimizers look into small tensors, such as biases, before it reads them for good. */
const MAX_KEPT_BYTES = 2 ** 14;

export class Weights {
  readonly #files: readonly ModelFile[];
  readonly #pieces = new Map<number, Piece>();
  /** The pieces of files that this thread cannot read without waiting, read beforehand. */
  readonly #held = new Map<Piece, Buffer>();

  constructor(files: readonly ModelFile[]) {
    this.#files = files;
  }

  /** One that has to be read beforehand is let go as ORT copies it, unless ORT may ask again. */
  async add(pieces: readonly Piece[], signal?: AbortSignal): Promise<void> {
    for (const piece of pieces) {
      const { range, atBytes } = piece;
      const file = fileOf(this.#files, range);
      if (!readsFastInSync(file)) {
        signal?.throwIfAborted();
        const buffer = resizable(range.lengthBytes);
        await readInto(new Uint8Array(buffer, 0, range.lengthBytes), file, range);
        this.#held.set(piece, buffer);
      }
      this.#pieces.set(atBytes, piece);
    }
  }

  /** Whether exactly these bytes are a piece, and it can still be had. */
  has(atBytes: number, lengthBytes: number): boolean {
    const piece = this.#pieces.get(atBytes);
    if (piece?.range.lengthBytes !== lengthBytes) return false;
    return this.#held.has(piece) || this.#readerOf(piece) !== undefined;
  }

  /** Copies a piece that `has` has confirmed. */
  copy(atBytes: number, target: Uint8Array): void {
    const piece = this.#pieces.get(atBytes) as Piece;
    const buffer = this.#held.get(piece);
    if (!buffer) return readIntoSync(target, this.#readerOf(piece)!, piece.range);
    const isKept = piece.isShared || target.length <= MAX_KEPT_BYTES;
    if (!isKept) this.#held.delete(piece);
    // From the end, so that the buffer shrinks as the target fills.
    for (let end = target.length; end > 0;) {
      const start = Math.max(0, end - 4 * CHUNK_BYTES);
      target.set(new Uint8Array(buffer, start, end - start), start);
      if (!isKept) buffer.resize?.(start);
      end = start;
    }
    if (!isKept) drop(buffer);
  }

  close(): void {
    for (const buffer of this.#held.values()) drop(buffer);
    this.#held.clear();
    this.#pieces.clear();
  }

  #readerOf({ range }: Piece): ModelFile["readSync"] {
    return fileOf(this.#files, range).readSync;
  }
}
