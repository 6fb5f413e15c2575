import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { invalid } from "../errors.js";
import { formatBytes } from "../text.js";

const MAX_INPUT_BYTES = 256 * 2 ** 20;

/** Reads a UTF-8 file, or standard input for `-`. */
export async function readText(path: string): Promise<string> {
  if (path !== "-") checkSize((await stat(path)).size);
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
    checkSize((bytes += (chunk as Buffer).length));
    chunks.push(chunk as Buffer);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks));
  } catch {
    throw invalid("the file is not UTF-8 text; save it as UTF-8");
  }
}

function checkSize(bytes: number): void {
  if (bytes <= MAX_INPUT_BYTES) return;
  throw invalid(`the file is larger than the limit of ${formatBytes(MAX_INPUT_BYTES)}`);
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
