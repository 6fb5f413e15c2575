/** One version of one file on a server, read across as many connections as it takes. */
import type { TensorHeapError } from "../../base/errors.js";
import { startDigest, type Digest } from "../digests.js";
import { gaveUp, Setback, Tries, type Answer, type Client } from "./client.js";
import { Link } from "./link.js";
import type { Address } from "./send.js";
import { canCheck, canJoin, ifChanged, ifUnchanged, isSame, versionOf } from "./version.js";
import type { Version } from "./version.js";

/** What the files of one load share. */
export interface Line {
  readonly client: Client;
  readonly signal: AbortSignal | undefined;
  /** Whether a stored version could stand in. */
  readonly hasStandIn: boolean;
  /** What all bytes pass through. */
  readonly chunk: Uint8Array;
  /** Notes why the load cannot go on as it is, and gives the error to throw. */
  failed(why: "unreachable" | "denied", error: TensorHeapError): TensorHeapError;
  changed(name: string): TensorHeapError;
}

export interface Span {
  readonly startBytes: number;
  /** Undefined for the end of the file. */
  readonly endBytes?: number | undefined;
}

const rangeOf = ({ startBytes, endBytes }: Span) =>
  `bytes=${startBytes}-${endBytes === undefined ? "" : endBytes - 1}`;

/** Whether the answer is of the `known` version. */
export function confirms(
  { response, wasConditional, wasRedirected }: Answer,
  known: Version,
): boolean {
  const { status } = response;
  if (status === 416) return false;
  return isSame(known, versionOf(response, wasRedirected), wasConditional && status !== 200);
}

export class Remote {
  readonly address: Address;
  version: Version | undefined;
  sizeBytes: number | undefined;
  readonly #line: Line;
  #link: Link | undefined;
  /** Of all that was read, where the server gives nothing else to know the version by. */
  #seen: { readonly digest: Digest; lengthBytes: number } | undefined;
  readonly #tries: Tries;
  /** How many ranges in a row have been answered, and have then not given a byte. */
  #barrenCount = 0;

