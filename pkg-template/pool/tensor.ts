import { checkedBytes, checkedCount } from "../base/arguments.js";
import { Lease, type Owner } from "../bridge/core.js";
import {
  announce,
  checkTarget,
  move,
  noteFor,
  release,
  Released,
  rentBy,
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
import { Whole } from "./counted.js";
import { ownerOf, type AnySession } from "./owners.js";
import type { Pin } from "./pin.js";
import { readInto, type ReadOptions } from "./read-from.js";
import type { Counting, Tenure } from "./tenure.js";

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

/**
 * Typed, shaped bytes in a pool's memory.
 *
 * `dtype`, `shape`, `byteLength`, `label` and `released` never throw. On a dead handle all else
 * throws `USE_AFTER_RELEASE`, however often its address has been reused.
 *
 * A tensor of a region or binding is borrowed from it. Counting, `moveTo` and `resize` are then
 * `INVALID_ARGUMENT`: move or release the container instead.
 */
export class Tensor<D extends DType = DType> {
  // Most tensors are only rented, read and released. Such a *plain* one has no `Tenure` until it
  // needs one. All are of this one class, so that the hot paths see one shape of object. Nor are
  // there private accessors here: in Node 20 each costs as much as a rental.
  #tenure: Tenure | undefined;
  /** The rental's id while the tensor is plain and has not been released, and else 0. */
  #plainId = 0;
  #plainLabel: string | undefined;
  /** Leads to the pool. Once there is a tenure, only its lease knows the present session. */
  #owner: Owner;
  /** Right for as long as the host's `moveCount` is `#moveCount`. */
  #ptr: number;
  #moveCount = -1;
  readonly #type: ElementType;
  /** `undefined` stands for a vector, until the shape is read. */
  #shape: number[] | undefined;
  #length: number;
  /** Has its typed array for as long as the slot's `version` is `#slotVersion`. */
  #slot = NO_SLOT;
  #slotVersion = -1;
  #isShapeFrozen = false;
  /** Whether `Symbol.dispose` has nothing left to do. */
  #isDisposed = false;

  /**
   * Without a tenure, the tensor is of no use until `RENT_QUICKLY` has succeeded. Only a borrowed
   * tensor needs `ptr`.
   * @internal
   */
  constructor(
    tenure: Tenure | undefined,
    type: ElementType,
    shape: number[] | undefined,
    length: number,
    ptr = 0,
  ) {
    this.#ptr = ptr;
    this.#tenure = tenure;
    this.#owner = tenure?.lease.owner as Owner;
    this.#type = type;
    this.#shape = shape;
    this.#length = length;
  }

  get dtype(): D {
    return this.#type.dtype as D;
  }

  get shape(): Shape {
    // Freezing is slow, and most tensors' shapes are never read.
    this.#shape ??= [this.#length];
    if (!this.#isShapeFrozen) Object.freeze(this.#shape);
    this.#isShapeFrozen = true;
    return this.#shape;
  }

  get byteLength(): number {
    return byteLengthOf(this.#type, this.#length);
  }

  get label(): string | undefined {
    return this.#tenure ? this.#tenure.note?.label : this.#plainLabel;
  }

  /** Whether this handle is dead. Never throws. */
  get released(): boolean {
    const tenure = this.#tenure;
    return tenure === undefined ? !this.#isPlainAndLive() : tenure.isOver;
  }

  /** The address of the first byte. It changes only by `resize`, or in a pool that compacts. */
  get ptr(): number {
    this.#checkLive();
    return this.#address();
  }

  /**
   * The elements, not a copy. **Rent everything first, and then read this.**
   *
   * A rental may grow the memory, and growth detaches every typed array over it. A detached array
   * has length 0, reads `undefined` and drops writes without an error. This getter is right on
   * every read; an array that was kept is not. The memory grows or moves only at rentals, `resize`,
   * `append`, `admit`, `compact()` and the pin of a mapped tensor, or when a kernel allocates.
   *
   * ```js
   * const kept = tensor.data;
   * session.workspace(2 ** 24); // grows the memory
   * kept.length; // 0, though tensor.data is right
   * ```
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
   * Fills the tensor from a stream, `Blob`, `Response` or bytes of exactly `byteLength` bytes, a
   * chunk at a time. Others may rent meanwhile. When the tensor dies, even a stalled read ends with
   * `USE_AFTER_RELEASE`, and nothing more is written.
   */
  async readFrom(source: DataSource, options?: ReadOptions): Promise<this> {
    await readInto(this, this.#held().lease, source, options);
    return this;
  }

  /** The references to this tensor's block, those of its views included. It starts at 1. */
  get refCount(): number {
    this.#checkLive();
    return this.#held().refCount();
  }

  /** Adds references, each of which needs a `release`. */
  retain(count = 1): this {
    const isPlain = count === 1 && this.#isPlainAndLive();
    if (isPlain && quick.quickRetain(this.#owner.core.address, this.#plainId)) return this;
    checkedCount(count);
    this.#counted("retain").retain(count);
    return this;
  }

  /**
   * Drops references. At 0 the block is freed, and every handle to it dies.
   *
   * A tensor and its views share the count. So after `x.release()`, `x` stays usable for as long as
   * a view holds the block, and a second `x.release()` would take the view's reference.
   */
  release(count = 1): void {
    if (count !== 1 || !this.#releasePlain()) this.#release(checkedCount(count), this.release);
  }

  /** Sets the block's count, say to the number of operations that will read it. 0 frees it. */
  setRefCount(count: number): void {
    checkedCount(count);
    const site = this.#owner.core.site(this.setRefCount);
    const { lease } = this.#counted("setRefCount");
    if (count === 0) release(lease, this.refCount, site);
    else lease.owner.core.gateway.change(lease.owner, (raw) => raw.setRefCount(lease.id, count));
  }

  /**
   * Gives the block to another session. This is how a result outlives its request. The whole count
   * moves with it, so release the block's views too.
   */
  moveTo(session: AnySession): this {
    const target = ownerOf(session);
    move(this.#counted("moveTo").lease, target, this.byteLength);
    this.#owner = target;
    this.#isDisposed = true;
    return this;
  }

  /** The same bytes under another type and shape. It adds a reference, and is released once. */
  view<V extends DType>(dtype: V, shape: Shape, byteOffset = 0): Tensor<V> {
    const type = elementType(dtype);
    const dims = checkedShape(shape);
    const length = elementCount(dims);
    const end = checkedBytes(byteOffset, "byteOffset") + byteLengthOf(type, length);
    const tenure = this.#held();
    const note = noteFor(this.label, this.#owner.core.site(this.view));
    if (end > this.byteLength) {
      this.#checkLive();
      throw invalid(`the view would end at byte ${end} of a tensor of ${this.byteLength} bytes`);
    }
    const ptr = this.ptr + byteOffset;
    if (ptr % type.bytes !== 0) {
      throw invalid(`a ${dtype} view must start at a multiple of ${type.bytes} bytes`);
    }
    const part = tenure.view(byteOffset, note);
    const view = new Tensor<V>(part, type, dims, length, ptr);
    view.#moveCount = this.#moveCount;
    part.begin();
    return view;
  }

  /**
   * Changes the shape. The leading bytes are kept, and those that it adds are zeros. It stays in
   * place where it can, and otherwise takes the hole below or another place, so `ptr` may change.
   *
   * It refuses a view, a member of a group, and a block that is viewed, shared or pinned.
   */
  resize(shape: Shape): this {
    const dims = checkedShape(shape);
    const length = elementCount(dims);
    const bytes = byteLengthOf(this.#type, length);
    const tenure = this.#counted("resize");
    const { lease } = tenure;
    const { core } = lease.owner;
    if (!tenure.isResizable()) {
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

  /**
   * For bytes that a worker or a pending call still reads: they neither move nor are reused.
   * Releasing and closing still kill the handles, but the bytes return only with the last pin.
   */
  pin(): Pin {
    return this.#held().pin(this.ptr, this.byteLength);
  }

  /** `release()`, at most once. Does nothing if it is dead, moved, borrowed or held only by views. */
  [Symbol.dispose](): void {
    if (this.#isDisposed) return;
    if (!this.#releasePlain()) {
      if (this.released || !this.#held().holdsReference()) return;
      this.#release(1, this[Symbol.dispose]);
    }
    this.#isDisposed = true;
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
    const tenure = this.#held();
    const { id } = tenure.lease;
    checkTarget(tenure.lease, target);
    tenure.checkShareable();
    const lease = rentBy(
      target,
      (raw) => raw.share(id, target.slot, ptr, byteLength),
      0,
      label,
      site,
    );
    return new Tensor(new Whole(lease), this.#type, this.#shape?.slice(), this.#length);
  }

  /**
   * Makes this borrowed tensor stand for its paged cache's table, as that is now.
   * @internal
   */
  [FOLLOW_TABLE](ptr: number, pageCount: number): void {
    this.#ptr = ptr;
    this.#reshape(undefined, pageCount);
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
   * Makes this new tensor a dynamic item of its region, or returns `false`.
   * @internal
   */
  [RENT_ITEM_QUICKLY](region: Lease, bytes: number): boolean {
    const { core } = region.owner;
    const ptr = quick.quickDynamic(core.address, region.id, bytes);
    this.#ptr = ptr;
    this.#moveCount = core.host.moveCount;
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

  /** Its tenure. A plain tensor is plain no more. */
  #held(): Tenure {
    if (this.#tenure === undefined) {
      const lease = new Lease(this.#plainId, this.#owner, noteFor(this.#plainLabel, undefined));
      lease.ended = this.#plainId === 0;
      this.#tenure = new Whole(lease);
      this.#plainId = 0;
    }
    return this.#tenure;
  }

  #reshape(shape: number[] | undefined, length: number): void {
    this.#shape = shape;
    this.#length = length;
    this.#moveCount = this.#slotVersion = -1;
    this.#isShapeFrozen = false;
  }

  #address(): number {
    const { moveCount } = this.#owner.core.host;
    if (this.#moveCount !== moveCount) {
      this.#ptr = this.#held().address(this.#ptr);
      this.#moveCount = moveCount;
    }
    return this.#ptr;
  }

  #checkLive(): void {
    if (this.released) this.#held().checkLive();
  }

  #counted(method: string): Counting {
    this.#checkLive();
    return this.#held().counted(method);
  }

  #release(count: number, entry: Entry): void {
    const site = this.#owner.core.site(entry);
    this.#counted("release").release(count, site);
  }
}
