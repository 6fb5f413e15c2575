import { checkedOptions as knownOptions } from "../base/arguments.js";
import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";
import { withPlanner } from "../bridge/wasm/planner.js";
import {
  checkedLists,
  checkedOptions,
  list,
  PLAN_OPTIONS,
  refuse,
  strictFields,
  type Ids,
} from "./arguments.js";
import { assemble, HEADER_LENGTH } from "./buffers.js";
import { checkedDims, checkedTensors } from "./tensors.js";
import type { BufferId, Dimension, Graph, GraphOptions, Plan } from "./types.js";
import { ABSENT, PlanQuery, type Watcher } from "./wire.js";

/** A row of the answer is an offset, lower, upper, aliasOf, viewOf, byteOffset and external. */
const ROW_LENGTH = 7;

const AN_OPTION = "that is an option, beside the graph";
const ON_A_TENSOR = "that is a field of a tensor";
const ON_AN_OP = "that is a field of an op";

const graphFields = /* @__PURE__ */ strictFields(
  ["tensors", "ops", "inputs", "outputs", "contiguous"],
  {
    dims: AN_OPTION,
    alignment: AN_OPTION,
    capacity: AN_OPTION,
    lifelong: ON_A_TENSOR,
    external: ON_A_TENSOR,
    workspaces: ON_AN_OP,
    inPlace: ON_AN_OP,
    mayInPlace: ON_AN_OP,
  },
);

const opFields = /* @__PURE__ */ strictFields(
  ["inputs", "outputs", "workspaces", "inPlace", "mayInPlace"],
  {
    workspace: "write workspaces",
    aliasOf: "write inPlace",
    viewOf: ON_A_TENSOR,
    byteOffset: ON_A_TENSOR,
    contiguous: "that is a field of the graph",
  },
);

/**
 * Derives each tensor's lifetime from the ops, and plans them. Op `t` runs at time `t`.
 *
 * @throws `INVALID_ARGUMENT`, with the op and the tensors named, for any of these:
 * - an unknown id, or a name of a dimension that `dims` lacks
 * - a tensor that is read before it is made, or is made twice
 * - a workspace that also holds a value
 * - a view that leaves its source, is not aligned for its elements, or is in a cycle
 * - a write, in place or to a view, over bytes that another tensor still needs
 * - an `inPlace` pair whose tensors lie in two others, neither of which would fit inside the other
 * - a misspelt or misplaced field, or a tensor's `size` that is neither its bytes nor its length
 */
export function planGraph(graph: Graph<Dimension>, options?: GraphOptions): Plan {
  return watchedPlanGraph(graph, options);
}

/** `planGraph`, for the command, which shows progress. */
export function watchedPlanGraph(graph: unknown, options: unknown, watcher?: Watcher): Plan {
  const given = knownOptions(options, [...PLAN_OPTIONS, "dims"]);
  const settings = checkedOptions(given);
  const query = new PlanQuery(settings);
  const { tensors, ops, inputs, outputs, contiguous } = graphFields(graph, "the graph");
  const { ids, sizes, ...marks } = checkedTensors(tensors, checkedDims(given.dims));
  query.addList(sizes);
  query.addList(marks.elementBytes);
  query.addList(marks.views);
  query.addList(indices(inputs, ids, "the graph's inputs"));
  query.addList(indices(outputs, ids, "the graph's outputs"));
  query.addList(marks.lifelong);
  query.addList(marks.external);
  const offers = Array.from(list(ops, "ops"), (op, at) => addOp(query, op, `op ${at}`, ids));
  const lists = checkedLists(contiguous, ids);
  for (const members of lists) query.addList(members);

  const answer = query.send(
    (host, length) => withPlanner((planner) => planner.planGraph(host, length, offers.length)),
    ids.all,
    watcher,
  );
  const idAt = (index: number) => ids.all[index] as BufferId;
  const buffers = sizes.map((size, index): Plan["buffers"][number] => {
    const field = (at: number) => answer[HEADER_LENGTH + index * ROW_LENGTH + at] as number;
    const buffer = { id: idAt(index), lower: field(1), upper: field(2), size };
    if (field(3) !== ABSENT) return { ...buffer, aliasOf: idAt(field(3)) };
    if (field(4) !== ABSENT) return { ...buffer, viewOf: idAt(field(4)), byteOffset: field(5) };
    return field(6) === 1 ? { ...buffer, size: 0, external: true } : buffer;
  });
  const plan = assemble(answer, ROW_LENGTH, settings.alignment, buffers);
  if (lists.length > 0) plan.contiguous = lists.map((members) => members.map(idAt));
  if (offers.includes(true)) {
    const taken = Array.from(answer.subarray(HEADER_LENGTH + sizes.length * ROW_LENGTH), idAt);
    plan.version = 2;
    plan.takenInPlace = Array.from({ length: taken.length / 2 }, (_, pair) => [
      taken[2 * pair] as BufferId,
      taken[2 * pair + 1] as BufferId,
    ]);
  }
  return plan;
}

/** Returns whether the op offers a pair in `mayInPlace`. */
function addOp(query: PlanQuery, op: unknown, name: string, ids: Ids): boolean {
  const { inputs, outputs, workspaces = [], inPlace = [], mayInPlace = [] } = opFields(op, name);
  query.addList(indices(inputs, ids, `${name}: inputs`));
  query.addList(indices(outputs, ids, `${name}: outputs`));
  query.addList(indices(workspaces, ids, `${name}: workspaces`));
  query.addList(pairs(inPlace, ids, `${name}: inPlace`));
  const offered = pairs(mayInPlace, ids, `${name}: mayInPlace`);
  query.addList(offered);
  return offered.length > 0;
}

function pairs(given: unknown, ids: Ids, name: string): number[] {
  const found: number[] = [];
  for (const pair of list(given, name)) {
    const both = Array.isArray(pair) ? indices(pair, ids, name) : [];
    found.push(...(both.length === 2 ? both : refuse(name, "[output, input] pairs", pair)));
  }
  return found;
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
