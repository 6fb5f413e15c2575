/**
 * JSON that is read one member at a time. Parsed at once, a few megabytes of `[]` would take a
 * hundred times their size before the first of them could be refused.
 */
import { describe, inert } from "../../base/text.js";

/** As in serde_json, which defines the format's JSON. */
const MAX_DEPTH = 128;
const MAX_MEMBER_COUNT = 1_000_000;
/** Of an array or object that is parsed at once. A tensor's description has about a hundred. */
const MAX_VALUE_LENGTH = 2 ** 20;

export type Refuse = (why: string) => Error;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A place in a JSON text, which moves forward. */
export class Cursor {
  readonly #text: string;
  readonly #refuse: Refuse;
  #at = 0;

  constructor(bytes: Uint8Array, refuse: Refuse) {
    this.#refuse = refuse;
    try {
      this.#text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    } catch {
      throw refuse("it is not UTF-8");
    }
  }

  get isAtObject(): boolean {
    return this.#peek() === "{";
  }

  /** Gives each key of the object that is next. The caller reads the key's value before it goes on. */
  *keys(): Generator<string> {
    this.#expect("{");
    // `JSON.parse` keeps the last of two equal keys, and other readers the first: the format bans them.
    const seen = new Set<string>();
    for (let isFirst = true; this.#peek() !== "}"; isFirst = false) {
      if (!isFirst) this.#expect(",");
      if (this.#peek() !== '"') this.#expect('"');
      const key = this.value() as string;
      if (seen.has(key)) throw this.#refuse(`it has a duplicate key, ${describe(key)}`);
      if (seen.add(key).size > MAX_MEMBER_COUNT) {
        throw this.#refuse(`it has an object of more than ${MAX_MEMBER_COUNT} members`);
      }
      this.#expect(":");
      yield key;
    }
    this.#at++;
  }

  /** Reads the value that is next. */
  value(): unknown {
    this.#peek();
    const start = this.#at;
    this.#pass(start, 1);
    try {
      return JSON.parse(this.#text.slice(start, this.#at));
    } catch (error) {
      throw this.#refuse(`it is not JSON (${inert((error as Error).message)})`);
    }
  }

  end(): void {
    if (this.#peek() !== undefined) this.#expect("the end");
  }

  /** Passes over a value, and checks what `JSON.parse` would not. */
  #pass(start: number, depth: number): void {
    const [text, first] = [this.#text, this.#peek()];
    if (depth > 1 && this.#at - start > MAX_VALUE_LENGTH) {
      throw this.#refuse(`it has a value of more than ${MAX_VALUE_LENGTH} characters`);
    }
    if (first === '"') {
      for (this.#at++; this.#at < text.length && text[this.#at] !== '"'; this.#at++) {
        if (text[this.#at] === "\\") this.#at++;
      }
      this.#at++;
    } else if (first !== "{" && first !== "[") {
      while (/[\w.+-]/.test(text[this.#at] ?? "")) this.#at++;
    } else if (depth >= MAX_DEPTH) {
      throw this.#refuse(`it nests more than ${MAX_DEPTH} deep`);
    } else if (first === "{") {
      for (const keys = this.keys(); !keys.next().done;) this.#pass(start, depth + 1);
    } else {
      this.#at++;
      for (let isFirst = true; this.#peek() !== "]"; isFirst = false) {
        if (!isFirst) this.#expect(",");
        this.#pass(start, depth + 1);
      }
      this.#at++;
    }
  }

  #peek(): string | undefined {
    while (" \t\n\r".includes(this.#text[this.#at] ?? "end")) this.#at++;
    return this.#text[this.#at];
  }

  #expect(token: string): void {
    if (this.#peek() !== token) {
      throw this.#refuse(`it is not JSON (expected ${token} at character ${this.#at})`);
    }
    this.#at++;
  }
}
