// Tells the formats apart by content. A file's name plays no part.
import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";
import { headerMatch } from "./csv-read.js";
import type { Accepted } from "./read-text.js";

/** The start of a trace's event, or of its version line. */
const TRACE_LINE = /^[ \t]*([af][ \t]+-?\d|s[ \t]*$|#[ \t]*tensorheap-t)/im;
const FIRST_FILLED_LINE = /^[ \t]*[^#\s].*/m;

/** The format whose reader can best say what is wrong with the text, if anything is. */
export function identify(text: string, { formats }: Accepted): "csv" | "json" | "trace" {
  const header = headerMatch(text);
  // First, since a title above the header may look like anything.
  if (header === "whole") return "csv";
  if (/^\s*[{[]/.test(text)) return "json";
  if (TRACE_LINE.test(text)) return "trace";
  if (header === "partial") return "csv";
  if (text.trim() === "") throw invalid("the file is empty");
  const first = FIRST_FILLED_LINE.exec(text);
  // Nothing but comments.
  if (!first) return "trace";
  const line = text.slice(0, first.index).split(/\r\n?|\n/).length;
  throw invalid(
    `line ${line}: expected an event or a header, but found ${describe(first[0].trim())}. ` +
      `This is not ${formats}`,
  );
}
