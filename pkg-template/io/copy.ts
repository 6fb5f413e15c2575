/** The local bytes of a file that arrives as a stream: in the cache, or else in temporary files. */
import { TensorHeapError } from "../base/errors.js";
import type { Entry } from "./cache/entry.js";
import type { FileRecord } from "./cache/manifest.js";
import { indexFrom, joinedFile, type Extent, type OpenFile, type Range } from "./file.js";
import { reasonOf } from "./source.js";
import type { PartWriter, Scratch } from "./storage/part.js";

/** A browser stores a part only when it is finished, so this is the most that a closed tab loses. */
const MAX_PART_BYTES = 32 * 2 ** 20;
/** Where the size is not known, parts start at this and double. */
const FIRST_PART_BYTES = 2 ** 18;

/** Where a file is kept for the next visit. */
export interface Shelf {
  readonly entry: Entry;
  readonly record: FileRecord;
}

interface Draft {
  readonly writer: PartWriter;
  readonly isCached: boolean;
  readonly startBytes: number;
  readonly limitBytes: number;
  endBytes: number;
}

export class Copy {
  /** Where bytes go that the cache does not take. Without it, they are dropped. */
  scratch: Scratch | undefined;
  /** Whether the cache has taken all that it was given. */
  isAllCached: boolean;
  readonly #name: string;
  readonly #shelf: Shelf | undefined;
  #extents: Extent[] = [];
  #draft: Draft | undefined;

  constructor(name: string, shelf?: Shelf) {
    [this.#name, this.#shelf, this.isAllCached] = [name, shelf, shelf !== undefined];
  }

  /** Opens what the cache has of a file. Parts that have gone leave gaps. */
  static async open(name: string, shelf: Shelf): Promise<Copy> {
    const [copy, { entry, record }] = [new Copy(name, shelf), shelf];
    const listed = record.parts.splice(0).sort((a, b) => a.startBytes - b.startBytes);
    for (const stored of listed) {
      const part = await entry.disk.open(stored.name).catch(() => undefined);
      if (!part) {
        // The cause may pass, as a lack of descriptors does.
        record.parts.push(stored);
        continue;
      }
      const { startBytes } = stored;
      const endBytes = startBytes + part.sizeBytes;
      const isSound =
        part.sizeBytes > 0 &&
        startBytes >= (copy.#extents.at(-1)?.endBytes ?? 0) &&
        endBytes <= (record.sizeBytes ?? endBytes);
      if (isSound) {
        copy.#extents.push({ startBytes, endBytes, part });
        record.parts.push(stored);
      } else await part.close();
    }
    return copy;
  }

  /** The extent that holds `offsetBytes`, or else the next one. */
  extentFrom(offsetBytes: number): Extent | undefined {
    return this.#extents[indexFrom(this.#extents, offsetBytes)];
  }

  /** The first byte from `offsetBytes` on that is not here. */
  gapFrom(offsetBytes: number): number {
    const holds = (range: Range | undefined) =>
      range !== undefined && range.startBytes <= offsetBytes && offsetBytes < range.endBytes;
    for (let range; (range = [this.#draft, this.extentFrom(offsetBytes)].find(holds));) {
      offsetBytes = range.endBytes;
    }
    return offsetBytes;
  }

  /** Stores bytes that are not here yet. More are likely to follow, up to `expectedEndBytes`. */
  async write(offsetBytes: number, bytes: Uint8Array, expectedEndBytes = 0): Promise<void> {
    while (bytes.length > 0) {
      if (this.#draft?.endBytes !== offsetBytes) await this.flush();
      const draft = (this.#draft ??= await this.#startDraft(offsetBytes, expectedEndBytes));
      if (!draft) return;
      const taken = bytes.subarray(0, draft.limitBytes - offsetBytes);
      try {
        await draft.writer.write(taken);
      } catch (cause) {
        if (!draft.isCached) throw this.#noRoom(cause);
        this.isAllCached = false;
        await this.flush();
        continue;
      }
      draft.endBytes = offsetBytes += taken.length;
      bytes = bytes.subarray(taken.length);
      if (draft.endBytes === draft.limitBytes) await this.flush();
    }
  }

  /** Makes all that was written readable. What the cache loses here leaves a gap. */
  async flush(): Promise<void> {
    if (!this.#draft) return;
    const { writer, isCached, startBytes, endBytes } = this.#draft;
    this.#draft = undefined;
    try {
      const part = await writer.finish();
      if (endBytes === startBytes) return await part.close();
      this.#extents.splice(indexFrom(this.#extents, startBytes), 0, { startBytes, endBytes, part });
    } catch (cause) {
      if (!isCached) throw this.#noRoom(cause);
      this.isAllCached = false;
    }
  }

  /** Hands the flushed parts to a file. The model stays in use until that is closed. */
  toFile(sizeBytes: number): OpenFile {
    const entry = this.#shelf?.entry;
    entry?.retain();
    return joinedFile(this.#name, sizeBytes, this.#extents.splice(0), entry?.release.bind(entry));
  }

  async close(): Promise<void> {
    await this.flush().catch(() => {});
    await Promise.allSettled(this.#extents.splice(0).map(async ({ part }) => part.close()));
  }

  async #startDraft(startBytes: number, expectedEndBytes: number): Promise<Draft | undefined> {
    const expectedBytes = expectedEndBytes - startBytes;
    const guessBytes = expectedBytes > 0 ? expectedBytes : Math.max(FIRST_PART_BYTES, startBytes);
    const capacityBytes = Math.min(guessBytes, MAX_PART_BYTES);
    const range = { startBytes, endBytes: startBytes, limitBytes: startBytes + capacityBytes };
    if (this.#shelf && this.isAllCached) {
      const { entry, record } = this.#shelf;
      const writer = await entry.createPart(record, { startBytes, capacityBytes, expectedBytes });
      if (writer) return { ...range, writer, isCached: true };
      this.isAllCached = false;
    }
    const writer = await this.scratch?.create(capacityBytes).catch((cause: unknown) => {
      throw this.#noRoom(cause);
    });
    return writer && { ...range, writer, isCached: false };
  }

  #noRoom(cause: unknown): TensorHeapError {
    const message = `could not store ${this.#name} in a temporary file: ${reasonOf(cause)}`;
    return new TensorHeapError("READ_FAILED", message, { cause });
  }
}
