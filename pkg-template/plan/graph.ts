import { planGraph as planGraphInRust } from "#glue";
import { checkedShape, elementCount, elementType } from "../dtypes.js";
import { invalid, TensorHeapError } from "../errors.js";
import { describe } from "../text.js";
import {
  checkedLists,
  checkedOptions,
  fields,
  Ids,
  list,
  refuse,
  refuseSlips,
} from "./arguments.js";
import { assemble, HEADER_LENGTH } from "./buffers.js";
import type { BufferId, Graph, Plan, PlanOptions } from "./types.js";
import { ABSENT, Request } from "./wire.js";

/** Each row of the answer is an offset, a lower, an upper and an alias. */
const ROW_LENGTH = 4;

const ONE_ALIGNMENT = "a graph has one alignment, in the options";
const TENSOR_SLIPS = { align: ONE_ALIGNMENT, alignment: ONE_ALIGNMENT, lifeLong: "write lifelong" };
const OP_SLIPS = {
  workspace: "write workspaces",
  inplace: "write inPlace",
  in_place: "write inPlace",
};

/** Derives each tensor's lifetime from the ops, and plans them. Op `t` runs at time `t`. */
export function planGraph(graph: Graph, options?: PlanOptions): Plan {
  const settings = checkedOptions(options);
  const request = new Request(settings);
  const { tensors, ops, inputs, outputs, contiguous } = fields(graph, "the graph");
  const { ids, sizes, lifelong } = checkedTensors(tensors);
  request.addList(sizes);
  request.addList(indices(inputs, ids, "the graph's inputs"));
  request.addList(indices(outputs, ids, "the graph's outputs"));
  request.addList(lifelong);
  const steps = Array.from(list(ops, "ops"));
  steps.forEach((op, index) => addOp(request, op, `op ${index}`, ids));
  const lists = checkedLists(contiguous, ids);
  for (const members of lists) request.addList(members);

  const answer = request.send(
    (host, length) => planGraphInRust(host, length, steps.length),
    ids.all,
  );
  const idAt = (index: number) => ids.all[index] as BufferId;
  const buffers = sizes.map((size, index) => {
    const field = (at: number) => answer[HEADER_LENGTH + index * ROW_LENGTH + at] as number;
    const buffer = { id: idAt(index), lower: field(1), upper: field(2), size };
    return field(3) === ABSENT ? buffer : { ...buffer, aliasOf: idAt(field(3)) };
  });
  const plan = assemble(answer, ROW_LENGTH, settings.alignment, buffers);
  if (lists.length > 0) plan.contiguous = lists.map((members) => members.map(idAt));
  return plan;
}

function checkedTensors(tensors: unknown): { ids: Ids; sizes: number[]; lifelong: number[] } {
  const ids = new Ids();
  const lifelong: number[] = [];
  const sizes = Array.from(list(tensors, "tensors"), (tensor, index) => {
    const name = () => `tensors[${index}]`;
    const source = fields(tensor, name);
    refuseSlips(source, name, TENSOR_SLIPS);
    const { id, dtype, shape, lifelong: always = false } = source;
    ids.add(id, () => `tensors[${index}].id`);
    try {
      if (typeof always !== "boolean") refuse("lifelong", "true or false", always);
      if (always) lifelong.push(index);
      const size = elementType(dtype).bytes * elementCount(checkedShape(shape));
      return Number.isSafeInteger(size) ? size : refuse("its size", "below 2^53 bytes", size);
    } catch (error) {
      if (!(error instanceof TensorHeapError)) throw error;
      throw invalid(`tensor ${describe(id)}: ${error.message}`);
    }
  });
  return { ids, sizes, lifelong };
}

function addOp(request: Request, op: unknown, name: string, ids: Ids): void {
  const source = fields(op, name);
  refuseSlips(source, name, OP_SLIPS);
  const { inputs, outputs, workspaces = [], inPlace = [] } = source;
  request.addList(indices(inputs, ids, `${name}: inputs`));
  request.addList(indices(outputs, ids, `${name}: outputs`));
  request.addList(indices(workspaces, ids, `${name}: workspaces`));
  const pairs = Array.from(list(inPlace, `${name}: inPlace`), (pair) => {
    const both = Array.isArray(pair) ? indices(pair, ids, `${name}: inPlace`) : [];
    return both.length === 2 ? both : refuse(`${name}: inPlace`, "[output, input] pairs", pair);
  });
  request.addList(pairs.flat());
}

function indices(tensors: unknown, ids: Ids, name: string): number[] {
  const found: number[] = [];
  for (const id of list(tensors, name)) {
    const index = ids.indexOf(id);
    if (index === undefined) throw invalid(`${name}: unknown tensor ${describe(id)}`);
    found.push(index);
  }
  return found;
}
