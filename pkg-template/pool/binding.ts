import type { Lease } from "../core/core.js";
import { failure } from "../core/failures.js";
import { checkedShape, elementCount, elementType, type DType, type Shape } from "../dtypes.js";
import { invalid } from "../errors.js";
import type { Layout } from "../plan/layout.js";
import type { BufferId } from "../plan/types.js";
import { describe } from "../text.js";
import { Container } from "./container.js";
import { BORROWED, Tensor } from "./tensor.js";

/** All the memory of a plan. */
export class Binding extends Container {
  readonly #layout: Layout;

  /** @internal */
  constructor(lease: Lease, layout: Layout) {
    super(lease, layout.sizeBytes, "Binding");
    this.#layout = layout;
  }

  /** The buffer `id` as a tensor. With no shape it is a vector over the whole buffer. */
  get<D extends DType = "uint8">(id: BufferId, dtype: D = "uint8" as D, shape?: Shape): Tensor<D> {
    const type = elementType(dtype);
    const given = shape === undefined ? undefined : checkedShape(shape);
    const site = this.site(this.get);
    const lease = this.liveLease();
    const buffer = this.#layout.find(id);
    if (buffer === undefined) throw invalid(`the plan has no buffer ${describe(id)}`);
    const dims = given ?? [buffer.size / type.bytes];
    const length = elementCount(dims);
    if (!Number.isInteger(length) || length * type.bytes > buffer.size) {
      const wanted = given ? `${dtype}[${given.join(", ")}]` : `whole ${dtype} elements`;
      throw invalid(`buffer ${describe(id)} has ${buffer.size} bytes, which do not make ${wanted}`);
    }
    const offset = lease.owner.core.raw.boundOffset(lease.id, buffer.offset, buffer.size);
    if (offset < 0) throw failure(lease.owner);
    if (offset % type.bytes !== 0) {
      throw invalid(
        `buffer ${describe(id)} is not aligned for ${dtype}: plan it with a larger alignment`,
      );
    }
    const note = { label: String(id), site };
    return new Tensor(lease, type, dims, length, {
      offset,
      scope: undefined,
      note,
      references: BORROWED,
    });
  }
}
