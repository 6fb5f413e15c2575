/** The options that every loader takes, checked. */
import { checkedFields, checkedOptions, optionalBytes } from "../base/arguments.js";
import { invalid } from "../base/errors.js";
import { checkedSignal } from "../base/signals.js";
import { describe } from "../base/text.js";
import { checkedDigest, type Expected } from "./integrity.js";
import { segmentsOf } from "./locations.js";
import type { FileOptions } from "./types.js";

export const FILE_OPTIONS = [
  "signal",
  "onProgress",
  "cache",
  "headers",
  "fetch",
  "cacheKey",
  "integrity",
] as const;

export interface FileSettings extends Pick<
  FileOptions,
  "signal" | "onProgress" | "fetch" | "cacheKey"
> {
  /** Undefined if there is to be no cache. */
  readonly cache: { readonly maxBytes: number | undefined } | undefined;
  /** With their names in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  /** The main file's digest, or each file's by its name. */
  readonly integrity: Expected | Map<string, Expected> | undefined;
  /** Whether the files will be handed to a worker or a child process. */
  readonly forWorker?: boolean;
}

function checkedFunction<T>(value: unknown, name: string): T | undefined {
  if (value === undefined || typeof value === "function") return value as T | undefined;
  throw invalid(`${name} must be a function; got ${describe(value)}`);
}

function checkedCache(value: unknown = true): FileSettings["cache"] {
  if (typeof value === "boolean") return value ? { maxBytes: undefined } : undefined;
  if (typeof value !== "object" || value === null) {
    throw invalid(`cache must be true, false or { maxBytes }; got ${describe(value)}`);
  }
  return {
    maxBytes: optionalBytes(checkedOptions(value, ["maxBytes"]).maxBytes, "cache.maxBytes"),
  };
}

function checkedHeaders(value: unknown): FileSettings["headers"] {
  if (value === undefined) return {};
  try {
    return Object.fromEntries(new Headers(value as HeadersInit));
  } catch {
    // The engine's own message would quote the value, which may be a token.
    throw invalid("headers must be names and values that HTTP allows, with no line break in them");
  }
}

function checkedIntegrity(value: unknown): FileSettings["integrity"] {
  if (value === undefined) return undefined;
  if (typeof value !== "object") return checkedDigest(value);
  const entries = Object.entries(checkedFields(value, "integrity"));
  return new Map(
    entries.map(([name, digest]) => [
      segmentsOf(name, "integrity").join("/"),
      checkedDigest(digest),
    ]),
  );
}

/** Reads `FILE_OPTIONS`, and leaves any other option to the caller. */
export function checkedFileSettings(options: unknown): FileSettings {
  const given = checkedFields(options, "options");
  const { cacheKey } = given;
  if (cacheKey !== undefined && (typeof cacheKey !== "string" || cacheKey === "")) {
    throw invalid(`cacheKey must be a string that is not empty; got ${describe(cacheKey)}`);
  }
  return {
    signal: checkedSignal(given.signal),
    onProgress: checkedFunction(given.onProgress, "onProgress"),
    cache: checkedCache(given.cache),
    headers: checkedHeaders(given.headers),
    fetch: checkedFunction(given.fetch, "fetch"),
    cacheKey,
    integrity: checkedIntegrity(given.integrity),
  };
}
