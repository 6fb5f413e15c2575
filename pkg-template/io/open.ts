/** Sources that are named by a path or URL. This needs `fetch` and `URL`: not for the main entry. */
import { quote } from "../base/text.js";
import { nameOfUrl, openData, openResponse, type DataSource } from "./data.js";
import { fileFeed, pathOf } from "./files.js";
import { readFailed, Source } from "./source.js";

/** A string is a path in Node unless it is a URL, and a URL everywhere else. */
export type FileSource = string | URL | DataSource;

export function isLocation(source: unknown): source is string | URL {
  return typeof source === "string" || source instanceof URL;
}

/** `fetch`, but it fails with `READ_FAILED` or the signal's reason. */
export async function fetchResponse(url: string | URL, init: RequestInit): Promise<Response> {
  try {
    return await fetch(url, init);
  } catch (cause) {
    init.signal?.throwIfAborted();
    // Node's `fetch` says only "fetch failed", and keeps the reason as the cause.
    throw readFailed(nameOfUrl(String(url)), (cause instanceof TypeError && cause.cause) || cause);
  }
}

/** Opens a `FileSource`. Fails with `READ_FAILED`, `INVALID_ARGUMENT` or the signal's reason. */
export async function openSource(source: unknown, signal?: AbortSignal): Promise<Source> {
  if (!isLocation(source)) {
    return openData(source, signal, "a path, URL, Response, Blob, stream or bytes");
  }
  signal?.throwIfAborted();
  let name = nameOfUrl(String(source));
  try {
    const path = pathOf(source);
    if (path === undefined) {
      return openResponse(await fetchResponse(source, { signal }), signal, name);
    }
    name = quote(path);
    return new Source(name, fileFeed(path), signal);
  } catch (cause) {
    signal?.throwIfAborted();
    throw readFailed(name, cause);
  }
}
