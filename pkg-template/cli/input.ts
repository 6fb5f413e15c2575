import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { invalid } from "../base/errors.js";
import { readMemoryFile, type MemoryFile } from "../inspect/read-file.js";
import { checkFileSize, MAX_FILE_BYTES } from "../inspect/read-text.js";
import { missingEvents, type Trace } from "../formats/trace.js";

/** Reads a file, or standard input for `-`. A pipe has no size, so it ends one byte past the limit. */
export async function readBytes(path: string, maxBytes: number): Promise<Uint8Array> {
  if (path !== "-") checkFileSize((await stat(path)).size, maxBytes);
  return buffer(createReadStream(path, { fd: path === "-" ? 0 : undefined, end: maxBytes }));
}

/** Does some work on a file, and names that file in any error. */
export async function inFile<T>(path: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const why = code === "ENOENT" ? "no such file or directory" : message;
    throw invalid(`${path === "-" ? "standard input" : path}: ${why}`);
  }
}

export function warnOfMissingEvents(trace: Trace): void {
  const warning = missingEvents(trace);
  if (warning) console.error(`warning: ${warning}`);
}

/** Reads and checks a trace, snapshot or plan. */
export function openMemoryFile(path: string): Promise<MemoryFile & { bytes: Uint8Array }> {
  return inFile(path, async () => {
    const bytes = await readBytes(path, MAX_FILE_BYTES);
    const file = readMemoryFile(bytes);
    if (file.kind === "trace") warnOfMissingEvents(file.trace);
    return { ...file, bytes };
  });
}
