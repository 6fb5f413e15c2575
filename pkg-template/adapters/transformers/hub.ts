/**
 * A model's files, from where transformers.js would take them: its cache, or else its `fetch`. A
 * download is streamed into that cache unchanged, so loads with and without `lean` share it.
 */
import { TensorHeapError } from "../../base/errors.js";
import { quote } from "../../base/text.js";
import type { CacheLike, Env, PretrainedOptions } from "./env.js";
import { placesOf } from "./places.js";
import type { Progress } from "./progress.js";

export interface Repository {
  readonly env: Env;
  /** The model's id or path. */
  readonly name: string;
  readonly options: PretrainedOptions;
  readonly progress: Progress;
  readonly signal: AbortSignal;
}

/** Storage may be forbidden or full, and a load works without it. */
async function orNothing<T>(job: () => Promise<T> | undefined): Promise<T | undefined> {
  try {
    return await job();
  } catch {
    return undefined;
  }
}

async function cacheOf(env: Env): Promise<CacheLike | undefined> {
  if (env.useCustomCache) return env.customCache ?? undefined;
  return env.useBrowserCache ? orNothing(() => caches.open(env.cacheKey)) : undefined;
}

const readFailed = (file: string, why: string, cause?: unknown) =>
  new TensorHeapError("READ_FAILED", `cannot read ${quote(file)}: ${why}`, { cause });

export class Hub {
  /** Whether any file was in the cache before this load. */
  hasUsedCache = false;
  readonly #repository: Repository;
  readonly #cache: Promise<CacheLike | undefined>;
  readonly #keys: string[] = [];

  constructor(repository: Repository) {
    this.#repository = repository;
    this.#cache = cacheOf(repository.env);
  }

  /** `file` is a path in the repository. */
  async open(file: string): Promise<File> {
    const { env, name, options, progress } = this.#repository;
    const { local, remote, allowed } = placesOf(env, name, file, options);
    progress.send("initiate", file);
    const cached = (await this.#lookUp(local)) ?? (await this.#lookUp(remote));
    this.hasUsedCache ||= cached !== undefined;
    progress.send("download", file);
    const blob = cached ?? (await this.#download(file, allowed));
    progress.report(file, blob.size, blob.size);
    progress.send("done", file);
    return new File([blob], file);
  }

  /** Takes the files that were opened out of the cache. */
  async forget(): Promise<void> {
    const cache = await this.#cache;
    await Promise.all(this.#keys.splice(0).map((key) => orNothing(() => cache?.delete?.(key))));
  }

  async #lookUp(key: string): Promise<Blob | undefined> {
    const blob = await orNothing(async () => {
      const response = await (await this.#cache)?.match(key);
      return (response as Response | undefined)?.blob();
    });
    if (blob) this.#keys.push(key);
    return blob;
  }

  async #fetch(file: string, urls: string[]): Promise<[string, Response]> {
    const { env, signal } = this.#repository;
    let failure = readFailed(file, "it is not in the cache, and the settings allow no download");
    for (const url of urls) {
      try {
        const response = await env.fetch(url, { headers: new Headers(), signal });
        if (response.status === 200) return [url, response];
        void response.body?.cancel();
        failure = readFailed(file, `HTTP ${response.status}`);
      } catch (cause) {
        signal.throwIfAborted();
        failure = readFailed(file, "the request failed", cause);
      }
    }
    throw failure;
  }

  /** Gives `consume` the response's body, and reports its progress. Undefined if `consume` fails. */
  async #receive<T>(
    file: string,
    response: Response,
    consume: (response: Response) => Promise<T>,
  ): Promise<T | undefined> {
    const { progress, signal } = this.#repository;
    const { headers } = response;
    const reader = (response.body ?? new Blob().stream()).getReader();
    let loadedBytes = 0;
    // Browsers replace a body's error with one of their own.
    let failure: { error: unknown } | undefined;
    const body = new ReadableStream({
      async pull(controller) {
        try {
          const { done, value } = await reader.read().catch((cause: unknown) => {
            throw readFailed(file, "the download broke off", cause);
          });
          signal.throwIfAborted();
          if (done) return controller.close();
          loadedBytes += value.length;
          progress.report(file, loadedBytes, Number(headers.get("content-length")));
          controller.enqueue(value);
        } catch (error) {
          failure = { error };
          throw error;
        }
      },
    });
    const result = await orNothing(() => consume(new Response(body, { headers })));
    reader.cancel().catch(() => {});
    if (failure) throw failure.error;
    return result;
  }

  async #download(file: string, urls: string[]): Promise<Blob> {
    const cache = await this.#cache;
    if (cache) {
      const [url, response] = await this.#fetch(file, urls);
      await this.#receive(file, response, (counted) => cache.put(url, counted));
      const blob = await this.#lookUp(url);
      const headers = new Headers(response.headers);
      if (blob && headers.get("content-length") === String(blob.size)) return blob;
      if (blob) {
        // transformers.js sizes its buffer by this header, which is absent or wrong after compression.
        headers.set("content-length", String(blob.size));
        await orNothing(() => cache.put(url, new Response(blob, { headers })));
        return (await this.#lookUp(url)) ?? blob;
      }
    }
    const [, response] = await this.#fetch(file, urls);
    const blob = await this.#receive(file, response, (counted) => counted.blob());
    if (!blob) throw readFailed(file, "the browser has no room to hold it");
    return blob;
  }
}
