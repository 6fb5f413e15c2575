/** The files that `tensorheap plan` reads and writes. */
import { randomUUID } from "node:crypto";
import { realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { invalid } from "../errors.js";
import { parseBufferCsv, type Row } from "../formats/csv-read.js";
import { parseTrace, STEP, type Trace } from "../formats/trace.js";
import { inFile, readText } from "./input.js";

export function readRows(path: string): Promise<Row[]> {
  return inFile(path, async () => {
    const text = await readText(path);
    return /\.trace$/i.test(path) ? rowsOf(parseTrace(text)) : parseBufferCsv(text);
  });
}

/** Time is the number of the event. What is never released lives to the end. */
function rowsOf({ rentals, events, cutShort }: Trace): Row[] {
  if (cutShort) console.error("note: the recording reached its limit, so later events are missing");
  const rows = rentals.map(({ id, bytes, alignment }): Row => {
    return { id: String(id), lower: 0, upper: events.length, size: bytes, alignment };
  });
  events.forEach((event, time) => {
    if (event >= 0) (rows[event] as Row).lower = time;
    else if (event !== STEP) (rows[~event] as Row).upper = time;
  });
  return rows;
}

/** Writes all of the text, or leaves the file as it was. */
export async function writeWhole(path: string, text: string): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  // A device or a pipe cannot be replaced.
  if (existing && !existing.isFile()) return writeFile(path, text);
  const target = existing ? await realpath(path) : path;
  const draft = `${target}.${randomUUID()}.tmp`;
  try {
    await writeFile(draft, text, { flag: "wx", mode: existing?.mode });
    await rename(draft, target);
  } catch (error) {
    await rm(draft, { force: true });
    throw invalid((error as Error).message.replace(draft, path));
  }
}
