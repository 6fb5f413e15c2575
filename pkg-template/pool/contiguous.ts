import {
  checkedFields,
  checkedFlag,
  checkedWishes,
  RENT_OPTIONS,
  type RentOptions,
} from "../base/arguments.js";
import type { Owner } from "../bridge/core.js";
import { MAX_RENTALS } from "../bridge/out-of-memory.js";
import { leaseFor, noteFor } from "../bridge/rentals.js";
import {
  byteLengthOf,
  checkedShape,
  elementCount,
  elementType,
  type DType,
  type Shape,
} from "../base/dtypes.js";
import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";
import { Tensor } from "./tensor.js";
import { Whole } from "./counted.js";

/** One tensor of a contiguous group. Its options override those of the group. */
export interface Member<D extends DType = DType> extends RentOptions {
  dtype: D;
  shape: Shape;
}

export interface GroupOptions extends RentOptions {
  /** Pad each member only to its element size. `alignment` then applies to the first alone. */
  packed?: boolean | undefined;
}

/** A tensor for each member, with its dtype. */
export type GroupOf<Members extends readonly Member[]> = {
  -readonly [Index in keyof Members]: Tensor<Members[Index]["dtype"]>;
};

/** @internal */
export function rentGroup(
  owner: Owner,
  list: unknown,
  options: unknown,
  site: string | undefined,
): Tensor[] {
  if (!Array.isArray(list)) throw invalid(`a group must be an array; got ${describe(list)}`);
  if (list.length > MAX_RENTALS) throw invalid(`a group has at most ${MAX_RENTALS} members`);
  const { packed, ...shared } = checkedFields(options, "options");
  const isPacked = checkedFlag(packed, "packed");
  checkedWishes(shared, [...RENT_OPTIONS, "packed"]);
  const members = Array.from({ length: list.length }, (_, index) => {
    const { dtype, shape, label, alignment, guard } = checkedFields(
      list[index] ?? null,
      `member ${index}`,
    );
    const [type, dims] = [elementType(dtype), checkedShape(shape)];
    const wishes = checkedWishes({
      label: label ?? shared.label,
      alignment: alignment ?? shared.alignment,
      guard: guard ?? shared.guard,
    });
    const abuts = isPacked && index > 0 && alignment === undefined;
    const length = elementCount(dims);
    return {
      ...wishes,
      alignment: abuts ? type.bytes : wishes.alignment,
      type,
      dims,
      length,
      bytes: byteLengthOf(type, length),
    };
  });
  owner.checkOpen();

  const numbers = new Float64Array(
    members.flatMap(({ bytes, alignment, guard }) => [bytes, alignment, Number(guard)]),
  );
  const ids = new Uint32Array(members.length);
  const totalBytes = members.reduce((sum, { bytes }) => sum + bytes, 0);
  owner.core.gateway.change(owner, (raw) => raw.group(owner.slot, numbers, ids), totalBytes);
  return members.map(({ type, dims, length, label }, index) => {
    const lease = leaseFor(ids[index] as number, owner, noteFor(label, site));
    return new Tensor(new Whole(lease), type, dims, length);
  });
}
