import { quickRelease } from "#glue";
import { checkedBytes, checkedCount } from "../core/arguments.js";
import type { Lease, Note, Scope } from "../core/core.js";
import { failure, nameOf, useAfterRelease } from "../core/failures.js";
import { announce, move, noteFor, release } from "../core/rentals.js";
import type { Entry } from "../core/sites.js";
import { INSPECT } from "../core/symbols.js";
import { NO_VIEW, type View } from "../core/views.js";
import {
  checkedShape,
  elementCount,
  elementType,
  type DataOf,
  type DType,
  type ElementType,
  type Shape,
} from "../dtypes.js";
import { invalid } from "../errors.js";
import { formatBytes, quote } from "../text.js";
import { ownerOf } from "./owners.js";
import { pin, type Pin } from "./pin.js";
import type { Session } from "./session.js";

/**
 * What sets apart a tensor that is only part of its rental.
 * @internal
 */
export interface Part {
  /** A borrowed tensor's address; a view's distance from the start of the rental's data. */
  readonly offset: number;
  /** Ends before the rental does: a view's own life, or a region's present round of items. */
  readonly scope: Scope | undefined;
  readonly note: Note | undefined;
  /** The references that a view has added, or `BORROWED`. */
  references: number;
}

/**
 * For a tensor of a region or binding, which has no count.
 * @internal
 */
export const BORROWED = -1;

const SHAPE_FROZEN = 1;
/** `Symbol.dispose` has nothing left to do. */
const DISPOSED = 2;

/** Typed, shaped bytes in a pool's memory. */
export class Tensor<D extends DType = DType> {
  readonly #lease: Lease;
  readonly #type: ElementType;
  /** `undefined` stands for a vector, until the shape is read. */
  #shape: number[] | undefined;
  #length: number;
  readonly #part: Part | undefined;
  #view: View = NO_VIEW;
  #flags = 0;

  /** @internal */
  constructor(
    lease: Lease,
    type: ElementType,
    shape: number[] | undefined,
    length: number,
    part?: Part,
  ) {
    this.#lease = lease;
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
    return this.#length * this.#type.bytes;
  }

  get label(): string | undefined {
    return this.#note?.label;
  }

  /** Whether this handle is dead. Never throws. */
  get released(): boolean {
    const scope = this.#part?.scope;
    return this.#lease.isDead || (scope !== undefined && scope.ended);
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
    this.#checkLive();
    let view = this.#view;
    if (view.array.length === 0) {
      const { host } = this.#lease.owner.core;
      view = this.#view = host.views.get(host, this.#address(), this.#type, this.#length);
    }
    return view.array as DataOf[D];
  }

  /** The elements, in a buffer of their own. */
  copy(): ReturnType<DataOf[D]["slice"]> {
    return this.data.slice() as never;
  }

  /** The references to this tensor's block, those of its views included. */
  get refCount(): number {
    this.#checkLive();
    return this.#lease.owner.core.raw.refCount(this.#lease.id);
  }

