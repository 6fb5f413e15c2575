import { invalid } from "../base/errors.js";
import { describe, formatBytes } from "../base/text.js";
import { RENTAL_KINDS, type RentalKind } from "./snapshot.js";

/** Version 2 adds the kind `mapped`. A trace without it has version 1, which older releases open. */
const TRACE_VERSIONS = ["1", "2"];
/** The longest trace that is read: about five million events. */
export const MAX_TRACE_BYTES = 64 * 2 ** 20;
/** The keys of the comments that carry meaning. */
export const VERSION_KEY = "tensorheap-trace";
export const CUT_SHORT_KEY = "cut short";

/** What a `# rental` comment may say. Absent: an unlabelled, unguarded tensor aligned to 64. */
export interface RentalDetails {
  label?: string | undefined;
  kind?: RentalKind | undefined;
  alignment?: number | undefined;
  guard?: boolean | undefined;
}

export interface TraceRental extends RentalDetails {
  /** As written in the file. */
  id: number;
  bytes: number;
  session: number;
}

/** In `Trace.events`, the end of a step or request. */
export const STEP = -(2 ** 31);

export interface Trace {
  /** 0 for a file with no version line. */
  version: number;
  /** The `# key: value` comments above the first event, such as `model`. Keys are lower case. */
  notes: Map<string, string>;
  sessionLabels: Map<number, string>;
  /** In the order they were made. */
  rentals: TraceRental[];
  /** `i >= 0` rents `rentals[i]`, `STEP` ends a step, and any other `~i` frees `rentals[i]`. */
  events: Int32Array;
  /** The recording reached its limit, so later events are missing. */
  cutShort: boolean;
  /** The file stops inside a line, or between a rental's comment and its event. */
  cutOff: boolean;
}

/** What to tell the user if the trace may not be the whole of what happened. */
export function missingEvents({ cutShort, cutOff }: Trace): string | undefined {
  if (cutShort) return "the recording reached its size limit, so later events are missing";
  if (!cutOff) return undefined;
  return "the file looks cut off, so only the whole events before the cut were read";
}

/** Reads trace text. Anything doubtful is an `INVALID_ARGUMENT` that names the line. */
export function parseTrace(text: string): Trace {
  if (text.length > MAX_TRACE_BYTES) {
    throw invalid(`the trace is longer than the limit of ${formatBytes(MAX_TRACE_BYTES)}`);
  }
  const reader = new TraceReader();
  // One line at a time: splitting a file of empty lines would take many times its size.
  for (const match of text.matchAll(/[^\r\n]+/g)) {
    const line = match[0].trim();
    const isUnended = match.index + match[0].length === text.length && line !== "";
    try {
      if (isUnended) reader.unendedLine(line);
      else reader.line(line);
    } catch (error) {
      if (!(error instanceof BadLine)) throw error;
      throw invalid(`line ${lineNumber(text, match.index)}: ${error.message}`);
    }
  }
  return reader.finish();
}

class BadLine extends Error {}

function lineNumber(text: string, offset: number): number {
  let line = 1;
  for (let i = 0; i < offset; i++) {
    if (text[i] === "\n" || (text[i] === "\r" && text[i + 1] !== "\n")) line++;
  }
  return line;
}

