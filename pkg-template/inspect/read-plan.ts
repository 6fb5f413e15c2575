import { invalid } from "../base/errors.js";
import { checkedLayout } from "../plan/layout.js";
import type { Plan } from "../plan/types.js";
import { possibleAlignments } from "./csv-alignment.js";
import { parseBufferCsv } from "./csv-read.js";

/** The parts of a plan that the verifier has vouched for. Ids from CSV need not be unique. */
export interface PlacedBuffers extends Pick<Plan, "size" | "alignment" | "offsets" | "buffers"> {
  /** Only from a CSV, whose `size` is where its last buffer ends: what `--alignment` may have been. */
  possibleAlignments?: number[];
}

export function checkedPlan(json: object): PlacedBuffers {
  checkedLayout(json);
  return json as Plan;
}

/** Reads what `tensorheap plan` writes. */
export function parsePlanCsv(text: string): PlacedBuffers {
  const rows = parseBufferCsv(text);
  const offsets = rows.map(({ offset }) => {
    if (offset !== undefined) return offset;
    throw invalid('these buffers have no offsets yet; "tensorheap plan" adds them');
  });
  const size = rows.reduce((top, row, index) => Math.max(top, offsets[index]! + row.size), 0);
  const buffers = rows.map(({ id, lower, upper, size }) => ({ id, lower, upper, size }));
  const plan = { version: 1, size, alignment: 1, offsets };
  const byLine = buffers.map((buffer, i) => ({
    ...buffer,
    id: `line ${rows[i]!.line}: ${buffer.id}`,
  }));
  checkedPlan({ ...plan, buffers: byLine });
  return { ...plan, buffers, possibleAlignments: possibleAlignments(rows, offsets) };
}
