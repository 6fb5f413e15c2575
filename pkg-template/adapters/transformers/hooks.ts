/**
 * One load's `env.customCache` and `env.fetch`. An ONNX file goes into the cache as it is, streamed,
 * and transformers.js is handed its structure instead. All else passes through.
 */
import { TensorHeapError } from "../../base/errors.js";
import { createLayout, sizeBytesOf } from "../../models/onnx/layout.js";
import { rewriteModel } from "../../models/onnx/rewrite.js";
import { cacheShelf, type CacheLike } from "../../io/cache-shelf.js";
import { store } from "../../io/download.js";
import type { OpenFile } from "../../io/open-file.js";
import { missingExternal, segmentsOf } from "../../io/locations.js";
import { Mount } from "../onnxruntime/mount.js";
import type { Shelf } from "../../io/shelf.js";
import { Weights } from "../onnxruntime/weights.js";
import { nameOfUrl } from "../../io/data.js";
import { isCaching, type Env } from "./env.js";
import type { Progress } from "./progress.js";

export interface Surroundings {
  /** The model's id or path. Undefined for a task's default model. */
  readonly model: string | undefined;
  readonly cache: CacheLike;
  readonly fetch: Env["fetch"];
  readonly progress: Progress | undefined;
}

const beside = (path: string, segments: string[]): string =>
  path.replace(/[^/]*$/, () => segments.join("/"));

export class Hooks {
  /** The first error of ours. transformers.js swallows some, and then fails with another. */
  failure: { error: unknown } | undefined;
  readonly #layout = createLayout();
  readonly #weights = new Weights();
  readonly mount = new Mount(this.#weights, () => sizeBytesOf(this.#layout), "direct");
  /** For the session option of that name. All of a pipeline's models share it. */
  readonly externalData = [{ path: this.#layout.name, data: this.mount.data }];
  readonly #around: Surroundings;
  readonly #shelf: Shelf;
  /** The rewritten models, by URL. */
  readonly #models = new Map<string, Uint8Array<ArrayBuffer>>();
  readonly #files: OpenFile[] = [];
  /** Stops the other files of a pipeline that has failed. */
  readonly #closing = new AbortController();

  constructor(around: Surroundings) {
    this.#around = around;
    this.#shelf = cacheShelf(around.cache);
  }

  readonly cache: CacheLike = {
    match: async (url) => {
      if (!this.#isWanted(url)) return this.#around.cache.match(url);
      if (this.#models.has(url)) return this.#responseFor(url);
      const kept = await this.#shelf.get(url, nameOfUrl(url));
      // If the kept file is damaged, this removes it, and transformers.js goes on to download it.
      return kept && this.#rewrite(url, async () => kept.file);
    },
    put: async (url, ...rest) => {
      if (!this.#models.has(url)) await this.#around.cache.put(url, ...rest);
    },
    delete: async (url) => this.#around.cache.delete?.(url),
  };

  readonly fetch: Env["fetch"] = async (input, init) => {
    const url = String(input);
    const response = await this.#around.fetch(input, init);
    const isWhole = response.status === 200 && !new Headers(init?.headers).has("range");
    if (!isWhole || !this.#isWanted(url)) return response;
    const fileName = this.#around.progress?.fileAt(url);
    return this.#rewrite(url, () => this.#download(url, response, fileName));
  };

  close(): void {
    this.#closing.abort();
    this.mount.close();
    this.#weights.close();
    this.#models.clear();
    for (const file of this.#files.splice(0)) file.close();
    // transformers.js keeps the options, and with them this object.
    this.#layout.pieces.length = 0;
  }

  #isWanted(url: string): boolean {
    const { model, progress } = this.#around;
    if (!url.endsWith(".onnx") || this.#closing.signal.aborted) return false;
    if (model !== undefined && !`/${url}`.includes(`/${model.replace(/^\/|\/$/g, "")}/`))
      return false;
    // For its totals, transformers.js first looks up each file's size, which must be the real one.
    return !progress || progress.fileAt(url) !== undefined;
  }

  #responseFor(url: string): Response {
    const model = this.#models.get(url) as Uint8Array<ArrayBuffer>;
    return new Response(model, { headers: { "content-length": String(model.length) } });
  }

  async #download(
    url: string,
    response: Response,
    fileName: string | undefined,
  ): Promise<OpenFile> {
    const { cache, fetch, progress } = this.#around;
    const report = (loaded: number, total: number) =>
      fileName && progress?.report(fileName, loaded, total);
    const headers = new Headers(response.headers);
    const keep = { shelf: this.#shelf, url, headers, again: () => fetch(url) };
    const watcher = { signal: this.#closing.signal, report };
    const file = await store(response, watcher, isCaching(cache) ? keep : undefined);
    // transformers.js sizes its buffer by this header, which is absent or wrong after compression.
    if (headers.get("content-length") !== String(file.sizeBytes)) {
      headers.set("content-length", String(file.sizeBytes));
      await cache.put(url, new Response(file.handle as Blob, { headers })).catch(() => {});
    }
    return file;
  }

  async #openExternal(url: string, fileName: string | undefined): Promise<OpenFile> {
    const { fetch, progress } = this.#around;
    if (fileName) progress?.send("initiate", fileName);
    const kept = await this.#shelf.get(url, nameOfUrl(url));
    const file = kept?.file ?? (await this.#download(url, await fetch(url), fileName));
    this.#files.push(file);
    if (fileName) {
      progress?.report(fileName, file.sizeBytes, file.sizeBytes);
      progress?.send("done", fileName);
    }
    return file;
  }

  async #rewrite(url: string, open: () => Promise<OpenFile>): Promise<Response> {
    const { progress } = this.#around;
    const [fileName, urls, { signal }] = [progress?.fileAt(url), [url], this.#closing];
    try {
      const file = await open();
      this.#files.push(file);
      if (fileName) progress?.report(fileName, file.sizeBytes, file.sizeBytes);
      const openExternal = (location: string) => {
        const segments = segmentsOf(location, file.name);
        const externalUrl = beside(url, segments.map(encodeURIComponent));
        urls.push(externalUrl);
        return this.#openExternal(externalUrl, fileName && beside(fileName, segments)).catch(
          (error) => {
            throw missingExternal(error, location, file.name);
          },
        );
      };
      const model = await rewriteModel(file, { layout: this.#layout, openExternal, signal });
      await this.#weights.add(this.#layout, signal);
      this.#models.set(url, model);
      return this.#responseFor(url);
    } catch (error) {
      if (error instanceof TensorHeapError) await Promise.all(urls.map(this.#shelf.delete));
      this.failure ??= { error };
      throw error;
    }
  }
}
