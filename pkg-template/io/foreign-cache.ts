/**
 * Downloads into a cache that another library owns and reads, such as that of transformers.js. It
 * holds whole responses by URL and never asks whether they have changed, so our own cache's rules
 * do not apply.
 */
import { streamFeed } from "./data.js";
import { CHUNK_BYTES } from "./file.js";
import { readFailed, Source } from "./source.js";

/** The part of the Cache API that such a cache has. */
export interface ForeignCache {
  match(key: string): Promise<unknown>;
  put(key: string, response: Response): Promise<unknown>;
  delete?(key: string): Promise<unknown>;
}

export interface Wanted {
  /** What messages call it. */
  readonly name: string;
  /** The first that has the file is used, and is its key. */
  readonly urls: readonly string[];
  readonly signal: AbortSignal;
  fetch(url: string, init: RequestInit): Promise<Response>;
  /** `totalBytes` is 0 if the server gave no length. */
  report(loadedBytes: number, totalBytes: number): void;
}

/** Storage may be forbidden or full, and a load works without it. */
export async function orNothing<T>(job: () => Promise<T> | undefined): Promise<T | undefined> {
  try {
    return await job();
  } catch {
    return undefined;
  }
}

export function lookUp(cache: ForeignCache | undefined, key: string): Promise<Blob | undefined> {
  return orNothing(async () => ((await cache?.match(key)) as Response | undefined)?.blob());
}

async function request({ name, urls, signal, fetch }: Wanted): Promise<[string, Response]> {
  let why: unknown = "it is not in the cache, and the settings allow no download";
  for (const url of urls) {
    try {
      const response = await fetch(url, { headers: new Headers(), signal });
      if (response.status === 200) return [url, response];
      void response.body?.cancel();
      why = `HTTP ${response.status}`;
    } catch (cause) {
      signal.throwIfAborted();
      why = cause;
    }
  }
  throw readFailed(name, why);
}

/**
 * Gives `consume` the response, and reports its progress. Undefined if `consume` fails. The browser
 * copies a body's chunk before it asks for the next, so for its own readers one buffer serves all:
 * it is slow to collect a buffer for each.
 */
async function receive<T>(
  { name, signal, report }: Wanted,
  { body, headers }: Response,
  consume: (response: Response) => Promise<T>,
  isBrowsers = true,
): Promise<T | undefined> {
  const source = new Source(name, streamFeed(body ?? new Blob().stream()), signal);
  const onRead = () => report(source.positionBytes, Number(headers.get("content-length")));
  const reused = isBrowsers ? new Uint8Array(CHUNK_BYTES) : undefined;
  // Browsers replace a body's error with one of their own.
  let failure: { error: unknown } | undefined;
  let hasEnded = false;
  const pull = async (controller: ReadableStreamDefaultController) => {
    try {
      const chunk = reused ?? new Uint8Array(CHUNK_BYTES);
      const count = await source.read(chunk.length, () => chunk, onRead);
      if (count > 0) controller.enqueue(chunk.subarray(0, count));
      if (count < chunk.length) controller.close();
    } catch (error) {
      if (!hasEnded) failure = { error };
      throw error;
    }
  };
  const cancel = () => void (hasEnded = true);
  const counted = new ReadableStream({ pull, cancel }, { highWaterMark: 0 });
  const result = await orNothing(() => consume(new Response(counted, { headers })));
  source.close();
  if (failure) throw failure.error;
  return result;
}

/** `key` is undefined if the cache has not taken the file. */
export async function downloadInto(
  cache: ForeignCache | undefined,
  wanted: Wanted,
): Promise<{ blob: Blob; key?: string }> {
  if (cache) {
    const [key, response] = await request(wanted);
    const isBrowsers = typeof Cache === "function" && cache instanceof Cache;
    await receive(wanted, response, (counted) => cache.put(key, counted), isBrowsers);
    const blob = await lookUp(cache, key);
    const headers = new Headers(response.headers);
    if (blob && headers.get("content-length") === String(blob.size)) return { blob, key };
    if (blob) {
      // The owner sizes its buffer by this header, which is absent or wrong after compression.
      headers.set("content-length", String(blob.size));
      await orNothing(() => cache.put(key, new Response(blob, { headers })));
      return { blob: (await lookUp(cache, key)) ?? blob, key };
    }
  }
  const [, response] = await request(wanted);
  const blob = await receive(wanted, response, (counted) => counted.blob());
  if (!blob) throw readFailed(wanted.name, "the browser has no room to hold it");
  return { blob };
}
