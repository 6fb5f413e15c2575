/** Reads minimalloc's CSV, also as spreadsheets save it. */
import { CsvError, parse } from "csv-parse/sync";
import { invalid } from "../base/errors.js";
import { MAX_BUFFERS } from "../plan/arguments.js";
import type { PlanBuffer } from "../plan/types.js";
import { describe } from "../base/text.js";

/** One buffer of a file. Ids need not be unique. */
export interface Row extends Omit<PlanBuffer, "id" | "aliasOf"> {
  id: string;
  /** The line on which it ends; absent for a row that came from a trace. */
  line?: number;
  /** Only copied to the output. */
  hint?: number;
  /** Only copied to the output: the buffer is planned whole. */
  gaps?: string;
}

const REQUIRED = ["id", "lower", "upper", "size"] as const;
const OPTIONAL = ["alignment", "offset", "hint", "gaps"] as const;
type Field = (typeof REQUIRED | typeof OPTIONAL)[number];

const FIELDS = new Map<string, Field>([
  ...[...REQUIRED, ...OPTIONAL].map((field) => [field, field] as const),
  ["buffer", "id"],
  ["buffer_id", "id"],
  ["start", "lower"],
  ["begin", "lower"],
  ["end", "upper"],
]);

const DELIMITERS = [",", ";", "\t", "|"];
/** How far down a title or comments may push the header. */
const MAX_HEADER_LINE = 100;
/** A line with more on it than spaces and delimiters. */
const FILLED_LINE = /[^\s,;|][^\r\n]*/g;

