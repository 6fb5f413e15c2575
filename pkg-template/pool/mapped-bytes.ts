/** A range of a file that the ledger knows as a mapping (`src/ledger/mapped`), and its reads. */
import { invalid, TensorHeapError } from "../base/errors.js";
import { onAbort } from "../base/signals.js";
import { siteLines } from "../base/sites.js";
import { Lease, type Note, type Owner } from "../bridge/core.js";
import { nameOf, useAfterRelease } from "../bridge/failures.js";
import { quickId, quickPtr } from "../bridge/rentals.js";
import { Job, type Reader } from "./mapped-files.js";

/** What must end when a session closes, which touches no handle. The session adopts it. */
class Tenancy {
  /** How many tensors it has mapped from each file. */
  readonly #readers = new Map<Reader, number>();
  readonly waiting = new Set<MappedBytes>();

  addTensors(reader: Reader, count: number): void {
    const total = (this.#readers.get(reader) ?? 0) + count;
    if (total < 0) return;
    if (total > 0) this.#readers.set(reader, total);
    else this.#readers.delete(reader);
    reader.addUsers(count);
  }

  dispose(): void {
    for (const [reader, count] of this.#readers) this.addTensors(reader, -count);
    for (const bytes of this.waiting) bytes.interrupt();
  }
}

const tenancies = new WeakMap<Owner, Tenancy>();

function tenancyOf(owner: Owner): Tenancy {
  let tenancy = tenancies.get(owner);
  if (tenancy === undefined) {
    tenancies.set(owner, (tenancy = new Tenancy()));
    (owner.adopted ??= new Set()).add(tenancy);
  }
  return tenancy;
}

/** @internal */
export class MappedBytes {
  readonly reader: Reader;
  readonly fileOffset: number;
  readonly byteLength: number;
  readonly lease: Lease;
  /** Right while it is pinned. */
  ptr = 0;
  #pinCount = 0;
  /** The read that the pending loads share. */
  #filling: Job | undefined;
  /** One for each pending call, to make it see whether these bytes are still mapped. */
  #interrupts: Set<() => void> | undefined;
  readonly #isPart: boolean;

  /** Maps them, as a part of `whole` if that is given. */
  constructor(
    owner: Owner,
    reader: Reader,
    fileOffset: number,
    byteLength: number,
    note: Note | undefined,
    whole?: MappedBytes,
  ) {
    if (owner.closing) throw owner.closedError();
    owner.core.gateway.checkReady();
    const id = owner.core.gateway.change(
      owner,
      (raw) => (whole ? raw.mapPart(whole.lease.id, byteLength) : raw.map(owner.slot, byteLength)),
      byteLength,
    );
    this.reader = reader;
    this.fileOffset = fileOffset;
    this.byteLength = byteLength;
    this.lease = new Lease(id, owner, note);
    this.#isPart = whole !== undefined;
    if (!whole) tenancyOf(owner).addTensors(reader, 1);
  }

  get name(): string {
    return nameOf("mapped tensor", this.lease.note?.label);
  }

  get isResident(): boolean {
    const { owner, id, isDead } = this.lease;
    return !isDead && owner.core.gateway.call((raw) => raw.isResident(id));
  }

  checkLive(): void {
    const { lease } = this;
    if (lease.isDead) throw useAfterRelease("mapped tensor", lease, lease.note);
  }

  /** Ends the mapping, and with it `parts`, which the ledger ends too. */
  unmap(parts: MappedBytes[], site: string | undefined): void {
    const { owner, id } = this.lease;
    owner.core.gateway.checkReady();
    owner.core.gateway.change(owner, (raw) => raw.unmap(id));
    for (const bytes of [this, ...parts]) {
      bytes.lease.ended = true;
      bytes.lease.endSite = site;
      bytes.interrupt();
    }
    if (!this.#isPart) tenancyOf(owner).addTensors(this.reader, -1);
  }

  pin(): void {
    if (!this.reader.canReadSync && !this.isResident) this.#checkSync("`await load()`");
    if (this.#takePin()) return;
    try {
      this.#fillSync();
    } catch (error) {
      this.unpin(false);
      throw error;
    }
  }

  async load(signal: AbortSignal | undefined): Promise<void> {
    if (signal?.aborted) throw signal.reason;
    if (!this.reader.canReadAsync) return this.pin();
    if (this.#takePin()) return;
    try {
      if (this.#filling?.isOver !== false) this.#filling = this.#startFilling();
      await this.wait(this.#filling, signal);
    } catch (error) {
      this.unpin(false);
      throw error;
    }
  }

  /** `wasUsed` is false if the bytes were only read ahead. `commit` follows unless it is refused. */
  unpin(wasUsed: boolean, commit?: () => void): void {
    const { owner, id, note } = this.lease;
    const { core } = owner;
    const isIntact =
      core.disposed || core.gateway.change(owner, (raw) => raw.unpinMapped(id, wasUsed));
    commit?.();
    if (--this.#pinCount === 0) this.#endFilling();
    if (isIntact) return;
    throw new TensorHeapError(
      "GUARD_CORRUPTED",
      `${this.name} is read-only, but was written to${siteLines("mapped", note?.site)}`,
      { label: note?.label },
    );
  }

  /** Fills `target()` from `offset` of these bytes, and does not make them resident. */
  copySync(target: () => Uint8Array, offset: number, instead: string): void {
    const { length } = target();
    if (this.isResident) {
      const { owner, id } = this.lease;
      const ptr = owner.core.gateway.call((raw) => raw.mappedOffset(id));
      return target().set(owner.core.host.bytes(ptr + offset, length));
    }
    this.#checkSync(instead);
    this.reader.readSync(target, this.fileOffset + offset);
    this.#countRead(length);
  }

  /** The same, for as long as the job is not over. */
  async copy(target: () => Uint8Array, offset: number, job: Job): Promise<void> {
    if (!this.reader.canReadAsync || this.isResident) return this.copySync(target, offset, "");
    this.checkLive();
    await this.reader.read(this.fileOffset + offset, target().length, job, (chunk, at) => {
      this.#countRead(chunk.length);
      target().set(chunk, at);
    });
  }

  /** The job's outcome, unless the signal aborts or the mapping ends first. */
  async wait(job: Job, signal: AbortSignal | undefined): Promise<void> {
    const { waiting } = tenancyOf(this.lease.owner);
    const interrupts = (this.#interrupts ??= new Set());
    let interrupt!: () => void;
    const interrupted = new Promise<void>((resolve) => interrupts.add((interrupt = resolve)));
    const stopListening = signal && onAbort(signal, interrupt);
    waiting.add(this);
    // The file's own code has run since these were last checked.
    if (signal?.aborted || this.lease.isDead) interrupt();
    try {
      await Promise.race([job.outcome, interrupted]);
    } catch (error) {
      if (!signal?.aborted && !this.lease.isDead) throw error;
    } finally {
      stopListening?.();
      interrupts.delete(interrupt);
      if (interrupts.size === 0) waiting.delete(this);
    }
    if (signal?.aborted) throw signal.reason;
    this.checkLive();
  }

  interrupt(): void {
    for (const interrupt of this.#interrupts ?? []) interrupt();
  }

  /** Returns whether the bytes are there. */
  #takePin(): boolean {
    this.checkLive();
    const { owner, id, note } = this.lease;
    const { core } = owner;
    core.gateway.checkReady();
    const packed = core.gateway.change(owner, (raw) => raw.pinMapped(id), this.byteLength);
    this.ptr = quickPtr(Math.abs(packed));
    if (this.#pinCount++ === 0 && packed < 0) {
      const block = quickId(-packed);
      core.notes[block] = note;
      for (const watcher of core.watchers) watcher.rented?.(block, owner, note?.label);
    }
    return packed > 0;
  }

  #block(): Uint8Array {
    this.checkLive();
    return this.lease.owner.core.host.bytes(this.ptr, this.byteLength);
  }

  #fillSync(): void {
    this.reader.readSync(() => this.#block(), this.fileOffset);
    this.#countRead(this.byteLength);
    this.#markFilled();
  }

  #startFilling(): Job {
    const job = new Job();
    const read = this.reader.read(this.fileOffset, this.byteLength, job, (chunk, at) => {
      this.#countRead(chunk.length);
      this.#block().set(chunk, at);
    });
    return job.follow(read.then(() => job.isOver || this.#markFilled()));
  }

  #markFilled(): void {
    this.checkLive();
    const { owner, id } = this.lease;
    owner.core.gateway.call((raw) => raw.markFilled(id));
    this.#endFilling();
  }

  #endFilling(): void {
    this.#filling?.end();
    this.#filling = undefined;
  }

  /** The ledger takes bytes that are read without a pin for a table's. */
  noteTable(): void {
    this.#countRead(0);
  }

  #countRead(length: number): void {
    this.checkLive();
    const { owner, id } = this.lease;
    owner.core.gateway.call((raw) => raw.countRead(id, length));
  }

  #checkSync(instead: string): void {
    this.checkLive();
    if (this.reader.canReadSync) return;
    throw invalid(
      `${this.name} is not resident, and ${this.reader.name} has no readSync here: use ${instead}`,
    );
  }
}