class TraceReader {
  readonly #trace: Trace = {
    version: 0,
    notes: new Map(),
    sessionLabels: new Map(),
    rentals: [],
    events: new Int32Array(1024),
    cutShort: false,
    cutOff: false,
  };
  #eventCount = 0;
  /** The index of each live rental, by its id in the file. */
  readonly #live = new Map<number, number>();
  /** A `# rental` comment that waits for its `a` line. */
  #pending: { id: number; details: RentalDetails } | undefined;

  line(line: string): void {
    if (line === "") return;
    if (line.startsWith("#")) return this.#comment(line);
    const [op = "", ...fields] = line.split(/\s+/, 5);
    switch (`${op.toLowerCase()}${fields.length}`) {
      case "a3":
        return this.#rent(
          whole(fields[0], "id"),
          whole(fields[1], "size"),
          whole(fields[2], "session"),
        );
      case "f1":
        return this.#free(whole(fields[0], "id"));
      case "s0":
        return this.#push(STEP);
      default:
        throw new BadLine(
          `expected "a <id> <bytes> <session>", "f <id>", "s" or a # comment, ` +
            `but found ${describe(line)}`,
        );
    }
  }

  /**
   * Reads a last line that has no newline. A recording always ends with one, so there the line is
   * left out if it does not parse or could mean two things. In a typed trace it may be a slip.
   */
  unendedLine(line: string): void {
    const isRecording = this.#trace.version > 0;
    const [, start, digits = ""] = /^(f|a\s+\d+\s+\d+)\s+(\d+)$/i.exec(line) ?? [];
    const mayGoOn = (start ? this.#numbersAfter(start) : []).map(String).some((number) => {
      return number !== digits && number.startsWith(digits);
    });
    try {
      if (!isRecording && `# ${VERSION_KEY}:`.startsWith(line) && this.#eventCount === 0) {
        throw new BadLine("it holds no events");
      }
      if (!(isRecording && mayGoOn)) this.line(line);
    } catch (error) {
      if (!(error instanceof BadLine)) throw error;
      if (!isRecording) throw new BadLine(`${error.message}. The file may be cut off in this line`);
    }
    this.#trace.cutOff = (this.#trace.version > 0 || mayGoOn) && !this.#trace.cutShort;
  }

  /** What could end a line that has this start: a live id, or a recording's known or next session. */
  #numbersAfter(start: string): number[] {
    if (start.length === 1) return [...this.#live.keys()];
    if (this.#trace.version === 0) return [];
    const sessions = new Set(this.#trace.sessionLabels.keys());
    for (const { session } of this.#trace.rentals) sessions.add(session);
    return [...sessions].flatMap((session) => [session, session + 1]);
  }

  finish(): Trace {
    if (this.#pending) this.#trace.cutOff = true;
    if (this.#eventCount === 0 && this.#trace.version === 0) {
      throw invalid("the file holds no events");
    }
    return { ...this.#trace, events: this.#trace.events.slice(0, this.#eventCount) };
  }

  #rent(id: number, bytes: number, session: number): void {
    if (this.#live.has(id)) throw new BadLine(`id ${id} is rented again while it is live`);
    if (this.#pending && this.#pending.id !== id) {
      throw new BadLine(`the comment above describes rental ${this.#pending.id}, not ${id}`);
    }
    const index = this.#trace.rentals.push({ id, bytes, session, ...this.#pending?.details }) - 1;
    this.#pending = undefined;
    this.#live.set(id, index);
    this.#push(index);
  }

  #free(id: number): void {
    const index = this.#live.get(id);
    if (index === undefined) throw new BadLine(`id ${id} is freed, but it is not live`);
    this.#live.delete(id);
    this.#push(~index);
  }

  #push(event: number): void {
    const trace = this.#trace;
    if (this.#eventCount === trace.events.length) {
      const longer = new Int32Array(trace.events.length * 2);
      longer.set(trace.events);
      trace.events = longer;
    }
    trace.events[this.#eventCount++] = event;
  }

  #comment(line: string): void {
    const colon = line.indexOf(":");
    if (colon < 0) return;
    const key = line.slice(1, colon).trim().toLowerCase().replace(/\s+/g, " ");
    const value = line.slice(colon + 1).trim();
    const [, subject, id] = /^(session|rental)\s+(\d+)$/.exec(key) ?? [];

    if (key === VERSION_KEY) this.#version(value);
    else if (key === CUT_SHORT_KEY) this.#trace.cutShort = true;
    // Files with no version line may say anything in prose, `# session 0: weights` too.
    else if (subject && (this.#trace.version > 0 || value.startsWith("{"))) {
      this.#describe(subject, whole(id, "id"), parseDetails(value));
    } else if (this.#eventCount === 0) this.#trace.notes.set(key, value);
  }

  #version(value: string): void {
    if (this.#eventCount > 0) throw new BadLine("a second trace starts here; keep one to a file");
    if (!TRACE_VERSIONS.includes(value)) {
      throw new BadLine(
        `trace version ${describe(value)} is unknown; this release reads versions ${TRACE_VERSIONS.join(" and ")}`,
      );
    }
    this.#trace.version = Number(value);
  }

  #describe(subject: string, id: number, details: RentalDetails): void {
    if (subject === "session") {
      if (details.label !== undefined) this.#trace.sessionLabels.set(id, details.label);
    } else if (this.#pending) {
      throw new BadLine(`rental ${this.#pending.id} is described above, but never made`);
    } else {
      this.#pending = { id, details };
    }
  }
}

function whole(field: string | undefined, name: string): number {
  const value = Number(field);
  if (!/^\d+$/.test(field ?? "") || !Number.isSafeInteger(value)) {
    throw new BadLine(`the ${name} must be a whole number in plain digits, not ${describe(field)}`);
  }
  return value;
}

const DETAIL_CHECKS = new Map<string, (value: unknown) => boolean>([
  ["label", (value) => typeof value === "string"],
  ["kind", (value) => RENTAL_KINDS.includes(value as RentalKind)],
  ["guard", (value) => typeof value === "boolean"],
  [
    "alignment",
    (value) =>
      Number.isSafeInteger(value) && value === 2 ** Math.round(Math.log2(Number(value) || 1)),
  ],
]);

function parseDetails(json: string): RentalDetails {
  let details: unknown;
  try {
    details = JSON.parse(json);
  } catch {
    // Reported below, with the text that was found.
  }
  if (typeof details !== "object" || details === null || Array.isArray(details)) {
    throw new BadLine(`expected a JSON object after the colon, but found ${describe(json)}`);
  }
  for (const [key, value] of Object.entries(details)) {
    const check = DETAIL_CHECKS.get(key);
    if (!check) throw new BadLine(`unknown field ${describe(key)}`);
    if (!check(value)) throw new BadLine(`${describe(value)} is not a valid ${key}`);
  }
  return details;
}
