import { invalid } from "../errors.js";
import { formatBytes } from "../text.js";
import { MAX_TRACE_BYTES } from "./trace.js";

/** The largest trace, snapshot or plan that is opened. */
export const MAX_FILE_BYTES = MAX_TRACE_BYTES;

export function checkFileSize(sizeBytes: number): void {
  if (sizeBytes > MAX_FILE_BYTES) {
    throw invalid(`the file is larger than the limit of ${formatBytes(MAX_FILE_BYTES)}`);
  }
}

export function decodeFile(bytes: Uint8Array): string {
  checkFileSize(bytes.length);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw invalid("the file is not UTF-8 text; save it as UTF-8");
  }
}
