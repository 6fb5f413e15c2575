import type { Source } from "./source.js";
import type { OpenFile } from "./open-file.js";

/** Told how many bytes of a file have arrived. */
export type Report = (loadedBytes: number) => void;

export interface Shelved {
  readonly file: OpenFile;
  /** Those of the response that it came in. */
  readonly headers: Headers;
}

/** Where downloads are kept for the next visit, by URL. */
export interface Shelf {
  get(url: string, name: string): Promise<Shelved | undefined>;
  /** Gives undefined if there is no room or no right to store. `source` is then partly read. */
  put(url: string, source: Source, headers: Headers, report: Report): Promise<OpenFile | undefined>;
  delete(url: string): Promise<void>;
}
