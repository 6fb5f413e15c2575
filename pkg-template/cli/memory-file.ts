import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { readMemoryFile, type MemoryFile } from "../formats/read-file.js";
import { checkFileSize, MAX_FILE_BYTES } from "../formats/read-text.js";
import { inFile } from "./input.js";

/** Reads and checks a trace, snapshot or plan; `-` is standard input. Every error names the file. */
export function openMemoryFile(path: string): Promise<MemoryFile & { bytes: Uint8Array }> {
  return inFile(path, async () => {
    if (path !== "-") checkFileSize((await stat(path)).size);
    // A pipe has no size, so reading stops one byte past the limit. Descriptor 0 is standard input.
    const fd = path === "-" ? 0 : undefined;
    const bytes = await buffer(createReadStream(path, { fd, end: MAX_FILE_BYTES }));
    return { ...readMemoryFile(bytes), bytes };
  });
}
