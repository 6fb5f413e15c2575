/** Gives out a layout's pieces without waiting, as ORT demands in the middle of a load. */
import type { Layout, Piece } from "../../models/onnx/layout.js";
import { CHUNK_BYTES } from "../../io/open-file.js";
import { takingTurns } from "../../base/turns.js";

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
  readonly #inTurn = takingTurns();
  readonly #pieces = new Map<number, Piece>();
  /** The pieces of files that this thread cannot read without waiting, read beforehand. */
  readonly #held = new Map<Piece, Buffer>();

  /**
   * Takes on the layout's new pieces. One that had to be read beforehand is let go as ORT copies
   * it, unless ORT is likely to ask again.
   */
  add({ pieces }: Layout, signal?: AbortSignal): Promise<void> {
    // A pipeline's models share a layout, and none may load while its pieces are being read.
    return this.#inTurn(async () => {
      const added = pieces.filter(
        ({ lengthBytes, atBytes }) => lengthBytes > 0 && !this.#pieces.has(atBytes),
      );
      const byFile = new Map(added.map(({ file }, index) => [file, index]));
      const order = (piece: Piece) => byFile.get(piece.file) as number;
      for (const piece of added.sort(
        (a, b) => order(a) - order(b) || a.offsetBytes - b.offsetBytes,
      )) {
        if (!piece.file.readSync) {
          signal?.throwIfAborted();
          const buffer = resizable(piece.lengthBytes);
          await piece.file.read(new Uint8Array(buffer, 0, piece.lengthBytes), piece.offsetBytes);
          this.#held.set(piece, buffer);
        }
        this.#pieces.set(piece.atBytes, piece);
      }
    });
  }

  /** Whether exactly these bytes are a piece, and it can still be had. */
  has(atBytes: number, lengthBytes: number): boolean {
    const piece = this.#pieces.get(atBytes);
    if (piece?.lengthBytes !== lengthBytes) return false;
    return this.#held.has(piece) || (piece.file.readSync ?? piece.file.readSlowly) !== undefined;
  }

  /** Copies a piece that `has` has confirmed. */
  copy(atBytes: number, target: Uint8Array): void {
    const piece = this.#pieces.get(atBytes) as Piece;
    const buffer = this.#held.get(piece);
    if (!buffer) return (piece.file.readSync ?? piece.file.readSlowly)?.(target, piece.offsetBytes);
    const isKept = piece.isShared || piece.lengthBytes <= MAX_KEPT_BYTES;
    if (!isKept) this.#held.delete(piece);
    // From the end, so that the buffer shrinks as the target fills.
    for (let end = piece.lengthBytes; end > 0;) {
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
}
