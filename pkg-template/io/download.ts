/** A model's file at a URL: from the cache where that holds, and otherwise from the server. */
import type { Entry } from "./cache/entry.js";
import type { FileRecord } from "./cache/manifest.js";
import { Copy } from "./copy.js";
import { pulledFeed, type Puller } from "./feeds.js";
import { indexFrom, type OpenFile, type Range } from "./file.js";
import type { Answer } from "./http/client.js";
import { confirms, Remote, type Line, type Span } from "./http/remote.js";
import type { Address } from "./http/send.js";
import { canCheck, canJoin, keepingOf, variantOf } from "./http/version.js";
import type { Report, TrackedMember } from "./member.js";
import { readFailed, Source } from "./source.js";
import type { Scratch } from "./storage/part.js";

/** Fewer bytes than this are not worth a request of their own, nor worth leaving out of one. */
const MIN_REQUEST_BYTES = 2 ** 14;

export interface DownloadContext extends Line {
  /** Whether to use the stored version, and ask no server. */
  readonly isOffline: boolean;
  readonly hasCacheKey: boolean;
  readonly scratch: Scratch;
  entry(address: Address): Promise<Entry | undefined>;
  /** Ends the connection of any other file: a browser has only a few for each host. */
  focus(download: Download): Promise<void>;
  /** Notes that the stored version lacks what the load needs, and gives the error to throw. */
  lacks(name: string): Error;
}

function merged(ranges: readonly Range[]): Range[] {
  const runs: { startBytes: number; endBytes: number }[] = [];
  for (const { startBytes, endBytes } of ranges) {
    const last = runs.at(-1);
    if (last && startBytes - last.endBytes < MIN_REQUEST_BYTES) last.endBytes = endBytes;
    else runs.push({ startBytes, endBytes });
  }
  return runs;
}

export class Download implements TrackedMember, Puller {
  /** Its name in the manifest. */
  readonly id: string;
  /** Undefined if the file may not be kept. */
  record: FileRecord | undefined;
  readonly #remote: Remote;
  readonly #context: DownloadContext;
  readonly #report: Report;
  readonly #sources: Source[] = [];
  #copy: Copy;
  #begun: Promise<void> | undefined;
  /** What requests are for. Undefined stands for the whole file. */
  #runs: Range[] | undefined;
  #file: OpenFile | undefined;
  /** A stream's reader may leave at an abort, in the middle of a write. */
  #writing: Promise<unknown> | undefined;

