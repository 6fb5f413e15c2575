/** The files that `tensorheap plan` reads. */
import { invalid } from "../base/errors.js";
import { parseBufferCsv, unreadPart, type Row } from "../inspect/csv-read.js";
import { identify } from "../inspect/identify.js";
import { parseJson } from "../inspect/read-file.js";
import { decodeFile, type Accepted } from "../inspect/read-text.js";
import { parseTrace, STEP, type Trace } from "../formats/trace.js";
import { inFile, readBytes, warnOfMissingEvents } from "./input.js";

const ACCEPTED: Accepted = {
  formats:
    "a CSV file of buffers (columns id, lower, upper, size), a graph (JSON with tensors and ops) or a trace",
  maxBytes: 256 * 2 ** 20,
};

export type PlanInput = ({ rows: Row[] } | { graph: object }) & {
  /** What the file holds that the output will not. */
  dropped?: string | undefined;
};

export function readPlanInput(path: string): Promise<PlanInput> {
  return inFile(path, async () => {
    const text = decodeFile(await readBytes(path, ACCEPTED.maxBytes), ACCEPTED);
    const format = identify(text, ACCEPTED);
    if (format === "json") return { graph: graphOf(parseJson(text)), dropped: "the graph" };
    if (format === "csv") return { rows: parseBufferCsv(text), dropped: unreadPart(text) };
    const trace = parseTrace(text);
    warnOfMissingEvents(trace);
    return { rows: rowsOf(trace), dropped: "the trace" };
  });
}

function graphOf(json: unknown): object {
  if (typeof json === "object" && json !== null && ("tensors" in json || "ops" in json))
    return json;
  throw invalid(`this is JSON, not ${ACCEPTED.formats}`);
}

/** Time is the number of the event. What is never released lives to the end. */
function rowsOf({ rentals, events }: Trace): Row[] {
  const rows = rentals.map(({ id, bytes, alignment }): Row => {
    return { id: String(id), lower: 0, upper: events.length, size: bytes, alignment };
  });
  events.forEach((event, time) => {
    if (event >= 0) (rows[event] as Row).lower = time;
    else if (event !== STEP) (rows[~event] as Row).upper = time;
  });
  return rows;
}
