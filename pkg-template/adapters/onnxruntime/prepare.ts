/** From what the caller names to a model's outline, and the open files that hold its weights. */
import { checkedFields, checkedFlag } from "../../base/arguments.js";
import { invalid, TensorHeapError } from "../../base/errors.js";
import { openOutline, type Outline } from "../../models/onnx/outline.js";
import { bytesOf } from "../../io/data.js";
import { pathOf } from "../../io/files.js";
import { isLocation, openSource } from "../../io/open.js";
import { describe } from "../../base/text.js";
import { blobFile } from "../../io/blobs.js";
import { download, store, type Watcher } from "../../io/download.js";
import { bytesFile, type OpenFile } from "../../io/open-file.js";
import {
  absoluteUrl,
  leavesFolder,
  missingExternal,
  segmentsOf,
  urlBeside,
} from "../../io/locations.js";
import { canShare, openPath, openShelf, pathBeside, spool } from "../../io/storage.js";
import type { LoadOptions, ModelProgress } from "./types.js";

export interface Settings extends Omit<LoadOptions, "externalData"> {
  /** The caller's external files, by their path in the model. */
  readonly externalData: (path: string) => unknown;
  readonly weights: NonNullable<LoadOptions["weights"]>;
  readonly lastLogits: boolean;
  /** What is left for ORT. */
  readonly sessionOptions: Record<string, unknown>;
}

export interface Prepared {
  readonly outline: Outline;
  readonly files: OpenFile[];
  close(): void;
}

const plainPath = (path: string): string => path.replace(/^(\.\/)+/, "");

function checkedExternalData(list: unknown = []): Settings["externalData"] {
  // The path is the model's own word, so the function gets only one that stays in its folder.
  if (typeof list === "function") return (path) => list(segmentsOf(path, "the model").join("/"));
  if (!Array.isArray(list)) throw invalid(`externalData must be an array; got ${describe(list)}`);
  const listed = new Map<string, unknown>(
    list.map((item) => {
      const { path, data } = typeof item === "string" ? { path: item, data: item } : (item ?? {});
      if (typeof path === "string") return [plainPath(path), data];
      throw invalid(
        `externalData must hold strings, or objects with a path; got ${describe(item)}`,
      );
    }),
  );
  return (path) => listed.get(path);
}

const OUR_OPTIONS = [
  "maxBytes",
  "signal",
  "onProgress",
  "cache",
  "externalData",
  "wasm",
  "ortUrl",
  "weights",
  "lastLogits",
];
const WEIGHTS = ["auto", "resident", "streamed"] as const;

/** ORT ignores options that it does not know, which would silently drop a misspelt budget. */
function checkSpelling(name: string): void {
  const plain = (text: string) => text.toLowerCase().replace(/[^a-z]|s$/g, "");
  // None of ORT's own session options begins so.
  const meant = /^max/i.test(name)
    ? "maxBytes"
    : OUR_OPTIONS.find((ours) => plain(ours) === plain(name));
  if (meant && meant !== name)
    throw invalid(`${describe(name)} is not an option; did you mean ${meant}?`);
}

export function checkedSettings(options: unknown): Settings {
  const {
    signal,
    onProgress,
    cache = true,
    externalData,
    weights = "auto",
    lastLogits = false,
    ...sessionOptions
  } = checkedFields(options, "options");
  Object.keys(sessionOptions).forEach(checkSpelling);
  if (onProgress !== undefined && typeof onProgress !== "function") {
    throw invalid(`onProgress must be a function; got ${describe(onProgress)}`);
  }
  if (
    signal !== undefined &&
    typeof (signal as AbortSignal | null)?.throwIfAborted !== "function"
  ) {
    throw invalid(`signal must be an AbortSignal; got ${describe(signal)}`);
  }
  const way = WEIGHTS.find((one) => one === weights);
  if (!way)
    throw invalid(`weights must be "auto", "resident" or "streamed"; got ${describe(weights)}`);
  return {
    weights: way,
    lastLogits: checkedFlag(lastLogits, "lastLogits"),
    signal: signal as Settings["signal"],
    onProgress: onProgress as Settings["onProgress"],
    cache: checkedFlag(cache, "cache"),
    externalData: checkedExternalData(externalData),
    sessionOptions,
  };
}

