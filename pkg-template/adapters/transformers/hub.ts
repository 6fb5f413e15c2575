/**
 * A model's files, from where transformers.js would take them: its cache, or else its `fetch`. A
 * download is streamed into that cache unchanged, so loads with and without `lean` share it.
 */
import { quote } from "../../base/text.js";
import { downloadInto, lookUp, orNothing, type ForeignCache } from "../../io/foreign-cache.js";
import type { Env, PretrainedOptions } from "./env.js";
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

async function cacheOf(env: Env): Promise<ForeignCache | undefined> {
  if (env.useCustomCache) return env.customCache ?? undefined;
  return env.useBrowserCache ? orNothing(() => caches.open(env.cacheKey)) : undefined;
}

export class Hub {
  /** Whether any file was in the cache before this load. */
  hasUsedCache = false;
  readonly #repository: Repository;
  readonly #cache: Promise<ForeignCache | undefined>;
  readonly #keys: string[] = [];

  constructor(repository: Repository) {
    this.#repository = repository;
    this.#cache = cacheOf(repository.env);
  }

  /** `file` is a path in the repository. */
  async open(file: string): Promise<File> {
    const { progress } = this.#repository;
    progress.send("initiate", file);
    progress.send("download", file);
    const { blob, key } = await this.#find(file);
    if (key !== undefined) this.#keys.push(key);
    progress.report(file, blob.size, blob.size);
    progress.send("done", file);
    // Messages show the name. A URL's user and query may hold a key.
    const url = key === undefined ? undefined : new URL(key, location.href);
    return new File([blob], url ? url.origin + url.pathname : file);
  }

  /** Takes the files that were opened out of the cache. */
  async forget(): Promise<void> {
    const cache = await this.#cache;
    await Promise.all(this.#keys.splice(0).map((key) => orNothing(() => cache?.delete?.(key))));
  }

  async #find(file: string): ReturnType<typeof downloadInto> {
    const { env, name, options, progress, signal } = this.#repository;
    const { local, remote, allowed } = placesOf(env, name, file, options);
    const cache = await this.#cache;
    for (const key of [local, remote]) {
      const blob = await lookUp(cache, key);
      this.hasUsedCache ||= blob !== undefined;
      if (blob) return { blob, key };
    }
    return downloadInto(cache, {
      name: quote(file),
      urls: allowed,
      signal,
      fetch: (url, init) => env.fetch(url, init),
      report: (loadedBytes, totalBytes) => progress.report(file, loadedBytes, totalBytes),
    });
  }
}
