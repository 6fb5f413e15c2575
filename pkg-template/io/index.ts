/** `tensorheap/files`: a model's file, from wherever it is, and the cache of downloads. */
import { checkedOptions } from "../base/arguments.js";
import { clear } from "./cache/sweep.js";
import { checkedFileSettings, FILE_OPTIONS } from "./settings.js";
import { openDisk } from "./storage/disk.js";
import { openTogether } from "./together.js";
import type { FileOptions, FileSource, ModelFile } from "./types.js";

export type { FileOptions, FileProgress, FileSource, ModelFile } from "./types.js";

/**
 * Opens a file for reading at any place, as `session.map` needs. A URL is downloaded into the cache
 * first, unless it is there and still current. A stream or a `Response` goes to a temporary file.
 *
 * @throws `READ_FAILED` if the file is missing, the server refuses or keeps failing, or there is no
 * room to store it.
 */
export async function openFile(source: FileSource, options?: FileOptions): Promise<ModelFile> {
  const settings = checkedFileSettings(checkedOptions(options, FILE_OPTIONS));
  return openTogether(source, settings, async (file) => file);
}

/** Empties the download cache. A file that is open goes on working, and goes when it is closed. */
export async function clearCache(): Promise<void> {
  const disk = await openDisk();
  if (disk) await clear(disk);
}
