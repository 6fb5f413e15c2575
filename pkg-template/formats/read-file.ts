import { invalid } from "../errors.js";
import { inert } from "../text.js";
import { checkedPlan, parsePlanCsv, type PlacedBuffers } from "./read-plan.js";
import { checkedSnapshot } from "./read-snapshot.js";
import { decodeFile } from "./read-text.js";
import type { Snapshot } from "./snapshot.js";
import { parseTrace, type Trace } from "./trace.js";

export type MemoryFile =
  | { kind: "trace"; trace: Trace }
  | { kind: "snapshot"; snapshot: Snapshot }
  | { kind: "plan"; plan: PlacedBuffers };

/** A plan's CSV names a `size` column near its top. A trace has that word only in comments. */
const CSV_HEADER = /^[^#\r\n]*\bsize\b/im;
const CSV_HEADER_REACH = 8192;

/** Reads a trace, a snapshot or a plan. The content says which it is; the name plays no part. */
export function readMemoryFile(bytes: Uint8Array): MemoryFile {
  const text = decodeFile(bytes);
  if (/^\s*[{[]/.test(text)) return fromJson(parseJson(text));
  if (CSV_HEADER.test(text.slice(0, CSV_HEADER_REACH))) {
    return { kind: "plan", plan: parsePlanCsv(text) };
  }
  return { kind: "trace", trace: parseTrace(text) };
}

function fromJson(json: unknown): MemoryFile {
  if (typeof json === "object" && json !== null) {
    if ("format" in json || "blocks" in json) {
      return { kind: "snapshot", snapshot: checkedSnapshot(json) };
    }
    if ("offsets" in json || "buffers" in json) {
      return { kind: "plan", plan: checkedPlan(json) };
    }
  }
  throw invalid('this JSON is neither a snapshot (it has no "format") nor a plan (no "offsets")');
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(`the file starts like JSON but is not: ${inert((error as Error).message)}`);
  }
}
