/** Keeping downloads in a browser's `Cache`, which streams them to disk. */
import { readFailed, type Source } from "./source.js";
import { blobFile } from "./blobs.js";
import { CHUNK_BYTES, type OpenFile } from "./open-file.js";
import type { Report, Shelf } from "./shelf.js";

export interface CacheLike {
  match(url: string): Promise<Response | undefined>;
  put(url: string, response: Response): Promise<unknown>;
  delete?(url: string): Promise<unknown>;
}

/** Hands the source to `consume`. Browsers replace a body's error with their own, so it is kept. */
async function asResponse<T>(
  source: Source,
  { headers, report }: { headers?: Headers; report: Report },
  consume: (response: Response) => Promise<T>,
): Promise<T> {
  let failure: { error: unknown } | undefined;
  const onProgress = () => report(source.positionBytes);
  const body = new ReadableStream({
    async pull(controller) {
      try {
        const chunk = new Uint8Array(CHUNK_BYTES);
        const count = await source.read(chunk.length, () => chunk, onProgress);
        if (count > 0) controller.enqueue(chunk.subarray(0, count));
        if (count < CHUNK_BYTES) controller.close();
      } catch (error) {
        failure = { error };
        throw error;
      }
    },
  });
  const result = await consume(new Response(body, { headers })).catch((error: unknown) => {
    throw failure ? failure.error : readFailed(source.name, error);
  });
  if (failure) throw failure.error;
  return result;
}

/** The browser decides where a blob lives, and pages large ones to disk. */
export async function spoolToBlob(source: Source, report: Report): Promise<OpenFile> {
  return blobFile(source.name, await asResponse(source, { report }, (response) => response.blob()));
}

export function cacheShelf(cache: CacheLike): Shelf {
  const get: Shelf["get"] = async (url, name) => {
    try {
      const response = await cache.match(url);
      return response && { file: blobFile(name, await response.blob()), headers: response.headers };
    } catch {
      return undefined;
    }
  };
  return {
    get,
    async put(url, source, headers, report) {
      const isStored = await asResponse(source, { headers, report }, (response) =>
        cache.put(url, response).then(
          () => true,
          () => false,
        ),
      );
      return isStored ? (await get(url, source.name))?.file : undefined;
    },
    async delete(url) {
      await cache.delete?.(url).catch(() => {});
    },
  };
}
