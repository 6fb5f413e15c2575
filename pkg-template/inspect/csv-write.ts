/** Writes minimalloc's CSV. */
import { stringify } from "csv-stringify/sync";
import type { Row } from "./csv-read.js";

/**
 * Whether a spreadsheet would run this id. Plain names such as `-1` and `@main.0` call nothing, and
 * a compiler needs them back as they were, so the library's wider `escape_formulas` will not do.
 */
export function isFormula(id: string): boolean {
  return /^\s*[=+\-@]/.test(id) && !/^[+\-@][\w.:/]*$/.test(id);
}

/** The rows in order, each with its offset. An optional column appears only if a row uses it. */
export function formatBufferCsv(rows: readonly Row[], offsets: readonly number[]): string {
  const hasAlignment = rows.some(({ alignment = 1 }) => alignment !== 1);
  const hasHint = rows.some(({ hint = -1 }) => hint >= 0);
  const hasGaps = rows.some(({ gaps }) => gaps !== undefined);
  const isShown = [true, true, true, true, hasAlignment, hasHint, hasGaps, true];
  const shown = (cells: (string | number | undefined)[]) => cells.filter((_, at) => isShown[at]);

  const header = shown(["id", "lower", "upper", "size", "alignment", "hint", "gaps", "offset"]);
  const records = rows.map(({ id, lower, upper, size, alignment = 1, hint = -1, gaps }, index) => {
    const text = isFormula(id) ? `'${id}` : id;
    return shown([text, lower, upper, size, alignment, hint, gaps, offsets[index]]);
  });
  // Left bare, these would end the cell in some spreadsheets, and let a formula start after them.
  return stringify([header, ...records], { quoted_match: /\r|[;\t]\s*[=+\-@]/ });
}
