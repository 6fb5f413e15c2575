/** Where model files lie in a browser. Node's build has `storage.node.ts` in this one's place. */
import { blobFile } from "./blobs.js";
import { cacheShelf } from "./cache-shelf.js";
import type { Handle, OpenFile } from "./open-file.js";
import type { Shelf } from "./shelf.js";

export { spoolToBlob as spool } from "./cache-shelf.js";

const CACHE_NAME = "tensorheap-models";

/** Undefined where the page may store nothing, as without HTTPS. */
export async function openShelf(): Promise<Shelf | undefined> {
  try {
    return cacheShelf(await caches.open(CACHE_NAME));
  } catch {
    return undefined;
  }
}

/** Takes only what `pathOf` has given. */
export async function openPath(_path: string): Promise<OpenFile> {
  throw new Error("this build has no file system");
}

/** The path of a model's external file, or undefined if a link leads it out of the folder. */
export function pathBeside(_modelPath: string, _segments: string[]): string | undefined {
  throw new Error("this build has no file system");
}

export function canShare(file: OpenFile): boolean {
  return file.handle !== undefined;
}

/** Opens, in a worker, a file that the page has shared. */
export function reopen(name: string, handle: Handle): OpenFile {
  return blobFile(name, handle as Blob);
}
