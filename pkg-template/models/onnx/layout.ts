import { invalid } from "../../base/errors.js";
import { formatBytes } from "../../base/text.js";
import type { ModelFile } from "../../io/file.js";

/** ORT refuses external data that ends past this, as its own memory does. */
const MAX_WEIGHTS_BYTES = 2 ** 32 - 1;

/** One tensor's elements. */
export interface Piece<File = ModelFile> {
  readonly file: File;
  readonly offsetBytes: number;
  readonly lengthBytes: number;
  /** Whether several nodes use it, as with tied weights. ORT may then read it for each. */
  readonly isShared: boolean;
  /** Its place in the file that ORT is told of. */
  readonly atBytes: number;
}

/** The one external file that rewritten models name. It is not stored: its pieces lie elsewhere. */
export interface Layout<File = ModelFile> {
  /** Random, so that it is no name of any model, nor of another load. */
  readonly name: string;
  readonly pieces: Piece<File>[];
}

export function createLayout(): Layout {
  return { name: `tensorheap-${Math.random().toString(36).slice(2)}`, pieces: [] };
}

export function sizeBytesOf({ pieces }: Layout): number {
  const last = pieces.at(-1);
  return last ? last.atBytes + last.lengthBytes : 0;
}

/** Returns the new piece's place. */
export function addPiece(layout: Layout, piece: Omit<Piece, "atBytes">): number {
  const { file, offsetBytes, lengthBytes } = piece;
  const [atBytes, endBytes] = [sizeBytesOf(layout), offsetBytes + lengthBytes];
  if (endBytes > file.sizeBytes) {
    throw invalid(
      `${file.name} is cut off: it ends at byte ${file.sizeBytes}, and needs ${endBytes}`,
    );
  }
  if (atBytes + lengthBytes > MAX_WEIGHTS_BYTES) {
    throw invalid(`with ${file.name}, the weights pass the limit of ${formatBytes(2 ** 32)}`);
  }
  layout.pieces.push({ ...piece, atBytes });
  return atBytes;
}
