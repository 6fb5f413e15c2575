export type Read = (target: Uint8Array, offsetBytes: number) => void;

/** A model's file, which unlike a `Source` can be read at any place and more than once. */
export interface ModelFile {
  /** What messages call it. */
  readonly name: string;
  readonly sizeBytes: number;
  /** Fills `target`, or fails with `READ_FAILED`. */
  read(target: Uint8Array, offsetBytes: number): void | Promise<void>;
  /** The same without waiting, where this thread can. */
  readonly readSync?: Read | undefined;
  /** The same as a last resort, where this thread has only a slow way. */
  readonly readSlowly?: Read | undefined;
}

export async function readRange(
  file: ModelFile,
  offsetBytes: number,
  lengthBytes: number,
): Promise<Uint8Array<ArrayBuffer>> {
  const bytes = new Uint8Array(lengthBytes);
  await file.read(bytes, offsetBytes);
  return bytes;
}
