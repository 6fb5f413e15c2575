import type { Lease } from "../bridge/core.js";
import {
  byteLengthOf,
  checkedShape,
  elementCount,
  elementType,
  lengthIn,
  type DType,
  type Shape,
} from "../base/dtypes.js";
import { invalid } from "../base/errors.js";
import type { Layout } from "../plan/layout.js";
import type { BufferId, PlanBuffer } from "../plan/types.js";
import { describe } from "../base/text.js";
import { Container } from "./container.js";
import { Tensor } from "./tensor.js";
import { Borrowed } from "./borrowed.js";

/** A tensor that `get` gave, and what it was asked for. */
interface Lent {
  readonly id: BufferId;
  readonly dtype: DType;
  readonly shape: Shape | undefined;
  readonly tensor: Tensor;
  /** What was asked for after it, the last time. Steps repeat, and this spares their look-ups. */
  next: Lent | undefined;
}

/** All the memory of a plan. */
export class Binding extends Container {
  readonly #lease: Lease;
  readonly #layout: Layout;
  /** A binding never moves, and a borrowed tensor never changes, so each can be given again. */
  readonly #lent: (Lent | undefined)[];
  #last: Lent | undefined;
  /** The address of the plan's byte 0, or -1 if its pieces lie apart. */
  #base: number | undefined;

  /** @internal */
  constructor(lease: Lease, layout: Layout) {
    super(lease, layout.sizeBytes, "Binding");
    this.#lease = lease;
    this.#layout = layout;
    this.#lent = new Array<Lent | undefined>(layout.buffers.length);
  }

  /** The buffer `id` as a tensor. With no shape it is a vector over the whole buffer. */
  get<D extends DType = "uint8">(id: BufferId, dtype: D = "uint8" as D, shape?: Shape): Tensor<D> {
    const guess = this.#last?.next;
    const isRight = guess !== undefined && guess.id === id && this.#serves(guess, dtype, shape);
    return (this.#last = isRight ? guess : this.#find(id, dtype, shape)).tensor as Tensor<D>;
  }

  #serves(lent: Lent, dtype: DType, shape: unknown): boolean {
    return lent.dtype === dtype && isSameShape(shape, lent.shape) && !this.#lease.isDead;
  }

  #find(id: BufferId, dtype: DType, shape: unknown): Lent {
    const index = this.#layout.ids.indexOf(id);
    const known = index === undefined ? undefined : this.#lent[index];
    const isKnown = known !== undefined && this.#serves(known, dtype, shape);
    const lent = isKnown ? known : this.#lend(id, index, dtype, shape);
    // With `debug`, each tensor names the call that asked for it.
    if (this.#lease.owner.core.debug) return lent;
    this.#lent[index as number] = lent;
    if (this.#last !== undefined) this.#last.next = lent;
    // An entry that is replaced must not keep all that replace it in turn.
    if (known !== undefined && !isKnown) known.next = undefined;
    return lent;
  }

  #lend(id: BufferId, index: number | undefined, dtype: DType, shape: unknown): Lent {
    const type = elementType(dtype);
    const given = shape === undefined ? undefined : checkedShape(shape);
    const site = this.site(this.get);
    const lease = this.liveLease();
    if (index === undefined) throw invalid(`the plan has no buffer ${describe(id)}`);
    const { size, external } = this.#layout.buffers[index] as PlanBuffer;
    if (external) throw invalid(`buffer ${describe(id)} is external: it lives elsewhere`);
    const length = given ? elementCount(given) : lengthIn(type, size);
    if (!Number.isInteger(length) || byteLengthOf(type, length) > size) {
      const wanted = given ? `${dtype}[${given.join(", ")}]` : `whole ${dtype} elements`;
      throw invalid(`buffer ${describe(id)} has ${size} bytes, which do not make ${wanted}`);
    }
    const offset = this.#addressOf(this.#layout.offsets[index] as number, size);
    if (offset % type.bytes !== 0) {
      throw invalid(
        `buffer ${describe(id)} is not aligned for ${dtype}: plan it with a larger alignment`,
      );
    }
    const note = { label: String(id), site };
    const tensor = new Tensor(new Borrowed(lease, note), type, given, length, offset);
    return { id, dtype, shape: given, tensor, next: undefined };
  }

  #addressOf(offset: number, bytes: number): number {
    const { id, owner } = this.#lease;
    if (this.#base === undefined) {
      const whole = owner.core.gateway.attempt((raw) => raw.boundOffset(id, 0, this.byteLength));
      this.#base = typeof whole === "number" ? whole : -1;
    }
    if (this.#base >= 0) return this.#base + offset;
    return owner.core.gateway.call((raw) => raw.boundOffset(id, offset, bytes));
  }
}

function isSameShape(shape: unknown, known: Shape | undefined): boolean {
  if (known === undefined) return shape === undefined;
  if (!Array.isArray(shape) || shape.length !== known.length) return false;
  for (let axis = 0; axis < known.length; axis++) {
    if (shape[axis] !== known[axis]) return false;
  }
  return true;
}
