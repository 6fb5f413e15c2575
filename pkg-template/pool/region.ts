import { checkedWishes, type RentOptions } from "../base/arguments.js";
import type { Lease } from "../bridge/core.js";
import { noteFor } from "../bridge/rentals.js";
import {
  byteLengthOf,
  checkedShape,
  elementCount,
  elementType,
  vectorLength,
  type DType,
  type ElementType,
  type Shape,
} from "../base/dtypes.js";
import { Container } from "./container.js";
import { RENT_ITEM_QUICKLY, Tensor } from "./tensor.js";
import { Borrowed, DynamicItem } from "./borrowed.js";

/** What the dynamic items between two resets have in common. */
function newRound(lease: Lease): DynamicItem {
  const scope = { how: " by resetDynamic()", ended: false, endSite: undefined };
  return new DynamicItem(lease, undefined, scope);
}

/**
 * One block, from whose two ends tensors are cut in order. When the ends would cross, that is
 * `OUT_OF_MEMORY`.
 *
 * An item of `n` bytes takes `n + 32` rounded up to 512, at a multiple of 512: 0 and 480 take 512,
 * and 481 takes 1024. A vector kernel may therefore run over by 32 bytes.
 */
export class Region extends Container {
  #round: DynamicItem;

  /** @internal */
  constructor(lease: Lease, byteLength: number) {
    super(lease, byteLength, "Region");
    this.#round = newRound(lease);
  }

  /** An uninitialised tensor from the top, which lives as long as the region. */
  static<D extends DType>(dtype: D, shape: Shape, options?: RentOptions): Tensor<D> {
    return this.#item(
      true,
      elementType(dtype),
      checkedShape(shape),
      options,
      this.site(this.static),
    );
  }

  /** An uninitialised tensor from the bottom, which lives until `resetDynamic()`. */
  dynamic<D extends DType>(dtype: D, shape: Shape, options?: RentOptions): Tensor<D> {
    const type = elementType(dtype);
    const vector = vectorLength(shape);
    const dims = vector < 0 ? checkedShape(shape) : undefined;
    const length = dims === undefined ? vector : elementCount(dims);
    const bytes = byteLengthOf(type, length);
    if (options === undefined && bytes <= 0xffff_ffff) {
      const lease = this.liveLease();
      // The handle comes first, so that no stack overflow can leave an item without one.
      const tensor = new Tensor<D>(this.#round, type, dims, length);
      if (tensor[RENT_ITEM_QUICKLY](lease, bytes)) return tensor;
    }
    return this.#item(false, type, dims ?? [length], options, this.site(this.dynamic));
  }

  /**
   * Ends the dynamic items and keeps the static ones, in constant time plus the checking of guards.
   *
   * A pinned item keeps its bytes, so the reset frees only the space above the highest pinned item.
   * The rest stays out of use until no dynamic item is pinned at all. If each step pins an item
   * before the previous step's pin has ended, the region therefore fills up.
   */
  resetDynamic(): void {
    const site = this.site(this.resetDynamic);
    const { owner, id } = this.liveLease();
    this.#round.lease.tellFollowers();
    const next = newRound(this.#round.lease);
    owner.core.gateway.change(
      owner,
      (raw) => raw.resetDynamic(id),
      0,
      () => {
        this.#round.scope.ended = true;
        this.#round.scope.endSite = site;
        this.#round = next;
      },
    );
  }

  #item<D extends DType>(
    isStatic: boolean,
    type: ElementType,
    dims: number[],
    options: unknown,
    site: string | undefined,
  ): Tensor<D> {
    const { label, alignment, guard } = checkedWishes(options);
    const lease = this.liveLease();
    const { core } = lease.owner;
    const length = elementCount(dims);
    const bytes = byteLengthOf(type, length);
    const offset = core.gateway.change(
      lease.owner,
      (raw) => raw.item(lease.id, isStatic, bytes, alignment, guard),
      bytes,
    );
    if (guard || core.debug) {
      if (lease.note === undefined)
        core.keepNote(lease.id, (lease.note = { label: undefined, site: undefined }));
      (lease.note.items ??= new Map()).set(offset, { label, site, bytes });
    }
    const note = noteFor(label, site);
    const tenure = isStatic ? new Borrowed(lease, note) : this.#round.view(0, note);
    return new Tensor(tenure, type, dims, length, offset);
  }
}
