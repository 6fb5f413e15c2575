import { checkedBytes, checkedCount } from "../base/arguments.js";
import { Lease, type Note, type Owner, type Scope } from "../bridge/core.js";
import { nameOf, useAfterRelease } from "../bridge/failures.js";
import {
  addressOf,
  announce,
  checkTarget,
  move,
  noteFor,
  release,
  Released,
  rentBy,
  retain,
} from "../bridge/rentals.js";
import type { Entry } from "../base/sites.js";
import { INSPECT } from "../base/symbols.js";
import { NO_SLOT } from "../bridge/views.js";
import {
  byteLengthOf,
  checkedShape,
  elementCount,
  elementType,
  type DataOf,
  type DType,
  type ElementType,
  type Shape,
} from "../base/dtypes.js";
import { invalid } from "../base/errors.js";
import type { DataSource } from "../io/data.js";
import { formatBytes, quote } from "../base/text.js";
import { quick } from "../bridge/wasm/quick.js";
import { ownerOf } from "./owners.js";
import { pin, type Pin } from "./pin.js";
import { readInto, type ReadOptions } from "./read-from.js";
import type { Session } from "./session.js";

/**
 * What sets apart a tensor that is only part of its rental.
 * @internal
 */
export interface Part {
  /** A borrowed tensor's address; a view's distance from the start of the rental's data. */
  offset: number;
  /** Ends before the rental does: a view's own life, or a region's present round of items. */
  readonly scope: Scope | undefined;
  readonly note: Note | undefined;
  /** The references that a view has added, or `BORROWED`. */
  references: number;
  /** For a page table, whose cache must then stop appending by itself. */
  beforePin?(): void;
}

/**
 * For a tensor of a region or binding, which has no count.
 * @internal
 */
export const BORROWED = -1;

/**
 * Keys of the methods that only the package calls.
 * @internal
 */
export const SHARE = Symbol("share");
/** @internal */
export const FOLLOW_TABLE = Symbol("follow table");

/** @internal */
export const RENT_QUICKLY = Symbol("rent quickly");

/** @internal */
export const RENT_ITEM_QUICKLY = Symbol("rent item quickly");

const FIXED = -2;

const SHAPE_FROZEN = 1;
/** `Symbol.dispose` has nothing left to do. */
const DISPOSED = 2;
const PAGE_TABLE = 4;

/** Typed, shaped bytes in a pool's memory. */
export class Tensor<D extends DType = DType> {
  // Most tensors are only rented, read and released. Such a *plain* one has no `Lease` until it
  // needs one. Nor are there private accessors here: in Node 20 each costs as much as a rental.
  #lease: Lease | undefined;
  /** The rental's id while the tensor is plain and has not been released, and else 0. */
  #plainId = 0;
  #plainLabel: string | undefined;
  /** Leads to the pool. Once there is a lease, only that knows the present session. */
  #owner: Owner;
  /** Right for as long as the host's `moveCount` is `#moveCount`; for good if that is `FIXED`. */
  #ptr!: number;
  #moveCount = -1;
  readonly #type: ElementType;
  /** `undefined` stands for a vector, until the shape is read. */
  #shape: number[] | undefined;
  #length: number;
  readonly #part: Part | undefined;
  /** Has its typed array for as long as the slot's `version` is `#slotVersion`. */
  #slot = NO_SLOT;
  #slotVersion = -1;
  #flags = 0;

  /**
   * Without a lease, the tensor is of no use until `RENT_QUICKLY` has succeeded.
   * @internal
   */
  constructor(
    lease: Lease | undefined,
    type: ElementType,
    shape: number[] | undefined,
    length: number,
    part?: Part,
  ) {
    this.#lease = lease;
    this.#owner = lease?.owner as Owner;
    this.#type = type;
    this.#shape = shape;
    this.#length = length;
    this.#part = part;
  }

  get dtype(): D {
    return this.#type.dtype as D;
  }

