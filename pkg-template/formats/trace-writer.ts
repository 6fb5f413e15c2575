import { quote } from "../base/text.js";
import { CUT_SHORT_KEY, VERSION_KEY, type RentalDetails } from "./trace.js";

const headerOf = (version: number): string => `# ${VERSION_KEY}: ${version}\n`;
const CUT_SHORT = `# ${CUT_SHORT_KEY}: the recording reached its limit; later events are missing\n`;
/** Many short strings cost many times their length, so this many are joined into one. */
const CHUNK_LINES = 512;

/** `quote` leaves no lone surrogate, which `encodeURI` would refuse. */
function utf8Length(text: string): number {
  return encodeURI(text).replace(/%../g, "%").length;
}

/**
 * Writes a trace. The text never passes `maxBytes` of UTF-8 (or the 100 bytes of its
 * first and last lines, if that is more), and the writer holds little but those bytes.
 */
export class TraceWriter {
  readonly #chunks: string[] = [];
  #tail: string[] = [];
  #version = 1;
  #roomBytes: number;
  #nextId = 0;
  #full = false;

  constructor(maxBytes: number) {
    this.#roomBytes = maxBytes - headerOf(1).length - CUT_SHORT.length;
  }

  /** Whether an event has been dropped. All later ones are too, so the trace is a true prefix. */
  get full(): boolean {
    return this.#full;
  }

  session(id: number, label: string | undefined): void {
    if (label === undefined || this.#full) return;
    const line = `# session ${id}: {"label":${quote(label)}}\n`;
    this.#append(line, utf8Length(line));
  }

  /** Returns the id to pass to `free`. */
  rent(bytes: number, sessionId: number, details: RentalDetails = {}): number {
    const id = this.#nextId++;
    if (this.#full) return id;
    const { label, kind = "tensor", alignment = 64, guard } = details;
    const fields = [];
    if (label !== undefined) fields.push(`"label":${quote(label)}`);
    if (kind !== "tensor") fields.push(`"kind":"${kind}"`);
    if (alignment > 64) fields.push(`"alignment":${alignment}`);
    if (guard) fields.push(`"guard":true`);
    const comment = fields.length > 0 ? `# rental ${id}: {${fields.join(",")}}\n` : "";
    const lines = `${comment}a ${id} ${bytes} ${sessionId}\n`;
    this.#append(lines, label === undefined ? lines.length : utf8Length(lines));
    if (kind === "mapped") this.#version = 2;
    return id;
  }

  free(id: number): void {
    this.#append(`f ${id}\n`);
  }

  step(): void {
    this.#append("s\n");
  }

  text(): string {
    const last = this.#full ? CUT_SHORT : "";
    return [headerOf(this.#version), ...this.#chunks, ...this.#tail, last].join("");
  }

  #append(lines: string, sizeBytes = lines.length): void {
    this.#full ||= sizeBytes > this.#roomBytes;
    if (this.#full) return;
    this.#roomBytes -= sizeBytes;
    if (this.#tail.push(lines) === CHUNK_LINES) {
      this.#chunks.push(this.#tail.join(""));
      this.#tail = [];
    }
  }
}
