import { invalid } from "../errors.js";
import { checkedLayout } from "../plan/layout.js";
import type { Plan } from "../plan/types.js";
import { inert } from "../text.js";
import { checkedSnapshot } from "./read-snapshot.js";
import { decodeFile } from "./read-text.js";
import type { Snapshot } from "./snapshot.js";
import { parseTrace, type Trace } from "./trace.js";

export type MemoryFile =
  | { kind: "trace"; trace: Trace }
  | { kind: "snapshot"; snapshot: Snapshot }
  | { kind: "plan"; plan: Plan };

/** Reads a trace, a snapshot or a plan. The content says which it is; the name plays no part. */
export function readMemoryFile(bytes: Uint8Array): MemoryFile {
  const text = decodeFile(bytes);
  if (!/^\s*[{["]/.test(text)) return { kind: "trace", trace: parseTrace(text) };

  const json = parseJson(text);
  if (typeof json === "object" && json !== null) {
    if ("format" in json || "blocks" in json) {
      return { kind: "snapshot", snapshot: checkedSnapshot(json) };
    }
    if ("offsets" in json || "buffers" in json) {
      checkedLayout(json);
      return { kind: "plan", plan: json as Plan };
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