  retain(count = 1): this {
    checkedCount(count);
    this.#checkCounted("retain");
    const lease = this.#lease;
    if (!lease.owner.core.raw.retain(lease.id, count)) throw failure(lease.owner);
    if (this.#part) this.#part.references += count;
    return this;
  }

  /** Drops references. At 0 the block is freed, and every handle to it dies. */
  release(count = 1): void {
    const lease = this.#lease;
    const isPlain = count === 1 && this.#part === undefined && !lease.isDead;
    if (isPlain && quickRelease(lease.owner.core.address, lease.id)) lease.ended = true;
    else this.#release(checkedCount(count), this.release);
  }

  /** Sets the block's count, say to the number of operations that will read it. 0 frees it. */
  setRefCount(count: number): void {
    checkedCount(count);
    const site = this.#lease.owner.core.site(this.setRefCount);
    this.#checkCounted("setRefCount");
    const lease = this.#lease;
    if (count === 0) release(lease, this.refCount, site);
    else lease.owner.core.raw.setRefCount(lease.id, count);
  }

  /** Gives the block to another session. This is how a result outlives its request. */
  moveTo(session: Session): this {
    const target = ownerOf(session);
    this.#checkCounted("moveTo");
    move(this.#lease, target, this.byteLength);
    this.#flags |= DISPOSED;
    return this;
  }

  /** The same bytes under another type and shape. It adds a reference, and is released once. */
  view<V extends DType>(dtype: V, shape: Shape, byteOffset = 0): Tensor<V> {
    const [type, dims] = [elementType(dtype), checkedShape(shape)];
    const length = elementCount(dims);
    const end = checkedBytes(byteOffset, "byteOffset") + length * type.bytes;
    const [lease, part] = [this.#lease, this.#part];
    const note = noteFor(this.label, lease.owner.core.site(this.view));
    if (end > this.byteLength) {
      this.#checkLive();
      throw invalid(`the view would end at byte ${end} of a tensor of ${this.byteLength} bytes`);
    }
    if ((this.ptr + byteOffset) % type.bytes !== 0) {
      throw invalid(`a ${dtype} view must start at a multiple of ${type.bytes} bytes`);
    }
    const offset = (part?.offset ?? 0) + byteOffset;
    if (part?.references === BORROWED) {
      return new Tensor(lease, type, dims, length, { ...part, offset, note });
    }
    if (!lease.owner.core.raw.retain(lease.id, 1)) throw failure(lease.owner);
    lease.viewCount += 1;
    const scope = { ended: false, endSite: undefined };
    return new Tensor(lease, type, dims, length, { offset, scope, note, references: 1 });
  }

  /** Changes the shape, in place where it can, and keeps the leading bytes. `ptr` may change. */
  resize(shape: Shape): this {
    const dims = checkedShape(shape);
    const length = elementCount(dims);
    const bytes = length * this.#type.bytes;
    this.#checkCounted("resize");
    const lease = this.#lease;
    const { core } = lease.owner;
    if (this.#part || lease.viewCount > 0) {
      throw invalid("a view, or a tensor that has one, cannot be resized");
    }
    const intact = core.raw.resize(lease.id, bytes);
    core.host.detachIfMoved();
    if (intact || core.host.failure.kind === "damage") {
      this.#shape = dims;
      this.#length = length;
      this.#view = NO_VIEW;
      lease.ptr = -1;
      this.#flags &= ~SHAPE_FROZEN;
      announce(lease);
    }
    if (!intact) throw failure(lease.owner, bytes);
    return this;
  }

  /** For bytes that a worker or a pending call still reads: they neither move nor are reused. */
  pin(): Pin {
    const { ptr } = this;
    const isDynamic = this.#part?.references === BORROWED && this.#part.scope !== undefined;
    return pin(this.#lease, ptr, isDynamic ? ptr + this.byteLength : -1);
  }

  /** `release()`, at most once. Does nothing on a dead, moved or borrowed tensor. */
  [Symbol.dispose](): void {
    if (this.#flags & DISPOSED || this.released || this.#part?.references === BORROWED) return;
    this.#flags |= DISPOSED;
    this.#release(1, this[Symbol.dispose]);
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

  get #note(): Note | undefined {
    return this.#part ? this.#part.note : this.#lease.note;
  }

  #address(): number {
    const lease = this.#lease;
    const part = this.#part;
    if (part !== undefined && part.references === BORROWED) return part.offset;
    const ptr = lease.ptr < 0 ? lease.owner.core.raw.offset(lease.id) : lease.ptr;
    return part === undefined ? ptr : ptr + part.offset;
  }

  #checkLive(): void {
    if (this.released) throw useAfterRelease("tensor", this.#lease, this.#note, this.#part?.scope);
  }

  #checkCounted(method: string): void {
    this.#checkLive();
    if (this.#part?.references === BORROWED) {
      const name = nameOf("tensor", this.label);
      throw invalid(
        `cannot ${method} ${name}: it is borrowed from a region or binding, which is moved and released whole`,
      );
    }
  }

  #release(count: number, entry: Entry): void {
    const [lease, part] = [this.#lease, this.#part];
    const site = lease.owner.core.site(entry);
    this.#checkCounted("release");
    const held = Math.min(part?.references ?? Infinity, this.refCount);
    if (count > held)
      throw invalid(
        `cannot release ${count} references: ${nameOf("tensor", this.label)} has ${held}`,
      );
    if (part?.scope && (part.references -= count) === 0) {
      part.scope.ended = true;
      part.scope.endSite = site;
      lease.viewCount -= 1;
    }
    release(lease, count, site);
  }
}