  constructor(address: Address, line: Line) {
    [this.address, this.#line, this.#tries] = [address, line, new Tries(line.signal)];
  }

  /** Where the present connection probably ends, or 0. */
  get likelyEndBytes(): number {
    return this.#link?.likelyEndBytes ?? 0;
  }

  /** A first request. With `known`, it also asks whether that version holds. */
  ask(span: Span | undefined, known?: Version): Promise<Answer> {
    const conditions = known && (span ? ifUnchanged(known) : ifChanged(known));
    const tries = new Tries(this.#line.signal, this.#line.hasStandIn);
    const question = { range: span && rangeOf(span), conditions };
    return this.#persist(tries, () => this.#line.client.get(this.address, question, tries));
  }

  /** Goes on with the answer's version, and its body. False if that body is of no use. */
  adopt(answer: Answer, span: Span | undefined): boolean {
    const { status, headers } = answer.response;
    const [link, version] = [
      new Link(answer, this.address, span),
      versionOf(answer.response, answer.wasRedirected),
    ];
    const isSoundRange =
      span && link.sizeBytes !== undefined && canJoin(version) && !headers.has("content-encoding");
    if (status === 304 || status === 416 || (link.isRange && !isSoundRange)) {
      link.close();
      return false;
    }
    [this.version, this.sizeBytes, this.#link] = [version, link.sizeBytes, link];
    if (!canJoin(version)) this.#seen = { digest: startDigest("sha256"), lengthBytes: 0 };
    return true;
  }

  /** Goes on with a stored version, which `answer` confirms if there is one. */
  resume(version: Version, sizeBytes: number | undefined, answer?: Answer, span?: Span): void {
    [this.version, this.sizeBytes] = [version, sizeBytes];
    if (answer && span) this.#attach(answer, span);
    else answer?.cancel();
  }

  /**
   * Bytes from the start of `span`, at most `maxBytes`, which hold until the next read of the load.
   * None means the end. A new request, if one is needed, is for all of `span`.
   */
  read(span: Span, maxBytes: number): Promise<Uint8Array> {
    const tries = this.#tries;
    return this.#persist(tries, () => this.#readOnce(span, maxBytes), span.startBytes);
  }

  /** Whether the server still has this version. */
  async isCurrent(): Promise<boolean> {
    const [version, seen] = [this.version!, this.#seen];
    const tries = new Tries(this.#line.signal, this.#line.hasStandIn);
    if (!canCheck(version)) {
      return this.#persist(tries, async () => {
        const link = new Link(await this.#line.client.get(this.address, {}, tries), this.address);
        return this.#beginsAlike(link, seen!, tries).finally(() => link.close());
      });
    }
    const answer = await this.ask(undefined, version);
    answer.cancel();
    return confirms(answer, version);
  }

  disconnect(): void {
    this.#link?.close();
    this.#link = undefined;
  }

  async #persist<T>(tries: Tries, step: () => Promise<T>, offsetBytes = 0): Promise<T> {
    for (;;) {
      try {
        return await step();
      } catch (failure) {
        this.disconnect();
        await tries.after(failure).catch((error: unknown) => {
          this.#line.signal?.throwIfAborted();
          if (!(error instanceof Setback)) throw this.#line.failed("denied", error as never);
          throw this.#line.failed("unreachable", gaveUp(this.address, error, offsetBytes));
        });
      }
    }
  }

  async #readOnce(span: Span, maxBytes: number): Promise<Uint8Array> {
    const [{ startBytes }, { chunk }, tries] = [span, this.#line, this.#tries];
    const { offsetBytes = Infinity, endBytes = Infinity, isRange } = this.#link ?? {};
    const isAhead = offsetBytes < startBytes && isRange && endBytes === Infinity;
    if (offsetBytes > startBytes || startBytes >= endBytes || isAhead) await this.#connect(span);
    const link = this.#link!;
    for (;;) {
      const skippedBytes = startBytes - link.offsetBytes;
      const count = await link.read(chunk.subarray(0, skippedBytes || maxBytes), tries);
      const bytes = chunk.subarray(0, count);
      if (this.#seen) {
        this.#seen.digest.add(bytes);
        this.#seen.lengthBytes += count;
      }
      if (count === 0) return this.#atEnd(link);
      if (skippedBytes > 0) continue;
      // Without ranges each try starts over, and a server that always cuts would never be given up.
      if (link.isRange) tries.noteProgress();
      this.#barrenCount = 0;
      return bytes;
    }
  }

  #atEnd(link: Link): Uint8Array {
    if (!link.isToEnd || link.offsetBytes < (this.sizeBytes ?? 0)) {
      throw new Setback("the connection ended early");
    }
    this.sizeBytes = link.offsetBytes;
    return new Uint8Array();
  }

  async #connect(span: Span): Promise<void> {
    this.disconnect();
    const [version, seen, tries] = [this.version!, this.#seen, this.#tries];
    // A server may be unable to give a range, as of a file that it stores compressed.
    const isRanged = !seen && this.#barrenCount < 2;
    const question = isRanged ? { range: rangeOf(span), conditions: ifUnchanged(version) } : {};
    let answer = await this.#line.client.get(this.address, question, tries);
    const { status, headers } = answer.response;
    if (status === 416 || (status === 206 && headers.has("content-encoding"))) {
      answer.cancel();
      answer = await this.#line.client.get(this.address, {}, tries);
    }
    const link = this.#attach(answer, span);
    if (link.isRange) this.#barrenCount++;
    const isUnchanged = seen
      ? await this.#beginsAlike(link, seen, tries)
      : confirms(answer, version);
    if (!isUnchanged || link.offsetBytes > span.startBytes) {
      throw this.#line.changed(this.address.name);
    }
  }

  #attach(answer: Answer, span: Span): Link {
    const link = (this.#link = new Link(answer, this.address, span));
    this.sizeBytes ??= link.sizeBytes;
    if (this.sizeBytes !== (link.sizeBytes ?? this.sizeBytes)) {
      throw this.#line.changed(this.address.name);
    }
    return link;
  }

  /** Reads as much of a whole body as was seen before, and compares the two. */
  async #beginsAlike(
    link: Link,
    seen: { digest: Digest; lengthBytes: number },
    tries: Tries,
  ): Promise<boolean> {
    const [digest, { chunk }] = [startDigest("sha256"), this.#line];
    while (link.offsetBytes < seen.lengthBytes) {
      const count = await link.read(chunk.subarray(0, seen.lengthBytes - link.offsetBytes), tries);
      if (count === 0) return false;
      digest.add(chunk.subarray(0, count));
    }
    const sizes = [link.sizeBytes ?? this.sizeBytes, this.sizeBytes ?? link.sizeBytes];
    return sizes[0] === sizes[1] && digest.hex() === seen.digest.hex();
  }
}