const isResponse = (source: unknown): source is Response =>
  typeof source === "object" && source !== null && "bodyUsed" in source && "ok" in source;

/** Opens the files of one load, and counts their bytes. */
class Opener {
  readonly files: OpenFile[] = [];
  /** Each takes one of the files off the shelf. */
  readonly forgetters: (() => Promise<void>)[] = [];
  readonly #settings: Settings;
  readonly #mustShare: boolean;
  #progress: ModelProgress = { loadedBytes: 0, totalBytes: 0 };

  constructor(settings: Settings, mustShare: boolean) {
    this.#settings = settings;
    this.#mustShare = mustShare;
  }

  async open(source: unknown): Promise<OpenFile> {
    const { signal, onProgress } = this.#settings;
    signal?.throwIfAborted();
    const earlierBytes = this.#progress.loadedBytes;
    const report = (fileBytes: number, fileTotalBytes: number): void => {
      const last = this.#progress;
      const loadedBytes = earlierBytes + fileBytes;
      const totalBytes = earlierBytes + Math.max(fileBytes, fileTotalBytes);
      if (loadedBytes <= last.loadedBytes && totalBytes >= last.totalBytes) return;
      this.#progress = { loadedBytes, totalBytes };
      onProgress?.({ loadedBytes, totalBytes });
    };
    const file = await this.#open(source, { signal, report });
    this.files.push(file);
    report(file.sizeBytes, file.sizeBytes);
    return file;
  }

  async #open(source: unknown, watcher: Watcher): Promise<OpenFile> {
    if (isResponse(source)) return store(source, watcher);
    if (isLocation(source)) {
      const path = pathOf(source);
      if (path !== undefined) return openPath(path);
      const url = absoluteUrl(source);
      const shelf = this.#settings.cache && /^https?:/.test(url) ? await openShelf() : undefined;
      if (shelf) this.forgetters.push(() => shelf.delete(url));
      return download(url, shelf, watcher);
    }
    const stream = await openSource(source, watcher.signal);
    try {
      const bytes = bytesOf(source);
      const held = bytes
        ? bytesFile(stream.name, bytes)
        : source instanceof Blob && blobFile(stream.name, source);
      if (held && (!this.#mustShare || canShare(held))) return held;
      return await spool(stream, (loadedBytes) =>
        watcher.report(loadedBytes, stream.sizeBytes ?? 0),
      );
    } finally {
      stream.close();
    }
  }
}

/** Where the external file `location` of the model at `source` is. */
function beside(source: unknown, location: string, modelName: string): string {
  const segments = segmentsOf(location, modelName);
  const base = isResponse(source) ? source.url : isLocation(source) && source;
  if (!base || /^(blob|data):/.test(String(base))) {
    throw invalid(
      `${modelName} needs the external file ${describe(location)}, and has no folder to look in. ` +
        "Pass the model's path or URL, or list the file in externalData",
    );
  }
  const modelPath = pathOf(base);
  if (modelPath === undefined) return urlBeside(absoluteUrl(base), segments);
  const path = pathBeside(modelPath, segments);
  if (path === undefined) throw leavesFolder(location, modelName);
  return path;
}

/** With `mustShare`, every file has a handle for another process or worker. */
export async function prepare(
  source: unknown,
  settings: Settings,
  mustShare = false,
): Promise<Prepared> {
  const { externalData, signal } = settings;
  const opener = new Opener(settings, mustShare);
  const { files } = opener;
  const close = () => files.splice(0).forEach((file) => file.close());
  try {
    const file = await opener.open(source);
    const openExternal = async (location: string) => {
      const listed = await externalData(plainPath(location));
      return opener.open(listed ?? beside(source, location, file.name)).catch((error) => {
        throw missingExternal(error, location, file.name);
      });
    };
    const { outline } = await openOutline(file, openExternal, signal);
    return { outline, files, close };
  } catch (error) {
    close();
    if (error instanceof TensorHeapError)
      await Promise.all(opener.forgetters.map((forget) => forget()));
    throw error;
  }
}
