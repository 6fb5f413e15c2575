import { describe, inert } from "../../base/text.js";

/** As in serde_json, which defines the format's JSON. */
const MAX_DEPTH = 128;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** `JSON.parse` keeps the last of two equal keys, and other readers the first: the format bans them. */
function checkKeys(text: string): void {
  /** For each open bracket, the keys that it has had. */
  const open: (Set<string> | undefined)[] = [];
  let lastString = "";
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"') {
      const start = at;
      for (at++; at < text.length && text[at] !== '"'; at++) if (text[at] === "\\") at++;
      lastString = text.slice(start, at + 1);
    } else if (char === ":" && open.length > 0) {
      const key: string = JSON.parse(lastString);
      // Each string is parsed at most once, however many colons follow it.
      lastString = "";
      const keys = (open[open.length - 1] ??= new Set());
      if (keys.has(key)) throw new Error(`it has a duplicate key, ${describe(key)}`);
      keys.add(key);
    } else if (char === "{" || char === "[") {
      if (open.push(undefined) > MAX_DEPTH) throw new Error(`it nests more than ${MAX_DEPTH} deep`);
    } else if (char === "}" || char === "]") {
      open.pop();
    }
  }
}

/** Parses UTF-8 JSON, or throws `refuse(why)`. */
export function parseJson(bytes: Uint8Array, refuse: (why: string) => Error): unknown {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    checkKeys(text);
    return JSON.parse(text);
  } catch (error) {
    const { message } = error as Error;
    if (error instanceof TypeError) throw refuse("it is not UTF-8");
    throw refuse(error instanceof SyntaxError ? `it is not JSON (${inert(message)})` : message);
  }
}
