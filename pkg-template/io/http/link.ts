/** A response's body, as bytes at a place in the file. */
import { sizeOfBody, streamFeed } from "../data.js";
import type { Feed } from "../source.js";
import { Setback, type Answer, type Tries } from "./client.js";
import type { Address } from "./send.js";

export class Link {
  /** Where in the file its next byte belongs. */
  offsetBytes = 0;
  /** Where it ends, if that is certain. */
  readonly endBytes: number | undefined;
  /** The size of the whole file, if that is certain. */
  readonly sizeBytes: number | undefined;
  /** Where it probably ends, or 0. Another origin may hide that the length is of compressed bytes. */
  readonly likelyEndBytes: number;
  readonly isRange: boolean;
  /** Whether it goes on to the end of the file. */
  readonly isToEnd: boolean;
  readonly #answer: Answer;
  readonly #address: Address;
  readonly #feed: Feed | undefined;

  /** `asked` is the range of the request, which counts if another origin hides the answer's. */
  constructor(answer: Answer, address: Address, asked?: { startBytes: number; endBytes?: number }) {
    const { status, headers, body } = answer.response;
    const lengthBytes = Number(headers.get("content-length")) || 0;
    this.isRange = status === 206;
    if (this.isRange) {
      const stated = /^bytes (\d+)-(\d+)\/(\d+)?/i.exec(headers.get("content-range") ?? "");
      this.offsetBytes = stated ? Number(stated[1]) : (asked?.startBytes ?? 0);
      this.endBytes = stated ? Number(stated[2]) + 1 : asked?.endBytes;
      this.sizeBytes = stated?.[3] === undefined ? undefined : Number(stated[3]);
    } else this.sizeBytes = this.endBytes = sizeOfBody(answer.response);
    this.isToEnd = this.endBytes === undefined || this.endBytes === this.sizeBytes;
    const isCompressed = headers.has("content-encoding");
    this.likelyEndBytes = this.endBytes ?? (isCompressed ? 0 : this.offsetBytes + lengthBytes);
    [this.#answer, this.#address] = [answer, address];
    this.#feed = body ? streamFeed(body) : undefined;
  }

  /** Copies what has arrived, and gives its length. 0 is the end. Throws a `Setback`. */
  async read(target: Uint8Array, tries: Tries): Promise<number> {
    const ready = this.#feed?.ready(target.length).catch((error: unknown) => {
      throw new Setback(this.#address.explain(error));
    });
    if (!ready || !(await tries.watch(ready))) {
      if (this.offsetBytes < (this.endBytes ?? 0)) throw new Setback("the connection ended early");
      return 0;
    }
    const count = this.#feed!.take(target.length, target);
    this.offsetBytes += count;
    return count;
  }

  close(): void {
    this.#feed?.close();
    this.#answer.cancel();
  }
}
