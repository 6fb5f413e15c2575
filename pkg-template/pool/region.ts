import { quickDynamic } from "#glue";
import { checkedWishes, GUARD, type RentOptions } from "../core/arguments.js";
import type { Lease, Scope } from "../core/core.js";
import { failure } from "../core/failures.js";
import { noteFor } from "../core/rentals.js";
import type { Entry } from "../core/sites.js";
import {
  checkedShape,
  elementCount,
  elementType,
  vectorLength,
  type DType,
  type ElementType,
  type Shape,
} from "../dtypes.js";
import { Container } from "./container.js";
import { BORROWED, Tensor } from "./tensor.js";

function newRound(): Scope {
  return { how: " by resetDynamic()", ended: false, endSite: undefined };
}

/** A bump area. An item takes its size plus 32 bytes, rounded up to 512, and is 512-aligned. */
export class Region extends Container {
  /** Shared by the dynamic items made since the last reset. */
  #round: Scope = newRound();

  /** @internal */
  constructor(lease: Lease, byteLength: number) {
    super(lease, byteLength, "Region");
  }

  /** An uninitialised tensor from the top, which lives as long as the region. */
  static<D extends DType>(dtype: D, shape: Shape, options?: RentOptions): Tensor<D> {
    return this.#item(true, elementType(dtype), checkedShape(shape), options, this.static);
  }

  /** An uninitialised tensor from the bottom, which lives until `resetDynamic()`. */
  dynamic<D extends DType>(dtype: D, shape: Shape, options?: RentOptions): Tensor<D> {
    const type = elementType(dtype);
    const vector = vectorLength(shape);
    const dims = vector < 0 ? checkedShape(shape) : undefined;
    const length = dims === undefined ? vector : elementCount(dims);
    const bytes = length * type.bytes;
    if (options === undefined && bytes <= 0xffff_ffff) {
      const lease = this.liveLease();
      const offset = quickDynamic(lease.owner.core.address, lease.id, bytes);
      if (offset > 0) {
        const part = { offset, scope: this.#round, note: undefined, references: BORROWED };
        return new Tensor(lease, type, dims, length, part);
      }
    }
    return this.#item(false, type, dims ?? [length], options, this.dynamic);
  }

  /** Ends the dynamic items and keeps the static ones. */
  resetDynamic(): void {
    const site = this.site(this.resetDynamic);
    const lease = this.liveLease();
    const intact = lease.owner.core.raw.resetDynamic(lease.id);
    this.#round.ended = true;
    this.#round.endSite = site;
    this.#round = newRound();
    if (!intact) throw failure(lease.owner);
  }

  #item<D extends DType>(
    isStatic: boolean,
    type: ElementType,
    dims: number[],
    options: unknown,
    entry: Entry,
  ): Tensor<D> {
    const { label, alignment, flags } = checkedWishes(options);
    const site = this.site(entry);
    const lease = this.liveLease();
    const { core } = lease.owner;
    const length = elementCount(dims);
    const bytes = length * type.bytes;
    const offset = core.raw.item(lease.id, isStatic, bytes, alignment, flags);
    if (offset < 0) throw failure(lease.owner, bytes);
    if (flags & GUARD || core.debug) {
      if (lease.note === undefined)
        core.keepNote(lease.id, (lease.note = { label: undefined, site: undefined }));
      (lease.note.items ??= new Map()).set(offset, { label, site, bytes });
    }
    const scope = isStatic ? undefined : this.#round;
    return new Tensor(lease, type, dims, length, {
      offset,
      scope,
      note: noteFor(label, site),
      references: BORROWED,
    });
  }
}
