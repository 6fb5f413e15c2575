import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { invalid } from "../errors.js";
import { readMemoryFile, type MemoryFile } from "../formats/read-file.js";
import { checkFileSize, MAX_FILE_BYTES } from "../formats/read-text.js";
import { inert } from "../text.js";

/** Reads and checks a trace, snapshot or plan. Every error names the file. */
export async function openMemoryFile(path: string): Promise<MemoryFile & { bytes: Uint8Array }> {
  try {
    checkFileSize((await stat(path)).size);
    // A pipe has no size, so reading stops one byte past the limit.
    const bytes = await buffer(createReadStream(path, { end: MAX_FILE_BYTES }));
    return { ...readMemoryFile(bytes), bytes };
  } catch (error) {
    throw invalid(inert(`${path}: ${(error as Error).message}`));
  }
}