/** Anything doubtful is an `INVALID_ARGUMENT` that names the line and the column. */
export function parseBufferCsv(text: string): Row[] {
  refuseLongFile(text);
  const { line: headerLine, start, delimiter, missing } = findHeader(text);
  if (missing.length > 0) {
    const expected = `the header must name the columns ${REQUIRED.join(", ")}`;
    throw invalid(`line ${headerLine}: there is no column ${missing.join(" or ")}; ${expected}`);
  }
  const rows: Row[] = [];
  let columns: Columns | undefined;
  const take = (cells: string[], { lines }: { lines: number }) => {
    const line = headerLine - 1 + lines;
    if (columns === undefined) columns = new Columns(cells, line);
    else if (cells.some((cell) => cell.trim() !== "")) rows.push(columns.read(cells, line));
    return null;
  };
  try {
    parse(text.slice(start), {
      delimiter,
      record_delimiter: ["\r\n", "\n", "\r"],
      skip_empty_lines: true,
      relax_column_count: true,
      // minimalloc has no quoting, so a quote inside an id is part of it.
      relax_quotes: true,
      on_record: take,
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const line = (rows.at(-1)?.line ?? headerLine) + 1;
    const cause = error.code === "CSV_QUOTE_NOT_CLOSED" ? "a quote is never closed" : error.message;
    throw invalid(`line ${line}, column ${Number(error.index) + 1}: ${cause}`);
  }
  if (rows.length > MAX_BUFFERS) throw tooManyRows();
  refuseTotals(rows);
  return rows;
}

function tooManyRows(): Error {
  return invalid(`the file has more than the limit of ${MAX_BUFFERS} buffers`);
}

/** Counting lines takes a small part of the time that parsing them does. */
function refuseLongFile(text: string): void {
  const lines = new RegExp(FILLED_LINE);
  for (let count = 0; lines.test(text); count++) {
    if (count > MAX_BUFFERS + MAX_HEADER_LINE) throw tooManyRows();
  }
}

interface Header {
  line: number;
  start: number;
  delimiter: string;
  names: string[];
  missing: Field[];
}

/** The first of the lines that name the most required columns, with the delimiter that does it. */
function findHeader(text: string): Header {
  let best: Header = { line: 1, start: 0, delimiter: ",", names: [], missing: [...REQUIRED] };
  let line = 0;
  for (const match of text.matchAll(/([^\r\n]*)(?:\r\n?|\n|$)/g)) {
    if (++line > MAX_HEADER_LINE) break;
    for (const delimiter of DELIMITERS) {
      const names = (match[1] ?? "").split(delimiter, 10_000);
      const found = new Set(names.map((name) => FIELDS.get(columnName(name))));
      const missing = REQUIRED.filter((field) => !found.has(field));
      if (missing.length < best.missing.length) {
        best = { line, start: match.index, delimiter, names, missing };
      }
    }
    if (best.missing.length === 0) break;
  }
  return best;
}

/** Whether a line near the top names all of the required columns, some of them, or none. */
export function headerMatch(text: string): "whole" | "partial" | "none" {
  const { length } = findHeader(text).missing;
  return length === 0 ? "whole" : length < REQUIRED.length ? "partial" : "none";
}

/** Names a part of the file that its rows do not carry, if it has one. */
export function unreadPart(text: string): string | undefined {
  const { start, names } = findHeader(text);
  if (text.slice(0, start).trim() !== "") return "the lines above its header";
  const named = names.slice(0, names.findLastIndex((name) => columnName(name) !== "") + 1);
  const other = named.find((name) => !FIELDS.has(columnName(name)));
  return other === undefined ? undefined : `its column ${describe(other)}`;
}

function columnName(cell: string): string {
  return cell.replaceAll('"', "").trim().toLowerCase().replaceAll(/[ -]/g, "_");
}

/** The number, or NaN unless the text spells out a whole one beyond doubt. */
function wholeNumber(text: string): number {
  // Three zeros could be a thousands group, so only one or two count as decimals.
  const plain = /^([+-]?\d+)(?:[.,]00?)?$/.exec(text);
  if (plain) return Number(plain[1]);
  // A spreadsheet rounds 123456789012 to 1.23E+11, so every digit must be there.
  const [, decimals = "", exponent] = /^[+-]?\d(?:\.(\d+))?e\+?(\d+)$/i.exec(text) ?? [];
  return decimals.length >= Number(exponent) ? Number(text) : NaN;
}

/** A spreadsheet's last row of sums would be planned as one more buffer. */
function refuseTotals(rows: readonly Row[]): void {
  const last = rows.at(-1);
  if (last === undefined || !/^\s*(grand )?totals?\W*$/i.test(last.id)) return;
  if (rows.length < 3 || rows.reduce((sum, { size }) => sum + size, 0) !== 2 * last.size) return;
  throw invalid(
    `line ${last.line}: this looks like a row of totals; remove it, or rename the buffer`,
  );
}

/** What a header says about the rows under it. */
class Columns {
  readonly #names: string[];
  readonly #positions: Partial<Record<Field, number>> = {};
  /** Up to the last column that has a name. */
  readonly #width: number;
  /** 1 if ends are inclusive, as they are under the old name `end`. */
  readonly #endShift: number;
  #cells: string[];
  #line: number;

  constructor(header: string[], line: number) {
    this.#cells = header;
    this.#line = line;
    this.#names = header.map(columnName);
    this.#width = this.#names.findLastIndex((name) => name !== "") + 1;
    this.#endShift = Number(this.#names.includes("end"));
    this.#names.forEach((name, at) => {
      const field = FIELDS.get(name);
      if (field === undefined) return;
      const earlier = this.#positions[field];
      if (earlier !== undefined) this.#fail(at, `column ${earlier + 1} already gives ${field}`);
      this.#positions[field] = at;
    });
    const missing = REQUIRED.find((field) => this.#positions[field] === undefined);
    if (missing) throw invalid(`line ${line}: there is no column ${missing}`);
  }

  read(cells: string[], line: number): Row {
    this.#cells = cells;
    this.#line = line;
    const filled = cells.findLastIndex((cell) => cell.trim() !== "") + 1;
    if (cells.length < this.#width || filled > this.#width) {
      const counts = `the header has ${this.#width} fields, but this row has ${cells.length}`;
      this.#fail(Math.min(cells.length, this.#width), counts);
    }
    const lower = this.#number("lower", -Infinity);
    const upper = this.#number("upper", -Infinity) + this.#endShift;
    if (upper < lower) this.#fail(this.#positions.upper, `the buffer ends before it starts`);
    const row: Row = { id: this.#cell("id"), lower, upper, size: this.#number("size", 0), line };
    if (this.#has("alignment")) row.alignment = this.#number("alignment", 1);
    if (this.#has("hint")) row.hint = this.#number("hint", -Infinity);
    if (this.#has("gaps")) row.gaps = this.#gaps();
    // As in minimalloc, this column fixes every row, so an empty cell is an error.
    if (this.#positions.offset !== undefined) row.offset = this.#number("offset", 0);
    return row;
  }

  #cell(field: Field): string {
    const at = this.#positions[field];
    return at === undefined ? "" : (this.#cells[at] ?? "");
  }

  #has(field: Field): boolean {
    return this.#cell(field).trim() !== "";
  }

  #number(field: Field, least: number): number {
    const text = this.#cell(field).trim();
    const value = wholeNumber(text);
    if (Number.isSafeInteger(value) && value >= least) return value;
    let rule = "a whole number with all its digits, and no unit or separator";
    if (Number.isInteger(value)) rule = value < least ? `${least} or more` : "within ±2^53";
    const found = text === "" ? "an empty cell" : describe(text);
    return this.#fail(this.#positions[field], `expected ${rule}, but found ${found}`);
  }

  #gaps(): string {
    const gaps = this.#cell("gaps").trim().split(/\s+/);
    const shifted = gaps.map((gap) => {
      const [, lower, upper, window = ""] = /^(\d{1,15})-(\d{1,15})(@\d+:\d+)?$/.exec(gap) ?? [];
      if (upper !== undefined) return `${lower}-${Number(upper) + this.#endShift}${window}`;
      const fault = `expected gaps such as 3-5 or 3-5@0:8, but found ${describe(gap)}`;
      return this.#fail(this.#positions.gaps, fault);
    });
    return shifted.join(" ");
  }

  #fail(at: number | undefined, fault: string): never {
    const name = this.#names[at ?? 0] ?? "";
    const known = FIELDS.has(name) ? ` (${name})` : "";
    throw invalid(`line ${this.#line}, column ${(at ?? 0) + 1}${known}: ${fault}`);
  }
}
