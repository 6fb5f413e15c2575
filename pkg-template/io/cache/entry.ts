/** One model's place in the download cache. A failure to store is never an error of the load. */
import { openDisk } from "../storage/disk.js";
import { freshPartName, manifestName } from "../storage/names.js";
import type { Disk, PartWriter } from "../storage/part.js";
import { readManifest, type FileRecord, type Manifest } from "./manifest.js";
import { evict, sweep, totalBytesOf } from "./sweep.js";

const DEFAULT_MAX_BYTES = 10 * 2 ** 30;
/** A smaller part is not worth a new manifest, which for many small files would be quadratic. */
const WORTH_SAVING_BYTES = 2 ** 20;

export class Entry {
  readonly disk: Disk;
  readonly manifest: Manifest;
  readonly #key: string;
  readonly #maxBytes: number;
  readonly #letGo: () => Promise<void>;
  #userCount = 1;
  /** What this load has claimed, and what it may still claim without another look at the others. */
  #claimedBytes = 0;
  #roomBytes = 0;

  private constructor(
    disk: Disk,
    manifest: Manifest,
    { key, maxBytes, letGo }: { key: string; maxBytes: number; letGo: () => Promise<void> },
  ) {
    [this.disk, this.manifest] = [disk, manifest];
    [this.#key, this.#maxBytes, this.#letGo] = [key, maxBytes, letGo];
  }

  /** Undefined where nothing can be stored. The model is in use until `release`. */
  static async open(
    key: string,
    { maxBytes, forWorker }: { maxBytes: number | undefined; forWorker: boolean | undefined },
  ): Promise<Entry | undefined> {
    const disk = await openDisk(forWorker);
    const letGo = await disk?.hold(key).catch(() => undefined);
    if (!disk || !letGo) return undefined;
    maxBytes ??= Math.min(DEFAULT_MAX_BYTES, disk.shareBytes);
    const manifest = await readManifest(disk, key);
    if (!manifest) await letGo();
    return manifest && new Entry(disk, manifest, { key, maxBytes, letGo });
  }

  retain(): void {
    this.#userCount++;
  }

  async release(): Promise<void> {
    if (--this.#userCount > 0) return;
    await this.#tidy().catch(() => {});
  }

  async save(): Promise<void> {
    this.manifest.usedAtMs = Date.now();
    const text = JSON.stringify(this.manifest);
    await this.disk.writeText(manifestName(this.#key), text).catch(() => {});
  }

  /**
   * Starts a part of `record`, or gives undefined if there is no room. `expectedBytes` is all that is
   * still to come of the file: no model is evicted for a file that would not fit anyway.
   */
  async createPart(
    record: FileRecord,
    part: { startBytes: number; capacityBytes: number; expectedBytes: number },
  ): Promise<PartWriter | undefined> {
    const { startBytes, capacityBytes } = part;
    const expectedBytes = Math.max(part.expectedBytes, capacityBytes);
    const name = freshPartName(this.#key);
    const create = () => this.disk.create(name, capacityBytes);
    try {
      if (expectedBytes > this.#roomBytes) await this.#makeRoom(expectedBytes);
      if (expectedBytes > this.#roomBytes) return undefined;
      const writer = await create().catch(() => this.#free(expectedBytes).then(create));
      this.#claimedBytes += capacityBytes;
      this.#roomBytes -= capacityBytes;
      record.parts.push({ name, startBytes });
      if (capacityBytes >= WORTH_SAVING_BYTES) await this.save();
      return writer;
    } catch {
      return undefined;
    }
  }

  /** An earlier version of this model does not count, since it goes once the new one has loaded. */
  async #makeRoom(neededBytes: number): Promise<void> {
    const others = (await sweep(this.disk)).filter(({ key }) => key !== this.#key);
    const ownBytes = this.#maxBytes - this.#claimedBytes;
    this.#roomBytes = ownBytes - totalBytesOf(others);
    if (neededBytes > ownBytes - totalBytesOf(others.filter(({ isHeld }) => isHeld))) return;
    this.#roomBytes += await evict(this.disk, others, neededBytes - this.#roomBytes);
  }

  /** For when the disk has less room than the limit allows. */
  async #free(neededBytes: number): Promise<void> {
    const idle = (await sweep(this.disk)).filter(({ isHeld }) => !isHeld);
    if (totalBytesOf(idle) >= neededBytes) await evict(this.disk, idle, neededBytes);
  }

  async #tidy(): Promise<void> {
    await this.#letGo();
    if (this.#claimedBytes === 0) return void (await sweep(this.disk, this.#key));
    const models = await sweep(this.disk);
    await evict(this.disk, models, totalBytesOf(models) - this.#maxBytes);
  }
}
