import { MAX_LABEL_LENGTH } from "../../base/arguments.js";
import { makeRoom } from "../../pool/room.js";
import { invalid, TensorHeapError } from "../../base/errors.js";
import { ownerOf } from "../../pool/owners.js";
import type { Session } from "../../pool/session.js";
import type { Tensor } from "../../pool/tensor.js";
import { bytesOf } from "../../io/data.js";
import { openSource } from "../../io/open.js";
import type { Source } from "../../io/source.js";
import { describe } from "../../base/text.js";
import { cutOff, PREFIX_BYTES, readHeader, tooLong, type Entry, type Header } from "./header.js";
import { isIndex, readIndex } from "./shards.js";

const sizeOf = (entry: Entry): number => entry.endByte - entry.startByte;

/** One call of `loadSafetensors`: every header is checked, then all is rented, then all is read. */
export class Load {
  /** What has been rented, for the caller to return or to release. */
  readonly tensors = new Map<string, Tensor>();
  #loadedBytes = 0;
  #totalBytes = 0;

  constructor(
    readonly session: Session,
    readonly isWanted: (name: string) => unknown,
    readonly signal: AbortSignal,
    readonly report: (loadedBytes: number, totalBytes: number) => void,
  ) {}

  async run(given: unknown): Promise<void> {
    await this.#open(given, async (source, prefix) => {
      if (isIndex(prefix)) {
        return this.#loadShards(source, await readIndex(given, source, prefix, this.isWanted));
      }
      const header = await readHeader(source, prefix);
      const wanted = header.entries.filter(({ name }) => this.isWanted(name));
      this.#rent(source, wanted);
      await this.#fill(source, header, wanted);
    });
    if (this.#totalBytes === 0) this.report(0, 0);
  }

  async #open<T>(
    given: unknown,
    use: (source: Source, prefix: Uint8Array) => Promise<T>,
  ): Promise<T> {
    const source = await openSource(given, this.signal);
    try {
      return await use(source, await source.readBytes(PREFIX_BYTES));
    } finally {
      source.close();
    }
  }

  /** Opens each shard twice. To keep them all open would use up a browser's connections. */
  async #loadShards(index: Source, shards: Map<string, string[]>): Promise<void> {
    const surveyed = [];
    for (const [location, names] of shards) {
      const header = await this.#open(location, readHeader);
      const missing = new Set(names);
      const wanted = header.entries.filter(({ name }) => missing.delete(name));
      if (missing.size > 0) {
        throw invalid(
          `${index.name} names tensor ${describe([...missing][0])}, which its shard does not have`,
        );
      }
      surveyed.push({ location, header, wanted });
    }
    this.#rent(
      index,
      surveyed.flatMap(({ wanted }) => wanted),
    );
    for (const { location, header, wanted } of surveyed) {
      await this.#open(location, async (source, prefix) => {
        if (JSON.stringify(await readHeader(source, prefix)) !== JSON.stringify(header)) {
          throw new TensorHeapError(
            "READ_FAILED",
            `${source.name} changed while it was being read`,
          );
        }
        await this.#fill(source, header, wanted);
      });
    }
  }

  #rent(source: Source, wanted: Entry[]): void {
    this.signal.throwIfAborted();
    const foreign = wanted.find(({ dtype }) => dtype === undefined);
    if (foreign) {
      throw new TensorHeapError(
        "UNSUPPORTED",
        `tensor ${describe(foreign.name)} of ${source.name} is ${foreign.storedAs}, for which a pool has no dtype. A filter can leave it out`,
      );
    }
    makeRoom(
      ownerOf(this.session),
      wanted.map(sizeOf),
      `the tensors of ${source.name} do not fit: `,
    );
    for (const entry of wanted) {
      const label = entry.name.slice(0, MAX_LABEL_LENGTH);
      this.tensors.set(entry.name, this.session.empty(entry.dtype!, entry.shape, { label }));
      this.#totalBytes += sizeOf(entry);
    }
  }

  async #fill(source: Source, header: Header, wanted: Entry[]): Promise<void> {
    const readTo = async (
      endByte: number,
      target?: () => Uint8Array,
      onRead?: (bytes: number) => void,
    ) => {
      await source.read(endByte - source.positionBytes, target, onRead);
      if (source.positionBytes < endByte)
        throw cutOff(source, source.positionBytes, header.fileBytes);
    };
    const count = (bytes: number) => this.report((this.#loadedBytes += bytes), this.#totalBytes);
    for (const { name, startByte, endByte } of wanted) {
      const tensor = this.tensors.get(name)!;
      await readTo(startByte);
      await readTo(endByte, () => bytesOf(tensor.data)!, count);
    }
    // A known size has been checked with the header, and what is left need not be downloaded.
    if (source.sizeBytes !== undefined) return;
    await readTo(header.fileBytes);
    if (await source.hasMore()) throw tooLong(source, header);
  }
}
