import type { ModelFile } from "./file.js";
import { readFailed } from "./source.js";

/** What another process or worker needs to open the same file. */
export type Handle = Blob | { descriptor: number; modifiedMs: number };

export interface OpenFile extends ModelFile {
  readonly handle?: Handle | undefined;
  close(): void;
}

/** The most that is in transit at once, beside the target. */
export const CHUNK_BYTES = 2 ** 20;

export function bytesFile(name: string, bytes: Uint8Array): OpenFile {
  const sizeBytes = bytes.length;
  const read = (target: Uint8Array, offsetBytes: number): void => {
    if (bytes.length < sizeBytes) throw readFailed(name, "it was detached meanwhile");
    target.set(bytes.subarray(offsetBytes, offsetBytes + target.length));
  };
  return { name, sizeBytes, read, readSync: read, close() {} };
}
