/** Words the errors that `describe_error` in src/bindings/plan.rs numbers. */
import { invalid, TensorHeapError } from "../errors.js";
import { describe } from "../text.js";
import type { BufferId } from "./types.js";

const FIRST_GRAPH_FAULT = 10;
const GRAPH_FAULTS = [
  "does not exist",
  "is read before it is made: no earlier op outputs it, and it is not a graph input or lifelong",
  "is made twice: it is already a graph input, a workspace or an earlier output",
  "is a workspace, but also holds a value",
  "is misplaced in inPlace: each pair is [output, input] of this op, and no tensor is in two",
  "is overwritten in place, but is read later or is a graph output",
  "is lifelong, so it cannot be in an inPlace pair",
];

export function tooLarge(): TensorHeapError {
  return invalid("the buffers are too large to plan: a plan must stay below 2^53 bytes");
}

export function faultError(
  answer: Float64Array | undefined,
  ids: readonly BufferId[],
  capacity: number | undefined,
): TensorHeapError {
  const [fault = 1, first = 0, second = 0] = answer ?? [];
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
      return invalid(`buffer ${id} cannot lie where its contiguous list puts it`);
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
    default: {
      const place = second < 0 ? "the graph's outputs" : `op ${second}`;
      return invalid(`${place}: tensor ${id} ${GRAPH_FAULTS[fault - FIRST_GRAPH_FAULT]}`);
    }
  }
}