  get shape(): Shape {
    // Freezing is slow, and most tensors' shapes are never read.
    this.#shape ??= [this.#length];
    if ((this.#flags & SHAPE_FROZEN) === 0) Object.freeze(this.#shape);
    this.#flags |= SHAPE_FROZEN;
    return this.#shape;
  }

  get byteLength(): number {
    return byteLengthOf(this.#type, this.#length);
  }

  get label(): string | undefined {
    return this.#lease ? this.#note()?.label : this.#plainLabel;
  }

  /** Whether this handle is dead. Never throws. */
  get released(): boolean {
    const lease = this.#lease;
    if (lease === undefined) return !this.#isPlainAndLive();
    const scope = this.#part?.scope;
    return lease.isDead || (scope !== undefined && scope.ended);
  }

  /** The address of the first byte. It changes only by `resize`, or in a pool that compacts. */
  get ptr(): number {
    this.#checkLive();
    return this.#address();
  }

  /**
   * The elements, not a copy. **Read this again after every rental:** growth and compaction detach
   * a typed array that was kept, and it then drops writes silently.
   */
  get data(): DataOf[D] {
    if (!this.#isPlainAndLive()) this.#checkLive();
    let slot = this.#slot;
    if (slot.version !== this.#slotVersion || !slot.probe.length) {
      const { host } = this.#owner.core;
      slot = host.views.slotFor(host, this.#address(), this.#type, this.#length, slot.version);
      this.#slot = slot;
      this.#slotVersion = slot.version;
    }
    return slot.array as DataOf[D];
  }

  /** The elements, in a buffer of their own. */
  copy(): ReturnType<DataOf[D]["slice"]> {
    return this.data.slice() as never;
  }

  /**
   * Fills the tensor from a source of exactly `byteLength` bytes, a chunk at a time. Others may rent
   * meanwhile. Nothing is written once the tensor is released or its session has closed.
   */
  async readFrom(source: DataSource, options?: ReadOptions): Promise<this> {
    await readInto(this, this.#leased(), source, options);
    return this;
  }

  /** The references to this tensor's block, those of its views included. */
  get refCount(): number {
    this.#checkLive();
    const { owner, id } = this.#leased();
    return owner.core.gateway.call((raw) => raw.refCount(id));
  }

  retain(count = 1): this {
    const isPlain = count === 1 && this.#isPlainAndLive();
    if (isPlain && quick.quickRetain(this.#owner.core.address, this.#plainId)) return this;
    checkedCount(count);
    const lease = this.#countedLease("retain");
    retain(lease, count);
    if (this.#part) {
      this.#part.references += count;
      lease.viewReferences += count;
    }
    return this;
  }

  /** Drops references. At 0 the block is freed, and every handle to it dies. */
  release(count = 1): void {
    if (count !== 1 || !this.#releasePlain()) this.#release(checkedCount(count), this.release);
  }

  /** Sets the block's count, say to the number of operations that will read it. 0 frees it. */
  setRefCount(count: number): void {
    checkedCount(count);
    const site = this.#owner.core.site(this.setRefCount);
    const lease = this.#countedLease("setRefCount");
    if (count === 0) release(lease, this.refCount, site);
    else lease.owner.core.gateway.change(lease.owner, (raw) => raw.setRefCount(lease.id, count));
  }

  /** Gives the block to another session. This is how a result outlives its request. */
  moveTo(session: Session): this {
    const target = ownerOf(session);
    move(this.#countedLease("moveTo"), target, this.byteLength);
    this.#owner = target;
    this.#flags |= DISPOSED;
    return this;
  }

  /** The same bytes under another type and shape. It adds a reference, and is released once. */
  view<V extends DType>(dtype: V, shape: Shape, byteOffset = 0): Tensor<V> {
    const type = elementType(dtype);
    const dims = checkedShape(shape);
    const length = elementCount(dims);
    const end = checkedBytes(byteOffset, "byteOffset") + byteLengthOf(type, length);
    const lease = this.#leased();
    const part = this.#part;
    const note = noteFor(this.label, lease.owner.core.site(this.view));
    if (end > this.byteLength) {
      this.#checkLive();
      throw invalid(`the view would end at byte ${end} of a tensor of ${this.byteLength} bytes`);
    }
    const ptr = this.ptr + byteOffset;
    if (ptr % type.bytes !== 0) {
      throw invalid(`a ${dtype} view must start at a multiple of ${type.bytes} bytes`);
    }
    const offset = (part?.offset ?? 0) + byteOffset;
    if (this.#flags & PAGE_TABLE) throw invalid("a page table moves, so it cannot have views");
    if (part?.references === BORROWED) {
      return new Tensor(lease, type, dims, length, { ...part, offset: ptr, note });
    }
    const scope = { ended: false, endSite: undefined };
    const view = new Tensor<V>(lease, type, dims, length, { offset, scope, note, references: 1 });
    view.#ptr = ptr;
    view.#moveCount = this.#moveCount;
    retain(lease, 1);
    lease.viewReferences += 1;
    return view;
  }

  /** Changes the shape, in place where it can, and keeps the leading bytes. `ptr` may change. */
  resize(shape: Shape): this {
    const dims = checkedShape(shape);
    const length = elementCount(dims);
    const bytes = byteLengthOf(this.#type, length);
    const lease = this.#countedLease("resize");
    const { core } = lease.owner;
    if (this.#part || lease.viewReferences > 0) {
      throw invalid("a view, or a tensor that has one, cannot be resized");
    }
    core.gateway.change(
      lease.owner,
      (raw) => raw.resize(lease.id, bytes),
      bytes,
      () => {
        this.#reshape(dims, length);
        announce(lease);
      },
    );
    return this;
  }

  /** For bytes that a worker or a pending call still reads: they neither move nor are reused. */
  pin(): Pin {
    const { ptr } = this;
    this.#part?.beforePin?.();
    return pin(this.#leased(), ptr, this.#isDynamic() ? ptr + this.byteLength : -1);
  }

  /** `release()`, at most once. Does nothing if it is dead, moved, borrowed or held only by views. */
  [Symbol.dispose](): void {
    if (this.#flags & DISPOSED) return;
    if (!this.#releasePlain()) {
      if (!this.#holdsReference()) return;
      this.#release(1, this[Symbol.dispose]);
    }
    this.#flags |= DISPOSED;
  }

  toString(): string {
    const label = this.label === undefined ? "" : ` ${quote(this.label)}`;
    const place = this.released ? "released" : `at ${this.ptr}`;
    return `Tensor${label} ${this.dtype}[${this.shape.join(", ")}] (${formatBytes(this.byteLength)}, ${place})`;
  }

  /** @internal */
  [INSPECT](): string {
    return this.toString();
  }

  /**
   * `session.share`.
   * @internal
   */
  [SHARE](target: Owner, site: string | undefined): Tensor<D> {
    const { ptr, byteLength, label } = this;
    const { id } = this.#leased();
    checkTarget(this.#leased(), target);
    if (this.#isDynamic()) throw invalid("a dynamic item ends at a reset, so it cannot be shared");
    const lease = rentBy(
      target,
      (raw) => raw.share(id, target.slot, ptr, byteLength),
      0,
      label,
      site,
    );
    return new Tensor(lease, this.#type, this.#shape?.slice(), this.#length);
  }

  /**
   * Makes this borrowed tensor stand for its paged cache's table, as that is now.
   * @internal
   */
  [FOLLOW_TABLE](ptr: number, pageCount: number): void {
    this.#flags |= PAGE_TABLE;
    this.#reshape(undefined, pageCount);
    (this.#part as Part).offset = ptr;
  }

  /**
   * Makes this new tensor a plain one, or returns `false`. The handle exists before its rental, and
   * no call follows that, so a stack overflow cannot leave a rental without a handle.
   * @internal
   */
  [RENT_QUICKLY](
    owner: Owner,
    isWorkspace: boolean,
    bytes: number,
    label: string | undefined,
  ): boolean {
    if (bytes > 0xffff_ffff || owner.closed) return false;
    const { core, slot } = owner;
    const isNoted = label === undefined ? 0 : 1;
    const packed = isWorkspace
      ? quick.quickWorkspace(core.address, slot, bytes, isNoted)
      : quick.quickTensor(core.address, slot, bytes, isNoted);
    if (packed === 0) return false;
    // `quickId` and `quickPtr`, without a call.
    const id = packed & (2 ** 25 - 1);
    this.#plainId = id;
    this.#owner = owner;
    this.#ptr = ((packed / 2 ** 25) | 0) * 64;
    this.#moveCount = core.host.moveCount;
    if (isNoted) this.#plainLabel = core.notes[id] = label;
    return true;
  }

  /**
   * Makes this new tensor a dynamic item of its region, or returns `false`. Such items share one
   * `Part`, whose `offset` is then not theirs.
   * @internal
   */
  [RENT_ITEM_QUICKLY](region: Lease, bytes: number): boolean {
    const ptr = quick.quickDynamic(region.owner.core.address, region.id, bytes);
    this.#ptr = ptr;
    this.#moveCount = FIXED;
    return ptr > 0;
  }

  #isPlainAndLive(): boolean {
    return this.#plainId !== 0 && !this.#owner.closed;
  }

  #releasePlain(): boolean {
    if (!this.#isPlainAndLive()) return false;
    const outcome: Released = quick.quickRelease(this.#owner.core.address, this.#plainId);
    if (outcome === Released.Last) this.#plainId = 0;
    return outcome !== Released.Nothing;
  }

  #leased(): Lease {
    if (this.#lease === undefined) {
      const lease = new Lease(this.#plainId, this.#owner, noteFor(this.#plainLabel, undefined));
      lease.ended = this.#plainId === 0;
      this.#plainId = 0;
      this.#lease = lease;
    }
    return this.#lease;
  }

  #reshape(shape: number[] | undefined, length: number): void {
    this.#shape = shape;
    this.#length = length;
    this.#moveCount = this.#slotVersion = -1;
    this.#flags &= ~SHAPE_FROZEN;
  }

  #isDynamic(): boolean {
    return this.#part?.references === BORROWED && this.#part.scope !== undefined;
  }

  #note(): Note | undefined {
    return this.#part ? this.#part.note : this.#leased().note;
  }

  #address(): number {
    if (this.#moveCount === FIXED) return this.#ptr;
    const { moveCount } = this.#owner.core.host;
    if (this.#moveCount !== moveCount) {
      const part = this.#part;
      const start = part?.references === BORROWED ? 0 : addressOf(this.#leased());
      this.#ptr = start + (part?.offset ?? 0);
      this.#moveCount = moveCount;
    }
    return this.#ptr;
  }

  #checkLive(): void {
    if (this.released)
      throw useAfterRelease("tensor", this.#leased(), this.#note(), this.#part?.scope);
  }

  #countedLease(method: string): Lease {
    this.#checkLive();
    if (this.#part?.references === BORROWED) {
      const name = nameOf("tensor", this.label);
      const lender =
        this.#flags & PAGE_TABLE
          ? "a paged cache"
          : "a region or binding, which is moved and released whole";
      throw invalid(`cannot ${method} ${name}: it is borrowed from ${lender}`);
    }
    return this.#leased();
  }

  #holdsReference(): boolean {
    if (this.released) return false;
    if (this.#part) return this.#part.references !== BORROWED;
    const { viewReferences } = this.#leased();
    return viewReferences === 0 || this.refCount > viewReferences;
  }

  #release(count: number, entry: Entry): void {
    const part = this.#part;
    const site = this.#owner.core.site(entry);
    const lease = this.#countedLease("release");
    const held = count > 1 ? Math.min(part?.references ?? Infinity, this.refCount) : count;
    if (count > held) {
      const name = nameOf("tensor", this.label);
      throw invalid(`cannot release ${count} references: ${name} has ${held}`);
    }
    release(lease, count, site);
    if (part?.scope === undefined) return;
    lease.viewReferences -= count;
    part.references -= count;
    part.scope.ended = part.references === 0;
    part.scope.endSite = site;
  }
}