  constructor(id: string, address: Address, context: DownloadContext, report: Report) {
    [this.id, this.#context, this.#report] = [id, context, report];
    [this.#remote, this.#copy] = [new Remote(address, context), new Copy(address.name)];
  }

  get sizeBytes(): number | undefined {
    return this.#remote.sizeBytes;
  }

  get hasBegun(): boolean {
    return this.#remote.version !== undefined;
  }

  get isAllCached(): boolean {
    return this.#copy.isAllCached;
  }

  async stream(maySkip = false): Promise<Source> {
    await this.#begin(maySkip);
    const source = new Source(this.#remote.address.name, pulledFeed(this), this.#context.signal);
    this.#sources.push(source);
    return source;
  }

  async peek(maySkip = false): Promise<Source> {
    const source = await this.stream(maySkip);
    this.#copy.scratch = this.#context.scratch;
    return source;
  }

  async open(ranges?: readonly Range[]): Promise<OpenFile> {
    if (this.#file) return this.#file;
    await this.#begin(ranges !== undefined);
    this.#copy.scratch = this.#context.scratch;
    // Only the end of the file tells its size, if the server has not.
    this.#runs = ranges && this.sizeBytes !== undefined ? merged(ranges) : undefined;
    // The second round finds nothing to do, unless the cache has lost what it seemed to take.
    for (let round = 0; round < 2; round++) {
      await this.#fill(this.#runs ?? [{ startBytes: 0, endBytes: Infinity }]);
      await this.pause();
    }
    return (this.#file = this.#copy.toFile(this.sizeBytes!));
  }

  willRead(ranges: readonly Range[]): void {
    if (this.#runs) this.#runs = merged(ranges);
  }

  async pull(offsetBytes: number, maxBytes: number): Promise<Uint8Array> {
    const extent = this.#copy.extentFrom(offsetBytes);
    if (!extent || extent.startBytes > offsetBytes) return this.#fetch(offsetBytes, maxBytes);
    const bytes = this.#context.chunk.subarray(
      0,
      Math.min(maxBytes, extent.endBytes - offsetBytes),
    );
    await extent.part.read(bytes, offsetBytes - extent.startBytes);
    return bytes;
  }

  /** Ends the connection, and stores what has arrived. */
  async pause(): Promise<void> {
    this.#remote.disconnect();
    await this.#copy.flush();
  }

  isCurrent(): Promise<boolean> {
    return this.#remote.isCurrent();
  }

  async close(alsoFile: boolean): Promise<void> {
    for (const source of this.#sources) source.close();
    await this.#begun?.catch(() => {});
    this.#remote.disconnect();
    await this.#writing;
    await this.#copy.close();
    if (alsoFile) await this.#file?.close();
  }

  async #fill(runs: readonly Range[]): Promise<void> {
    const { chunk } = this.#context;
    const lengthOf = ({ startBytes, endBytes }: Range) => endBytes - startBytes;
    const wantedBytes = runs.reduce((sum, run) => sum + lengthOf(run), 0);
    const totalBytes = () =>
      wantedBytes < Infinity ? wantedBytes : (this.sizeBytes ?? this.#remote.likelyEndBytes);
    let earlierBytes = 0;
    for (const run of runs) {
      for (let at = run.startBytes, count = -1; count !== 0; at += count) {
        at = Math.min(this.#copy.gapFrom(at), run.endBytes);
        this.#report(earlierBytes + at - run.startBytes, totalBytes());
        if (at === run.endBytes) break;
        count = (await this.#fetch(at, Math.min(chunk.length, run.endBytes - at))).length;
      }
      earlierBytes += lengthOf(run);
    }
  }

  /** Gets bytes that are not stored, and stores them. */
  async #fetch(startBytes: number, maxBytes: number): Promise<Uint8Array> {
    const [remote, context] = [this.#remote, this.#context];
    if (startBytes >= (this.sizeBytes ?? Infinity)) return new Uint8Array();
    if (context.isOffline) throw context.lacks(remote.address.name);
    await context.focus(this);
    const span = this.#spanFrom(startBytes, maxBytes);
    const limitBytes = span.endBytes ?? this.sizeBytes;
    const bytes = await remote.read(
      span,
      Math.min(maxBytes, (limitBytes ?? Infinity) - startBytes),
    );
    if (this.record) this.record.sizeBytes = this.sizeBytes;
    const writing = this.#copy.write(startBytes, bytes, limitBytes ?? remote.likelyEndBytes);
    this.#writing = writing.catch(() => {});
    await writing;
    return bytes;
  }

  /** What to ask for, if a request is needed to read from `startBytes`. */
  #spanFrom(startBytes: number, maxBytes: number): Span {
    let endBytes = this.#copy.extentFrom(startBytes)?.startBytes ?? Infinity;
    if (this.#runs && this.sizeBytes !== undefined) {
      const run = this.#runs[indexFrom(this.#runs, startBytes)] as Range | undefined;
      const isPlanned = run !== undefined && run.startBytes <= startBytes;
      const guessBytes = startBytes + Math.max(maxBytes, MIN_REQUEST_BYTES);
      endBytes = Math.min(endBytes, isPlanned ? run.endBytes : guessBytes);
    }
    return { startBytes, endBytes: endBytes < (this.sizeBytes ?? Infinity) ? endBytes : undefined };
  }

  /** Settles which version this load gets. */
  #begin(maySkip: boolean): Promise<void> {
    return (this.#begun ??= this.#choose(maySkip));
  }

  async #choose(maySkip: boolean): Promise<void> {
    const [remote, context] = [this.#remote, this.#context];
    this.#runs = maySkip ? [] : undefined;
    await context.focus(this);
    const entry = await context.entry(remote.address);
    const known = entry && (await this.#openStored(entry));
    if (context.isOffline) {
      if (!known) throw context.lacks(remote.address.name);
      this.record = known;
      return remote.resume(known.version, known.sizeBytes);
    }

    let span: Span | undefined = maySkip
      ? { startBytes: 0, endBytes: MIN_REQUEST_BYTES }
      : undefined;
    if (known) {
      const gapBytes = this.#copy.gapFrom(0);
      const isComplete = gapBytes === known.sizeBytes;
      if (isComplete ? canCheck(known.version) : canJoin(known.version)) {
        const rest = isComplete || maySkip ? undefined : this.#spanFrom(gapBytes, 0);
        const answer = await remote.ask(rest, known.version);
        if (confirms(answer, known.version)) return this.#reuse(entry, known, answer, rest);
        // After a change of version, a range in the middle is of no use.
        if (!maySkip && remote.adopt(answer, undefined)) return this.#startAnew(entry, answer);
        answer.cancel();
      }
    }
    let answer = await remote.ask(span);
    if (!remote.adopt(answer, span)) {
      [span, answer] = [undefined, await remote.ask(undefined)];
      if (!remote.adopt(answer, span)) {
        throw readFailed(
          remote.address.name,
          `HTTP ${answer.response.status}, which was not asked for`,
        );
      }
    }
    return this.#startAnew(entry, answer);
  }

  /** The record that this load might go on with. Its parts are then open. */
  async #openStored(entry: Entry): Promise<FileRecord | undefined> {
    const { whole, spare, isSuspect } = entry.manifest;
    const online = spare[this.id] ?? (isSuspect ? undefined : whole[this.id]);
    const record = this.#context.isOffline ? whole[this.id] : online;
    if (!record || record.variant !== this.#variantOf(record.headers)) return undefined;
    this.#copy = await Copy.open(this.#remote.address.name, { entry, record });
    return record;
  }

  #variantOf(headers: Record<string, string>): string | undefined {
    return variantOf(headers, this.#remote.address.credentials, this.#context.hasCacheKey);
  }

  #reuse(entry: Entry, record: FileRecord, answer: Answer, rest: Span | undefined): void {
    const { isAllowed, ...keeping } = keepingOf(
      answer.response,
      answer.wasRedirected,
      record.headers,
    );
    Object.assign(record, keeping);
    if (isAllowed && this.#variantOf(record.headers) !== undefined) this.record = record;
    else this.#forget(entry);
    this.#remote.resume(record.version, record.sizeBytes, answer, rest);
  }

  async #startAnew(entry: Entry | undefined, { response, wasRedirected }: Answer): Promise<void> {
    const { address, version, sizeBytes } = this.#remote;
    const { isAllowed, ...keeping } = keepingOf(response, wasRedirected);
    const variant = this.#variantOf(keeping.headers);
    await this.#copy.close();
    if (entry && isAllowed && variant !== undefined) {
      const record = { ...keeping, version: version!, sizeBytes, variant, parts: [] };
      entry.manifest.spare[this.id] = this.record = record;
      this.#copy = new Copy(address.name, { entry, record });
    } else {
      if (entry) this.#forget(entry);
      this.#copy = new Copy(address.name);
    }
  }

  /** The server forbids a copy of this file, so no stored version of the model may stand in. */
  #forget({ manifest }: Entry): void {
    manifest.spare = { ...manifest.whole, ...manifest.spare };
    manifest.whole = {};
    delete manifest.spare[this.id];
  }
}
