/** Getting a URL's file into storage, unless it is there and still current. */
import { nameOfUrl, openResponse } from "./data.js";
import { fetchResponse } from "./open.js";
import type { OpenFile } from "./open-file.js";
import type { Shelf } from "./shelf.js";
import { spool } from "./storage.js";

/** A network that takes longer to answer is taken to be down. */
const CHECK_TIMEOUT_MS = 3000;
/** What tells one version of a file from the next, best first, and how to ask whether it holds. */
const VALIDATORS = { etag: "if-none-match", "last-modified": "if-modified-since" };

export interface Watcher {
  readonly signal: AbortSignal | undefined;
  /** `totalBytes` is 0 if it is not known. */
  readonly report: (loadedBytes: number, totalBytes: number) => void;
}

/** Stores a response's body: on the shelf if it can, and otherwise for this load alone. */
export async function store(
  response: Response,
  { signal, report }: Watcher,
  keep?: { shelf: Shelf; url: string; headers: Headers; again(): Promise<Response> },
): Promise<OpenFile> {
  const source = openResponse(response, signal, keep && nameOfUrl(keep.url));
  const totalBytes = Number(response.headers.get("content-length")) || 0;
  const onBytes = (loadedBytes: number) => report(loadedBytes, totalBytes);
  try {
    const file = await (keep
      ? keep.shelf.put(keep.url, source, keep.headers, onBytes)
      : spool(source, onBytes));
    if (file) return file;
  } finally {
    source.close();
  }
  return store(await keep!.again(), { signal, report });
}

/** False only if the server answers that the file has changed, so that a visit works offline. */
async function isCurrent(url: string, kept: Headers, signal: AbortSignal | undefined) {
  const [name, question] = Object.entries(VALIDATORS).find(([name]) => kept.has(name)) ?? [];
  if (!name || !question || /\bimmutable\b/.test(kept.get("cache-control") ?? "")) return true;
  const version = kept.get(name) as string;
  // Another origin would have to allow that header, in a request of its own.
  const mayAsk = !globalThis.location || new URL(url).origin === location.origin;
  try {
    const timeout = AbortSignal.timeout(CHECK_TIMEOUT_MS);
    const { ok, headers } = await fetch(url, {
      method: "HEAD",
      cache: "no-store",
      headers: mayAsk ? { [question]: version } : {},
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    // Servers mark the tag as weak when they compress, which they may not do for a HEAD.
    const strong = (tag: string) => tag.replace(/^W\//, "");
    return !ok || strong(headers.get(name) ?? version) === strong(version);
  } catch {
    return true;
  }
}

export async function download(
  url: string,
  shelf: Shelf | undefined,
  watcher: Watcher,
): Promise<OpenFile> {
  const { signal } = watcher;
  const kept = await shelf?.get(url, nameOfUrl(url));
  if (kept && (await isCurrent(url, kept.headers, signal))) return kept.file;
  kept?.file.close();

  // The browser's own cache would hold a second copy, and could answer with a stale one.
  const again = () => fetchResponse(url, { signal, cache: shelf ? "no-store" : "default" });
  const response = await again();
  const worthKeeping = [...Object.keys(VALIDATORS), "cache-control"];
  const headers = new Headers(
    [...response.headers].filter(([name]) => worthKeeping.includes(name)),
  );
  return store(response, watcher, shelf && { shelf, url, headers, again });
}
