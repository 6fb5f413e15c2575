/** A model's file that needs no request: a path, an open file, a response, a blob, a stream or bytes. */
import { quote } from "../base/text.js";
import { Copy } from "./copy.js";
import { bytesOf, openData, streamFeed } from "./data.js";
import { borrowedFile, CHUNK_BYTES, isFile, wholeFile, type OpenFile } from "./file.js";
import { fileFeed } from "./feeds.js";
import { isLocation } from "./locations.js";
import type { Report, TrackedMember } from "./member.js";
import { readFailed, Source } from "./source.js";
import { blobPart, bytesPart } from "./storage/memory.js";
import type { Scratch } from "./storage/part.js";
import { openPath, pathOf, type PathPart } from "./storage/paths.js";

export interface LocalContext {
  readonly signal: AbortSignal | undefined;
  readonly forWorker: boolean;
  readonly scratch: Scratch;
  readonly report: Report;
}

const EXPECTED = "a path, URL, Response, Blob, stream or bytes";

export class Local implements TrackedMember {
  readonly #given: unknown;
  readonly #context: LocalContext;
  readonly #sources: Source[] = [];
  #atPath: PathPart | undefined;
  #file: OpenFile | undefined;

  constructor(given: unknown, context: LocalContext) {
    [this.#given, this.#context] = [given, context];
  }

  async stream(): Promise<Source> {
    const found = this.#file ?? (await this.#find());
    return found instanceof Source ? found : this.#sourceOf(found);
  }

  async peek(): Promise<Source> {
    return this.#sourceOf(await this.#whole());
  }

  open(): Promise<OpenFile> {
    return this.#whole();
  }

  async isCurrent(): Promise<boolean> {
    return this.#atPath?.isCurrent() ?? true;
  }

  async close(alsoFile: boolean): Promise<void> {
    for (const source of this.#sources) source.close();
    if (alsoFile) await this.#file?.close();
  }

  #tracked(source: Source): Source {
    this.#sources.push(source);
    return source;
  }

  #sourceOf(file: OpenFile): Source {
    return this.#tracked(new Source(file.name, fileFeed(file), this.#context.signal));
  }

  /** A path's file, or else the stream. */
  async #find(): Promise<OpenFile | Source> {
    const [given, { signal }] = [this.#given, this.#context];
    if (isFile(given)) {
      const file = borrowedFile(given);
      // A worker gets a copy, since the caller's file may be of this thread alone.
      return this.#context.forWorker ? this.#sourceOf(file) : (this.#file = file);
    }
    if (!isLocation(given)) return this.#tracked(openData(given, signal, EXPECTED));
    const path = pathOf(given)!;
    const opened = await openPath(path).catch((cause: unknown) => {
      throw readFailed(quote(path), cause);
    });
    if (!("isCurrent" in opened)) {
      return this.#tracked(new Source(quote(path), streamFeed(opened), signal));
    }
    this.#atPath = opened;
    return (this.#file = wholeFile(quote(path), opened));
  }

  async #whole(): Promise<OpenFile> {
    const found = this.#file ?? (await this.#find());
    const file = (this.#file = found instanceof Source ? await this.#fileOf(found) : found);
    this.#context.report(file.sizeBytes, file.sizeBytes);
    return file;
  }

  async #fileOf(source: Source): Promise<OpenFile> {
    const [given, { forWorker, scratch, report }] = [this.#given, this.#context];
    const bytes = bytesOf(given);
    const copy = new Copy(source.name);
    try {
      if (bytes && !forWorker) return wholeFile(source.name, bytesPart(bytes));
      if (given instanceof Blob && !(await scratch.beatsBlob())) {
        return wholeFile(source.name, blobPart(given));
      }
      copy.scratch = scratch;
      const chunk = new Uint8Array(CHUNK_BYTES);
      const length = (given as Partial<Response>).headers?.get?.("content-length");
      const totalBytes = source.sizeBytes ?? (Number(length) || 0);
      const onRead = () => report(source.positionBytes, totalBytes);
      for (let count; (count = await source.read(chunk.length, () => chunk, onRead)) > 0;) {
        await copy.write(source.positionBytes - count, chunk.subarray(0, count), totalBytes);
      }
      await copy.flush();
      return copy.toFile(source.positionBytes);
    } finally {
      source.close();
      await copy.close();
    }
  }
}
