/** Checks a graph's tensors, and gives their named dimensions values. */
import { byteLengthOf, checkedShape, elementCount, elementType, MAX_RANK } from "../base/dtypes.js";
import { invalid, TensorHeapError } from "../base/errors.js";
import { describe } from "../base/text.js";
import { fields, flag, Ids, list, refuse, strictFields, whole, type Fields } from "./arguments.js";

export interface CheckedTensors {
  ids: Ids;
  sizes: number[];
  elementBytes: number[];
  lifelong: number[];
  external: number[];
  /** Three numbers for each view: its index, its source's, and its offset. */
  views: number[];
}

type Dims = ReadonlyMap<string, number>;

const ONE_ALIGNMENT = "a graph has one alignment, in the options";
const FROM_THE_OPS = "a tensor's lifetime follows from the ops, or from lifelong";
const ON_THE_OP = "put the [output, input] pair on the op";

const tensorFields = /* @__PURE__ */ strictFields(
  ["id", "dtype", "shape", "size", "lifelong", "external", "viewOf", "byteOffset"],
  {
    align: ONE_ALIGNMENT,
    alignment: ONE_ALIGNMENT,
    aliasOf:
      "write viewOf if it lies inside that tensor, or inPlace on the op that overwrites that one",
    offset: "only plan() takes fixed offsets; a view's place in its source is byteOffset",
    lower: FROM_THE_OPS,
    upper: FROM_THE_OPS,
    inPlace: ON_THE_OP,
    mayInPlace: ON_THE_OP,
  },
);

export function checkedDims(dims: unknown = {}): Dims {
  const given = fields(dims, "dims");
  if (Symbol.iterator in given) refuse("dims", "a plain object, such as { seq: 512 }", dims);
  const entries = Object.entries(given);
  return new Map(entries.map(([name, size]) => [name, whole(size, 0, `dims[${describe(name)}]`)]));
}

export function checkedTensors(tensors: unknown, dims: Dims): CheckedTensors {
  const all: CheckedTensors = {
    ids: new Ids(),
    sizes: [],
    elementBytes: [],
    lifelong: [],
    external: [],
    views: [],
  };
  const sources: { at: number; id: unknown; viewOf: unknown }[] = [];
  Array.from(list(tensors, "tensors")).forEach((given, index) => {
    const tensor = tensorFields(given, () => `tensors[${index}]`);
    const { id, viewOf, byteOffset } = tensor;
    all.ids.add(id, () => `tensors[${index}].id`);
    try {
      addTensor(all, tensor, dims);
      if (viewOf !== undefined) {
        sources.push({ at: all.views.length + 1, id, viewOf });
        all.views.push(index, index, offsetOf(byteOffset, dims));
      } else if (byteOffset !== undefined && byteOffset !== 0) {
        throw invalid("it has a byteOffset, but no viewOf");
      }
    } catch (error) {
      if (!(error instanceof TensorHeapError)) throw error;
      throw invalid(`tensor ${describe(id)}: ${error.message}`);
    }
  });
  for (const { at, id, viewOf } of sources) {
    all.views[at] = all.ids.known(viewOf, () => `tensor ${describe(id)}: viewOf`);
  }
  return all;
}

function addTensor(all: CheckedTensors, tensor: Fields, dims: Dims): void {
  const { dtype, shape, size, lifelong, external } = tensor;
  if (flag(lifelong, "lifelong")) all.lifelong.push(all.sizes.length);
  if (flag(external, "external")) all.external.push(all.sizes.length);
  const type = elementType(dtype);
  const length = elementCount(checkedShape(withValues(shape, dims)));
  const bytes = byteLengthOf(type, length);
  if (!Number.isSafeInteger(bytes)) refuse("its size", "below 2^53 bytes", bytes);
  // Runtimes' own tensors have a size, in bytes or in elements, which then says nothing new.
  if (size !== undefined && size !== bytes && size !== length) {
    refuse("size", `left out, since its dtype and shape make ${bytes} bytes`, size);
  }
  all.sizes.push(bytes);
  all.elementBytes.push(type.bytes);
}

function offsetOf(byteOffset: unknown = 0, dims: Dims): number {
  if (typeof byteOffset === "string") {
    refuse("byteOffset", 'a number, or a list of factors such as ["seq", 4]', byteOffset);
  }
  if (!Array.isArray(byteOffset)) return whole(byteOffset, 0, "byteOffset");
  if (byteOffset.length < 1 || byteOffset.length > MAX_RANK) {
    refuse("the number of byteOffset's factors", `from 1 to ${MAX_RANK}`, byteOffset.length);
  }
  const factors = Array.from(byteOffset, (factor) =>
    whole(valueOf(factor, dims), 0, "each factor of byteOffset"),
  );
  return whole(elementCount(factors), 0, "byteOffset");
}

/** Replaces the names in a shape. All else that is wrong with it is left to `checkedShape`. */
function withValues(shape: unknown, dims: Dims): unknown {
  const isShape = Array.isArray(shape) && shape.length <= MAX_RANK;
  return isShape ? shape.map((size) => valueOf(size, dims)) : shape;
}

function valueOf(size: unknown, dims: Dims): unknown {
  if (typeof size !== "string") return size;
  const value = dims.get(size);
  if (value !== undefined) return value;
  throw invalid(
    `the dimension ${describe(size)} has no value; give it one in dims (for the command, --dims)`,
  );
}
