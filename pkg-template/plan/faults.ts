/** Words the errors that `describe_error` in src/bindings/plan.rs numbers. */
import { invalid, TensorHeapError } from "../base/errors.js";
import { describe } from "../base/text.js";
import type { BufferId } from "./types.js";

const FIRST_GRAPH_FAULT = 11;
/** In the order of `GraphFault`. The other tensor at fault goes where `%` is. */
const GRAPH_FAULTS = [
  "does not exist",
  "is read before it is made: no earlier op outputs it or all of its bytes, and it is not a graph input, lifelong or external",
  "is made twice: it is already a graph input, a workspace or an earlier output",
  "is a workspace, but also holds a value",
  "is misplaced in inPlace: each pair is [output, input] of this op, and no tensor is in two",
  "is overwritten in place, but is read later or is a graph output",
  "is lifelong or external, or shares bytes with such a tensor, so it cannot be in an inPlace pair",
  "is misplaced in mayInPlace: each pair is [output, input] of this op",
  "is a view that ends past the end of its source, %",
  "is a view of %, which leads back to it: views may not form a cycle",
  "would start at an offset in % that is not a multiple of the size of its elements",
  "is a view already, so it cannot be one of %",
  "is external, so it cannot be a view of %, which is not",
  "is written over bytes that % still needs",
  "is overwritten in place, but % still needs those bytes",
  "cannot lie where its in-place output does: % has those bytes first",
  "cannot take the offset of % in place: neither would fit inside what holds the other, or views put them apart",
];

export function tooLarge(): TensorHeapError {
  return invalid("the buffers are too large to plan: a plan must stay below 2^53 bytes");
}

export function faultError(
  answer: Float64Array | undefined,
  ids: readonly BufferId[],
  capacity: number | undefined,
): TensorHeapError {
  const [fault = 1, first = 0, second = 0, op = 0] = answer ?? [];
  const id = describe(ids[first]);
  switch (fault) {
    case 1:
      return new TensorHeapError("OUT_OF_MEMORY", "there is no memory for the planner's tables");
    case 2:
      return tooLarge();
    case 3:
      return invalid(`buffer ${id} ends before it starts: upper is less than lower`);
    case 4:
      return invalid(
        `the offset of buffer ${id} is not a multiple of its and the plan's alignment; to plan it afresh, give it no offset`,
      );
    case 5:
      return invalid(`buffer ${id} ends past the plan's size`);
    case 6:
      return invalid(
        `buffer ${id} is not a valid alias: an alias has its source's offset, starts in its ` +
          "source's last step, and is that source's only one",
      );
    case 7:
      return invalid(
        `buffer ${id} cannot lie where its contiguous list puts it, or takes no room of its own`,
      );
    case 8:
      return invalid(`buffers ${id} and ${describe(ids[second])} overlap while both are live`);
    case 9: {
      const proved = first === 1;
      const verdict = proved
        ? `no plan fits in ${capacity} bytes`
        : `no plan that fits in ${capacity} bytes was found, though a longer search may find one`;
      const message = `${verdict}; the lower bound is ${second}`;
      return new TensorHeapError("PLAN_DOES_NOT_FIT", message, { proved });
    }
    case 10:
      return invalid(
        `buffer ${id} is not a valid view or external buffer: a view lies, at its byteOffset and for ` +
          "all its life, inside a buffer that takes room, and neither kind has an alignment, an " +
          "alias or an offset of its own",
      );
    default: {
      // Only a fault of one tensor alone can be that of the graph's outputs.
      const place = op >= 0 ? `op ${op}: ` : second < 0 ? "the graph's outputs: " : "";
      const words = GRAPH_FAULTS[fault - FIRST_GRAPH_FAULT]?.split("%").join(describe(ids[second]));
      return invalid(`${place}tensor ${id} ${words}`);
    }
  }
}
