import { invalid } from "../base/errors.js";
import { inert } from "../base/text.js";
import { identify } from "./identify.js";
import { checkedPlan, parsePlanCsv, type PlacedBuffers } from "./read-plan.js";
import { checkedSnapshot } from "./read-snapshot.js";
import { decodeFile, MAX_FILE_BYTES, type Accepted } from "./read-text.js";
import type { Snapshot } from "../formats/snapshot.js";
import { parseTrace, type Trace } from "../formats/trace.js";

export type MemoryFile =
  | { kind: "trace"; trace: Trace }
  | { kind: "snapshot"; snapshot: Snapshot }
  | { kind: "plan"; plan: PlacedBuffers };

const ACCEPTED: Accepted = {
  formats: "a trace (from pool.record()), a snapshot (JSON) or a plan (JSON or CSV)",
  maxBytes: MAX_FILE_BYTES,
};

/** Reads a trace, a snapshot or a plan. */
export function readMemoryFile(bytes: Uint8Array): MemoryFile {
  const text = decodeFile(bytes, ACCEPTED);
  switch (identify(text, ACCEPTED)) {
    case "json":
      return fromJson(parseJson(text));
    case "csv":
      return { kind: "plan", plan: parsePlanCsv(text) };
    case "trace":
      return { kind: "trace", trace: parseTrace(text) };
  }
}

function fromJson(json: unknown): MemoryFile {
  if (typeof json === "object" && json !== null) {
    if ("format" in json || "blocks" in json) {
      return { kind: "snapshot", snapshot: checkedSnapshot(json) };
    }
    if ("offsets" in json || "buffers" in json) {
      return { kind: "plan", plan: checkedPlan(json) };
    }
    if ("tensors" in json && "ops" in json) {
      throw invalid("this is a graph. Make a plan of it first, with `tensorheap plan`");
    }
  }
  throw invalid('this JSON is neither a snapshot (it has no "format") nor a plan (no "offsets")');
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(`the file starts like JSON but is not: ${inert((error as Error).message)}`);
  }
}
