import { invalid } from "../base/errors.js";
import { formatBytes } from "../base/text.js";
import { MAX_TRACE_BYTES, VERSION_KEY } from "../formats/trace.js";

/** The largest trace, snapshot or plan that is opened. */
export const MAX_FILE_BYTES = MAX_TRACE_BYTES;

/** What a reader takes, as in "a trace or a snapshot", and up to which size. */
export interface Accepted {
  formats: string;
  maxBytes: number;
}

export function checkFileSize(sizeBytes: number, maxBytes = MAX_FILE_BYTES): void {
  if (sizeBytes <= maxBytes) return;
  throw invalid(`the file is larger than the limit of ${formatBytes(maxBytes)}`);
}

/** Text has no byte below the tab, unless it is UTF-16, which starts with its mark. */
function isBinary(bytes: Uint8Array): boolean {
  const isUtf16 = ["255,254", "254,255"].includes(bytes.subarray(0, 2).join());
  return !isUtf16 && bytes.subarray(0, 1024).some((byte) => byte < 9);
}

export function decodeFile(bytes: Uint8Array, { formats, maxBytes }: Accepted): string {
  checkFileSize(bytes.length, maxBytes);
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let text: string | undefined;
  try {
    text = decoder.decode(bytes, { stream: true });
    return text + decoder.decode();
  } catch {
    // A recording's reader leaves out the unfinished line.
    if (text?.startsWith(`# ${VERSION_KEY}:`)) return text;
    if (text !== undefined) throw invalid("the file is cut off inside a character");
    if (isBinary(bytes)) throw invalid(`this is a binary file, not ${formats}`);
    throw invalid(`the file is not UTF-8 text; if it is ${formats}, save it as UTF-8`);
  }
}
