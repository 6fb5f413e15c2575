/** One of a model's files, before its loader has said how it will read it. */
import type { OpenFile, Range } from "./file.js";
import type { Source } from "./source.js";

export interface Member {
  /**
   * Reads it once, in order, with no copy beyond the cache's. With `maySkip`, a server is asked only
   * for what is read; see `Source.willRead`.
   */
  stream(maySkip?: boolean): Promise<Source>;
  /** As `stream`, but `open` may follow. */
  peek(maySkip?: boolean): Promise<Source>;
  /** Has all of it at hand, or at least `ranges`, which are in order. The caller closes the file. */
  open(ranges?: readonly Range[]): Promise<OpenFile>;
}

/** A member, as the load that it belongs to sees it. */
export interface TrackedMember extends Member {
  /** Whether its source still has the version that was read. */
  isCurrent(): Promise<boolean>;
  /** Ends its streams, and with `alsoFile` closes the file that it has opened. */
  close(alsoFile: boolean): Promise<void>;
}

/** Told how much of a file is at hand. `totalBytes` is 0 if it is not known. */
export type Report = (loadedBytes: number, totalBytes: number) => void;
