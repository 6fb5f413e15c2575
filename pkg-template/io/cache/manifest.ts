/** What the cache knows of one model. It holds no address and no token, only digests of them. */
import type { Version } from "../http/version.js";
import { manifestName } from "../storage/names.js";
import type { Disk } from "../storage/part.js";

/** One version of one file, or as much of it as has been downloaded. */
export interface FileRecord {
  readonly version: Version;
  sizeBytes: number | undefined;
  /** Those of the response's headers that the caching rules read. */
  headers: Record<string, string>;
  /** Until when it may be used without asking the server. */
  freshUntilMs: number;
  /** Stands for those of the request's headers that the server said the file depends on. */
  readonly variant: string;
  /** A part's length is that of its file, so one that a crash has cut short is still of use. */
  parts: { readonly name: string; readonly startBytes: number }[];
}

export type Records = Partial<Record<string, FileRecord>>;

export interface Manifest {
  usedAtMs: number;
  /** Files of one version, which have loaded together. */
  whole: Records;
  /** Files of downloads that did not end in a load. Only the server can say whether they hold. */
  spare: Records;
  /** Whether a load has refused `whole`, so that it is only for when the server fails. */
  isSuspect: boolean;
}

export function partNamesOf({ whole, spare }: Manifest): Set<string> {
  const records = [...Object.values(whole), ...Object.values(spare)];
  return new Set(records.flatMap((record) => record!.parts.map(({ name }) => name)));
}

/**
 * One that is missing or damaged is empty, since the cache holds only copies. One that cannot be read
 * just now is undefined, and its model must be left alone.
 */
export async function readManifest(disk: Disk, key: string): Promise<Manifest | undefined> {
  const text = await disk.readText(manifestName(key)).catch(() => null);
  if (text === null) return undefined;
  try {
    const manifest = JSON.parse(text ?? "");
    partNamesOf(manifest);
    return manifest;
  } catch {
    return { usedAtMs: 0, whole: {}, spare: {}, isSuspect: false };
  }
}
